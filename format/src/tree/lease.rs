//! Leases, their holders, and the recalls that release many at once.

use bincode::{BorrowDecode, Decode, Encode};

use super::{Key, path};

/// Stands in the place of a holder's name for every holder.
pub const ANY_HOLDER: &[u8] = b"*";

/// How long a holder may go without renewing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Limits {
    /// After this, another holder may take its paths over.
    pub soft_ms: u32,
    /// After this it is ended, and all its leases are released.
    pub hard_ms: u32,
}

impl Limits {
    /// The longest limit, which is a week.
    pub const MAX_MS: u32 = 7 * 24 * 3_600_000;

    /// Whether a holder may have these.
    pub fn are_valid(self) -> bool {
        (1..=self.hard_ms).contains(&self.soft_ms) && self.hard_ms <= Self::MAX_MS
    }
}

/// A minute, and 20 minutes.
impl Default for Limits {
    fn default() -> Self {
        Self { soft_ms: 60_000, hard_ms: 20 * 60_000 }
    }
}

/// Whose requests count as a holder's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub enum Owner<'a> {
    /// Those of the session with this id.
    Session(u64),
    /// Those from the `digest` identity that has the holder's name and this hash.
    Digest(&'a [u8]),
}

/// One who can hold leases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
#[expect(missing_docs)]
pub struct Holder<'a> {
    pub name: &'a [u8],
    pub owner: Owner<'a>,
    pub limits: Limits,
}

impl Holder<'_> {
    /// The longest name.
    pub const MAX_NAME: usize = 128;

    /// Whether this is made of ASCII letters, digits and `.-_@`, and starts with no punctuation.
    pub fn is_valid_name(name: &[u8]) -> bool {
        name.len() <= Self::MAX_NAME
            && name.first().is_some_and(u8::is_ascii_alphanumeric)
            && name.iter().all(|byte| byte.is_ascii_alphanumeric() || b".-_@".contains(byte))
    }
}

/// The sole right to write to one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub struct Lease<'a> {
    /// The path, which need not have a node.
    pub path: &'a [u8],
    /// The holder's name.
    pub holder: &'a [u8],
    /// The fencing token, which is the zxid of the grant.
    pub token: u64,
}

impl Lease<'_> {
    /// Whether `path` can be leased. The root and `/zookeeper` with all below it are the server's.
    pub fn is_allowed_on(path: &[u8]) -> bool {
        path::is_valid(path) && path::components(path).next().is_some_and(|top| top != b"zookeeper")
    }
}

/// The leases at and below one path, of one holder or of [any](ANY_HOLDER).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
#[expect(missing_docs)]
pub struct Selection<'a> {
    pub holder: &'a [u8],
    pub prefix: &'a [u8],
}

impl Selection<'_> {
    /// Every lease.
    pub const ALL: Selection<'static> = Selection { holder: ANY_HOLDER, prefix: b"/" };
}

/// One change to the leases. Each is about one key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, BorrowDecode)]
pub enum LeaseEffect<'a> {
    /// Makes a holder, or changes its limits.
    PutHolder(Holder<'a>),
    /// Ends the holder of this name. The same transaction recalls its leases.
    EndHolder(&'a [u8]),
    /// Replaces any lease on `path` by one whose token is the zxid.
    #[expect(missing_docs)]
    Grant { path: &'a [u8], holder: &'a [u8] },
    /// Removes the lease on this path.
    Release(&'a [u8]),
    /// Makes these leases void if their tokens are below the zxid. Later transactions remove them.
    Recall(Selection<'a>),
    /// Forgets a recall whose leases have all been removed.
    EndRecall(Selection<'a>),
}

impl<'a> LeaseEffect<'a> {
    /// What it changes.
    pub fn key(&self) -> Key<'a> {
        match *self {
            Self::PutHolder(Holder { name, .. }) | Self::EndHolder(name) => Key::Holder(name),
            Self::Grant { path, .. } | Self::Release(path) => Key::Lease(path),
            Self::Recall(selection) | Self::EndRecall(selection) => Key::Recall(selection),
        }
    }
}
