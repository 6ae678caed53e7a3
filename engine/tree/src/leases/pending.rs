//! The leases once all that has been decided is applied.

use hashbrown::HashMap;
use treering_format::tree::{Holder, Lease, Selection};

use super::{Account, Grant, Text, is_recalled};
use crate::Tree;

/// What one generation of the overlay has of leases. `None` stands for what has been removed.
#[derive(Default)]
pub(crate) struct Pending {
    pub(super) holders: HashMap<Text, Option<Account>>,
    pub(super) recalls: HashMap<Text, HashMap<Text, Option<u64>>>,
    pub(super) grants: HashMap<Text, Option<Grant>>,
}

impl Tree {
    /// The holder called `name`, once all that has been decided is applied.
    pub fn decided_holder<'a>(&'a self, name: &'a [u8]) -> Option<Holder<'a>> {
        self.decided_account(name).map(|account| account.named(name))
    }

    /// Whether any path may be leased. This is all that a write pays while none is.
    #[inline]
    pub(crate) fn may_have_leases(&self) -> bool {
        !self.leases.grants.is_empty() | self.overlay.has_leases()
    }

    pub(crate) fn decided_lease<'a>(&'a self, path: &'a [u8]) -> Option<Lease<'a>> {
        let lease = self.decided_grant(path)?.on(path);
        let has_recalls = self.leases.has_recalls()
            || self.overlay.leases().any(|pending| !pending.recalls.is_empty());
        let is_void =
            has_recalls && is_recalled(&lease, |selection| self.decided_recall(selection));
        (!is_void).then_some(lease)
    }

    pub(super) fn decided_account(&self, name: &[u8]) -> Option<&Account> {
        let decided = self.overlay.leases().find_map(|pending| pending.holders.get(name));
        decided.map_or_else(|| self.leases.holders.get(name), Option::as_ref)
    }

    /// It may be void.
    pub(super) fn decided_grant(&self, path: &[u8]) -> Option<&Grant> {
        let decided = self.overlay.leases().find_map(|pending| pending.grants.get(path));
        decided.map_or_else(|| self.leases.grants.get(path), Option::as_ref)
    }

    pub(super) fn decided_recall(&self, selection: Selection<'_>) -> Option<u64> {
        let Selection { holder, prefix } = selection;
        let decided =
            self.overlay.leases().find_map(|pending| pending.recalls.get(holder)?.get(prefix));
        decided.map_or_else(|| self.leases.recall(selection), |zxid| *zxid)
    }
}
