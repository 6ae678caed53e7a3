//! The engine of one member of a cluster. What it decides becomes a proposal; consensus says which
//! entries it logs, and which of those are committed.
//!
//! Invariant: `recent` is the end of the log, and has every entry after `applied`. An entry is
//! applied only once it is durable here too, so a snapshot is never ahead of the log.

use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use treering_format::names::FileName;
use treering_format::quorum::{Audit, Entry, Roster};
use treering_format::snapshot::Manifest;
use treering_log::disk::{Access, Handle};
use treering_log::{Error as LogError, Identity, LogId, Reader, Record, Vote};

use super::{ENTRY_BYTES, Engine};
use crate::recover::open;
use crate::snapshot::{self, Incoming, Snapshot};
use crate::{Dirs, Error, Malformed, Options, Result, StateMachine};

/// This much that has been applied is kept at hand, for followers that are a little behind.
const RECENT_BYTES: usize = 16 << 20;
const RECENT_ENTRIES: usize = 16 << 10;
/// A commit is logged with the next entry, or after this long. Only restarts and tools read it.
const COMMIT_DELAY: Duration = Duration::from_millis(50);
const KEPT_AUDITS: usize = 16;

pub(super) struct Replica {
    dirs: Dirs,
    /// Closed entries that have not been taken.
    pub proposals: VecDeque<Vec<u8>>,
    recent: VecDeque<Entry>,
    recent_bytes: usize,
    committed: LogId,
    commit_due: Option<Instant>,
    /// What the snapshots no longer need. Consensus has the last word on purging it.
    pub obsolete: Option<LogId>,
    audits: VecDeque<Audit>,
    after_audit: Option<Vec<u8>>,
}

impl Replica {
    fn position(&self, index: u64) -> Option<usize> {
        usize::try_from(index.checked_sub(self.recent.front()?.id.index)?).ok()
    }

    fn get(&self, index: u64) -> Option<&Entry> {
        self.recent.get(self.position(index)?)
    }

    fn forget_oldest(&mut self, applied: u64) {
        while (self.recent_bytes > RECENT_BYTES || self.recent.len() > RECENT_ENTRIES)
            && self.recent.front().is_some_and(|oldest| oldest.id.index <= applied)
        {
            self.recent_bytes -= self.recent.pop_front().map_or(0, |oldest| oldest.data.len());
        }
    }
}

/// All but `open_member` are for an engine that it has opened, and may panic on any other.
#[doc(hidden)]
impl<M: StateMachine> Engine<M> {
    /// Opens a member's store, or makes it with `identity`. A standalone store of that identity
    /// becomes a member's for good. The state is that of the entries known to be committed.
    pub fn open_member(dir: &Path, options: Options, identity: Identity) -> Result<Self> {
        let dirs = options.dirs(dir);
        let mut engine = Self::new(open::<M>(dir, &options, Some(identity))?, dir, options)?;
        if engine.log.staged().last.index < engine.applied.index {
            // It stopped between publishing a leader's snapshot and moving the log there.
            engine.log.push(&Record::Purge(engine.applied))?;
        }
        let unapplied = engine.applied.index + 1..engine.log.staged().last.index + 1;
        engine.replica = Some(Replica {
            recent: read_entries(&dirs, unapplied, usize::MAX)?.into(),
            dirs,
            proposals: VecDeque::new(),
            recent_bytes: 0,
            committed: engine.applied,
            commit_due: None,
            obsolete: None,
            audits: VecDeque::new(),
            after_audit: None,
        });
        engine.recount();
        Ok(engine)
    }

    /// Logs a cluster's first roster as committed, and snapshots the state with it, as far as that
    /// has not been done.
    pub fn found(&mut self, roster: &Roster, options: &Options, now: Instant) -> Result<()> {
        if self.log.staged().last.index < roster.at.index {
            self.append(Entry {
                id: roster.at,
                kind: Entry::ROSTER,
                data: roster.encode().into(),
            })?;
        }
        if self.snapshotter.newest < roster.at.index {
            self.commit(roster.at, now);
            self.drain(now, |_, _| ())?;
            let Self { log, machine, applied, membership, .. } = &*self;
            let progress = (*applied, &membership[..]);
            snapshot::write_whole(
                &self.replica().dirs,
                log.identity(),
                machine,
                progress,
                options,
            )?;
            self.snapshotter.newest = self.applied.index;
        }
        Ok(())
    }

    fn replica(&self) -> &Replica {
        self.replica.as_ref().expect("it is a member's engine")
    }

    fn replica_mut(&mut self) -> &mut Replica {
        self.replica.as_mut().expect("it is a member's engine")
    }

