//! What a server sends, as a client reads it.

use super::jute::Reader;
use crate::Malformed;
use crate::tree::{Acl, Session, Stat};

/// Any frame from a server after the first: a reply or a watch event.
#[derive(Clone, Copy, Debug)]
pub struct Response<'a> {
    /// The request's, or one of [`xid`](super::xid).
    pub xid: i32,
    /// The server's state. It is 0 or less where it says nothing.
    pub zxid: i64,
    /// 0, or the number of a [`Code`](super::Code), or one that this release does not know.
    pub error: i32,
    /// What follows.
    pub fields: Fields<'a>,
}

impl<'a> Response<'a> {
    /// Decodes a frame's body.
    #[inline]
    pub fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        let mut r = Reader::new(body);
        Ok(Self { xid: r.int()?, zxid: r.long()?, error: r.int()?, fields: Fields(r) })
    }

    /// Decodes the first frame: the session unless that has ended, and whether it is read-only.
    pub fn connected(body: &[u8]) -> Result<(Option<Session>, bool), Malformed> {
        let mut r = Reader::new(body);
        let (_version, timeout_ms, id, password) = (r.int()?, r.int()?, r.long()?, r.text()?);
        if timeout_ms <= 0 {
            return Ok((None, false));
        }
        let password = password.try_into().or(Err(Malformed::Absent("session password")))?;
        let session = Session { id: id as u64, password, timeout_ms: timeout_ms as u32 };
        Ok((Some(session), r.flag() == Ok(true)))
    }
}

/// The fields that have not been read yet.
#[derive(Clone, Copy, Debug)]
pub struct Fields<'a>(Reader<'a>);

impl<'a> Fields<'a> {
    /// Those whose [`rest`](Self::rest) gave `bytes`.
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(Reader::new(bytes))
    }

    /// Their bytes.
    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.0.rest()
    }

    /// Reads a number.
    pub fn int(&mut self) -> Result<i32, Malformed> {
        self.0.int()
    }

    /// Reads a string.
    #[inline]
    pub fn text(&mut self) -> Result<&'a [u8], Malformed> {
        self.0.text()
    }

    /// Reads a node's data.
    #[inline]
    pub fn data(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        self.0.data()
    }

    /// Reads a list of strings.
    pub fn texts(&mut self) -> Result<Vec<&'a [u8]>, Malformed> {
        (0..self.0.int()?).map(|_| self.0.text()).collect()
    }

    /// Reads an ACL.
    pub fn acl(&mut self) -> Result<Acl<'a>, Malformed> {
        Acl::read(&mut self.0)
    }

    /// Reads a Stat.
    #[inline]
    pub fn stat(&mut self) -> Result<Stat, Malformed> {
        let r = &mut self.0;
        Ok(Stat {
            czxid: r.long()? as u64,
            mzxid: r.long()? as u64,
            ctime: r.long()? as u64,
            mtime: r.long()? as u64,
            version: r.int()?,
            cversion: r.int()?,
            aversion: r.int()?,
            ephemeral_owner: r.long()? as u64,
            data_length: r.int()? as u32,
            num_children: r.int()? as u32,
            pzxid: r.long()? as u64,
        })
    }

    /// Reads the opcode of a multi's next result, or `None` after the last.
    pub fn multi_result(&mut self) -> Result<Option<i32>, Malformed> {
        let (opcode, done, _error) = (self.0.int()?, self.0.flag()?, self.0.int()?);
        Ok((!done).then_some(opcode))
    }
}
