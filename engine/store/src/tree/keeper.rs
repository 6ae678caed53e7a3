//! The tree's engine, and what needs a clock or randomness: sessions, leases, and reaping.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::path::Path;
use std::time::{Duration, Instant};

use subtle::ConstantTimeEq;
use treering_format::tree::Session;
use treering_format::wire::Op;
use treering_log::{Identity, Platform};
use treering_tree::{Caller, Credentials, Expiry, Monitor, Outcome, Refusal, Rules, Tree};

use super::clock::{AwakeClock, Now};
use super::with_zxids;
use crate::{Engine, Options, Result};

/// How many sessions are expired, and how many nodes are considered for reaping, in one step.
const CHORES_PER_STEP: usize = 1000;

/// The tree's timers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Timing {
    /// A silent session ends within this long after its timeout. The default is 2 seconds.
    pub tick: Duration,
    /// The timeouts that a session may have. The default is 2 to 20 ticks.
    pub session_timeout: RangeInclusive<Duration>,
    /// How often containers and nodes with a TTL are looked at. The default is a minute.
    pub reap_interval: Duration,
}

impl Timing {
    /// The defaults that go with a tick of this length.
    pub fn with_tick(tick: Duration) -> Self {
        Self { tick, session_timeout: 2 * tick..=20 * tick, reap_interval: Duration::from_secs(60) }
    }
}

impl Default for Timing {
    fn default() -> Self {
        Self::with_tick(Duration::from_secs(2))
    }
}

/// An [`Engine`] for the tree. A request may be answered once the tree's zxid has reached the
/// `decided_zxid` that it had after the request was decided.
pub struct Keeper {
    /// The engine, for stepping and reading.
    pub engine: Engine<Tree>,
    timing: Timing,
    platform: Platform,
    clock: AwakeClock,
    expiry: Expiry,
    monitor: Monitor,
    next_reaping: Option<Instant>,
    /// The last path that the current round of reaping has looked at.
    reaped_through: Vec<u8>,
    /// While another member decides: the sessions that have been heard from, with their timeouts.
    heard: Option<BTreeMap<u64, u32>>,
}

impl Keeper {
    /// Opens the tree in `dir`. Every session and every lease gets its whole time again.
    pub fn open(dir: impl AsRef<Path>, options: Options, timing: Timing) -> Result<Self> {
        let (platform, log) = (options.log.platform.clone(), options.dirs(&dir).log);
        let engine = Engine::<Tree>::open(dir, options).map_err(|error| with_zxids(error, &log))?;
        let mut keeper = Self::new(engine, platform, timing);
        keeper.renew_sessions((keeper.platform.clock)());
        Ok(keeper)
    }

    /// Opens a cluster member's tree, which decides nothing until it [leads](Self::lead). See
    /// [`Engine::open_member`].
    pub fn open_member(
        dir: &Path,
        options: Options,
        timing: Timing,
        identity: Identity,
    ) -> Result<Self> {
        let platform = options.log.platform.clone();
        Ok(Self::new(Engine::open_member(dir, options, identity)?, platform, timing))
    }

    fn new(engine: Engine<Tree>, platform: Platform, timing: Timing) -> Self {
        Self {
            engine,
            clock: AwakeClock::new((platform.clock)(), timing.tick),
            expiry: Expiry::new(timing.tick.as_millis() as u64),
            monitor: Monitor::default(),
            timing,
            platform,
            next_reaping: None,
            reaped_through: Vec::new(),
            heard: Some(BTreeMap::new()),
        }
    }

    fn renew_sessions(&mut self, now: Instant) {
        let millis = self.clock.read(now);
        for session in self.engine.machine().sessions() {
            self.expiry.touch(session.id, session.timeout_ms, millis);
        }
        self.monitor = Monitor::renewing_all(self.tree());
        (self.heard, self.next_reaping) = (None, now.checked_add(self.timing.reap_interval));
    }

    /// Opens a reign, in which every session and lease has its whole time, and returns its first
    /// zxid. Every entry that will ever come before it must have been applied.
    pub fn lead(&mut self, now: Now) -> Result<u64> {
        self.follow();
        self.renew_sessions(now.instant);
        self.engine.propose(|tree, txn| tree.decide_opening(now.unix_ms, txn))
    }

