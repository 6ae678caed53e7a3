//! What operators ask about the connections as a whole.

use std::collections::BTreeMap;

use treering_store::tree::Keeper;

use super::{Clients, Connection};
use crate::stats::Traffic;

impl Clients {
    pub fn is_read_only(&self, keeper: &Keeper) -> bool {
        self.service.is_read_only() || keeper.engine.check_room().is_err()
    }

    /// How many requests wait for their replies.
    pub fn outstanding(&self) -> usize {
        self.connections.iter().map(|(_, connection)| connection.outstanding()).sum()
    }

    pub fn connection_of(&self, session: u64) -> Option<&Connection> {
        self.connections.get(*self.by_session.get(&session)?)
    }

    /// The connections that have watches, each with its session.
    pub fn watchers(&self) -> impl Iterator<Item = (u32, u64)> {
        let all = self.connections.iter().map(|(id, connection)| (id as u32, connection.session));
        all.filter(|&(watcher, _)| self.watches.bytes_of(watcher) > 0)
    }

    pub fn sessions_by_watched_path(&self) -> BTreeMap<&[u8], Vec<u64>> {
        let mut sessions = BTreeMap::<_, Vec<_>>::new();
        for (watcher, session) in self.watchers() {
            let paths = self.watches.paths_of(watcher);
            paths.for_each(|path| sessions.entry(path).or_default().push(session));
        }
        sessions
    }

    pub fn reset_traffic(&mut self) {
        self.stats.traffic = Traffic::default();
    }

    pub fn reset_connection_traffic(&mut self) {
        self.connections.iter_mut().for_each(|(_, one)| one.traffic = Traffic::default());
    }
}