    /// The next entry's worth of what has been decided, if there are `least` bytes of that.
    pub fn take_proposal(&mut self, least: usize) -> Option<Vec<u8>> {
        let is_enough = self.open_entry.len() >= least.clamp(1, ENTRY_BYTES);
        let proposal = self.replica_mut().proposals.pop_front().or_else(|| {
            // The copy has no room to spare, and the original stays warm.
            is_enough.then(|| self.open_entry.drain(..).as_slice().to_vec())
        })?;
        self.backlog -= proposal.len();
        Some(proposal)
    }

    /// Drops what has been decided and not taken, and has `forget` make the state forget it too.
    /// A standalone engine can withdraw nothing, and must have been drained.
    pub(crate) fn withdraw_proposals(&mut self, forget: impl FnOnce(&mut M)) {
        if let Some(replica) = &mut self.replica {
            self.open_entry.clear();
            replica.proposals.clear();
            self.recount();
        }
        forget(&mut self.machine);
    }

    /// Logs the next entry. It is durable once the log's `durable` state has as many records as its
    /// `staged` one has now; the same goes for a vote and a truncation.
    pub fn append(&mut self, entry: Entry) -> Result<()> {
        match self.log.staged().last.index {
            last if last + 1 == entry.id.index => {}
            // A log may begin anywhere.
            0 => _ = self.log.push(&Record::Purge(LogId { term: 0, index: entry.id.index - 1 }))?,
            _ => return Err(misuse("an entry is out of order")),
        }
        self.log_commit()?;
        self.log.push(&Record::Entry {
            term: entry.id.term,
            kind: entry.kind,
            data: &entry.data,
        })?;
        self.backlog += entry.data.len();
        let replica = self.replica_mut();
        replica.recent_bytes += entry.data.len();
        replica.recent.push_back(entry);
        Ok(())
    }

    /// Logs a vote.
    pub fn vote(&mut self, vote: Vote) -> Result<()> {
        Ok(self.log.push(&Record::Vote(vote)).map(drop)?)
    }

    /// Withdraws the entries after `last`, if there are any.
    pub fn truncate_after(&mut self, last: LogId) -> Result<()> {
        if last.index < self.committed().index {
            return Err(misuse("committed entries cannot be withdrawn"));
        }
        if last.index < self.log.staged().last.index {
            self.log.push(&Record::TruncateAfter(last))?;
            self.replica_mut().recent.retain(|entry| entry.id.index <= last.index);
            self.recount();
        }
        Ok(())
    }

    /// Gives up the entries through `last`, which a snapshot covers.
    pub fn purge(&mut self, last: LogId) -> Result<()> {
        self.log.push(&Record::Purge(last))?;
        self.replica_mut().recent.retain(|entry| entry.id.index > last.index);
        self.recount();
        Ok(())
    }

    /// Has the entries through `last` applied, by the next steps.
    pub fn commit(&mut self, last: LogId, now: Instant) {
        let replica = self.replica_mut();
        if last.index > replica.committed.index {
            replica.committed = last;
            replica.commit_due.get_or_insert(now + COMMIT_DELAY);
        }
    }

    /// The last entry that is known to be committed.
    pub fn committed(&self) -> LogId {
        self.replica().committed
    }

    /// The roster as of the last applied entry, as a manifest has it.
    pub fn membership(&self) -> &[u8] {
        &self.membership
    }

    /// Those of `indexes` that the log has, durable or not. It stops once it has `bytes`.
    pub fn entries(&self, indexes: Range<u64>, bytes: usize) -> Result<Vec<Entry>> {
        let (replica, log) = (self.replica(), self.log.staged());
        let (start, end) =
            (indexes.start.max(log.purged.index + 1), indexes.end.min(log.last.index + 1));
        let at_hand = replica.recent.front().map_or(end, |oldest| oldest.id.index.min(end));
        let mut entries = read_entries(&replica.dirs, start..at_hand, bytes)?;
        let mut size: usize = entries.iter().map(|entry| entry.data.len()).sum();
        for entry in (start.max(at_hand)..end).map_while(|index| replica.get(index)) {
            if size >= bytes {
                break;
            }
            size += entry.data.len();
            entries.push(entry.clone());
        }
        Ok(entries)
    }

    /// The last entry that the snapshots no longer need, when that has moved on.
    pub fn take_obsolete(&mut self) -> Option<LogId> {
        self.replica_mut().obsolete.take()
    }

    /// The last audits, oldest first, and the key after the newest unless it reached the end.
    pub fn audits(&self) -> (&VecDeque<Audit>, Option<&[u8]>) {
        (&self.replica().audits, self.replica().after_audit.as_deref())
    }

