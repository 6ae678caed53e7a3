//! How far the log is durable, for those who wait on that.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use crate::{Error, Result, lock};

#[derive(Default)]
pub(crate) struct Progress {
    /// A count of records. It changes only under `waiting`.
    durable: AtomicU64,
    waiting: Mutex<Waiting>,
    advanced: Condvar,
    holds: Mutex<Vec<Weak<AtomicU64>>>,
}

#[derive(Default)]
struct Waiting {
    /// Sorted by the count that each waits for.
    appends: VecDeque<(u64, Waker)>,
    tailers: usize,
    /// Why nothing more will become durable.
    ended: Option<Error>,
}

impl Progress {
    pub fn durable(&self) -> u64 {
        self.durable.load(Ordering::Acquire)
    }

    pub fn advance(&self, durable: u64) {
        let waiting = lock(&self.waiting);
        self.durable.store(durable, Ordering::Release);
        self.wake(waiting, durable);
    }

    pub fn end(&self, reason: Error) {
        let mut waiting = lock(&self.waiting);
        waiting.ended.get_or_insert(reason);
        self.wake(waiting, u64::MAX);
    }

    fn wake(&self, mut waiting: MutexGuard<'_, Waiting>, through: u64) {
        let count = waiting.appends.partition_point(|&(ticket, _)| ticket <= through);
        let woken: Vec<_> = waiting.appends.drain(..count).collect();
        let has_tailers = waiting.tailers > 0;
        drop(waiting);
        woken.into_iter().for_each(|(_, waker)| waker.wake());
        if has_tailers {
            self.advanced.notify_all();
        }
    }

    fn poll(&self, ticket: u64, waker: &Waker) -> Poll<Result<()>> {
        if self.durable() >= ticket {
            return Poll::Ready(Ok(()));
        }
        let mut waiting = lock(&self.waiting);
        if self.durable() >= ticket {
            return Poll::Ready(Ok(()));
        }
        if let Some(reason) = &waiting.ended {
            return Poll::Ready(Err(reason.clone()));
        }
        let place = waiting.appends.partition_point(|&(other, _)| other <= ticket);
        let mut same_ticket =
            waiting.appends.range(..place).rev().take_while(|(other, _)| *other == ticket);
        if !same_ticket.any(|(_, other)| other.will_wake(waker)) {
            waiting.appends.insert(place, (ticket, waker.clone()));
        }
        Poll::Pending
    }

    /// Blocks until `ticket` records are durable.
    pub fn wait_for(&self, ticket: u64) -> Result<()> {
        thread_local!(static UNPARK: Waker = Arc::new(Unpark(thread::current())).into());
        loop {
            match UNPARK.with(|waker| self.poll(ticket, waker)) {
                Poll::Ready(result) => return result,
                Poll::Pending => thread::park(),
            }
        }
    }

    /// Blocks until more than `seen` records are durable, or the deadline passes.
    pub fn wait_past(&self, seen: u64, deadline: Option<Instant>) -> Result<()> {
        let left =
            deadline.map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
        let mut waiting = lock(&self.waiting);
        waiting.tailers += 1;
        let is_idle = |waiting: &mut Waiting| self.durable() <= seen && waiting.ended.is_none();
        let waited = self.advanced.wait_timeout_while(waiting, left, is_idle);
        let (mut waiting, _) = waited.unwrap_or_else(PoisonError::into_inner);
        waiting.tailers -= 1;
        waiting.ended.clone().filter(|_| self.durable() <= seen).map_or(Ok(()), Err)
    }

    /// Keeps the entries from the returned index on, for as long as that lives.
    pub fn hold(&self, index: u64) -> Arc<AtomicU64> {
        let hold = Arc::new(AtomicU64::new(index));
        lock(&self.holds).push(Arc::downgrade(&hold));
        hold
    }

    /// Runs `purge` with the first entry that is held. No new hold is taken meanwhile.
    pub fn respecting_holds<T>(&self, purge: impl FnOnce(u64) -> T) -> T {
        let mut holds = lock(&self.holds);
        holds.retain(|hold| hold.strong_count() > 0);
        let held = holds.iter().filter_map(Weak::upgrade).map(|hold| hold.load(Ordering::Relaxed));
        purge(held.min().unwrap_or(u64::MAX))
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

/// A record on its way to the disk. Wait for it, or await it under any executor.
///
/// Records become durable in order, so when one is, all earlier ones are. Dropping this does not
/// cancel the record. After an error the record is either wholly in the log or wholly absent.
pub struct Pending {
    pub(crate) progress: Arc<Progress>,
    pub(crate) ticket: u64,
    pub(crate) index: u64,
}

impl Pending {
    /// The entry's index. For a record of another kind, that of the log's last entry after it.
    pub fn index(&self) -> u64 {
        self.index
    }

    /// Whether it is durable yet.
    pub fn is_durable(&self) -> bool {
        self.progress.durable() >= self.ticket
    }

    /// Blocks until it is durable, and returns its index.
    pub fn wait(self) -> Result<u64> {
        self.progress.wait_for(self.ticket).map(|()| self.index)
    }
}

impl Future for Pending {
    type Output = Result<u64>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<u64>> {
        self.progress.poll(self.ticket, context.waker()).map_ok(|()| self.index)
    }
}
