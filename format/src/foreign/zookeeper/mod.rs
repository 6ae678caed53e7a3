//! ZooKeeper's data directory, from release 3.1 to 3.9.

mod log;
pub mod snappy;
pub mod snapshot;

pub use log::{Log, Logged};

use crate::Malformed;
use crate::tree::{Acl, Family, Lifetime, Meta, Session};
use crate::wire::jute::Reader;

/// The subdirectory of `dataDir` and of `dataLogDir` that holds the files.
pub const SUBDIRECTORY: &str = "version-2";
/// The file with the epoch of the last leader that a member of an ensemble followed or was.
pub const CURRENT_EPOCH: &str = "currentEpoch";
/// The files from which a member reads its epochs, in decimal.
pub const EPOCH_FILES: [&str; 2] = ["acceptedEpoch", CURRENT_EPOCH];
/// The version in the headers of logs and snapshots.
const VERSION: i32 = 2;
/// The only version of the tree digest that has been released.
const DIGEST_VERSION: i32 = 2;

/// A file that ZooKeeper makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileName {
    /// A log, by its first zxid.
    Log(u64),
    /// A snapshot, by the last zxid that had been applied when it was begun.
    Snapshot(u64),
}

impl FileName {
    /// Recognises `log.1f`, `snapshot.1f`, `snapshot.1f.gz` and `snapshot.1f.snappy`.
    pub fn parse(name: &str) -> Option<Self> {
        let zxid = |hex| u64::from_str_radix(hex, 16).ok().filter(|&zxid| zxid <= i64::MAX as u64);
        match name.split('.').collect::<Vec<_>>()[..] {
            ["log", hex] => zxid(hex).map(Self::Log),
            ["snapshot", hex] | ["snapshot", hex, "gz" | "snappy"] => zxid(hex).map(Self::Snapshot),
            _ => None,
        }
    }
}

impl std::fmt::Display for FileName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Log(zxid) => write!(f, "log.{zxid:x}"),
            Self::Snapshot(zxid) => write!(f, "snapshot.{zxid:x}"),
        }
    }
}

/// The high half of a zxid, which rises with each leader.
pub fn epoch(zxid: u64) -> u64 {
    zxid >> 32
}

/// Decodes one of the [`EPOCH_FILES`].
pub fn parse_epoch(text: &[u8]) -> Result<u64, Malformed> {
    let epoch = str::from_utf8(text).ok().and_then(|text| text.trim().parse::<i32>().ok());
    epoch.and_then(|epoch| epoch.try_into().ok()).ok_or(Malformed::Absent("epoch"))
}

/// A session with the password that ZooKeeper gave its client: the first bytes of a
/// `java.util.Random` that is seeded with the id and a constant.
fn session(id: u64, timeout_ms: i32) -> Session {
    const MULTIPLIER: u64 = 0x5_deec_e66d;
    let mut state = id ^ 0xb341_5c00 ^ MULTIPLIER;
    let mut password = [0; 16];
    for word in password.as_chunks_mut().0 {
        state = state.wrapping_mul(MULTIPLIER).wrapping_add(11);
        *word = ((state >> 16) as u32).to_le_bytes();
    }
    Session { id, password, timeout_ms: timeout_ms.max(0) as u32 }
}

/// One node's share of the tree digest, which is the sum of them all.
pub fn digest(path: &[u8], data: Option<&[u8]>, meta: &Meta, family: Family) -> u64 {
    if path.starts_with(b"/zookeeper/") {
        return 0;
    }
    let mut stat = [0; 60];
    let longs = [meta.czxid, meta.mzxid, family.pzxid, meta.ctime, meta.mtime];
    let ints = [meta.version, family.created as i32, meta.aversion];
    stat[..40].copy_from_slice(longs.map(u64::to_be_bytes).as_flattened());
    stat[40..52].copy_from_slice(ints.map(i32::to_be_bytes).as_flattened());
    stat[52..].copy_from_slice(&owner_of(meta.lifetime).to_be_bytes());
    let mut crc = crc32fast::Hasher::new();
    [stored_path(path), data.unwrap_or_default(), &stat].iter().for_each(|part| crc.update(part));
    crc.finalize().into()
}

/// The root is stored under the empty path.
fn stored_path(path: &[u8]) -> &[u8] {
    if path == b"/" { b"" } else { path }
}

const CONTAINER: u64 = 1 << 63;
const TTL: u64 = 0xff << 56;
const TTL_MILLIS: u64 = (1 << 40) - 1;

/// The stored `ephemeralOwner`, which also marks containers and TTLs.
fn owner_of(lifetime: Lifetime) -> u64 {
    match lifetime {
        Lifetime::Persistent => 0,
        Lifetime::Ephemeral(session) => session,
        Lifetime::Container => CONTAINER,
        Lifetime::Ttl(millis) => TTL | millis & TTL_MILLIS,
    }
}

fn lifetime_of(owner: u64) -> Lifetime {
    match owner {
        0 => Lifetime::Persistent,
        CONTAINER => Lifetime::Container,
        _ if owner & !TTL_MILLIS == TTL => Lifetime::Ttl(owner & TTL_MILLIS),
        session => Lifetime::Ephemeral(session),
    }
}

/// ZooKeeper lets anyone do anything to a node whose list is null or empty.
#[inline]
fn read_acl<'a>(reader: &mut Reader<'a>) -> Result<Acl<'a>, Malformed> {
    Acl::read(reader).map(|acl| if acl.as_bytes().len() == 4 { Acl::OPEN } else { acl })
}

/// Reads the magic, the version and the database id that start a file, and gives the version.
fn read_header(
    reader: &mut Reader<'_>,
    magic: &[u8; 4],
    name: &'static str,
) -> Result<i32, Malformed> {
    if reader.array()? != *magic {
        return Err(Malformed::Absent(name));
    }
    let version = reader.int()?;
    reader.long().map(|_| version)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_what_java_derives() {
        let expected = "fd44b23c46dfb3cda3c0b760ffbf35cb";
        let password = session(0x0100_0015_e8a9_0000, 1).password;
        assert_eq!(password.map(|byte| format!("{byte:02x}")).concat(), expected);
    }

    #[test]
    fn a_session_of_server_255_is_not_taken_for_a_ttl() {
        let session = 0xff00_0015_e8a9_0000 | 1 << 44;
        assert_eq!(lifetime_of(session), Lifetime::Ephemeral(session));
        assert_eq!(lifetime_of(owner_of(Lifetime::Ttl(5000))), Lifetime::Ttl(5000));
    }
}
