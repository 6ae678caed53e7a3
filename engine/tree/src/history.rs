//! Starts a new history, for a state that clients may have seen the future of.

use std::time::Duration;

use treering_format::Malformed;
use treering_format::snapshot::Scope;
use treering_format::tree::Txn;

use crate::{Leases, Tree};

/// The start of 2025, in seconds since 1970.
const EPOCH_ZERO: u64 = 1_735_689_600;

impl Tree {
    /// Moves the zxid past any that the old history used, and then ends every session with its
    /// ephemeral nodes, and every holder with its leases. `highest` is the highest zxid that is
    /// known of, and `now` counts from 1970.
    ///
    /// The high half becomes the seconds since 2025, which is also past the zxids that nothing
    /// records any more. The low half starts at the nanoseconds, which no history can keep up
    /// with, so that even two restores within one second share no zxid.
    pub fn start_history(&mut self, highest: u64, now: Duration) -> Result<(), Malformed> {
        let next_epoch = (highest.max(self.zxid) >> 32) + 1;
        let epoch = next_epoch.max(now.as_secs().saturating_sub(EPOCH_ZERO));
        let zxid = epoch.saturating_mul(1 << 32).saturating_add(now.subsec_nanos().into());
        let (time, mut txn) = (now.as_millis() as u64, Vec::new());
        Txn { zxid, time, session: 0 }.encode(&mut txn);
        self.apply(&txn, Scope::All)?;

        self.leases = Leases::default();
        for id in self.sessions.keys().copied().collect::<Vec<_>>() {
            let mut left = self.begin_close(id);
            while let Some(closing) = left {
                txn.clear();
                left = self.decide_close(closing, time, &mut txn);
                self.apply(&txn, Scope::All)?;
            }
        }
        Ok(())
    }
}
