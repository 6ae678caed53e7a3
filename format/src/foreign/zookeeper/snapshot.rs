//! A snapshot, after any compression has been undone: a header, the sessions, the ACLs, the nodes
//! with parents first, and then sealed trailers.

use simd_adler32::Adler32;

use super::{
    DIGEST_VERSION, VERSION, lifetime_of, owner_of, read_acl, read_header, session, stored_path,
};
use crate::Malformed;
use crate::tree::{Acl, Family, Meta, Session};
use crate::wire::jute::{Reader, Writer};

/// What a snapshot starts with.
pub const MAGIC: &[u8; 4] = b"ZKSN";
/// The key of the open ACL, which is not in the table.
pub const OPEN_ACL: i64 = -1;
/// The header of an export, which has no log. It ends with a database id, where ZooKeeper writes
/// -1 and never looks.
pub const EXPORT_HEADER: &[u8; 16] = b"ZKSN\0\0\0\x02treering";
/// The path that ends the nodes, and the string that ends a seal.
const END: &[u8] = b"/";
/// An Adler-32 of all that came before, and [`END`].
const SEAL: usize = 13;
const DIGEST: usize = 20;
const LAST_ZXID: usize = 8;

/// One node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Node<'a> {
    pub path: &'a [u8],
    pub data: Option<&'a [u8]>,
    /// A key in the table of ACLs, or [`OPEN_ACL`].
    pub acl: i64,
    pub meta: Meta,
    pub family: Family,
}

/// What stands after the nodes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Trailer {
    /// The last zxid that had been applied when the snapshot was finished; 0 before release 3.6.
    pub zxid: u64,
    /// The digest of the tree at that zxid.
    pub digest: Option<u64>,
}

/// The parts of a snapshot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Item<'a> {
    /// The header, the length of a table, or the end of the nodes.
    Boundary,
    /// A session.
    Session(Session),
    /// An ACL and its key.
    Acl(i64, Acl<'a>),
    /// A node.
    Node(Node<'a>),
    /// The end. All the seals have been checked.
    Trailer(Trailer),
}

#[derive(Clone, Copy, Default)]
enum Expect {
    #[default]
    Header,
    SessionCount,
    Sessions(i32),
    Acls(i32),
    Trailer,
}

/// Decodes a snapshot piece by piece.
#[derive(Default)]
pub struct Decoder {
    expect: Expect,
    checksum: Adler32,
}

impl Decoder {
    /// Give [`next`](Self::next) at least this much unless the file ends sooner.
    pub const LOOK_AHEAD: usize = 3 * SEAL + DIGEST + LAST_ZXID + 1;

    /// Decodes the item that `bytes` starts with, and says how long it is. After
    /// [`Malformed::Truncated`], call it again with more.
    #[inline]
    pub fn next<'a>(&mut self, bytes: &'a [u8]) -> Result<(Item<'a>, usize), Malformed> {
        let mut reader = Reader::new(bytes);
        let (item, expect) = match self.expect {
            Expect::Header => match read_header(&mut reader, MAGIC, "ZooKeeper snapshot header")? {
                VERSION => (Item::Boundary, Expect::SessionCount),
                _ => return Err(Malformed::Invalid("the snapshot's version is not 2")),
            },
            Expect::SessionCount => (Item::Boundary, Expect::Sessions(reader.int()?)),
            Expect::Sessions(..=0) => (Item::Boundary, Expect::Acls(reader.int()?)),
            Expect::Sessions(left) => {
                let session = session(reader.long()? as u64, reader.int()?);
                (Item::Session(session), Expect::Sessions(left - 1))
            }
            Expect::Acls(..=0) => match reader.text()? {
                END => (Item::Boundary, Expect::Trailer),
                path => (Item::Node(read_node(path, &mut reader)?), self.expect),
            },
            Expect::Acls(left) => {
                (Item::Acl(reader.long()?, read_acl(&mut reader)?), Expect::Acls(left - 1))
            }
            Expect::Trailer => return Ok((Item::Trailer(self.trailer(bytes)?), bytes.len())),
        };
        let len = bytes.len() - reader.rest().len();
        self.checksum.write(&bytes[..len]);
        self.expect = expect;
        Ok((item, len))
    }

    /// Either of the two later parts can be turned off, so only the length tells which are there.
    fn trailer(&self, mut bytes: &[u8]) -> Result<Trailer, Malformed> {
        let shapes: [&[usize]; 4] = [&[0], &[0, DIGEST], &[0, LAST_ZXID], &[0, DIGEST, LAST_ZXID]];
        let fits =
            |parts: &&[usize]| parts.iter().map(|len| len + SEAL).sum::<usize>() == bytes.len();
        let parts = shapes.into_iter().find(fits);
        let (mut trailer, mut checksum) = (Trailer::default(), self.checksum.clone());
        for &len in parts.ok_or(Malformed::Invalid("the seals are cut short or overlong"))? {
            let (part, seal) = bytes[..len + SEAL].split_at(len);
            checksum.write(part);
            if seal != self::seal(&checksum) {
                return Err(Malformed::Checksum);
            }
            checksum.write(seal);
            bytes = &bytes[len + SEAL..];

            let mut part = Reader::new(part);
            let zxid = part.long().unwrap_or(0).max(0) as u64;
            if zxid > trailer.zxid {
                let digest = (part.int() == Ok(DIGEST_VERSION)).then(|| part.long()).transpose()?;
                trailer = Trailer { zxid, digest: digest.map(|digest| digest as u64) };
            }
        }
        Ok(trailer)
    }
}

