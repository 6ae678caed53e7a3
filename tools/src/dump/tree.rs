//! The lines for the tree's transactions and nodes. Passwords and digest hashes are left out.

use std::io::{self, Write};

use treering_format::Malformed;
use treering_format::tree::{Acl, Effect, Lifetime, Txn, path};
use treering_store::transactions;
use treering_store::tree::{Node, Tree};

use super::line::{Field, Printer, Value::*};

/// Prints one line for each effect, and `none` for a transaction that has no effect.
pub fn dump_entry(
    index: u64,
    entry: &[u8],
    printer: &mut Printer<impl Write>,
) -> io::Result<Result<(), Malformed>> {
    for txn in transactions(entry) {
        let (txn, effects) = match txn.and_then(Txn::decode) {
            Ok(decoded) => decoded,
            Err(cause) => return Ok(Err(cause)),
        };
        let columns = [
            ("index", Number(index)),
            ("zxid", Zxid(txn.zxid)),
            ("time", Time(txn.time)),
            ("session", Session(txn.session)),
        ];
        if effects.rest().is_empty() {
            printer.line(&columns, "none", &[])?;
        }
        for effect in effects {
            match effect {
                Ok(effect) => dump_effect(&columns, effect, printer)?,
                Err(cause) => return Ok(Err(cause)),
            }
        }
    }
    Ok(Ok(()))
}

fn dump_effect(
    columns: &[Field<'_>],
    effect: Effect<'_>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    match effect {
        Effect::Create { path, lifetime, acl, data, .. } => {
            let acl = describe(acl);
            let fields =
                [("path", Text(path)), kind(lifetime), ("acl", Text(&acl)), ("data", Bytes(data))];
            printer.line(columns, "create", &fields)
        }
        Effect::Delete { path, .. } => printer.line(columns, "delete", &[("path", Text(path))]),
        Effect::SetData { path, version, data } => printer.line(
            columns,
            "setData",
            &[("path", Text(path)), ("version", Signed(version)), ("data", Bytes(data))],
        ),
        Effect::SetAcl { path, aversion, acl } => {
            let fields = [
                ("path", Text(path)),
                ("aversion", Signed(aversion)),
                ("acl", Text(&describe(acl))),
            ];
            printer.line(columns, "setACL", &fields)
        }
        Effect::PutSession(session) if session.is_closing() => {
            printer.line(columns, "closingSession", &[])
        }
        Effect::PutSession(session) => printer.line(
            columns,
            "createSession",
            &[("timeoutMs", Number(session.timeout_ms.into()))],
        ),
        Effect::CloseSession(_) => printer.line(columns, "closeSession", &[]),
    }
}

pub fn dump_tree(tree: &Tree, printer: &mut Printer<impl Write>) -> io::Result<()> {
    printer.line(
        &[],
        "snapshot",
        &[("zxid", Zxid(tree.zxid())), ("nodes", Number(tree.node_count() as u64))],
    )?;
    for session in tree.sessions() {
        printer.line(
            &[],
            "session",
            &[("session", Session(session.id)), ("timeoutMs", Number(session.timeout_ms.into()))],
        )?;
    }
    tree.node(b"/").map_or(Ok(()), |root| dump_subtree(&mut b"/".to_vec(), root, printer))
}

fn dump_subtree(
    path: &mut Vec<u8>,
    node: &Node,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    dump_node(path, node, printer)?;
    node.children().try_for_each(|child| {
        let parent_len = path.len();
        path::push(path, child.name());
        let dumped = dump_subtree(path, child, printer);
        path.truncate(parent_len);
        dumped
    })
}

fn dump_node(path: &[u8], node: &Node, printer: &mut Printer<impl Write>) -> io::Result<()> {
    let ((data, stat), acl) = (node.read(), describe(node.acl()));
    let fields = [
        ("path", Text(path)),
        kind(node.lifetime()),
        ("czxid", Zxid(stat.czxid)),
        ("mzxid", Zxid(stat.mzxid)),
        ("pzxid", Zxid(stat.pzxid)),
        ("ctime", Time(stat.ctime)),
        ("mtime", Time(stat.mtime)),
        ("version", Signed(stat.version)),
        ("cversion", Signed(stat.cversion)),
        ("aversion", Signed(stat.aversion)),
        ("numChildren", Number(stat.num_children.into())),
        ("acl", Text(&acl)),
        ("data", Bytes(data)),
    ];
    printer.line(&[], "node", &fields)
}

fn kind(lifetime: Lifetime) -> Field<'static> {
    match lifetime {
        Lifetime::Persistent => ("persistent", Flag(true)),
        Lifetime::Container => ("container", Flag(true)),
        Lifetime::Ephemeral(owner) => ("ephemeralOwner", Session(owner)),
        Lifetime::Ttl(millis) => ("ttlMs", Number(millis)),
    }
}

/// An ACL as ZooKeeper's shell takes it, such as `world:anyone:r,digest:user:x:cdrwa`.
fn describe(acl: Acl<'_>) -> Vec<u8> {
    let mut text = Vec::with_capacity(32);
    for grant in acl.grants() {
        if !text.is_empty() {
            text.push(b',');
        }
        text.extend([grant.scheme, b":", &grant.public_id(), b":"].into_iter().flatten());
        let letters = [(4, b'c'), (8, b'd'), (1, b'r'), (2, b'w'), (16, b'a')];
        text.extend(
            letters
                .iter()
                .filter(|(bit, _)| grant.permissions.0 & bit != 0)
                .map(|(_, letter)| letter),
        );
    }
    text
}
