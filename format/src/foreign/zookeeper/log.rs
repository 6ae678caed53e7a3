//! A transaction log. Each record is an Adler-32, a length, a transaction and the byte `B`.

use super::{DIGEST_VERSION, VERSION, epoch, read_acl, read_header, session};
use crate::Malformed;
use crate::foreign::{Framing, MAX_RECORD};
use crate::tree::{Action, Effect, Lifetime, Txn};
use crate::wire::jute::Reader;
use crate::wire::opcode::*;

const CREATE_SESSION: i32 = -10;
const DELETE_CONTAINER: i32 = 20;

/// The checksum and the length.
const FRAME: usize = 12;
/// The session, the cxid, the zxid, the time and the type.
const TXN_HEADER: usize = 32;

/// The framing of `log.*`.
pub struct Log;

impl Framing for Log {
    const HEADER: usize = 16;
    const PREFIX: usize = FRAME + TXN_HEADER;

    fn version(bytes: &[u8]) -> Result<i32, Malformed> {
        read_header(&mut Reader::new(bytes), b"ZKLG", "ZooKeeper log header")
    }

    fn is_supported(version: i32) -> bool {
        version == VERSION
    }

    #[inline]
    fn peek(bytes: &[u8]) -> Option<(usize, u64)> {
        let mut reader = Reader::new(bytes.get(..Self::PREFIX)?);
        u32::try_from(reader.long().ok()?).ok()?;
        let len = usize::try_from(reader.int().ok()?).ok()?;
        reader.array::<12>().ok()?;
        let zxid = u64::try_from(reader.long().ok()?).ok()?;
        (TXN_HEADER..MAX_RECORD).contains(&len).then_some((FRAME + len + 1, zxid))
    }

    #[inline]
    fn is_intact(record: &[u8]) -> bool {
        let Some((frame, [txn @ .., b'B'])) = record.split_first_chunk::<FRAME>() else {
            return false;
        };
        frame[..8] == u64::from(simd_adler32::adler32(&txn)).to_be_bytes()
    }

    #[inline]
    fn is_padding(byte: u8) -> bool {
        byte == 0
    }

    /// A new leader starts the next epoch at 1.
    #[inline]
    fn follows(before: u64, next: u64) -> bool {
        next == before + 1 || (epoch(next) > epoch(before) && next as u32 == 1)
    }
}

/// A transaction whose header has been decoded.
#[derive(Clone, Copy, Debug)]
pub struct Logged<'a> {
    /// Its zxid, time and session.
    pub txn: Txn,
    /// The client's number for the request.
    pub cxid: i32,
    kind: i32,
    body: Reader<'a>,
}

impl<'a> Logged<'a> {
    /// Decodes the start of a whole record.
    #[inline]
    pub fn decode(record: &'a [u8]) -> Result<Self, Malformed> {
        let txn = record.get(FRAME..record.len().saturating_sub(1)).ok_or(Malformed::Truncated)?;
        let mut body = Reader::new(txn);
        let (session, cxid) = (body.long()? as u64, body.int()?);
        let txn = Txn { session, zxid: body.long()? as u64, time: body.long()? as u64 };
        Ok(Self { txn, cxid, kind: body.int()?, body })
    }

    /// ZooKeeper's name for its type.
    pub fn kind(&self) -> &'static str {
        match self.kind {
            CREATE => "create",
            CREATE2 => "create2",
            CREATE_CONTAINER => "createContainer",
            CREATE_TTL => "createTTL",
            DELETE => "delete",
            DELETE_CONTAINER => "deleteContainer",
            SET_DATA => "setData",
            RECONFIG => "reconfig",
            SET_ACL => "setACL",
            CHECK => "check",
            MULTI => "multi",
            CREATE_SESSION => "createSession",
            CLOSE_SESSION => "closeSession",
            ERROR => "error",
            _ => "unknown",
        }
    }

    /// Reports its actions, of which there is at least one. Returns the digest of the tree after
    /// it, if that was logged.
    #[inline]
    pub fn actions(&self, mut report: impl FnMut(Action<'a>)) -> Result<Option<u64>, Malformed> {
        let mut body = self.body;
        match self.kind {
            MULTI => self.multi(&mut body, report)?,
            CLOSE_SESSION => {
                // Before 3.6 the ephemeral nodes are not listed. Nor are they if that is turned
                // off, and then the digest stands here.
                let is_listed = !body.rest().is_empty() && !is_only_a_digest(body);
                for _ in 0..if is_listed { body.int()? } else { 0 } {
                    report(Action::Effect(Effect::Delete { path: body.text()?, created: 0 }));
                }
                report(Action::Effect(Effect::CloseSession(self.txn.session)));
            }
            kind => report(self.single(kind, &mut body)?),
        }
        let has_digest = body.int() == Ok(DIGEST_VERSION);
        Ok(body.long().ok().filter(|_| has_digest).map(|digest| digest as u64))
    }

    /// If any part is an error, none applies. The first code other than 0 is the cause.
    fn multi(
        &self,
        body: &mut Reader<'a>,
        mut report: impl FnMut(Action<'a>),
    ) -> Result<(), Malformed> {
        let count = body.int()?;
        let (mut parts, mut refusal) = (*body, None);
        for _ in 0..count {
            if let (ERROR, part) = (body.int()?, body.text()?) {
                refusal = refusal.filter(|&code| code != 0).or(Some(Reader::new(part).int()?));
            }
        }
        match refusal {
            Some(code) => report(Action::Refused(code)),
            None if count <= 0 => report(Action::Nothing),
            None => {
                for _ in 0..count {
                    report(self.single(parts.int()?, &mut Reader::new(parts.text()?))?);
                }
            }
        }
        Ok(())
    }

    #[inline]
    fn single(&self, kind: i32, body: &mut Reader<'a>) -> Result<Action<'a>, Malformed> {
        Ok(Action::Effect(match kind {
            CREATE | CREATE2 | CREATE_CONTAINER | CREATE_TTL => {
                let (path, data, acl) = (body.text()?, body.data()?, read_acl(body)?);
                let is_ephemeral = matches!(kind, CREATE | CREATE2) && body.flag()?;
                let created =
                    if kind == CREATE && body.rest().is_empty() { -1 } else { body.int()? };
                let lifetime = match kind {
                    CREATE_CONTAINER => Lifetime::Container,
                    CREATE_TTL => Lifetime::Ttl(body.long()? as u64),
                    _ if is_ephemeral => Lifetime::Ephemeral(self.txn.session),
                    _ => Lifetime::Persistent,
                };
                let created = if created == -1 { 0 } else { u64::from(created as u32) };
                Effect::Create { path, created, lifetime, acl, data }
            }
            DELETE | DELETE_CONTAINER => Effect::Delete { path: body.text()?, created: 0 },
            SET_DATA | RECONFIG => {
                Effect::SetData { path: body.text()?, data: body.data()?, version: body.int()? }
            }
            SET_ACL => {
                Effect::SetAcl { path: body.text()?, acl: read_acl(body)?, aversion: body.int()? }
            }
            CREATE_SESSION => Effect::PutSession(session(self.txn.session, body.int()?)),
            CHECK => return Ok(Action::Check { path: body.text()?, version: body.int()? }),
            ERROR => return Ok(Action::Refused(body.int()?)),
            _ => return Err(Malformed::Invalid("the type of the transaction is unknown")),
        }))
    }
}

/// A list of two paths, which starts as a digest does, takes more than a digest's 12 bytes.
fn is_only_a_digest(mut body: Reader<'_>) -> bool {
    body.rest().len() == 12 && body.int() == Ok(DIGEST_VERSION)
}
