//! One session for the client, made of one on each store that it uses.
//!
//! Invariant: a session on another store is [recorded](super::record) before the first write is
//! sent on it, and a connection is served only once every recorded session has been resumed. So
//! the client loses no ephemeral without losing its session, and no write from an earlier connection
//! can take effect after one from this. A session that has only read is left to expire.

use std::time::Duration;

use treering_format::tree::{Acl, Grant, Permissions, Session};
use treering_format::wire::{
    Code, Connect, CreateMode, Fields, Introduction, Listener, Op, Query, Read, Reply, Request,
    opcode,
};

use super::Context;
use super::dial::Dial;
use super::link::{Chore, Link, State, Trouble};
use super::mount::RECORDS;
use super::record::{Record, Slot};
use super::relay::Relay;
use super::table::HOME;
use crate::client::Phase;

/// A store that could not be had is not called again for this long.
const REFUSAL_HOLDS: Duration = Duration::from_millis(100);

/// What the client waits for, beside the replies to its requests. Each step ends when no link is busy.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Idle,
    /// The home store is being called.
    Calling(Hello),
    /// The next record is being read, and the session in the last is being resumed.
    Recalling(Hello),
    /// One of its sessions has ended, and the others are being closed.
    Expiring(Hello),
    /// The last link is being opened.
    Joining,
    /// The session of this link is being recorded.
    Recording(usize),
    /// Its next request has been put to the stores as questions.
    Composing,
}

/// What is kept of the client's first frame.
#[derive(Clone, Copy)]
pub(super) struct Hello {
    is_resuming: bool,
    says_read_only: bool,
}

impl<'t> Relay<'t> {
    pub fn greet(&mut self, body: &[u8], cx: &mut Context<'t>) -> Result<(), Trouble> {
        let connect = Connect::decode(body).or(Err("its first frame is malformed"))?;
        if Introduction::decode(body).is_some() {
            Listener::Router.encode(self.connection.output.tail());
            return Err("it is a router, and that could make a loop".into());
        }
        self.connection.identify(&cx.config.auth);
        self.zxid = connect.last_zxid;
        self.call(HOME, &connect, cx);
        let (is_resuming, says_read_only) = (connect.session != 0, connect.read_only.is_some());
        self.step = Step::Calling(Hello { is_resuming, says_read_only });
        Ok(())
    }

    fn call(&mut self, store: usize, connect: &Connect<'_>, cx: &mut Context<'t>) {
        let dial = Dial::new((self.id, &self.connection), store, connect, cx);
        self.links.push(Link::new(store, dial, cx));
    }

    fn call_other(&mut self, store: usize, session: u64, password: &[u8], cx: &mut Context<'t>) {
        let timeout_ms = self.links[0].session.timeout_ms as i32;
        let connect = Connect { last_zxid: 0, timeout_ms, session, password, read_only: None };
        self.call(store, &connect, cx);
    }

    /// Starts to open a session on `store`, or says why that has just failed.
    pub fn join(&mut self, store: usize, cx: &mut Context<'t>) -> Result<(), Code> {
        self.refusals.retain(|&(_, _, until)| cx.now.instant < until);
        if let Some(&(_, code, _)) = self.refusals.iter().find(|refusal| refusal.0 == store) {
            return Err(code);
        }
        self.call_other(store, 0, &[0; 16], cx);
        self.step = Step::Joining;
        Ok(())
    }

    /// Starts to record the session of link number `at`.
    pub fn record(&mut self, at: usize, cx: &Context<'t>) {
        let Link { store, session: Session { id, password, .. }, .. } = self.links[at];
        let mount_point = cx.table.first_mount_of(store).path().into();
        let (slot, random) = (self.next_slot(), cx.config.store.log.platform.random_u128());
        let sealed = slot.seal(&Record { session: id, password, mount_point }, random);
        let (home, mut buffer) = (&mut self.links[0], Vec::new());
        let acl = Acl::encode(&[Grant::to_anyone(Permissions::CREATE)], &mut buffer);
        home.do_chore(
            Chore::Attempt,
            &create(RECORDS.as_bytes(), b"", acl, CreateMode::Persistent),
        );
        let acl = Acl::encode(&[Grant::to_anyone(Permissions::READ)], &mut buffer);
        home.ask(&create(&slot.path, &sealed, acl, CreateMode::Ephemeral));
        self.step = Step::Recording(at);
    }

    fn next_slot(&self) -> Slot {
        let recorded = self.links[1..].iter().filter(|link| link.is_recorded).count();
        Slot::new(&self.links[0].session, recorded)
    }

