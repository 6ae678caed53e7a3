//! The lines for a tree's transactions, ours or ZooKeeper's, and for our log's own records.

use std::io;

use treering_format::tree::{Action, Effect, Lease, LeaseEffect, Selection};
use treering_log::{LogId, Record, Scanned};
use treering_store::offline::Change;

use super::Dump;
use crate::output::lines::Value::*;
use crate::output::tree::{lease, lifetime};

/// The names of the lines, and then those of the other types of ZooKeeper's transactions.
#[rustfmt::skip]
pub const OPS: &[&str] = &[
    "create", "delete", "setData", "setACL", "createSession", "closingSession", "closeSession",
    "putHolder", "endHolder", "grantLease", "releaseLease", "recallLeases", "endRecall",
    "check", "error", "none", "entry", "withdrawnEntry", "purge", "truncateAfter", "commit", "vote",
    "multi", "create2", "createContainer", "createTTL", "deleteContainer", "reconfig",
];

impl Dump {
    #[inline]
    pub(super) fn change(&mut self, change: &Change<'_>) -> io::Result<()> {
        let &Change { txn, index, request, action } = change;
        let (op, path) = (name(&action), action.path());
        let (cxid, via) = request.map_or((Blank, op), |(cxid, via)| (Signed(cxid.into()), via));
        if !(self.filter.passes(&[op, via], Some(txn.zxid), Some(txn.time), Some(txn.session))
            && self.filter.passes_path(path))
        {
            return Ok(());
        }
        let columns =
            [("zxid", Zxid(txn.zxid)), ("time", Time(txn.time)), ("session", Session(txn.session))];
        let line = self.lines.begin(&columns, op);
        line.detail("index", index.map_or(Blank, Number)).detail("cxid", cxid);
        line.field("path", path.map_or(Blank, Text));
        line.field("via", if via == op { Blank } else { Text(via.as_bytes()) });
        match action {
            Action::Effect(Effect::Create { lifetime: lasts, acl, data, .. }) => {
                let acl = self.secrets.acl(acl, &mut self.acl_text);
                line.fields(&[lifetime(lasts), acl, ("data", Bytes(data))])
            }
            Action::Effect(Effect::SetData { version, data, .. }) => {
                line.field("version", Signed(version.into())).field("data", Bytes(data))
            }
            Action::Effect(Effect::SetAcl { aversion, acl, .. }) => {
                let acl = self.secrets.acl(acl, &mut self.acl_text);
                line.fields(&[("aversion", Signed(aversion.into())), acl])
            }
            Action::Effect(Effect::PutSession(session)) => self.secrets.session(&session, line),
            Action::Effect(Effect::Lease(effect)) => match effect {
                LeaseEffect::PutHolder(holder) => {
                    line.field("holder", Text(holder.name)).fields(&self.secrets.holder(&holder))
                }
                LeaseEffect::Grant { path, holder } => {
                    line.fields(&lease(&Lease { path, holder, token: txn.zxid }))
                }
                LeaseEffect::Release(_) => line,
                LeaseEffect::EndHolder(holder)
                | LeaseEffect::Recall(Selection { holder, .. })
                | LeaseEffect::EndRecall(Selection { holder, .. }) => {
                    line.field("holder", Text(holder))
                }
            },
            Action::Check { version, .. } => line.field("version", Signed(version.into())),
            Action::Refused(code) => line.field("code", Signed(code.into())),
            Action::Effect(Effect::Delete { .. } | Effect::CloseSession(_)) | Action::Nothing => {
                line
            }
        }
        .end()
    }

    pub(super) fn record(&mut self, scanned: &Scanned<'_>) -> io::Result<()> {
        let &Scanned { record, index, withdrawn, .. } = scanned;
        let log_id = |id: LogId| vec![("index", Number(id.index)), ("term", Number(id.term))];
        let candidate;
        let (op, fields) = match record {
            Record::Entry { term, kind, data } => {
                let contents = vec![("kind", Number(kind.into())), ("data", Bytes(Some(data)))];
                let op = if withdrawn { "withdrawnEntry" } else { "entry" };
                (op, [log_id(LogId { term, index }), contents].concat())
            }
            Record::Purge(id) => ("purge", log_id(id)),
            Record::TruncateAfter(id) => ("truncateAfter", log_id(id)),
            Record::Commit(id) => ("commit", log_id(id)),
            Record::Vote(vote) => {
                candidate = format!("{:#x}", vote.candidate);
                let (term, candidate) = (Number(vote.term), Text(candidate.as_bytes()));
                (
                    "vote",
                    vec![("term", term), ("candidate", candidate), ("granted", Flag(vote.granted))],
                )
            }
        };
        match self.filter.passes_bare(op, None) {
            true => self.lines.begin(&[("", Blank); 3], op).fields(&fields).end(),
            false => Ok(()),
        }
    }
}

#[inline]
fn name(action: &Action<'_>) -> &'static str {
    match action {
        Action::Effect(Effect::Create { .. }) => "create",
        Action::Effect(Effect::Delete { .. }) => "delete",
        Action::Effect(Effect::SetData { .. }) => "setData",
        Action::Effect(Effect::SetAcl { .. }) => "setACL",
        Action::Effect(Effect::PutSession(session)) if session.is_closing() => "closingSession",
        Action::Effect(Effect::PutSession(_)) => "createSession",
        Action::Effect(Effect::CloseSession(_)) => "closeSession",
        Action::Effect(Effect::Lease(effect)) => match effect {
            LeaseEffect::PutHolder(_) => "putHolder",
            LeaseEffect::EndHolder(_) => "endHolder",
            LeaseEffect::Grant { .. } => "grantLease",
            LeaseEffect::Release(_) => "releaseLease",
            LeaseEffect::Recall(_) => "recallLeases",
            LeaseEffect::EndRecall(_) => "endRecall",
        },
        Action::Check { .. } => "check",
        Action::Refused(_) => "error",
        Action::Nothing => "none",
    }
}