    /// Stops deciding, and forgets what has been decided and not applied.
    pub fn follow(&mut self) {
        self.engine.withdraw_proposals(Tree::forget_decisions);
        self.expiry = Expiry::new(self.timing.tick.as_millis() as u64);
        self.monitor = Monitor::default();
        (self.heard, self.next_reaping) = (Some(BTreeMap::new()), None);
    }

    /// Has `/zookeeper/config` list `members`, and returns a zxid at which it does. `None` if
    /// another member decides.
    pub fn set_config(&mut self, members: &str, now: Now) -> Result<Option<u64>> {
        if self.heard.is_none() && self.tree().needs_config(members) {
            self.engine.propose(|tree, txn| tree.decide_config(members, now.unix_ms, txn))?;
        }
        Ok(self.heard.is_none().then(|| self.tree().decided_zxid()))
    }

    /// The sessions that have been heard from since the last call, each with its timeout.
    pub fn take_heard(&mut self) -> BTreeMap<u64, u32> {
        self.heard.as_mut().map(std::mem::take).unwrap_or_default()
    }

    /// The committed state.
    #[inline]
    pub fn tree(&self) -> &Tree {
        self.engine.machine()
    }

    /// The live sessions, each with how long it may stay silent.
    pub fn time_left(&self) -> impl Iterator<Item = (u64, Duration)> {
        self.expiry.deadlines().map(|(due, session)| (session, self.clock.until(due)))
    }