    /// Is called when no link is busy. Says whether it did anything.
    pub fn take_step(&mut self, cx: &mut Context<'t>) -> Result<bool, Trouble> {
        let last = self.links.last().map(|link| &link.state);
        self.step = match (self.step, last) {
            (Step::Idle | Step::Composing, _) => return Ok(false),
            (Step::Calling(_) | Step::Recalling(_), Some(State::Refused(_))) => {
                return Err("a store of its session cannot be used".into());
            }
            (Step::Calling(hello) | Step::Recalling(hello), Some(State::Expired)) => {
                self.expire(hello, cx)?
            }
            (Step::Calling(hello), _) if hello.is_resuming && cx.table.stores.len() > 1 => {
                // A follower may not have the last record yet.
                self.links[0].is_current = false;
                self.links[0].catch_up();
                self.ask_for_record(hello)
            }
            (Step::Calling(hello), _) => self.welcome(hello, cx),
            (Step::Recalling(hello), _) => self.recall(hello, cx)?,
            (Step::Expiring(hello), _) => {
                let read_only = hello.says_read_only.then_some(false);
                Reply::connected(self.connection.output.tail(), None, read_only);
                cx.stats.expired_sessions += 1;
                self.abandon(cx.now.instant);
                Step::Idle
            }
            (Step::Joining, Some(&State::Refused(code))) => {
                let until = cx.now.instant + REFUSAL_HOLDS;
                self.refusals.extend(self.links.pop().map(|link| (link.store, code, until)));
                Step::Idle
            }
            (Step::Joining, _) => Step::Idle,
            (Step::Recording(at), _) => {
                let recorded = self.links[0].take_answer();
                recorded.map_err(|error| {
                    format!("the home store refuses a node in {RECORDS} ({error})")
                })?;
                self.links[at].is_recorded = true;
                Step::Idle
            }
        };
        if matches!(self.step, Step::Idle) {
            self.tick_soon(cx.now.instant);
        }
        Ok(true)
    }

    fn ask_for_record(&mut self, hello: Hello) -> Step {
        let path = &self.next_slot().path;
        self.links[0].ask(&Request::Read(Read::Node { query: Query::Data, path, watch: false }));
        Step::Recalling(hello)
    }

    /// The record that has been read, or `None` after the last.
    fn take_record(&mut self) -> Result<Option<Record>, Trouble> {
        match self.links[0].take_answer() {
            Err(error) if error == Code::NoNode as i32 => Ok(None),
            Err(error) => {
                Err(format!("the home store refuses a read in {RECORDS} ({error})").into())
            }
            Ok(fields) => {
                let record = self.next_slot().open(Fields::new(&fields).text().unwrap_or_default());
                Ok(Some(record.ok_or("a record of its session cannot be read")?))
            }
        }
    }

    fn recall(&mut self, hello: Hello, cx: &mut Context<'t>) -> Result<Step, Trouble> {
        let Some(record) = self.take_record()? else {
            let has_ended = self.links.iter().any(|link| !link.is_open());
            return Ok(if has_ended { self.close_all(hello) } else { self.welcome(hello, cx) });
        };
        let store = cx.table.locate(&record.mount_point, false).mount.map(|mount| mount.store);
        match store.filter(|&store| self.links.iter().all(|link| link.store != store)) {
            Some(store) => self.call_other(store, record.session, &record.password, cx),
            // The table has changed, and that session is out of reach.
            None => return Ok(self.close_all(hello)),
        }
        Ok(self.ask_for_record(hello))
    }

    /// The sessions in the later records are resumed too, so as to be closed.
    fn expire(&mut self, hello: Hello, cx: &mut Context<'t>) -> Result<Step, Trouble> {
        if self.links[0].is_open() { self.recall(hello, cx) } else { Ok(Step::Expiring(hello)) }
    }

    fn close_all(&mut self, hello: Hello) -> Step {
        let open = self.links.iter_mut().filter(|link| link.is_open());
        open.for_each(|link| link.ask(&Request::CloseSession));
        Step::Expiring(hello)
    }

    fn welcome(&mut self, hello: Hello, cx: &Context<'t>) -> Step {
        let (Link { session, is_read_only, .. }, connection) =
            (&self.links[0], &mut self.connection);
        let read_only = hello.says_read_only.then_some(*is_read_only);
        Reply::connected(connection.output.tail(), Some(session), read_only);
        (connection.phase, connection.session) = (Phase::Serving(*session), session.id);
        connection.progressed = cx.now.instant;
        Step::Idle
    }
}

pub(super) fn create<'a>(
    path: &'a [u8],
    data: &'a [u8],
    acl: Acl<'a>,
    mode: CreateMode,
) -> Request<'a> {
    let (data, flags) = (Some(data), mode as i32);
    Request::Write(Op::Create { path, data, acl, flags, ttl_ms: -1, opcode: opcode::CREATE })
}
