//! What the server sends.

use super::jute::{Writer, close_frame};
use super::{Code, EventKind, opcode, xid};
use crate::tree::{Acl, Session, Stat};

/// A frame that is being appended to a buffer. Dropping it fills in its length.
pub struct Reply<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Reply<'a> {
    /// The bytes of the frame's length, the xid, the zxid and the error code.
    pub const HEADER: usize = 20;

    #[inline]
    fn frame(out: &'a mut Vec<u8>) -> Self {
        let start = out.len();
        Self { out: out.int(0), start }
    }

    /// Starts a successful reply to the request `xid`, as of the state `zxid`.
    #[inline]
    pub fn new(out: &'a mut Vec<u8>, xid: i32, zxid: u64) -> Self {
        let reply = Self::frame(out);
        reply.out.int(xid).long(zxid).int(0);
        reply
    }

    /// The answer to a [`Connect`](super::Connect): the session, or `None` if it has ended.
    pub fn connected(out: &mut Vec<u8>, session: Option<&Session>, read_only: Option<bool>) {
        let session = session.unwrap_or(&Session { id: 0, password: [0; 16], timeout_ms: 0 });
        let reply = Reply::frame(out);
        reply.out.int(0).int(session.timeout_ms as i32).long(session.id).text(&session.password);
        if let Some(read_only) = read_only {
            reply.out.flag(read_only);
        }
    }

    /// A watch event.
    pub fn event(out: &mut Vec<u8>, kind: EventKind, path: &[u8]) {
        const CONNECTED: i32 = 3;
        Reply::new(out, xid::EVENT, u64::MAX).int(kind as i32).int(CONNECTED).text(path);
    }

    /// Drops the body so far, and makes this an error reply.
    pub fn fail(&mut self, code: Code) {
        self.fail_with(code as i32);
    }

    /// The same, with another server's number for the error.
    pub fn fail_with(&mut self, error: i32) {
        self.out.truncate(self.start + Self::HEADER - 4);
        self.out.int(error);
    }

    /// The length of the body so far.
    pub fn body_len(&self) -> usize {
        self.out.len() - self.start - Self::HEADER
    }

    /// Appends a number.
    #[inline]
    pub fn int(&mut self, int: i32) -> &mut Self {
        self.out.int(int);
        self
    }

    /// Appends a string.
    #[inline]
    pub fn text(&mut self, text: &[u8]) -> &mut Self {
        self.out.text(text);
        self
    }

    /// Appends a string that is in two pieces.
    #[inline]
    pub fn joined(&mut self, pieces: [&[u8]; 2]) -> &mut Self {
        self.out.joined(pieces);
        self
    }

    /// Appends fields as another server has encoded them.
    #[inline]
    pub fn raw(&mut self, fields: &[u8]) -> &mut Self {
        self.out.raw(fields);
        self
    }

    /// Appends a node's data.
    #[inline]
    pub fn data(&mut self, data: Option<&[u8]>) -> &mut Self {
        self.out.data(data);
        self
    }

    /// Appends a list of strings.
    #[inline]
    pub fn texts<'t>(&mut self, texts: impl Iterator<Item = &'t [u8]>) -> &mut Self {
        let at = self.out.len();
        self.out.int(0);
        let count = texts.fold(0_i32, |count, text| {
            self.out.text(text);
            count + 1
        });
        self.out[at..at + 4].copy_from_slice(&count.to_be_bytes());
        self
    }

    /// Appends an ACL.
    pub fn acl(&mut self, acl: Acl<'_>) -> &mut Self {
        self.out.raw(acl.in_full());
        self
    }

    /// Appends a Stat.
    #[inline]
    pub fn stat(&mut self, stat: &Stat) -> &mut Self {
        self.out.reserve(68);
        self.out.long(stat.czxid).long(stat.mzxid).long(stat.ctime).long(stat.mtime);
        self.out.int(stat.version).int(stat.cversion).int(stat.aversion).long(stat.ephemeral_owner);
        self.out.int(stat.data_length as i32).int(stat.num_children as i32).long(stat.pzxid);
        self
    }

    /// Starts the result of one successful operation of a multi.
    #[inline]
    pub fn multi_result(&mut self, opcode: i32) -> &mut Self {
        self.out.int(opcode).flag(false).int(0);
        self
    }

    /// Appends the result of an operation that failed or, with no code, was undone.
    pub fn multi_error(&mut self, code: Option<Code>) {
        self.multi_error_with(code.map_or(0, |code| code as i32));
    }

    /// The same, with another server's number for the error.
    pub fn multi_error_with(&mut self, error: i32) {
        self.out.int(opcode::ERROR).flag(false).int(error).int(error);
    }

    /// Replaces the body with the results of `count` operations, of which number `failed` failed.
    pub fn multi_failure(&mut self, count: usize, failed: usize, code: Code) {
        self.out.truncate(self.start + Self::HEADER);
        (0..failed).for_each(|_| self.multi_error(None));
        self.multi_error(Some(code));
        (failed + 1..count).for_each(|_| self.multi_error(Some(Code::RuntimeInconsistency)));
    }

    /// Ends the results of a multi.
    #[inline]
    pub fn multi_end(&mut self) {
        self.out.int(-1).flag(true).int(-1);
    }
}

impl Drop for Reply<'_> {
    #[inline]
    fn drop(&mut self) {
        close_frame(self.out, self.start);
    }
}
