//! Answers the requests that are not logged, from the committed state.

use treering_format::tree::{Acl, Grant, Permissions, Stat, path};
use treering_format::wire::{Code, EventKind, Query, Read, Reply, Rewatch, lease, opcode};
use treering_store::tree::{Node, Tree};
use treering_tree::{Credentials, Usage, WatchKind, Watches};

use super::connection::Connection;
use super::leases;
use crate::auth;

/// A multiRead stops here, since a small request can name a large node many times.
pub(crate) const MAX_MULTI_REPLY: usize = 64 << 20;

/// It may name this many quotas' statistics, since each is a walk of a subtree.
const MAX_MULTI_REPORTS: usize = 4;

pub(super) struct Reading<'a> {
    pub tree: &'a Tree,
    pub watches: &'a mut Watches,
    /// The connection's number, which is also its watcher's.
    pub id: usize,
    pub guards_exists: bool,
}

impl<'a> Reading<'a> {
    #[inline]
    pub fn answer(mut self, connection: &mut Connection, xid: i32, read: &Read<'_>) {
        let session = connection.session;
        let (who, out) = (&connection.credentials, connection.output.tail());
        if let Read::SetWatches(watches) = read {
            self.rewatch(who, watches, out);
        }
        let mut reply = Reply::new(out, xid, self.tree.zxid());
        if let Err(code) = self.fill(&mut reply, who, session, read) {
            reply.fail(code);
        }
    }

    #[inline]
    fn fill(
        &mut self,
        reply: &mut Reply<'_>,
        who: &Credentials,
        session: u64,
        read: &Read<'_>,
    ) -> Result<(), Code> {
        match *read {
            Read::Node { query, path, watch: false } if lease::is_virtual(path) => {
                leases::answer(reply, self.tree.leases_for(session, who), query, path)?
            }
            // No watch on a lease would ever fire.
            Read::Node { path, .. } | Read::AddWatch { path, .. } if lease::is_virtual(path) => {
                return Err(Code::BadArguments);
            }
            Read::Node { query, path, watch } => {
                let found = self.find(who, query, path);
                match (query, &found) {
                    _ if !watch => {}
                    (Query::Exists, Err(Code::NoNode)) | (Query::Exists | Query::Data, Ok(_)) => {
                        self.watch(path, WatchKind::Data)
                    }
                    (_, Ok(_)) => self.watch(path, WatchKind::Children),
                    (_, Err(_)) => {}
                }
                put_node(reply, self.tree, who, query, (path, found?));
            }
            Read::Multi(ref queries) => {
                let reports = queries.iter().filter_map(|(_, path)| Tree::reported_on(path));
                if reports.count() > MAX_MULTI_REPORTS {
                    return Err(Code::BadArguments);
                }
                for &(query, path) in queries {
                    let kind =
                        if query == Query::Data { opcode::GET_DATA } else { opcode::GET_CHILDREN };
                    match self.find(who, query, path) {
                        Ok(_) if reply.body_len() > MAX_MULTI_REPLY => {
                            return Err(Code::BadArguments);
                        }
                        Ok(node) => {
                            put_node(reply.multi_result(kind), self.tree, who, query, (path, node))
                        }
                        Err(code) => reply.multi_error(Some(code)),
                    }
                }
                reply.multi_end();
            }
            Read::Ephemerals { prefix } => {
                let prefix = if prefix.trim_ascii().is_empty() { b"/" } else { prefix };
                reply.texts(self.tree.ephemerals(session).filter(|path| path.starts_with(prefix)));
            }
            Read::Sync { path } => _ = reply.text(path),
            Read::Ping | Read::SetWatches(_) => {}
            Read::WhoAmI => {
                let address = who.address.map(|address| address.to_string()).unwrap_or_default();
                reply.int(1 + who.identities.len() as i32).text(b"ip").text(address.as_bytes());
                for (scheme, id) in &who.identities {
                    let name = if *scheme == "digest" { auth::user(id) } else { id };
                    reply.text(scheme.as_bytes()).text(name);
                }
            }
            Read::AddWatch { path, mode } => {
                let kinds = [WatchKind::Persistent, WatchKind::Recursive];
                self.watch(path, *kinds.get(mode as usize).ok_or(Code::BadArguments)?);
                reply.int(0);
            }
            Read::CheckWatches { path, kind, remove } => {
                let mut found = false;
                for &kind in watch_kinds(kind)? {
                    found |= match remove {
                        true => self.watches.remove(self.id as u32, path, kind),
                        false => self.watches.contains(self.id as u32, path, kind),
                    };
                }
                if !found {
                    return Err(Code::NoWatcher);
                }
            }
        }
        Ok(())
    }

