//! Puts a store's replies and events in the clients' terms.

use treering_format::Malformed;
use treering_format::tree::Stat;
use treering_format::wire::opcode::*;
use treering_format::wire::{Code, EventKind, Fields, Reply, Response, xid};

use super::compose::NO_NODE;
use super::relay::Ticket;
use super::table::Table;

/// One store, as one client sees it.
#[derive(Clone, Copy)]
pub(super) struct View<'t> {
    pub table: &'t Table,
    pub store: usize,
    /// The client's session on the store, and the one that it knows itself by.
    pub owners: (u64, u64),
}

impl View<'_> {
    #[inline]
    pub fn pass_reply(
        &self,
        ticket: &Ticket,
        zxid: u64,
        Response { error, mut fields, .. }: Response<'_>,
        out: &mut Vec<u8>,
    ) -> Result<(), Malformed> {
        let mut reply = Reply::new(out, ticket.xid, zxid);
        match error {
            0 if self.owners.0 == self.owners.1 && self.table.stores[self.store].keeps_paths => {}
            0 => self.translate(ticket.opcode, &mut fields, &mut reply)?,
            NO_NODE if ticket.is_for_junction => reply.fail(Code::NoAuth),
            _ => reply.fail_with(error),
        }
        reply.raw(fields.rest());
        Ok(())
    }

    /// Copies the fields up to the last that may have to change.
    #[inline]
    fn translate(
        &self,
        opcode: i32,
        fields: &mut Fields<'_>,
        reply: &mut Reply<'_>,
    ) -> Result<(), Malformed> {
        match opcode {
            MULTI | MULTI_READ => return self.translate_multi(fields, reply),
            CREATE => return self.copy_path(fields, reply),
            CREATE2 | CREATE_CONTAINER | CREATE_TTL => self.copy_path(fields, reply)?,
            GET_DATA => _ = reply.data(fields.data()?),
            GET_CHILDREN2 => _ = reply.texts(fields.texts()?.into_iter()),
            GET_ACL => _ = reply.acl(fields.acl()?),
            EXISTS | SET_DATA | SET_ACL => {}
            _ => return Ok(()),
        }
        reply.stat(&self.stat(fields)?);
        Ok(())
    }

    fn translate_multi(
        &self,
        fields: &mut Fields<'_>,
        reply: &mut Reply<'_>,
    ) -> Result<(), Malformed> {
        while let Some(opcode) = fields.multi_result()? {
            match opcode {
                MULTI | MULTI_READ => return Err(Malformed::Invalid("a multi is inside another")),
                ERROR => reply.multi_error_with(fields.int()?),
                GET_CHILDREN => _ = reply.multi_result(opcode).texts(fields.texts()?.into_iter()),
                _ => self.translate(opcode, fields, reply.multi_result(opcode))?,
            }
        }
        reply.multi_end();
        Ok(())
    }

    fn copy_path(&self, fields: &mut Fields<'_>, reply: &mut Reply<'_>) -> Result<(), Malformed> {
        let path = fields.text()?;
        let pieces = self.table.mounts_of(self.store).find_map(|mount| mount.outward(path));
        reply.joined(pieces.ok_or(Malformed::Invalid("a node was created outside the root"))?);
        Ok(())
    }

    /// A client tells its own ephemerals by their owner.
    #[inline]
    pub fn stat(&self, fields: &mut Fields<'_>) -> Result<Stat, Malformed> {
        let mut stat = fields.stat()?;
        if stat.ephemeral_owner == self.owners.0 {
            stat.ephemeral_owner = self.owners.1;
        }
        Ok(stat)
    }
}

/// Says whether the client was told.
pub(super) fn pass_event(
    table: &Table,
    store: usize,
    Response { mut fields, .. }: Response<'_>,
    out: &mut Vec<u8>,
) -> Result<bool, Malformed> {
    let (kind, state) = (fields.int()?, fields.int()?);
    let Some(path) = table.outward(store, fields.text()?) else { return Ok(false) };
    let comes_or_goes = kind == EventKind::Created as i32 || kind == EventKind::Deleted as i32;
    if comes_or_goes && table.locate(&path, false).is_junction() {
        // It was there before and still is, but whatever was watched may have changed.
        Reply::event(out, EventKind::DataChanged, &path);
        Reply::event(out, EventKind::ChildrenChanged, &path);
    } else {
        Reply::new(out, xid::EVENT, u64::MAX).int(kind).int(state).text(&path);
    }
    Ok(true)
}