    /// Decides `ops` as one transaction: see [`Tree::decide`]. A full disk is an error, and leaves
    /// nothing to wait for.
    #[inline]
    pub fn write(
        &mut self,
        caller: &Caller<'_>,
        ops: &[Op<'_>],
        now: Now,
        report: impl FnMut(&Op<'_>, Outcome<'_>),
    ) -> Result<Result<(), Refusal>> {
        self.engine.check_room()?;
        let monitor = Some(&mut self.monitor);
        self.engine
            .propose(|tree, txn| tree.decide_under(monitor, caller, ops, now.unix_ms, txn, report))
    }

    /// Whether the holder `name` is past its soft limit. Only the server that decides knows.
    pub fn is_overdue(&self, name: &[u8]) -> bool {
        self.monitor.is_overdue(name)
    }

    /// Decides a new session, with the allowed timeout that is closest to `timeout`.
    pub fn open_session(&mut self, timeout: Duration, now: Now) -> Result<Session> {
        self.put_session(self.draw_session(timeout), now)
    }

    /// Such a session, which nothing knows of yet.
    pub fn draw_session(&self, timeout: Duration) -> Session {
        // Ids are random, so that nobody can name a session that they have not been told of.
        let mut ids = std::iter::repeat_with(|| (self.platform.random)() >> 1);
        let id = ids.find(|&id| self.tree().is_free_session_id(id)).expect("there is no last id");
        let password = self.platform.random_u128().to_le_bytes();
        Session { id, password, timeout_ms: self.negotiate(timeout) }
    }

    /// The live session `id`, if this is its password.
    pub fn session_for(&self, id: u64, password: &[u8]) -> Option<Session> {
        self.tree().session(id).copied().filter(|session| session.password.ct_eq(password).into())
    }

    /// Renews a live session if the password is right. A longer timeout is a transaction, since a
    /// restart must not end the session sooner than its client was told.
    pub fn resume_session(
        &mut self,
        id: u64,
        password: &[u8],
        timeout: Duration,
        now: Now,
    ) -> Result<Option<Session>> {
        let Some(known) = self.session_for(id, password) else { return Ok(None) };
        let session = Session { timeout_ms: self.negotiate(timeout), ..known };
        if session.timeout_ms > known.timeout_ms {
            return self.put_session(session, now).map(Some);
        }
        self.touch(&session, now);
        Ok(Some(session))
    }

    /// Takes note that a live session has been heard from.
    #[inline]
    pub fn touch(&mut self, session: &Session, now: Now) {
        match &mut self.heard {
            None => self.expiry.touch(session.id, session.timeout_ms, self.clock.read(now.instant)),
            Some(heard) => _ = heard.insert(session.id, session.timeout_ms),
        }
    }

    /// Decides the end of a session and its ephemeral nodes, and says whether there was one.
    pub fn close_session(&mut self, id: u64, now: Now) -> Result<bool> {
        self.expiry.forget(id);
        let mut left = self.tree().begin_close(id);
        let existed = left.is_some();
        while let Some(closing) = left {
            left = self.engine.propose(|tree, txn| tree.decide_close(closing, now.unix_ms, txn))?;
        }
        Ok(existed)
    }

    /// Ends the sessions that were silent until `now`, telling `on_expired`, monitors the leases,
    /// and reaps nodes. Returns when there will be more of that to do.
    pub fn do_chores(
        &mut self,
        now: Now,
        mut on_expired: impl FnMut(u64),
    ) -> Result<Option<Instant>> {
        let millis = self.clock.read(now.instant);
        for _ in 0..CHORES_PER_STEP {
            let Some((_, id)) = self.expiry.earliest().filter(|&(due, _)| due <= millis) else {
                break;
            };
            self.close_session(id, now)?;
            on_expired(id);
        }
        if self.next_reaping.is_some_and(|due| due <= now.instant) {
            self.reap(now)?;
        }
        let next_lapse =
            if self.heard.is_none() { self.monitor_leases(now, millis)? } else { None };
        let next_expiry = self.expiry.earliest().map(|(due, _)| due).into_iter().chain(next_lapse);
        let next_expiry = next_expiry.min().map(|due| self.clock.next_reading(due));
        let next_reaping =
            self.next_reaping.filter(|_| self.tree().reapable_after(b"").next().is_some());
        Ok(next_expiry.into_iter().chain(next_reaping).min())
    }

    /// Returns when to do so again.
    fn monitor_leases(&mut self, now: Now, millis: u64) -> Result<Option<u64>> {
        let Self { engine, monitor, clock, platform, timing, .. } = self;
        // `now` may have been read before the renewals arrived.
        monitor.set_timers(engine.machine(), || clock.read(now.instant.max((platform.clock)())));
        let is_due = monitor.next_deadline().is_some_and(|due| due <= millis);
        if (is_due || engine.machine().leases().has_recalls()) && engine.check_room().is_err() {
            return Ok(Some(millis + timing.tick.as_millis() as u64));
        }
        if is_due {
            let lapsed = monitor.check(engine.machine(), millis);
            if !lapsed.is_empty() {
                engine
                    .propose(|tree, txn| tree.decide_lapse(monitor, &lapsed, now.unix_ms, txn))?;
            }
        }
        if monitor.wants_sweep(engine.machine()) {
            engine.propose(|tree, txn| tree.decide_sweep(monitor, now.unix_ms, txn))?;
        }
        let next_sweep = monitor.has_sweeping(engine.machine()).then_some(millis + 1);
        Ok(monitor.next_deadline().into_iter().chain(next_sweep).min())
    }

    fn reap(&mut self, now: Now) -> Result<()> {
        let paths = self.tree().reapable_after(&self.reaped_through).take(CHORES_PER_STEP);
        let mut paths: Vec<Vec<u8>> = paths.map(Vec::from).collect();
        let caller =
            Caller { session: 0, credentials: Credentials::SUPER, rules: Rules::default() };
        for path in &paths {
            if self.tree().is_due_for_reaping(path, now.unix_ms) && self.engine.check_room().is_ok()
            {
                let delete = [Op::Delete { path, version: -1 }];
                let _ = self.engine.propose(|tree, txn| {
                    tree.decide(&caller, &delete, now.unix_ms, txn, |_, _| ())
                })?;
            }
        }
        if paths.len() < CHORES_PER_STEP {
            paths.clear();
            self.next_reaping = now.instant.checked_add(self.timing.reap_interval);
        }
        self.reaped_through = paths.pop().unwrap_or_default();
        Ok(())
    }

    fn put_session(&mut self, session: Session, now: Now) -> Result<Session> {
        self.engine.propose(|tree, txn| tree.decide_session(session, now.unix_ms, txn))?;
        self.touch(&session, now);
        Ok(session)
    }

    fn negotiate(&self, wanted: Duration) -> u32 {
        let allowed = &self.timing.session_timeout;
        wanted.min(*allowed.end()).max(*allowed.start()).as_millis().clamp(1, i32::MAX as u128)
            as u32
    }
}
