//! Shares an engine between threads: callers decide and read under a lock, and one thread steps.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};
use std::task::{Context, Poll};
use std::thread::{self, JoinHandle};
use std::time::Instant;

use treering_log::disk::Bell;

use crate::{Engine, Error, Result, StateMachine};

/// An engine, and whatever else has to happen as it steps.
pub(crate) trait Core: Send + Sync + 'static {
    type Machine: StateMachine;

    fn engine(&mut self) -> &mut Engine<Self::Machine>;

    fn step(&mut self, on_applied: impl FnMut(Output<Self>)) -> Result<Option<Instant>>;

    fn drain(&mut self, on_applied: impl FnMut(Output<Self>)) -> Result<()>;

    /// Is called once, when nothing more will be applied.
    fn end(&mut self) {}
}

type Output<C> = <<C as Core>::Machine as StateMachine>::Output;
type Waiter<T> = Box<dyn FnOnce(Result<T>) + Send + Sync>;

struct State<C: Core> {
    core: C,
    /// Each waits for the transaction with its number.
    writers: VecDeque<(u64, Waiter<Output<C>>)>,
    /// Each waits for a snapshot that covers its entry.
    snapshots: Vec<(u64, Waiter<u64>)>,
    /// Each waits for the backlog to shrink.
    blocked: Vec<oneshot::Sender<()>>,
    /// Why no more writes are taken.
    ended: Option<Error>,
    /// Whether the thread has been woken since its last step.
    is_woken: bool,
}

pub(crate) struct Driver<C: Core> {
    state: Arc<RwLock<State<C>>>,
    bell: Bell,
    thread: Option<JoinHandle<Result<()>>>,
}

impl<C: Core> Driver<C> {
    pub fn start(mut core: C) -> Result<Self> {
        let bell = core.engine().bell().clone();
        let path = core.engine().log().directory().path().to_owned();
        let state = State {
            core,
            writers: VecDeque::new(),
            snapshots: Vec::new(),
            blocked: Vec::new(),
            ended: None,
            is_woken: false,
        };
        let state = Arc::new(RwLock::new(state));
        let (driven, woken_by) = (state.clone(), bell.clone());
        let thread = thread::Builder::new().name("treering-store".into()).spawn(move || {
            // Whatever stops the thread, nobody is left waiting.
            let result = catch_unwind(AssertUnwindSafe(|| drive(&driven, &woken_by)))
                .unwrap_or(Err(Error::CLOSED));
            let mut state = driven.write().unwrap_or_else(PoisonError::into_inner);
            state.end(result.clone().err().unwrap_or(Error::CLOSED));
            result
        });
        let thread = thread.map_err(treering_log::Error::io("start a thread for", &path))?;
        Ok(Self { state, bell, thread: Some(thread) })
    }

    /// A state machine that panicked may be half changed, so it is not shown again.
    pub fn read<R>(&self, read: impl FnOnce(&C) -> R) -> R {
        read(&self.state.read().expect("the state machine panicked").core)
    }

    /// Changes something that is not logged.
    pub fn modify<R>(&self, modify: impl FnOnce(&mut C) -> R) -> Result<R> {
        Ok(modify(&mut self.lock()?.core))
    }

    /// Runs `propose`, which must propose something, and `finish` once the last of that is applied.
    pub fn write<R: Send + Sync + 'static, T: Send + Sync + 'static>(
        &self,
        propose: impl FnOnce(&mut C) -> Result<R>,
        finish: fn(R, Output<C>) -> Result<T>,
    ) -> Pending<T> {
        let proposed = self.lock_with_room().and_then(|mut state| {
            let decision = propose(&mut state.core)?;
            let (sender, pending) = Pending::new();
            let number = state.core.engine().proposed();
            let waiter = move |output: Result<_>| {
                _ = sender.send(output.and_then(|output| finish(decision, output)))
            };
            state.writers.push_back((number, Box::new(waiter)));
            // A disk that is too busy for this write will wake the thread when it has finished.
            let engine = state.core.engine();
            if engine.log().wants(engine.unflushed_bytes()) {
                self.wake(state);
            }
            Ok(pending)
        });
        proposed.unwrap_or_else(|error| Pending::ready(Err(error)))
    }

