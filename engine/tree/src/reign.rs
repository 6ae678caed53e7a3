//! Decides what a cluster's leader does on its own account.

use treering_format::wire::Op;

use crate::decide::Draft;
use crate::{Caller, Credentials, Rules, Tree};

impl Tree {
    /// The node that lists a cluster's members.
    pub const CONFIG: &[u8] = b"/zookeeper/config";

    /// Forgets all that has been decided and not applied.
    pub fn forget_decisions(&mut self) {
        (self.overlay, self.meters) = Default::default();
    }

    /// Decides the transaction that opens a leader's reign, and returns its zxid. That is the only
    /// kind which skips zxids, so whoever applies it knows that those it still awaits will not come.
    pub fn decide_opening(&mut self, time: u64, txn: &mut Vec<u8>) -> u64 {
        let opening = (((self.decided_zxid() + 1) >> 32) + 1) << 32;
        self.overlay.skip_to(opening);
        Draft::begin(self, 0, time, txn);
        opening
    }

    /// Whether [`CONFIG`](Self::CONFIG) lists other members than these. One that is about to change
    /// cannot be read yet, so it is looked at again later.
    pub fn needs_config(&self, members: &str) -> bool {
        let Some((data, stat)) = self.node(Self::CONFIG).map(|node| node.read()) else {
            return false;
        };
        let is_settled =
            self.facts(Self::CONFIG).is_ok_and(|facts| facts.summary.meta.mzxid == stat.mzxid);
        is_settled && !data.unwrap_or_default().starts_with(format!("{members}version=").as_bytes())
    }

    /// Decides that [`CONFIG`](Self::CONFIG) holds `members`, with this zxid as their version.
    pub fn decide_config(&mut self, members: &str, time: u64, txn: &mut Vec<u8>) {
        let text = format!("{members}version={:x}", self.decided_zxid() + 1);
        let caller =
            Caller { session: 0, credentials: Credentials::SUPER, rules: Rules::default() };
        let set = Op::SetData { path: Self::CONFIG, data: Some(text.as_bytes()), version: -1 };
        // The node cannot be deleted.
        let _ = self.decide(&caller, &[set], time, txn, |_, _| ());
    }
}
