//! Our log, as openraft's.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::rc::Rc;
use std::sync::Arc;

use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::{EntryOf, LogIdOf, VoteOf};
use openraft::{LogState, RaftLogReader};
use treering_format::log::LogId;

use super::shared::Shared;
use super::types::{Types, our_entry, our_id, our_vote, raft_entry, raft_id, raft_vote};

/// The most that is sent to a follower at once, unless one entry is larger.
const APPEND_BYTES: usize = 2 << 20;

#[derive(Clone)]
pub(super) struct LogStore {
    pub shared: Rc<Shared>,
    /// The founder's log goes back further, but not to an empty state. So no follower is fed from
    /// before here, and openraft is told that those entries are gone.
    pub founded_at: u64,
}

impl LogStore {
    fn entries(&self, indexes: Range<u64>, bytes: usize) -> io::Result<Vec<EntryOf<Types>>> {
        let indexes = indexes.start.saturating_add(1)..indexes.end.saturating_add(1);
        let entries = self.shared.read(|state| state.engine().entries(indexes, bytes));
        let entries = entries.map_err(|error| self.shared.fail(error))?;
        entries.into_iter().map(raft_entry).collect::<Result<_, _>>().map_err(io::Error::other)
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<EntryOf<Types>>>
    where
        R: RangeBounds<u64> + Clone + Debug,
    {
        let start = match range.start_bound() {
            Bound::Included(&first) => first,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => u64::MAX,
        };
        self.entries(start..end, usize::MAX)
    }

    async fn limited_get_log_entries(
        &mut self,
        start: u64,
        end: u64,
    ) -> io::Result<Vec<EntryOf<Types>>> {
        self.entries(start..end, APPEND_BYTES)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.shared.read(|state| state.engine().log().staged().vote).map(raft_vote))
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let log = self.shared.read(|state| *state.engine().log().staged());
        let is_founders = (log.purged.index + 1..=log.last.index).contains(&self.founded_at);
        let purged =
            if is_founders { LogId { term: 0, index: self.founded_at } } else { log.purged };
        Ok(LogState { last_purged_log_id: raft_id(purged), last_log_id: raft_id(log.last) })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.shared.try_change(|state| state.engine_mut().vote(our_vote(vote)))?;
        self.shared.durable().await;
        Ok(())
    }

    async fn save_committed(&mut self, committed: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.shared.change(|state| {
            let now = state.now();
            state.engine_mut().commit(our_id(committed), now);
        });
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogIdOf<Types>>> {
        Ok(raft_id(self.shared.read(|state| state.engine().committed())))
    }

    async fn append<I>(&mut self, entries: I, callback: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = EntryOf<Types>>,
    {
        self.shared.try_change(|state| {
            entries.into_iter().map(our_entry).try_for_each(|entry| {
                state.unlogged.take_if(|proposal| Arc::ptr_eq(proposal, &entry.data));
                state.engine_mut().append(entry)
            })?;
            state.when_durable(callback);
            Ok::<_, treering_store::Error>(())
        })
    }

    /// It waits, so that what is durable is never an entry that has been replaced.
    async fn truncate_after(&mut self, last: Option<LogIdOf<Types>>) -> io::Result<()> {
        self.shared.try_change(|state| state.engine_mut().truncate_after(our_id(last)))?;
        self.shared.durable().await;
        Ok(())
    }

    async fn purge(&mut self, last: LogIdOf<Types>) -> io::Result<()> {
        self.shared.try_change(|state| state.engine_mut().purge(our_id(last)))
    }
}
