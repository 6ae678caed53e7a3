//! `treering failover run`: a controller's life between reigns, from one session to the next.

use std::future::pending;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};
use zookeeper_client::{Acl, Acls, Client, Error as ClientError, Permission};

use super::group::{Group, Lock, Node, View};
use super::record::{Record, State};
use super::reign::Reign;
use super::service::{Health, Role, Service};
use super::{Error as Own, Settings};
use crate::error::{Error, Result};
use crate::remote::{self, Watch};

/// Between one session, or attempt at one, and the next.
const RECONNECT: Duration = Duration::from_millis(200);
const MAX_DOUBLINGS: u32 = 5;
/// Whoever can write a breadcrumb chooses what is fenced, so a user's new group is that user's.
static PRIVATE: [Acl; 2] = [
    Acl::new_const(Permission::ALL, "auth", ""),
    Acl::new_const(Permission::READ, "world", "anyone"),
];

pub fn run(settings: &Settings) -> Result {
    remote::block_on(async {
        let (service, is_stopping) = (Service::new(settings), watch::Sender::new(false));
        let mut terminate = signal(SignalKind::terminate()).map_err(Error::Signals)?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(Error::Signals)?;
        let signals = async {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            is_stopping.send_replace(true);
            pending().await
        };
        let context = Context { settings, service: &service, is_stopping: &is_stopping };
        let mut controller = Controller::new(context);
        tokio::select! {
            result = controller.run() => result,
            never = service.monitor() => match never {},
            never = signals => never,
        }
    })
}

#[derive(Clone, Copy)]
struct Context<'a> {
    settings: &'a Settings,
    service: &'a Service<'a>,
    is_stopping: &'a watch::Sender<bool>,
}

impl Context<'_> {
    async fn signalled(self) {
        let _ = self.is_stopping.subscribe().wait_for(|&is_stopping| is_stopping).await;
    }

    /// Does `work`, which holds no lock, unless it is time to exit.
    async fn unless_exiting<T>(
        self,
        work: impl Future<Output = Result<T, Break>>,
    ) -> Result<T, Break> {
        tokio::select! {
            biased;
            _ = self.service.health_that(|health| health == Health::MonitorFailed) => {
                Err(Own::MonitorFailed.into())
            }
            () = self.signalled() => Err(Break::Exit(Ok(()))),
            result = work => result,
        }
    }
}

/// Why a session is left.
enum Break {
    Exit(Result),
    Session(ClientError),
}

impl From<ClientError> for Break {
    fn from(error: ClientError) -> Self {
        Self::Session(error)
    }
}

impl From<Own> for Break {
    fn from(error: Own) -> Self {
        Self::Exit(Err(error.into()))
    }
}

struct Controller<'a> {
    context: Context<'a>,
    /// Whether `--backup-only` still keeps us from standing.
    awaits_an_active: bool,
    /// Whether the last reign ended with a service that may be active.
    owes_a_demotion: bool,
    failures: u32,
    backs_off_until: Instant,
}

impl<'a> Controller<'a> {
    fn new(context: Context<'a>) -> Self {
        let awaits_an_active = context.settings.backup_only;
        Self {
            context,
            awaits_an_active,
            owes_a_demotion: false,
            failures: 0,
            backs_off_until: Instant::now(),
        }
    }

    async fn run(&mut self) -> Result {
        use ClientError::*;
        let context = self.context;
        loop {
            let outcome = match context.unless_exiting(self.connect()).await {
                Ok(client) => {
                    let outcome = self.take_part(&client).await;
                    remote::close(client).await;
                    outcome
                }
                Err(exit) => Err(exit),
            };
            match outcome {
                Ok(()) => {}
                Err(Break::Exit(Ok(()))) if self.owes_a_demotion => {
                    let demotion = context.service.become_standby(pending::<()>()).await;
                    return demotion.map_err(|_| Own::NotDemoted.into());
                }
                Err(Break::Exit(result)) => return result,
                Err(Break::Session(
                    cause @ (NoAuth
                    | AuthFailed
                    | InvalidAcl
                    | Unimplemented
                    | NoChildrenForEphemerals),
                )) => {
                    return Err(
                        Own::Barred(remote::Error::at(&context.settings.group)(cause)).into()
                    );
                }
                Err(Break::Session(cause)) => {
                    let error = remote::Error::at(&context.settings.group)(cause);
                    warn!("{error}; starting a new session");
                    sleep(RECONNECT).await;
                }
            }
        }
    }

    async fn connect(&mut self) -> Result<Client, Break> {
        let remote = &self.context.settings.remote;
        let (began, mut last_complaint) = (Instant::now(), String::new());
        loop {
            // A silent server must be left in time to confirm the lock through another.
            match remote.connect_leaving_silence_after(remote.session_timeout / 4).await {
                Ok(client) => return Ok(client),
                Err(error @ remote::Error::Connect { .. }) => {
                    if last_complaint != error.to_string() {
                        last_complaint = error.to_string();
                        warn!("{error}; trying on");
                    }
                }
                Err(error) => return Err(Break::Exit(Err(error.into()))),
            }
            // A forerunner that died may have left the service active, and its lock will soon go.
            if began.elapsed() >= remote.session_timeout / 2 {
                self.settle().await;
            }
            sleep(RECONNECT).await;
        }
    }

