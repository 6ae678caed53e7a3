//! The record of an import, which tells later whether ZooKeeper has written since.

use bincode::{Decode, Encode};

use crate::envelope::enveloped;

/// How far ZooKeeper's files went at one moment. It rests on names and contents, and so survives
/// a copy of the directory.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Origin {
    /// The zxids in the names of the snapshots.
    pub snapshots: Vec<u64>,
    /// The zxids in the names of the logs.
    pub logs: Vec<u64>,
    /// The last zxid in the newest log, or 0.
    pub last_logged: u64,
}

enveloped! { Origin: b"TRNGORIG", "record of an import"; }

impl Origin {
    /// Makes it cover another member's files too.
    pub fn extend(&mut self, other: Self) {
        for (names, more) in [(&mut self.snapshots, other.snapshots), (&mut self.logs, other.logs)]
        {
            names.extend(more);
            names.sort_unstable();
        }
        self.last_logged = self.last_logged.max(other.last_logged);
    }

    /// Whether `now` has nothing that this lacks. Files may have been removed.
    pub fn covers(&self, now: &Self) -> bool {
        let all_in = |now: &[u64], then: &[u64]| now.iter().all(|n| then.binary_search(n).is_ok());
        all_in(&now.snapshots, &self.snapshots)
            && all_in(&now.logs, &self.logs)
            && now.last_logged <= self.last_logged
    }
}