#[inline]
fn read_node<'a>(path: &'a [u8], reader: &mut Reader<'a>) -> Result<Node<'a>, Malformed> {
    let (data, acl) = (reader.data()?, reader.long()?);
    let mut long = || reader.long().map(|long| long as u64);
    let (czxid, mzxid, ctime, mtime) = (long()?, long()?, long()?, long()?);
    let (version, created, aversion) = (reader.int()?, reader.int()?, reader.int()?);
    let (lifetime, pzxid) = (lifetime_of(reader.long()? as u64), reader.long()? as u64);
    Ok(Node {
        path: if path.is_empty() { b"/" } else { path },
        data,
        acl,
        meta: Meta { czxid, mzxid, ctime, mtime, version, aversion, lifetime },
        family: Family { created: u64::from(created as u32), pzxid },
    })
}

fn seal(checksum: &Adler32) -> Vec<u8> {
    let mut seal = Vec::new();
    seal.long(checksum.finish().into()).text(END);
    seal
}

/// Encodes a snapshot piece by piece, as release 3.6 and later write it.
pub struct Encoder {
    pending: Vec<u8>,
    checksum: Adler32,
}

impl Encoder {
    /// Starts with the two tables. The key of an ACL is its place in `acls`, counting from 1.
    pub fn new<'a>(sessions: impl ExactSizeIterator<Item = &'a Session>, acls: &[Acl<'_>]) -> Self {
        let mut pending = EXPORT_HEADER.to_vec();
        pending.int(sessions.len() as i32);
        for session in sessions {
            pending.long(session.id).int(session.timeout_ms as i32);
        }
        pending.int(acls.len() as i32);
        for (key, acl) in (1..).zip(acls) {
            pending.long(key).raw(acl.in_full());
        }
        Self { pending, checksum: Adler32::new() }
    }

    /// Adds a node, after its parent.
    pub fn push(&mut self, &Node { path, data, acl, meta, family }: &Node<'_>) {
        let out = self.pending.text(stored_path(path)).data(data);
        out.long(acl as u64).long(meta.czxid).long(meta.mzxid).long(meta.ctime).long(meta.mtime);
        out.int(meta.version).int(family.created as i32).int(meta.aversion);
        out.long(owner_of(meta.lifetime)).long(family.pzxid);
    }

    /// Gives out the next bytes of the file, once there are `at_least` that many.
    pub fn take(&mut self, at_least: usize) -> Option<Vec<u8>> {
        (self.pending.len() >= at_least).then(|| {
            self.checksum.write(&self.pending);
            std::mem::replace(&mut self.pending, Vec::with_capacity(2 * at_least))
        })
    }

    /// The rest of the file, for a tree that has this `digest` at `zxid`.
    pub fn finish(mut self, zxid: u64, digest: u64) -> Vec<u8> {
        let mut rest = self.pending;
        self.checksum.write(rest.text(END));
        let sealed = rest.len();
        rest.raw(&seal(&self.checksum)).long(zxid).int(DIGEST_VERSION).long(digest);
        self.checksum.write(&rest[sealed..]);
        rest.raw(&seal(&self.checksum));
        rest
    }
}
