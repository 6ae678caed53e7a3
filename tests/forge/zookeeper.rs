//! ZooKeeper's logs and snapshots.

use std::io::Write;

use super::{Fields, fields, time_of};

/// A transaction's type and body.
#[derive(Clone)]
pub struct Txn(pub i32, pub Fields);

pub fn log_header() -> Vec<u8> {
    fields().raw("ZKLG").int(2).long(0).0
}

pub fn record(zxid: u64, session: u64, Txn(kind, body): Txn) -> Vec<u8> {
    let txn = fields().long(session).int(1).long(zxid).long(time_of(zxid)).int(kind).raw(body.0).0;
    fields().long(simd_adler32::adler32(&txn.as_slice()).into()).bytes(txn).raw("B").0
}

/// A log of one session's transactions from the zxid `first` on, with ZooKeeper's padding.
pub fn log(first: u64, session: u64, txns: impl IntoIterator<Item = Txn>) -> Vec<u8> {
    let records = (first..).zip(txns).flat_map(|(zxid, txn)| record(zxid, session, txn));
    log_header().into_iter().chain(records).chain([0; 4096]).collect()
}

pub fn open_acl() -> Fields {
    acl("world", "anyone")
}

pub fn acl(scheme: &str, id: &str) -> Fields {
    fields().int(1).int(31).bytes(scheme).bytes(id)
}

pub fn create_session(timeout_ms: i32) -> Txn {
    Txn(-10, fields().int(timeout_ms))
}

pub fn close_session(paths: &[&str]) -> Txn {
    Txn(-11, paths.iter().fold(fields().int(paths.len() as i32), Fields::bytes))
}

/// `created` is how many children the parent has ever had, with this one.
pub fn create(path: &str, data: impl AsRef<[u8]>, created: i32) -> Txn {
    create_with(path, data, open_acl(), false, created)
}

pub fn create_with(
    path: &str,
    data: impl AsRef<[u8]>,
    acl: Fields,
    is_ephemeral: bool,
    created: i32,
) -> Txn {
    Txn(1, fields().bytes(path).bytes(data).raw(acl.0).raw([is_ephemeral.into()]).int(created))
}

pub fn create_container(path: &str, created: i32) -> Txn {
    Txn(19, fields().bytes(path).int(-1).raw(open_acl().0).int(created))
}

pub fn create_ttl(path: &str, created: i32, ttl_ms: u64) -> Txn {
    Txn(21, create_container(path, created).1.long(ttl_ms))
}

pub fn delete(path: &str) -> Txn {
    Txn(2, fields().bytes(path))
}

pub fn set(path: &str, data: impl AsRef<[u8]>, version: i32) -> Txn {
    Txn(5, fields().bytes(path).bytes(data).int(version))
}

pub fn set_acl(path: &str, acl: Fields, version: i32) -> Txn {
    Txn(7, fields().bytes(path).raw(acl.0).int(version))
}

pub fn error(code: i32) -> Txn {
    Txn(-1, fields().int(code))
}

pub fn multi(parts: &[Txn]) -> Txn {
    let count = fields().int(parts.len() as i32);
    Txn(14, parts.iter().fold(count, |body, Txn(kind, part)| body.int(*kind).bytes(&part.0)))
}

impl Txn {
    pub fn with_digest(self, digest: u64) -> Self {
        Self(self.0, self.1.int(2).long(digest))
    }
}

/// A node in a snapshot. Its times are those of its zxids.
#[derive(Clone, Default)]
pub struct Node {
    pub path: String,
    pub data: Vec<u8>,
    /// `None` for the open ACL.
    pub acl_key: Option<u64>,
    pub czxid: u64,
    pub mzxid: u64,
    pub pzxid: u64,
    pub version: i32,
    pub created: i32,
    pub owner: u64,
}

impl Node {
    pub fn new(path: &str, data: impl AsRef<[u8]>, zxid: u64) -> Self {
        let (path, data) = (path.into(), data.as_ref().into());
        Self { path, data, czxid: zxid, mzxid: zxid, pzxid: zxid, ..Self::default() }
    }
}

/// The nodes that ZooKeeper 3.4 starts with.
pub fn built_in() -> Vec<Node> {
    ["", "/zookeeper", "/zookeeper/quota"].map(|path| Node::new(path, "", 0)).into()
}

/// A snapshot with no ACLs in its table, and no digest.
pub fn snapshot(sessions: &[(u64, i32)], nodes: &[Node]) -> Vec<u8> {
    let time = |zxid| if zxid == 0 { 0 } else { time_of(zxid) };
    let file = fields().raw("ZKSN").int(2).long(u64::MAX).int(sessions.len() as i32);
    let file = sessions.iter().fold(file, |file, &(id, timeout)| file.long(id).int(timeout));
    let file = nodes.iter().fold(file.int(0), |file, node| {
        let file = file.bytes(&node.path).bytes(&node.data).long(node.acl_key.unwrap_or(u64::MAX));
        let file =
            file.long(node.czxid).long(node.mzxid).long(time(node.czxid)).long(time(node.mzxid));
        file.int(node.version).int(node.created).int(0).long(node.owner).long(node.pzxid)
    });
    let file = file.bytes("/");
    let checksum = simd_adler32::adler32(&file.0.as_slice());
    file.long(checksum.into()).bytes("/").0
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

/// In blocks so small that every node straddles two.
pub fn snappy(bytes: &[u8]) -> Vec<u8> {
    let blocks =
        bytes.chunks(50).map(|block| snap::raw::Encoder::new().compress_vec(block).unwrap());
    blocks.fold(fields().raw(b"\x82SNAPPY\0").int(1).int(1), Fields::bytes).0
}
