//! Decides what a client asks to change, and makes the reply that is sent once that is applied.
//! A leader does this for its followers' clients too.

use treering_format::quorum::Then;
use treering_format::wire::{Code, Connect, Header, Op, Reply, opcode};
use treering_store::Error;
use treering_store::tree::{Keeper, Now};
use treering_tree::{Caller, Outcome, Refusal};

use crate::Result;

/// Appends the reply to `out`, and returns the zxid that it waits for, which is 0 for none.
#[inline]
pub(super) fn decide_write(
    keeper: &mut Keeper,
    caller: &Caller<'_>,
    Header { xid, opcode }: Header,
    ops: &[Op<'_>],
    now: Now,
    out: &mut Vec<u8>,
) -> Result<u64> {
    let (zxid, is_multi) = (keeper.tree().decided_zxid() + 1, opcode == opcode::MULTI);
    let start = out.len();
    let mut reply = Reply::new(out, xid, zxid);
    match keeper
        .write(caller, ops, now, |op, outcome| put_outcome(&mut reply, op, outcome, is_multi))
    {
        Ok(Err(Refusal { op, code })) if is_multi => reply.multi_failure(ops.len(), op, code),
        Ok(Err(Refusal { code, .. })) => reply.fail(code),
        Ok(Ok(())) => {}
        Err(Error::Log(error)) if error.is_out_of_space() => {
            drop(reply);
            out.truncate(start);
            return Ok(refuse(xid, Code::NotReadOnly, out));
        }
        Err(error) => return Err(error.into()),
    }
    if is_multi {
        reply.multi_end();
    }
    Ok(zxid)
}

/// Like [`decide_write`], for a refusal that rests on no state. Clients take a zxid of 0 for none.
pub(super) fn refuse(xid: i32, code: Code, out: &mut Vec<u8>) -> u64 {
    Reply::new(out, xid, 0).fail(code);
    0
}

/// Like [`decide_write`], for a closeSession.
pub(super) fn decide_close(
    keeper: &mut Keeper,
    session: u64,
    xid: i32,
    now: Now,
    out: &mut Vec<u8>,
) -> Result<u64> {
    keeper.close_session(session, now)?;
    Reply::new(out, xid, keeper.tree().decided_zxid());
    Ok(keeper.tree().decided_zxid())
}

/// Opens or resumes a session. The reply waits for all that is decided, so that a client sees the
/// writes from its last connection, and never a state older than one that it has seen.
pub(super) fn decide_greeting(
    keeper: &mut Keeper,
    connect: &Connect<'_>,
    now: Now,
    out: &mut Vec<u8>,
) -> Result<Then> {
    let session = match connect.session {
        0 => Some(keeper.open_session(connect.timeout(), now)?),
        known => keeper.resume_session(known, connect.password, connect.timeout(), now)?,
    };
    Reply::connected(out, session.as_ref(), connect.read_only.map(|_| false));
    Ok(session.map_or(Then::Close, Then::Serve))
}

#[inline]
fn put_outcome(reply: &mut Reply<'_>, op: &Op<'_>, outcome: Outcome<'_>, is_multi: bool) {
    let kind = match *op {
        Op::Create { opcode: opcode::CREATE, .. } => opcode::CREATE,
        // ZooKeeper answers this one without its Stat inside a multi.
        Op::Create { opcode: opcode::CREATE2, .. } if is_multi => opcode::CREATE,
        Op::Create { .. } => opcode::CREATE2,
        Op::Delete { .. } => opcode::DELETE,
        Op::SetData { .. } => opcode::SET_DATA,
        Op::SetAcl { .. } => opcode::SET_ACL,
        Op::Check { .. } => opcode::CHECK,
    };
    if is_multi {
        reply.multi_result(kind);
    }
    if matches!(kind, opcode::CREATE | opcode::CREATE2) {
        reply.text(outcome.path);
    }
    if matches!(kind, opcode::CREATE2 | opcode::SET_DATA | opcode::SET_ACL) {
        reply.stat(&outcome.stat);
    }
}
