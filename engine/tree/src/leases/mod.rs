//! Leases: one holder's sole right to write to a path.
//!
//! A holder has one timer for all its paths, so renewing and checking cost the same however many it
//! has. Releasing many costs the same too. One *recall* makes them void at once, and the monitor
//! then sweeps them away in small transactions, which change nothing that anybody can see.
//!
//! Invariant: the holder of a lease exists, unless the lease is void.

mod decide;
mod listing;
mod monitor;
mod pending;
mod slice;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{self, Excluded, Included, Unbounded};
use std::sync::Arc;

use treering_format::tree::{
    ANY_HOLDER, Holder, Lease, LeaseEffect, Limits, Owner, Selection, path,
};

pub(crate) use decide::Undo;
pub use listing::{LeaseReader, Page};
pub use monitor::Monitor;
pub(crate) use pending::Pending;
pub(crate) use slice::Stored;

/// A name or a path, kept once for all the indexes that have it.
type Text = Arc<[u8]>;

/// A [`Holder`] without its name.
#[derive(Clone)]
pub(crate) struct Account {
    session: u64,
    /// If there is one, the session does not count.
    digest: Option<Text>,
    limits: Limits,
}

impl Account {
    fn of(holder: &Holder<'_>) -> Self {
        let (session, digest) = match holder.owner {
            Owner::Session(id) => (id, None),
            Owner::Digest(hash) => (0, Some(hash.into())),
        };
        Self { session, digest, limits: holder.limits }
    }

    fn named<'a>(&'a self, name: &'a [u8]) -> Holder<'a> {
        let owner = self.digest.as_deref().map_or(Owner::Session(self.session), Owner::Digest);
        Holder { name, owner, limits: self.limits }
    }
}

/// A [`Lease`] without its path.
#[derive(Clone)]
pub(crate) struct Grant {
    holder: Text,
    token: u64,
}

impl Grant {
    fn on<'a>(&'a self, path: &'a [u8]) -> Lease<'a> {
        Lease { path, holder: &self.holder, token: self.token }
    }
}

/// The committed leases and holders.
#[derive(Default)]
pub struct Leases {
    holders: BTreeMap<Text, Account>,
    /// The zxid of each recall, by holder and prefix. No inner map is empty.
    recalls: BTreeMap<Text, BTreeMap<Text, u64>>,
    grants: BTreeMap<Text, Grant>,
    /// The paths of `grants`, by holder. No set is empty.
    held: BTreeMap<Text, BTreeSet<Text>>,
}

