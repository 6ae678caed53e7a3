//! Leases in the slices of a snapshot.

use std::ops::Bound::{Included, Unbounded};

use treering_format::tree::{ANY_HOLDER, Holder, Item, Key, Lease, Selection, path};

use super::{Account, Grant, Leases, Text};

/// One key's value, checked and ready to be put in its place.
pub(crate) enum Stored {
    Holder(Text, Account),
    Recall { holder: Text, prefix: Text, zxid: u64 },
    Lease(Text, Grant),
}

impl Stored {
    pub fn holder(holder: &Holder<'_>) -> Result<Self, &'static str> {
        (Holder::is_valid_name(holder.name) && holder.limits.are_valid())
            .then(|| Self::Holder(holder.name.into(), Account::of(holder)))
            .ok_or("a holder's name or limits are not valid")
    }

    pub fn recall(
        Selection { holder, prefix }: Selection<'_>,
        zxid: u64,
    ) -> Result<Self, &'static str> {
        ((holder == ANY_HOLDER || Holder::is_valid_name(holder)) && path::is_valid(prefix))
            .then(|| Self::Recall { holder: holder.into(), prefix: prefix.into(), zxid })
            .ok_or("a recall's holder or prefix is not valid")
    }

    pub fn lease(&Lease { path, holder, token }: &Lease<'_>) -> Result<Self, &'static str> {
        (Holder::is_valid_name(holder) && Lease::is_allowed_on(path))
            .then(|| Self::Lease(path.into(), Grant { holder: holder.into(), token }))
            .ok_or("a lease's holder or path is not valid")
    }
}

impl Leases {
    /// All that is stored from the key `from` on, in key order.
    pub(crate) fn items<'a>(&'a self, from: Key<'a>) -> impl Iterator<Item = (Key<'a>, Item<'a>)> {
        const START: Selection<'_> = Selection { holder: b"", prefix: b"" };
        let (first_holder, first_recall, first_lease) = match from {
            Key::Clock | Key::Session(_) | Key::Node(_) => (Some(&[][..]), Some(START), &[][..]),
            Key::Holder(name) => (Some(name), Some(START), &[][..]),
            Key::Recall(selection) => (None, Some(selection), &[][..]),
            Key::Lease(path) => (None, None, path),
        };
        let onwards = |first: &'a [u8]| (Included(first), Unbounded);
        let holders = first_holder
            .into_iter()
            .flat_map(move |first| self.holders.range::<[u8], _>(onwards(first)))
            .map(|(name, account)| (Key::Holder(name), Item::Holder(account.named(name))));
        let recalls = first_recall.into_iter().flat_map(move |first| {
            let holders = self.recalls.range::<[u8], _>(onwards(first.holder));
            holders.flat_map(move |(holder, prefixes)| {
                let first = if **holder == *first.holder { first.prefix } else { b"" };
                prefixes.range::<[u8], _>(onwards(first)).map(|(prefix, &zxid)| {
                    let selection = Selection { holder, prefix };
                    (Key::Recall(selection), Item::Recall(selection, zxid))
                })
            })
        });
        let leases = self.grants.range::<[u8], _>(onwards(first_lease));
        let leases = leases.map(|(path, grant)| (Key::Lease(path), Item::Lease(grant.on(path))));
        holders.chain(recalls).chain(leases)
    }
}
