//! HDFS edit logs, in layout -63 unless the header says otherwise.

use super::{Fields, fields};

/// An opcode and a body.
pub struct Op(pub u8, pub Fields);

pub fn header(layout: i32) -> Vec<u8> {
    fields().int(layout).int(0).0
}

pub fn record(txid: u64, Op(opcode, body): Op) -> Vec<u8> {
    let covered = fields().raw([opcode]).int(body.0.len() as i32 + 12).long(txid).raw(body.0);
    let crc = crc32fast::hash(&covered.0);
    covered.int(crc as i32).0
}

pub fn start() -> Op {
    Op(24, fields())
}

pub fn end() -> Op {
    Op(23, fields())
}

pub fn mkdir(path: impl AsRef<[u8]>, inode: u64, time: u64) -> Op {
    Op(3, permissions(fields().long(inode).string(path).long(time).long(time)).int(0).raw([0]))
}

pub fn add(path: &str, inode: u64, time: u64) -> Op {
    let body = permissions(file(path, inode, time).int(0)).int(0).raw([0]);
    Op(0, rpc(body.string("DFSClient_NONMAPREDUCE_1_1").string("127.0.0.1").raw([1, 0])))
}

/// Its block is 300 bytes long and has the generation stamp 1001.
pub fn add_block(path: &str, block: u64) -> Op {
    let blocks = fields().string(path).raw([1]).long(block).raw([0x8e, 1, 44, 0x8e, 3, 0xe9]);
    Op(33, blocks.string("").int(-2))
}

pub fn close(path: &str, block: u64, time: u64) -> Op {
    Op(9, permissions(file(path, 0, time).int(1).long(block).long(300).long(1001)))
}

pub fn rename(from: &str, to: &str, time: u64) -> Op {
    Op(1, rpc(fields().string(from).string(to).long(time)))
}

pub fn delete(path: &str, time: u64) -> Op {
    Op(2, rpc(fields().string(path).long(time)))
}

fn file(path: &str, inode: u64, time: u64) -> Fields {
    fields().long(inode).string(path).short(3).long(time).long(time).long(128 << 20)
}

fn permissions(body: Fields) -> Fields {
    body.raw(b"\x04hdfs\x05staff").short(0o755)
}

fn rpc(body: Fields) -> Fields {
    body.string(0x0123_4567_89ab_cdef_0011_2233_4455_6677_u128.to_be_bytes()).int(7)
}