    /// A path that no node can have would never fire, and could be large.
    fn watch(&mut self, path: &[u8], kind: WatchKind) {
        if path.len() <= path::MAX_LEN {
            self.watches.add(self.id as u32, path, kind);
        }
    }

    /// Sets a reconnected client's watches again, or sends the events that they have missed.
    /// Those tell no more than `exists` would.
    fn rewatch(&mut self, who: &Credentials, had: &Rewatch<'_>, out: &mut Vec<u8>) {
        use {EventKind::*, WatchKind::*};
        let mut rearm =
            |paths: &[&[u8]], kind, missed: &dyn Fn(Option<&Node>) -> Option<EventKind>| {
                for &path in paths {
                    let found = self.find(who, Query::Exists, path);
                    match missed(found.ok()) {
                        _ if matches!(found, Err(Code::NoAuth)) => self.watch(path, kind),
                        Some(event) => Reply::event(out, event, path),
                        None => self.watch(path, kind),
                    }
                }
            };
        rearm(&had.data, Data, &|node| {
            node.map_or(Some(Deleted), |node| {
                (node.stat().mzxid > had.since).then_some(DataChanged)
            })
        });
        rearm(&had.exists, Data, &|node| node.map(|_| Created));
        rearm(&had.children, Children, &|node| {
            node.map_or(Some(Deleted), |node| {
                (node.stat().pzxid > had.since).then_some(ChildrenChanged)
            })
        });
        rearm(&had.persistent, Persistent, &|_| None);
        rearm(&had.recursive, Recursive, &|_| None);
    }

    #[inline]
    fn find(&self, who: &Credentials, query: Query, path: &[u8]) -> Result<&'a Node, Code> {
        let node = self.tree.node(path).ok_or_else(|| match query {
            _ if lease::is_virtual(path) => Code::BadArguments,
            Query::Exists if path.contains(&0) => Code::BadArguments,
            _ => Code::NoNode,
        })?;
        match query {
            Query::Exists if !self.guards_exists => Ok(()),
            Query::Acl => {
                who.require(Permissions(Permissions::READ.0 | Permissions::ADMIN.0), node.acl())
            }
            _ => who.require(Permissions::READ, node.acl()),
        }
        .map(|()| node)
    }
}

#[inline]
fn put_node(
    reply: &mut Reply<'_>,
    tree: &Tree,
    who: &Credentials,
    query: Query,
    (path, node): (&[u8], &Node),
) {
    match query {
        Query::Exists | Query::Data if Tree::reported_on(path).is_some() => {
            let usage = quota_usage(tree, who, path).to_string();
            if query == Query::Data {
                reply.text(usage.as_bytes());
            }
            reply.stat(&Stat { data_length: usage.len() as u32, ..node.stat() })
        }
        Query::Exists => reply.stat(&node.stat()),
        Query::Data => {
            let (data, stat) = node.read();
            reply.data(data).stat(&stat)
        }
        Query::Children => reply.texts(node.children().map(Node::name)),
        Query::ChildrenAndStat => reply.texts(node.children().map(Node::name)).stat(&node.stat()),
        Query::Acl if who.may(Permissions::ADMIN, node.acl()) => {
            reply.acl(node.acl()).stat(&node.stat())
        }
        Query::Acl => reply.acl(without_hashes(node.acl(), &mut Vec::new())).stat(&node.stat()),
        Query::Descendants => reply.int(node.descendants() as i32),
    };
}

/// A quota's `zookeeper_stats` is worked out when it is read. Anyone can make one, so a subtree that
/// the reader may not read looks like one that does not exist.
#[cold]
fn quota_usage(tree: &Tree, who: &Credentials, stats: &[u8]) -> Usage {
    let root = Tree::reported_on(stats).and_then(|root| tree.node(root));
    let may_read = |node: &Node| who.may(Permissions::READ, node.acl());
    root.map(|root| Usage::below(root, &may_read)).unwrap_or_default()
}

fn without_hashes<'a>(acl: Acl<'_>, buffer: &'a mut Vec<u8>) -> Acl<'a> {
    let ids: Vec<_> = acl.grants().map(|grant| grant.public_id()).collect();
    let grants: Vec<_> = acl.grants().zip(&ids).map(|(grant, id)| Grant { id, ..grant }).collect();
    Acl::encode(&grants, buffer)
}

fn watch_kinds(wire_kind: i32) -> Result<&'static [WatchKind], Code> {
    use WatchKind::*;
    Ok(match wire_kind {
        1 => &[Children],
        2 => &[Data],
        3 => &[Data, Children, Persistent, Recursive],
        4 => &[Persistent],
        5 => &[Recursive],
        _ => return Err(Code::BadArguments),
    })
}
