//! The course of a run: make the nodes, apply the load, and remove the nodes.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::iter;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::signal::unix::{SignalKind, signal};
use treering_format::Malformed;

use super::link::{Dialler, Link, Message};
use super::nodes::{Nodes, Place};
use super::report::Report;
use super::schedule::Schedule;
use super::task::Task;
use super::{Args, Error, Load};
use crate::output;

/// How many sessions are opened at once. ZooKeeper queues 50 connections.
const DIALS_ABREAST: usize = 32;

pub struct Run<'a> {
    args: &'a Args,
    dialler: Dialler,
    nodes: Nodes,
    /// No node with this number or a higher one has been made.
    made: Cell<u64>,
    is_interrupted: Cell<bool>,
    report: RefCell<Report>,
}

impl<'a> Run<'a> {
    pub fn new(args: &'a Args) -> Result<Self, Error> {
        let dialler = Dialler::new(&args.remote)?;
        let nodes = Nodes::new(args, dialler.credentials.is_some());
        let (made, is_interrupted, report) = Default::default();
        Ok(Self { args, dialler, nodes, made, is_interrupted, report })
    }

    /// A first signal cuts the load short, and a second one the cleaning up.
    pub async fn perform(self) -> Result<Report, Error> {
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let signalled_twice = async {
            for _ in 0..2 {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
                self.is_interrupted.set(true);
            }
        };
        let all = async {
            let loaded = self.prepare_and_load(self.dialler.dial(0).await?).await;
            if self.args.keep.is_none()
                && let Err(error) = self.clean_up().await
            {
                let root = String::from_utf8_lossy(&self.nodes.root);
                output::warn(format_args!("{root} may be left behind: {error}"));
            }
            loaded
        };
        tokio::select! {
            loaded = all => loaded?,
            () = signalled_twice => return Err(Error::Interrupted),
        }
        Ok(self.report.into_inner())
    }

    async fn prepare_and_load(&self, first: Link) -> Result<(), Error> {
        self.prepare(first).await?;
        if self.is_interrupted.get() {
            return Err(Error::Interrupted);
        }
        let clients = self.args.clients.get();
        let mut links =
            self.dial(if self.args.load == Load::Session { 0 } else { clients }).await?;
        let began = Instant::now();
        let end = began + self.args.time;
        match self.args.load {
            Load::Watch => self.fan_out(&mut links, end).await?,
            Load::Session => {
                _ = try_join_all((0..clients).map(|n| self.come_and_go(n, end))).await?
            }
            _ => self.pipeline_all(&mut links, began).await?,
        }
        // At a fixed rate, the last request is due some time before the end.
        let is_paced = self.args.rate.is_some()
            && self.args.load != Load::Create
            && !self.is_interrupted.get();
        self.report.borrow_mut().took =
            began.elapsed().max(if is_paced { self.args.time } else { Duration::ZERO });
        try_join_all(links.into_iter().map(Link::close)).await.map(drop)
    }

    async fn prepare(&self, mut link: Link) -> Result<(), Error> {
        let nodes = &self.nodes;
        if !self.are_kept(&mut link).await? {
            let parents = (0..nodes.parents()).map(Place::Parent);
            let leaves = (self.args.load != Load::Create).then(|| self.unmade());
            let places = nodes.ancestors().chain(parents).chain(leaves.into_iter().flatten());
            let wanted = places.take_while(|_| !self.is_interrupted.get());
            self.chore(&mut link, wanted.map(Task::Provide)).await?;
        }
        link.close().await
    }

    /// Whether an earlier run has left all the nodes. The last is made last.
    async fn are_kept(&self, link: &mut Link) -> Result<bool, Error> {
        if self.args.keep.is_none() {
            return Ok(false);
        }
        match self.chore(link, [Task::Get(self.nodes.count - 1)]).await {
            Ok(()) if self.args.load == Load::Create => {
                Err(Error::Usage("the nodes under --keep exist already, so they cannot be created"))
            }
            Err(Error::Wrong { .. }) => {
                Err(Error::Usage("the nodes under --keep were made with other --bytes"))
            }
            Err(Error::Refused { .. }) => Ok(false),
            found => found.map(|()| true),
        }
    }

    async fn clean_up(&self) -> Result<(), Error> {
        let mut link = self.dialler.dial(0).await?;
        let leaves = (0..self.made.get()).map(Place::Node);
        let parents = (0..self.nodes.parents()).map(Place::Parent);
        let places = leaves.chain(parents).chain(self.nodes.ancestors().next_back());
        self.chore(&mut link, places.map(Task::Clear)).await?;
        link.close().await
    }

    /// The nodes that are still to be made. All clients draw on the same.
    fn unmade(&self) -> impl Iterator<Item = Place> {
        let next = || Some(self.made.get()).filter(|&node| node < self.nodes.count);
        iter::from_fn(next).inspect(|node| self.made.set(node + 1)).map(Place::Node)
    }