    /// Stands and reigns by turns, for as long as the session is of use.
    async fn take_part(&mut self, client: &Client) -> Result<(), Break> {
        let context @ Context { settings, service, .. } = self.context;
        let timeout_ms = client.session_timeout().as_millis() as u32;
        let us = &Record::new(&settings.name, &settings.address, timeout_ms);
        let (group, mut changes) = context.unless_exiting(self.join(client)).await?;
        loop {
            let lock = context.unless_exiting(self.stand(&group, &mut changes, us)).await?;
            let reign = Reign { group: &group, lock, service, us };
            let (end, is_released) = reign.run(&mut changes, context.signalled()).await;
            match end.calls_for_backoff() {
                true => self.back_off(),
                false => self.failures = 0,
            }
            self.owes_a_demotion = service.role() != Role::Standby;
            if *context.is_stopping.borrow() && self.owes_a_demotion {
                return Err(Own::NotDemoted.into());
            }
            if !is_released {
                return Ok(());
            }
        }
    }

    async fn join(&self, client: &Client) -> Result<(Group, Watch), Break> {
        let Settings { group: path, remote, .. } = self.context.settings;
        let acl = if remote.has_credentials() { Acls::new(&PRIVATE) } else { Acls::anyone_all() };
        if client.check_stat("/").await?.is_none() {
            let missing = format!("the root node in {} does not exist", remote.server);
            return Err(Break::Exit(Err(Error::Usage(missing))));
        }
        let group = Group::make(client, path, acl).await?;
        let changes = group.changes().await?;
        let timeout = group.session_timeout();
        info!("joined {path}, with a session that lasts {timeout:?}");
        Ok((group, changes))
    }

    /// Is a backup until the lock is ours. Each turn looks at the group and takes one step.
    async fn stand(
        &mut self,
        group: &Group,
        changes: &mut Watch,
        us: &Record,
    ) -> Result<Lock, Break> {
        let service = self.context.service;
        let mut namesake = Namesake::default();
        loop {
            let view = group.view().await?;
            // This is how a bid is known to have won, whether or not it was answered.
            if let Some(lock) = group.own_lock(&view) {
                return Ok(lock);
            }
            self.awaits_an_active &= !(view.active().is_some() || view.has_had_a_holder());
            let (health, state) = (service.health(), self.state(&view));
            let mut alarm = Some(self.backs_off_until).filter(|&until| until > Instant::now());

            let is_foreign = |node: &&Node| node.session() != group.session();
            let is_stale = |node: &&Node| node.record.as_ref().is_some_and(|it| us.succeeds(it));
            let stale: Vec<_> = view.ephemerals().filter(is_foreign).filter(is_stale).collect();
            if !stale.is_empty() {
                info!("clearing what our last session left");
                group.clear(&stale).await?;
            } else if let Some(other) = view.members.get(&us.name).filter(is_foreign) {
                // It may look after this very service, so that is not touched meanwhile.
                alarm = Some(namesake.outwait(other, us)?);
            } else if view.state_of(&us.name) != Some(state) {
                group.register(&view, &us.with_state(state)).await?;
            } else if self.settle().await {
                continue;
            } else if view.lock.is_none()
                && (state == State::TakingOver || state == State::Ready && view.heir().is_none())
            {
                group.bid(&view, us).await?;
            }
            tokio::select! {
                change = changes.next() => drop(change?),
                _ = service.health_that(|now| now != health) => {}
                () = sleep_until(alarm.unwrap_or_else(Instant::now)), if alarm.is_some() => {}
            }
        }
    }

    fn state(&self, view: &View) -> State {
        let Context { settings, service, .. } = self.context;
        let is_asked = view.hand_over.as_ref().is_some_and(|(_, to)| *to == settings.name);
        match service.health() {
            Health::Unhealthy | Health::MonitorFailed => State::Unhealthy,
            Health::NotResponding => State::NotResponding,
            _ if Instant::now() < self.backs_off_until => State::BackingOff,
            Health::Initializing => State::Initializing,
            Health::Healthy if service.role() != Role::Standby => State::Initializing,
            Health::Healthy if is_asked => State::TakingOver,
            Health::Healthy if self.awaits_an_active => State::Waiting,
            Health::Healthy => State::Ready,
        }
    }

    /// Makes a service of unknown role a standby: at the start, and then whenever it answers.
    /// Returns whether it tried.
    async fn settle(&mut self) -> bool {
        let service = self.context.service;
        let may_retry =
            service.health() == Health::Healthy && Instant::now() >= self.backs_off_until;
        let is_due =
            service.role() == Role::Changing || service.role() == Role::Unknown && may_retry;
        if is_due && service.become_standby(pending::<()>()).await.is_err() {
            self.back_off();
        }
        self.owes_a_demotion &= service.role() != Role::Standby;
        is_due
    }

    fn back_off(&mut self) {
        let pause = self.context.settings.backoff * (1 << self.failures.min(MAX_DOUBLINGS));
        self.failures = self.failures.saturating_add(1);
        self.backs_off_until = Instant::now() + pause;
        info!("backing off for {pause:?}");
    }
}

/// Another session that has our name, and when it will have expired if its controller is dead.
#[derive(Default)]
struct Namesake(Option<(i64, Instant)>);

impl Namesake {
    fn outwait(&mut self, other: &Node, us: &Record) -> Result<Instant, Own> {
        let Record { address, session_timeout_ms, .. } = other.record.as_ref().unwrap_or(us);
        match self.0.filter(|&(session, _)| session == other.session()) {
            Some((_, deadline)) if Instant::now() < deadline => Ok(deadline),
            Some(_) => Err(Own::NameTaken { name: us.name.clone(), address: address.clone() }),
            None => {
                warn!("a controller of {address} has the name {}; waiting for it to go", us.name);
                // Expiry is rounded up to a tick, which is at most half of the timeout.
                let wait = 2 * Duration::from_millis((*session_timeout_ms).into());
                Ok(self.0.insert((other.session(), Instant::now() + wait)).1)
            }
        }
    }
}
