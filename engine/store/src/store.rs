//! Any state machine, durable and shared between threads.

use std::path::Path;
use std::time::Instant;

use treering_format::snapshot::Framed;
use treering_log::{Position, Tailer};

use crate::driver::{Core, Driver};
use crate::{Engine, Error, Options, Pending, Result, StateMachine};

/// A [`StateMachine`] in a data directory. Share it by reference or in an `Arc`; dropping it closes it.
pub struct Store<M: StateMachine>(Driver<Engine<M>>);

impl<M: StateMachine> Core for Engine<M> {
    type Machine = M;

    fn engine(&mut self) -> &mut Self {
        self
    }

    fn step(&mut self, mut on_applied: impl FnMut(M::Output)) -> Result<Option<Instant>> {
        Engine::step(self, Instant::now(), |_, output| on_applied(output))
    }

    fn drain(&mut self, mut on_applied: impl FnMut(M::Output)) -> Result<()> {
        Engine::drain(self, Instant::now(), |_, output| on_applied(output))
    }
}

impl<M: StateMachine> Store<M> {
    /// Opens the store in `dir` with the default options, making it if there is none.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default())
    }

    /// Opens the store in `dir`, making it if there is none. See [`Engine::open`].
    pub fn open_with(dir: impl AsRef<Path>, options: Options) -> Result<Self> {
        Driver::start(Engine::open(dir, options)?).map(Self)
    }

    /// Looks at the committed state. Writes wait meanwhile, so `read` must not make one.
    pub fn read<R>(&self, read: impl FnOnce(&M) -> R) -> R {
        self.0.read(|engine| read(engine.machine()))
    }

    /// Logs a transaction and applies it. This blocks only while the disk is 16 MiB behind.
    pub fn write(&self, txn: &[u8]) -> Pending<M::Output> {
        match txn.len() {
            ..=Framed::MAX_LEN => self.decide(|_, out| out.extend_from_slice(txn)),
            len => Pending::ready(Err(Error::TooLarge(len))),
        }
    }

    /// Like [`write`](Self::write), with a transaction that `decide` makes from the state.
    ///
    /// No other write comes between, but the state does not yet show the earlier writes that are
    /// still on their way to the disk. A machine that decides keeps its own note of those, which
    /// is all that `decide` may change. A transaction over 32 MiB closes the store.
    pub fn decide(&self, decide: impl FnOnce(&mut M, &mut Vec<u8>)) -> Pending<M::Output> {
        let propose = |engine: &mut Engine<M>| {
            engine.check_room()?;
            engine.propose(decide)
        };
        self.0.write(propose, |(), output| Ok(output))
    }

    /// Takes a snapshot of at least the present state, and returns the last entry that it covers.
    /// Writes go on meanwhile. Snapshots are also taken unasked, as [`Options`] says.
    pub fn snapshot(&self) -> Result<u64> {
        self.0.snapshot()
    }

    /// Follows the store's log. Each entry holds transactions: see [`transactions`](crate::transactions).
    pub fn tail(&self, from: Option<Position>) -> Result<Tailer> {
        Ok(self.0.read(|engine| engine.log().tail(from))?)
    }

    /// Makes every write durable and releases the directory. Unlike dropping, this reports a failure.
    pub fn close(mut self) -> Result<()> {
        self.0.stop()
    }
}