    /// The newest sound snapshot, and its file, which stays readable even if it is pruned.
    pub fn newest_snapshot(&self) -> Result<(Manifest, Handle)> {
        let name = FileName::Snapshot(self.snapshot_index());
        let file = self.replica().dirs.snapshots.open(name, Access::Read)?;
        Ok((Snapshot::open_file(file.clone())?.manifest().clone(), file))
    }

    /// A place for a leader's snapshot. `number` must differ from that of any other.
    pub fn receive_snapshot(&self, number: u64) -> Result<Incoming> {
        Incoming::create(&self.replica().dirs.snapshots, self.log.identity(), number)
    }

    /// Replaces the state by a newer one. All that has been logged must be durable, and any entry
    /// that the snapshot contradicts withdrawn.
    pub fn install(&mut self, incoming: Incoming) -> Result<()> {
        let snapshot = incoming.check()?;
        let machine = snapshot.load()?;
        let Manifest { last, membership, .. } = snapshot.manifest().clone();
        incoming.publish(last.index)?;
        // No log leads from the older ones to this one.
        let snapshots = &self.replica().dirs.snapshots;
        for older in snapshot::list(snapshots)?.into_iter().take_while(|&older| older < last.index)
        {
            snapshots.remove(FileName::Snapshot(older))?;
        }
        self.snapshotter.start_over(snapshot.manifest());
        (self.machine, self.applied, self.membership) = (machine, last, membership);
        let replica = self.replica_mut();
        replica.committed =
            if replica.committed.index < last.index { last } else { replica.committed };
        self.purge(last)
    }

    /// Applies what is committed and durable.
    pub(super) fn apply_committed(
        &mut self,
        mut on_applied: impl FnMut(&M, M::Output),
    ) -> Result<()> {
        while let Some(replica) = &mut self.replica
            && self.applied.index < replica.committed.index.min(self.log.durable().last.index)
            && let Some(Entry { id, kind, data }) = replica.get(self.applied.index + 1).cloned()
        {
            let mut count = 0;
            match kind {
                Entry::TRANSACTIONS => {
                    count = self.apply_transactions(id, &data, &mut on_applied)?
                }
                Entry::ROSTER => self.membership = data.to_vec(),
                Entry::AUDIT => {
                    let mut slice = Vec::new();
                    replica.after_audit =
                        self.machine.capture(&data, Audit::SLICE_BYTES, &mut slice);
                    replica.audits.push_back(Audit::new(id.index, &slice));
                    replica.audits.drain(..replica.audits.len().saturating_sub(KEPT_AUDITS));
                }
                _ => {}
            }
            self.note_applied(id, data.len(), count);
        }
        self.replica.iter_mut().for_each(|replica| replica.forget_oldest(self.applied.index));
        Ok(())
    }

    /// When the last commit has to be logged on its own.
    pub(super) fn commit_due(&self) -> Option<Instant> {
        self.replica.as_ref()?.commit_due
    }

    pub(super) fn log_commit(&mut self) -> Result<()> {
        if let Some(replica) = &mut self.replica
            && replica.commit_due.take().is_some()
            && replica.committed.index <= self.log.staged().last.index
        {
            self.log.push(&Record::Commit(replica.committed))?;
        }
        Ok(())
    }

    fn recount(&mut self) {
        let (applied, open) = (self.applied.index, self.open_entry.len());
        let replica = self.replica_mut();
        let size = |entry: &Entry| entry.data.len();
        replica.recent_bytes = replica.recent.iter().map(size).sum();
        let unapplied = replica.recent.iter().filter(|entry| entry.id.index > applied).map(size);
        self.backlog =
            open + replica.proposals.iter().map(Vec::len).chain(unapplied).sum::<usize>();
    }
}

fn read_entries(dirs: &Dirs, indexes: Range<u64>, bytes: usize) -> Result<Vec<Entry>> {
    let (mut entries, mut size) = (Vec::new(), 0);
    if indexes.is_empty() {
        return Ok(entries);
    }
    let mut reader = Reader::open(&dirs.log, indexes.start)?;
    for _ in indexes {
        let Some(entry) = reader.next_entry()? else {
            return Err(reader.scanner().damage_in_batch(Malformed::Truncated).into());
        };
        size += entry.data.len();
        entries.push(Entry { id: entry.id, kind: entry.kind, data: Arc::new(entry.data.into()) });
        if size >= bytes {
            break;
        }
    }
    Ok(entries)
}

fn misuse(rule: &'static str) -> Error {
    LogError::Misuse(Malformed::Invalid(rule)).into()
}
