//! Times the holders, ends those that have lapsed, and sweeps away the leases that were recalled.
//!
//! Only the server that decides has a monitor, and nothing in it is stored. Holders are kept in the
//! order of their deadlines, so a check looks at those that are due and at one more.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Unbounded};

use treering_format::tree::{LeaseEffect, Selection};

use super::Text;
use crate::decide::Draft;
use crate::sessions::CHUNK_BYTES;
use crate::{Expiry, Tree};

/// How many holders or leases are looked at for one transaction, which keeps the loop's turn short.
const BATCH: usize = 1000;

/// The timers of the leases' holders. Times are milliseconds on any clock that never goes back.
pub struct Monitor {
    /// A holder's deadline is its soft limit, or its hard one once it is overdue.
    deadlines: Expiry<Text>,
    overdue: BTreeSet<Text>,
    /// The holders that have been renewed or ended since the timers were last set.
    heard: Vec<Text>,
    sweep: Option<Sweep>,
    /// The zxids of the last sweep, and of the last recall that was decided.
    swept_at: u64,
    pub(super) recalled_at: u64,
}

/// How far the leases of one recall have been removed.
struct Sweep {
    holder: Text,
    prefix: Text,
    zxid: u64,
    through: Vec<u8>,
}

impl Default for Monitor {
    fn default() -> Self {
        let (deadlines, overdue) = (Expiry::new(1), BTreeSet::new());
        Self { deadlines, overdue, heard: Vec::new(), sweep: None, swept_at: 0, recalled_at: 0 }
    }
}

impl Monitor {
    /// One that gives each holder in `tree` its whole time, from when the timers are next set.
    pub fn renewing_all(tree: &Tree) -> Self {
        Self { heard: tree.leases.holders.keys().cloned().collect(), ..Self::default() }
    }

    /// Whether the holder `name` is past its soft limit, so that its paths may be taken over.
    pub fn is_overdue(&self, name: &[u8]) -> bool {
        self.overdue.contains(name)
    }

    pub(super) fn hear_from(&mut self, name: &[u8]) {
        self.overdue.remove(name);
        if self.heard.last().is_none_or(|last| **last != *name) {
            self.heard.push(name.into());
        }
    }

    /// Starts the time anew for the holders that have been heard from. Theirs runs from when they
    /// sent the request, so `now` must not give a time from before that was decided.
    #[inline]
    pub fn set_timers(&mut self, tree: &Tree, now: impl FnOnce() -> u64) {
        if self.heard.is_empty() {
            return;
        }
        let now = now();
        for name in std::mem::take(&mut self.heard) {
            match tree.decided_account(&name) {
                Some(account) => self.deadlines.touch(name, account.limits.soft_ms, now),
                None => self.deadlines.forget(name),
            }
        }
    }

    /// When the next holder passes a limit.
    #[inline]
    pub fn next_deadline(&self) -> Option<u64> {
        self.deadlines.earliest().map(|(due, _)| due)
    }

    /// Notes who has passed the soft limit by `now`, and returns those that have passed the hard
    /// one, for [`Tree::decide_lapse`]. The timers must have been set. If many are due, some wait.
    pub fn check(&mut self, tree: &Tree, now: u64) -> Vec<Text> {
        let mut lapsed = Vec::new();
        for _ in 0..BATCH {
            let Some((due, name)) = self.deadlines.earliest().filter(|&(due, _)| due <= now) else {
                break;
            };
            match tree.decided_account(&name).map(|account| account.limits) {
                Some(limits) if self.overdue.insert(name.clone()) => {
                    self.deadlines.touch(name, limits.hard_ms - limits.soft_ms, due);
                }
                limits => {
                    self.overdue.remove(&name);
                    self.deadlines.forget(name.clone());
                    lapsed.extend(limits.map(|_| name));
                }
            }
        }
        lapsed
    }

    /// Whether there is sweeping to do, now or once more has been applied.
    #[inline]
    pub fn has_sweeping(&self, tree: &Tree) -> bool {
        tree.leases.has_recalls() || self.recalled_at > tree.zxid()
    }

