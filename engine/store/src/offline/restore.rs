//! Restores a point in time to a new directory.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use treering_log::Identity;

use super::found::new_identity;
use super::store::StoreHistory;
use super::{Error, Fault, Kind, Point, Result, Source, State, Walk};

/// A state that has become the start of a new history.
pub struct Restored {
    /// The tree as the new history starts with it, and how it was arrived at.
    pub state: State,
    /// The last zxid of the old history that it shows.
    pub until: u64,
    /// How many sessions were ended.
    pub sessions: usize,
    /// How many ephemeral nodes went with them.
    pub ephemerals: usize,
    /// How many leases were released.
    pub leases: usize,
}

impl Source {
    /// Makes `out` a data directory with the tree as it was at `point`. Clients may have seen
    /// what came after, so every session and lease is ended and the zxid leaps.
    pub fn restore(&self, point: Point, out: &Path) -> Result<Restored> {
        self.check_vacant(out)?;
        let state = self.state_at(point)?;
        let later = Walk::CHECKSUMS.within(state.tree.zxid() + 1..=u64::MAX);
        let later = Walk { first_entry: state.cursor.entry, ..later };
        let newest = self.walk(&later, |_| Ok::<_, Error>(()))?.newest();
        let restored = self.start_history(state, newest.map_or(0, |stamp| stamp.number))?;
        let identity = self.next_identity()?;
        self.found(out, &self.options_for_a_copy(), &restored.state.tree, (identity, None))?;
        Ok(restored)
    }

    /// `highest` is the highest zxid that the old history is known to have used.
    pub(super) fn start_history(&self, mut state: State, highest: u64) -> Result<Restored> {
        let tree = &mut state.tree;
        let (until, sessions, nodes) = (tree.zxid(), tree.sessions().len(), tree.node_count());
        let leases = tree.leases().count();
        let now = self.since_epoch();
        tree.start_history(highest, now).map_err(|cause| Fault::new(&self.path, None, cause))?;
        let ephemerals = nodes - tree.node_count();
        Ok(Restored { state, until, sessions, ephemerals, leases })
    }

    pub(super) fn since_epoch(&self) -> Duration {
        (self.options.log.platform.calendar)().duration_since(UNIX_EPOCH).unwrap_or_default()
    }

    /// The identity for a store that is founded on this one.
    pub(super) fn next_identity(&self) -> Result<Identity> {
        let old = match &self.kind {
            Kind::Store(dirs) => StoreHistory::new(dirs)?.identity(),
            _ => None,
        };
        Ok(new_identity(&self.options.log.platform, old))
    }
}
