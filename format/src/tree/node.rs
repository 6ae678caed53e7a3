//! Nodes and sessions.

use std::fmt;

use bincode::{Decode, Encode};

use crate::{Malformed, codec};

/// What ends a node, other than a delete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Lifetime {
    /// Nothing.
    #[default]
    Persistent,
    /// The end of the session with this id.
    Ephemeral(u64),
    /// Losing its last child.
    Container,
    /// Being childless and unchanged for this many milliseconds.
    Ttl(u64),
}

/// A node's own part of its [`Stat`], where the fields are described.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Meta {
    pub czxid: u64,
    pub mzxid: u64,
    pub ctime: u64,
    pub mtime: u64,
    pub version: i32,
    pub aversion: i32,
    pub lifetime: Lifetime,
}

impl Meta {
    /// That of a node that has just been created.
    pub fn new(zxid: u64, time: u64, lifetime: Lifetime) -> Self {
        Self { czxid: zxid, mzxid: zxid, ctime: time, mtime: time, lifetime, ..Self::default() }
    }
}

/// A node's counters of what happened to its children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Family {
    /// How many children have ever been created. It is the next sequential suffix.
    pub created: u64,
    /// See [`Stat::pzxid`].
    pub pzxid: u64,
}

impl Family {
    /// That of a node that has never had a child.
    pub fn childless(meta: &Meta) -> Self {
        Self { created: 0, pzxid: meta.czxid }
    }
}

/// ZooKeeper's description of a node. Times are milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stat {
    /// The transaction that created it.
    pub czxid: u64,
    /// The transaction that last set its data.
    pub mzxid: u64,
    /// When it was created.
    pub ctime: u64,
    /// When its data was last set.
    pub mtime: u64,
    /// How often its data has been set.
    pub version: i32,
    /// How often a child has been created or deleted.
    pub cversion: i32,
    /// How often its ACL has been set.
    pub aversion: i32,
    /// The session that owns it, or 0 if it is not ephemeral.
    pub ephemeral_owner: u64,
    /// The length of its data.
    pub data_length: u32,
    /// How many children it has.
    pub num_children: u32,
    /// The transaction that last created or deleted a child, or else `czxid`.
    pub pzxid: u64,
}

impl Stat {
    /// Puts the parts together.
    #[inline]
    pub fn new(meta: &Meta, family: Family, data_length: u32, num_children: u32) -> Self {
        let Meta { czxid, mzxid, ctime, mtime, version, aversion, lifetime } = *meta;
        let ephemeral_owner = if let Lifetime::Ephemeral(session) = lifetime { session } else { 0 };
        // Creates plus deletes, where the deletes are those created that are no longer there.
        let cversion = family.created.wrapping_mul(2).wrapping_sub(num_children.into()) as i32;
        Self {
            czxid,
            mzxid,
            ctime,
            mtime,
            version,
            cversion,
            aversion,
            ephemeral_owner,
            data_length,
            num_children,
            pzxid: family.pzxid,
        }
    }
}

/// A node's name, [`Meta`] and data. Memory and snapshots hold the same encoding of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NodeRecord<'a> {
    /// The last component of its path; empty for the root.
    pub name: &'a [u8],
    /// Its versions and times.
    pub meta: Meta,
    /// Its data. Clients tell none from empty.
    pub data: Option<&'a [u8]>,
}

/// The changes are stored as differences from the creation, which are small or zero.
type Head<'a> = (&'a [u8], u64, u64, u64, u64, u32, u32, Lifetime, bool);

impl<'a> NodeRecord<'a> {
    /// Appends everything but the data, which must follow and end the record.
    #[inline]
    pub fn encode_head(&self, out: &mut Vec<u8>) {
        let Meta { czxid, mzxid, ctime, mtime, version, aversion, lifetime } = self.meta;
        let head: Head<'_> = (
            self.name,
            czxid,
            mzxid.wrapping_sub(czxid),
            ctime,
            mtime.wrapping_sub(ctime),
            version as u32,
            aversion as u32,
            lifetime,
            self.data.is_some(),
        );
        codec::put(&head, out);
    }

    /// Decodes a whole record.
    #[inline]
    pub fn decode(mut bytes: &'a [u8]) -> Result<Self, Malformed> {
        let (name, czxid, zxids, ctime, millis, version, aversion, lifetime, has_data): Head<'_> =
            codec::take(&mut bytes)?;
        let meta = Meta {
            czxid,
            mzxid: czxid.wrapping_add(zxids),
            ctime,
            mtime: ctime.wrapping_add(millis),
            version: version as i32,
            aversion: aversion as i32,
            lifetime,
        };
        Ok(Self { name, meta, data: has_data.then_some(bytes) })
    }

    /// Just the name of a record that is known to decode.
    #[inline]
    pub fn name(record: &[u8]) -> &[u8] {
        #[cold]
        fn long_name(mut record: &[u8]) -> &[u8] {
            codec::take(&mut record).unwrap_or_default()
        }
        match record {
            // Lengths up to 250 take one byte.
            [len @ ..=250, rest @ ..] => &rest[..usize::from(*len)],
            _ => long_name(record),
        }
    }
}

/// A client's session.
#[derive(Clone, Copy, PartialEq, Eq, Encode, Decode)]
pub struct Session {
    /// Never 0.
    pub id: u64,
    /// What a client shows to resume it.
    pub password: [u8; 16],
    /// How long it outlives silence. 0 once it has begun to close, and can no longer be resumed.
    pub timeout_ms: u32,
}

impl Session {
    /// Whether it has ended, and only waits for the last of its ephemeral nodes to be removed.
    pub fn is_closing(&self) -> bool {
        self.timeout_ms == 0
    }
}

/// Leaves the password out.
impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Session({:#x}, {} ms)", self.id, self.timeout_ms)
    }
}