    /// Whether it is time for [`Tree::decide_sweep`]. Each waits until the last has been applied.
    #[inline]
    pub fn wants_sweep(&self, tree: &Tree) -> bool {
        tree.leases.has_recalls() && self.swept_at <= tree.zxid()
    }
}

impl Tree {
    /// Decides the end of the holders that a [`Monitor::check`] has just returned.
    pub fn decide_lapse(
        &mut self,
        monitor: &mut Monitor,
        lapsed: &[Text],
        time: u64,
        txn: &mut Vec<u8>,
    ) {
        let mut draft = Draft::begin(self, 0, time, txn);
        draft.monitor = Some(monitor);
        lapsed.iter().for_each(|name| draft.end_holder(name).expect("a batch of names is small"));
    }

    /// Decides the removal of some leases that are void.
    ///
    /// It takes only recalls that have been applied. All their grants have been too, so the
    /// committed leases are enough to find them.
    pub fn decide_sweep(&mut self, monitor: &mut Monitor, time: u64, txn: &mut Vec<u8>) {
        let mut draft = Draft::begin(self, 0, time, txn);
        monitor.swept_at = draft.zxid();
        let mut budget = BATCH;
        let mut sweep = monitor.sweep.take().or_else(|| draft.tree.next_sweep(None));
        while budget > 0
            && draft.len() < CHUNK_BYTES
            && let Some(current) = &mut sweep
        {
            if draft.sweep(current, &mut budget) {
                sweep = draft.tree.next_sweep(Some(current));
            }
        }
        monitor.sweep = sweep;
    }

    /// Recalls take turns, so one that is made again and again does not hold up the others.
    fn next_sweep(&self, last: Option<&Sweep>) -> Option<Sweep> {
        let (holder, prefix) = last.map_or((&[][..], &[][..]), |last| (&last.holder, &last.prefix));
        let recalls = &self.leases.recalls;
        let same_holders = recalls.get_key_value(holder).and_then(|(holder, prefixes)| {
            Some((holder, prefixes.range::<[u8], _>((Excluded(prefix), Unbounded)).next()?))
        });
        let (holder, (prefix, &zxid)) = same_holders.or_else(|| {
            let (holder, prefixes) =
                recalls.range::<[u8], _>((Excluded(holder), Unbounded)).next()?;
            Some((holder, prefixes.first_key_value()?))
        })?;
        Some(Sweep { holder: holder.clone(), prefix: prefix.clone(), zxid, through: Vec::new() })
    }
}

impl Draft<'_> {
    /// Looks at more of a recall's leases, and says whether those were the last.
    fn sweep(&mut self, sweep: &mut Sweep, budget: &mut usize) -> bool {
        let selection = Selection { holder: &sweep.holder, prefix: &sweep.prefix };
        let (mut void, mut bytes, mut last) = (Vec::new(), self.len(), None);
        let mut leases = self.tree.leases.stored(selection, Excluded(&sweep.through));
        let is_done = loop {
            if *budget == 0 || bytes >= CHUNK_BYTES {
                break false;
            }
            *budget -= 1;
            let Some(lease) = leases.next() else { break true };
            // The path may have been released or granted anew by a decision that is not applied.
            let decided = self.tree.decided_grant(lease.path);
            if lease.token < sweep.zxid && decided.is_some_and(|grant| grant.token == lease.token) {
                void.push(lease.path.to_vec());
                bytes += lease.path.len();
            }
            last = Some(lease.path);
        };
        drop(leases);
        if let Some(last) = last {
            last.clone_into(&mut sweep.through);
        }
        let is_spent = is_done && self.tree.decided_recall(selection) == Some(sweep.zxid);
        let releases = void.iter().map(|path| LeaseEffect::Release(path));
        for effect in releases.chain(is_spent.then_some(LeaseEffect::EndRecall(selection))) {
            self.change_leases(effect).expect("a chunk is small");
        }
        is_done
    }
}