    pub fn snapshot(&self) -> Result<u64> {
        let (sender, pending) = Pending::new();
        let mut state = self.lock()?;
        let engine = state.core.engine();
        engine.request_snapshot();
        let covering = engine.applied().index;
        state.snapshots.push((covering, Box::new(move |outcome| _ = sender.send(outcome))));
        self.wake(state);
        pending.wait()
    }

    pub fn stop(&mut self) -> Result<()> {
        if let Ok(mut state) = self.lock() {
            state.ended = Some(Error::CLOSED);
        }
        self.bell.ring();
        self.thread.take().map_or(Ok(()), |thread| thread.join().unwrap_or(Err(Error::CLOSED)))
    }

    fn lock(&self) -> Result<RwLockWriteGuard<'_, State<C>>> {
        let state = self.state.write().map_err(|_| Error::CLOSED)?;
        state.ended.clone().map_or(Ok(state), Err)
    }

    fn lock_with_room(&self) -> Result<RwLockWriteGuard<'_, State<C>>> {
        loop {
            let mut state = self.lock()?;
            if !state.core.engine().is_backlogged() {
                return Ok(state);
            }
            let (sender, room) = oneshot::channel();
            state.blocked.push(sender);
            drop(state);
            let _ = room.recv();
        }
    }

    fn wake(&self, mut state: RwLockWriteGuard<'_, State<C>>) {
        if !std::mem::replace(&mut state.is_woken, true) {
            drop(state);
            self.bell.ring();
        }
    }
}

impl<C: Core> Drop for Driver<C> {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

fn drive<C: Core>(state: &RwLock<State<C>>, bell: &Bell) -> Result<()> {
    let (mut outputs, mut answered, mut applied) = (Vec::new(), Vec::new(), 0);
    loop {
        let mut state = state.write().map_err(|_| Error::CLOSED)?;
        let is_closing = state.ended.is_some();
        state.is_woken = false;
        let result = match is_closing {
            true => state.core.drain(|output| outputs.push(output)).map(|()| None),
            false => state.core.step(|output| outputs.push(output)),
        };
        for output in outputs.drain(..) {
            applied += 1;
            if state.writers.front().is_some_and(|&(number, _)| number == applied) {
                answered.extend(state.writers.pop_front().map(|(_, waiter)| (waiter, output)));
            }
        }
        if let Some(outcome) = state.core.engine().take_snapshot_outcome() {
            let is_answered =
                |(index, _): &mut (u64, _)| !outcome.as_ref().is_ok_and(|covered| covered < index);
            state
                .snapshots
                .extract_if(.., is_answered)
                .for_each(|(_, waiter)| waiter(outcome.clone()));
        }
        if !state.core.engine().is_backlogged() {
            state.blocked.clear();
        }
        drop(state);
        answered.drain(..).for_each(|(waiter, output)| waiter(Ok(output)));
        match result? {
            _ if is_closing => return Ok(()),
            deadline => bell.wait(deadline),
        }
    }
}

impl<C: Core> State<C> {
    fn end(&mut self, reason: Error) {
        self.writers.drain(..).for_each(|(_, waiter)| waiter(Err(reason.clone())));
        self.snapshots.drain(..).for_each(|(_, waiter)| waiter(Err(reason.clone())));
        self.blocked.clear();
        self.core.end();
        self.ended = Some(reason);
    }
}

/// A write on its way to the disk. Wait for it, or await it under any executor.
///
/// Writes take effect in the order in which they were made. Dropping this does not cancel one.
#[must_use = "a write may be refused, and is not durable until this says so"]
pub struct Pending<T>(oneshot::Receiver<Result<T>>);

impl<T> Pending<T> {
    fn new() -> (oneshot::Sender<Result<T>>, Self) {
        let (sender, receiver) = oneshot::channel();
        (sender, Self(receiver))
    }

    pub(crate) fn ready(result: Result<T>) -> Self {
        let (sender, pending) = Self::new();
        let _ = sender.send(result);
        pending
    }

    /// Blocks until the write is durable and applied.
    pub fn wait(self) -> Result<T> {
        self.0.recv().unwrap_or(Err(Error::CLOSED))
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        Pin::new(&mut self.0).poll(context).map(|sent| sent.unwrap_or(Err(Error::CLOSED)))
    }
}