    async fn dial(&self, clients: usize) -> Result<Vec<Link>, Error> {
        let dials = stream::iter(0..clients).map(async |client| {
            let mut link = self.dialler.dial(client).await?;
            let sync = (!self.args.remote.read_only).then_some(Task::Sync);
            let watch = (self.args.load == Load::Watch).then_some(Task::Watch(0));
            self.chore(&mut link, sync.into_iter().chain(watch)).await?;
            Ok(link)
        });
        dials.buffered(DIALS_ABREAST).try_collect().await
    }

    async fn pipeline_all(&self, links: &mut [Link], began: Instant) -> Result<(), Error> {
        let each = links.iter_mut().enumerate().map(|(client, link)| {
            self.pipeline(link, self.tasks(), Schedule::for_client(self.args, client, began))
        });
        try_join_all(each).await.map(drop)
    }

    /// What one client asks for.
    fn tasks(&self) -> impl Iterator<Item = Task> {
        let (nodes, mut unmade, mut held) = (&self.nodes, self.unmade(), None);
        iter::from_fn(move || {
            let node = fastrand::u64(..nodes.count);
            Some(match self.args.load {
                Load::Mixed if fastrand::u8(..10) == 0 => Task::Set(node),
                Load::Set => Task::Set(node),
                Load::Multi => Task::Multi,
                Load::List => Task::List(node % nodes.parents()),
                Load::Create => Task::Create(unmade.next()?),
                Load::Lock => match held.take() {
                    Some(lock) => Task::Delete(lock),
                    None => Task::Create(*held.insert(Place::Lock(fastrand::u64(..)))),
                },
                Load::Get | Load::Mixed | Load::Watch | Load::Session => Task::Get(node),
            })
        })
    }

    async fn chore(
        &self,
        link: &mut Link,
        tasks: impl IntoIterator<Item = Task>,
    ) -> Result<(), Error> {
        self.pipeline(link, tasks.into_iter(), Schedule::for_chores(self.args)).await
    }

    async fn pipeline(
        &self,
        link: &mut Link,
        mut tasks: impl Iterator<Item = Task>,
        mut schedule: Schedule,
    ) -> Result<(), Error> {
        let (mut outstanding, mut scratch) = (VecDeque::new(), Vec::new());
        let (mut now, mut has_more) = (Instant::now(), true);
        loop {
            has_more &= !(schedule.is_timed && self.is_interrupted.get());
            while has_more && let Some(since) = schedule.take(outstanding.len(), now) {
                let task = tasks.next().inspect(|task| task.send(&self.nodes, &mut scratch, link));
                outstanding.extend(task.map(|task| (task, since)));
                has_more = task.is_some();
            }
            has_more &= !schedule.is_over(now);
            if !has_more && outstanding.is_empty() {
                return Ok(());
            }
            now = link.exchange(schedule.wait(outstanding.len()).filter(|_| has_more)).await?;
            while let Some(message) = link.next()? {
                let (Message::Reply(reply), Some((task, since))) =
                    (message, outstanding.pop_front())
                else {
                    return Err(Malformed::Invalid("an event came that nobody waits for").into());
                };
                task.check(&self.nodes, reply)?;
                if schedule.is_timed {
                    self.report.borrow_mut().note(now - since);
                }
            }
        }
    }

    fn is_over(&self, end: Instant, now: Instant) -> bool {
        self.is_interrupted.get() || end <= now
    }

    async fn fan_out(&self, watchers: &mut [Link], end: Instant) -> Result<(), Error> {
        let mut writer = self.dialler.dial(0).await?;
        while !self.is_over(end, Instant::now()) {
            let set_at = Instant::now();
            let react = watchers.iter_mut().map(async |link| {
                self.await_event(link, set_at).await?;
                self.chore(link, [Task::Watch(0)]).await
            });
            tokio::try_join!(biased; self.chore(&mut writer, [Task::Set(0)]), try_join_all(react))?;
        }
        writer.close().await
    }

    async fn await_event(&self, link: &mut Link, since: Instant) -> Result<(), Error> {
        loop {
            let now = link.exchange(None).await?;
            if link.next()?.is_some() {
                self.report.borrow_mut().note(now - since);
                return Ok(());
            } else if now > since + self.args.remote.session_timeout {
                return Err(Malformed::Absent("watch event").into());
            }
        }
    }

    async fn come_and_go(&self, client: usize, end: Instant) -> Result<(), Error> {
        while let began = Instant::now()
            && !self.is_over(end, began)
        {
            self.dialler.dial(client).await?.close().await?;
            self.report.borrow_mut().note(began.elapsed());
        }
        Ok(())
    }
}
