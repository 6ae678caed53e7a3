//! How far the log is durable, for those who wait on that.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use crate::disk::Bell;
use crate::holds::Holds;
use crate::{Error, Result, lock};

pub(crate) struct Progress {
    /// A count of records. It changes only under `waiting`.
    durable: AtomicU64,
    waiting: Mutex<Waiting>,
    /// Threads share it, since waking them with one call takes half the time.
    advanced: Condvar,
    pub holds: Holds,
    /// Of the threads that were woken last, at most this many are not running yet.
    waking: AtomicUsize,
    /// Whether the last of those is to ring the bell.
    is_ring_owed: AtomicBool,
    bell: Bell,
}

#[derive(Default)]
struct Waiting {
    /// The count that each task waits for, sorted.
    tasks: VecDeque<(u64, Waker)>,
    /// The count that each thread waits for, in no order.
    threads: Vec<u64>,
    tailers: usize,
    /// Why nothing more will become durable.
    ended: Option<Error>,
}

impl Progress {
    pub fn new(bell: Bell) -> Self {
        let (durable, waiting, advanced, holds, waking, is_ring_owed) = Default::default();
        Self { durable, waiting, advanced, holds, waking, is_ring_owed, bell }
    }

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

    /// Says whether some thread is still waking. If so, the last to get going will ring the bell.
    #[inline]
    pub fn ring_when_all_are_up(&self) -> bool {
        let some_are_waking = || self.waking.load(Ordering::SeqCst) > 0;
        some_are_waking() && {
            self.is_ring_owed.store(true, Ordering::SeqCst);
            some_are_waking()
        }
    }

    fn wake(&self, mut waiting: MutexGuard<'_, Waiting>, through: u64) {
        let threads = waiting.threads.extract_if(.., |ticket| *ticket <= through).count();
        if threads > 0 {
            self.waking.store(threads, Ordering::SeqCst);
        }
        let count = waiting.tasks.partition_point(|&(ticket, _)| ticket <= through);
        let tasks: Vec<_> = waiting.tasks.drain(..count).collect();
        let has_sleepers = threads + waiting.tailers > 0;
        drop(waiting);
        if has_sleepers {
            self.advanced.notify_all();
        }
        tasks.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// Whether `ticket` records are durable, or never will be.
    fn outcome(&self, ticket: u64, waiting: &Waiting) -> Option<Result<()>> {
        if self.durable() >= ticket { Some(Ok(())) } else { waiting.ended.clone().map(Err) }
    }

    fn poll(&self, ticket: u64, waker: &Waker) -> Poll<Result<()>> {
        let mut waiting = lock(&self.waiting);
        if let Some(outcome) = self.outcome(ticket, &waiting) {
            return Poll::Ready(outcome);
        }
        let place = waiting.tasks.partition_point(|&(other, _)| other <= ticket);
        let mut same_ticket =
            waiting.tasks.range(..place).rev().take_while(|(other, _)| *other == ticket);
        if !same_ticket.any(|(_, other)| other.will_wake(waker)) {
            waiting.tasks.insert(place, (ticket, waker.clone()));
        }
        Poll::Pending
    }

    /// Blocks until `ticket` records are durable.
    pub fn wait_for(&self, ticket: u64) -> Result<()> {
        let mut waiting = lock(&self.waiting);
        if let Some(outcome) = self.outcome(ticket, &waiting) {
            return outcome;
        }
        waiting.threads.push(ticket);
        loop {
            waiting = self.advanced.wait(waiting).unwrap_or_else(PoisonError::into_inner);
            if let Some(outcome) = self.outcome(ticket, &waiting) {
                drop(waiting);
                self.note_up();
                return outcome;
            }
        }
    }

    fn note_up(&self) {
        let order = Ordering::SeqCst;
        let was_last =
            self.waking.fetch_update(order, order, |count| count.checked_sub(1)) == Ok(1);
        if was_last && self.is_ring_owed.swap(false, order) {
            self.bell.ring();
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
}

/// A record on its way to the disk. Wait for it, or await it under any executor.
///
/// Records become durable in order, so when one is, all earlier ones are. Dropping this does not
/// cancel the record. After an error the record is either wholly in the log or wholly absent.
/// For several that were submitted together, this stands for the last.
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