impl Leases {
    /// The lease on `path`.
    pub fn get(&self, path: &[u8]) -> Option<Lease<'_>> {
        let (path, grant) = self.grants.get_key_value(path)?;
        Some(grant.on(path)).filter(|lease| !self.is_void(lease))
    }

    /// The leases in `selection`, in the byte order of their paths.
    pub fn select<'a>(&'a self, selection: Selection<'a>) -> impl Iterator<Item = Lease<'a>> {
        self.stored(selection, Unbounded).filter(|lease| !self.is_void(lease))
    }

    /// The holder called `name`.
    pub fn holder(&self, name: &[u8]) -> Option<Holder<'_>> {
        self.holders.get_key_value(name).map(|(name, account)| account.named(name))
    }

    /// The holders, in the order of their names.
    pub fn holders(&self) -> impl ExactSizeIterator<Item = Holder<'_>> {
        self.holders.iter().map(|(name, account)| account.named(name))
    }

    /// How many leases there are. While a sweep is under way, this looks at them all.
    pub fn count(&self) -> usize {
        if self.has_recalls() { self.select(Selection::ALL).count() } else { self.stored_count() }
    }

    /// How many leases are stored. For a moment after many are released, that includes those.
    pub fn stored_count(&self) -> usize {
        self.grants.len()
    }

    /// Whether there is a recall whose leases have not all been swept away.
    pub fn has_recalls(&self) -> bool {
        !self.recalls.is_empty()
    }

    fn recall(&self, Selection { holder, prefix }: Selection<'_>) -> Option<u64> {
        self.recalls.get(holder)?.get(prefix).copied()
    }

    fn is_void(&self, lease: &Lease<'_>) -> bool {
        self.has_recalls() && is_recalled(lease, |selection| self.recall(selection))
    }

    /// The leases in `selection` from `start` on, void or not.
    fn stored<'a>(
        &'a self,
        Selection { holder, prefix }: Selection<'_>,
        start: Bound<&[u8]>,
    ) -> impl Iterator<Item = Lease<'a>> + use<'a> {
        // `/a-b` sorts between `/a` and `/a/b`, so the prefix itself is looked up apart.
        let below = [prefix.strip_suffix(b"/").unwrap_or(prefix), b"/"].concat();
        let (itself, start) = match start {
            Included(path) | Excluded(path) if *path >= *below => (None, start),
            Included(path) if path > prefix => (None, Included(&below[..])),
            Excluded(path) if path >= prefix => (None, Included(&below[..])),
            _ => (self.grants.get_key_value(prefix), Included(&below[..])),
        };
        let is_any = holder == ANY_HOLDER;
        let itself = itself.filter(|(_, grant)| is_any || *grant.holder == *holder);
        let everybodys = is_any.then(|| self.grants.range::<[u8], _>((start, Unbounded)));
        let own = self.held.get(holder).map(|paths| paths.range::<[u8], _>((start, Unbounded)));
        let own = own.into_iter().flatten().map(|path| (path, &self.grants[path]));
        let rest = everybodys.into_iter().flatten().chain(own);
        let rest = rest.take_while(move |(path, _)| path.starts_with(&below));
        itself.into_iter().chain(rest).map(|(path, grant)| grant.on(path))
    }

    /// Applies an effect of the transaction `zxid`.
    #[inline(never)]
    pub(crate) fn apply(&mut self, effect: LeaseEffect<'_>, zxid: u64) -> Result<(), &'static str> {
        match effect {
            LeaseEffect::EndHolder(name) => {
                self.holders.remove(name).ok_or("a holder that does not exist is ended")?;
            }
            LeaseEffect::Release(path) => {
                let grant = self.grants.remove(path);
                self.unindex(&grant.ok_or("a lease that does not exist is released")?.holder, path);
            }
            LeaseEffect::EndRecall(Selection { holder, prefix }) => {
                const NO_RECALL: &str = "a recall that does not exist is ended";
                let prefixes = self.recalls.get_mut(holder).ok_or(NO_RECALL)?;
                prefixes.remove(prefix).ok_or(NO_RECALL)?;
                if prefixes.is_empty() {
                    self.recalls.remove(holder);
                }
            }
            LeaseEffect::PutHolder(holder) => self.put(Stored::holder(&holder)?),
            LeaseEffect::Grant { path, holder } => {
                self.put(Stored::lease(&Lease { path, holder, token: zxid })?)
            }
            LeaseEffect::Recall(selection) => self.put(Stored::recall(selection, zxid)?),
        }
        Ok(())
    }

    pub(crate) fn put(&mut self, stored: Stored) {
        match stored {
            Stored::Holder(name, account) => _ = self.holders.insert(name, account),
            Stored::Recall { holder, prefix, zxid } => {
                self.recalls.entry(holder).or_default().insert(prefix, zxid);
            }
            Stored::Lease(path, Grant { holder, token }) => {
                let paths = self.held.entry(holder);
                let holder = paths.key().clone();
                paths.or_default().insert(path.clone());
                let grant = Grant { holder: holder.clone(), token };
                if let Some(old) = self.grants.insert(path.clone(), grant)
                    && old.holder != holder
                {
                    self.unindex(&old.holder, &path);
                }
            }
        }
    }

    fn unindex(&mut self, holder: &[u8], path: &[u8]) {
        if self.held.get_mut(holder).is_some_and(|paths| paths.remove(path) && paths.is_empty()) {
            self.held.remove(holder);
        }
    }

    /// Whether each lease has a holder, or went with it.
    pub(crate) fn are_all_held(&self) -> bool {
        self.held.keys().all(|holder| {
            self.holders.contains_key(holder)
                || self.recall(Selection { holder, prefix: b"/" }).is_some()
        })
    }
}

/// Whether `recall` knows of one that covers `lease` and came after its grant.
fn is_recalled(lease: &Lease<'_>, recall: impl Fn(Selection<'_>) -> Option<u64>) -> bool {
    [lease.holder, ANY_HOLDER].into_iter().any(|holder| {
        path::lineage(lease.path)
            .any(|prefix| recall(Selection { holder, prefix }) > Some(lease.token))
    })
}
