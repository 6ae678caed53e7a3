//! Decides a client's write, and makes the reply that will be sent once it is applied.

use treering_format::wire::{Code, Header, Op, Reply, opcode};
use treering_store::Error;
use treering_store::tree::{Keeper, Now};
use treering_tree::{Caller, Outcome, Refusal};

use super::Clients;
use crate::Result;

impl Clients {
    #[inline]
    pub(super) fn write(
        &mut self,
        id: usize,
        Header { xid, opcode }: Header,
        ops: &[Op<'_>],
        weight: usize,
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<()> {
        let connection = &mut self.connections[id];
        let (zxid, is_multi) = (keeper.tree().decided_zxid() + 1, opcode == opcode::MULTI);
        let (session, rules) = (connection.session, self.config.rules);
        let caller = Caller { session, credentials: &connection.credentials, rules };
        let out = connection.held_bytes.tail();
        let start = out.len();

        let mut reply = Reply::new(out, xid, zxid);
        let decided = keeper
            .write(&caller, ops, now, |op, outcome| put_outcome(&mut reply, op, outcome, is_multi));
        match decided {
            Ok(Err(Refusal { op, code })) if is_multi => reply.multi_failure(ops.len(), op, code),
            Ok(Err(Refusal { code, .. })) => reply.fail(code),
            Ok(Ok(())) => {}
            Err(Error::Log(error)) if error.is_out_of_space() => {
                drop(reply);
                out.truncate(start);
                let latest = keeper.tree().zxid().max(connection.last_awaited);
                self.reply_in_turn(id, xid, latest, Err(Code::NotReadOnly), now);
                return Ok(());
            }
            Err(error) => return Err(error.into()),
        }
        if is_multi {
            reply.multi_end();
        }
        drop(reply);
        let len = out.len() - start;
        self.hold_reply(id, len, weight, Some(zxid), now);
        Ok(())
    }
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
