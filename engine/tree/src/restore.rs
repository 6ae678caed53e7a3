//! Reads the slices of a snapshot back: decoded on any thread, then grafted on in key order.

use std::iter::Peekable;
use std::vec;

use treering_format::Malformed;
use treering_format::tree::{Item, Lifetime, NodeRecord, Session, path};

use crate::acls::SharedAcl;
use crate::leases::Stored;
use crate::ledger::Ledger;
use crate::{Node, Tree};

/// One slice of a snapshot, with its nodes built but not yet part of a tree.
#[derive(Default)]
pub struct Slice {
    zxid: Option<u64>,
    sessions: Vec<Session>,
    /// In key order, each with its depth. Ancestors from earlier slices are placeholders.
    nodes: Vec<(usize, Node)>,
    /// The nodes that are not persistent.
    mortal: Vec<(Vec<u8>, Lifetime)>,
    leases: Vec<Stored>,
}

impl Slice {
    /// Decodes what [`Tree::capture`] wrote.
    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let (mut slice, mut acls) = (Self::default(), vec![SharedAcl::default()]);
        let mut names: Vec<&[u8]> = Vec::new();
        for item in Item::decode_all(bytes) {
            match item? {
                Item::Clock(zxid) => slice.zxid = Some(zxid),
                Item::Session(session) => slice.sessions.push(session),
                Item::Acl(acl) => acls.push(SharedAcl::new(acl)),
                Item::Holder(holder) => slice.add(Stored::holder(&holder))?,
                Item::Recall(selection, zxid) => slice.add(Stored::recall(selection, zxid))?,
                Item::Lease(lease) => slice.add(Stored::lease(&lease))?,
                Item::Ancestor(name) => {
                    let depth = names.len() + 1;
                    descend(&mut names, depth, name)?;
                    slice.nodes.push((depth, Node::placeholder(name)));
                }
                Item::Node { depth, acl, family, record } => {
                    let NodeRecord { name, meta, .. } = NodeRecord::decode(record)?;
                    if depth > 0 || !name.is_empty() || !slice.nodes.is_empty() {
                        descend(&mut names, depth.into(), name)?;
                    }
                    if meta.lifetime != Lifetime::Persistent {
                        let mut path = b"/".to_vec();
                        names.iter().for_each(|name| path::push(&mut path, name));
                        slice.mortal.push((path, meta.lifetime));
                    }
                    let acl = acls
                        .get(acl as usize)
                        .ok_or(Malformed::Invalid("an ACL is not defined"))?;
                    slice.nodes.push((
                        depth.into(),
                        Node::from_encoded(record.into(), acl.clone(), family),
                    ));
                }
            }
        }
        Ok(slice)
    }

    fn add(&mut self, stored: Result<Stored, &'static str>) -> Result<(), Malformed> {
        stored.map(|stored| self.leases.push(stored)).map_err(Malformed::Invalid)
    }
}

/// Moves from the path `names` to the node `name` at `depth`.
fn descend<'a>(names: &mut Vec<&'a [u8]>, depth: usize, name: &'a [u8]) -> Result<(), Malformed> {
    if !(1..=path::MAX_DEPTH.min(names.len() + 1)).contains(&depth) || !path::is_valid_name(name) {
        return Err(Malformed::Invalid("a node's name or depth is not valid"));
    }
    names.truncate(depth - 1);
    names.push(name);
    Ok(())
}

type Nodes = Peekable<vec::IntoIter<(usize, Node)>>;

impl Tree {
    /// Adds the next slice. The first one replaces all that the tree held.
    pub fn restore(&mut self, slice: Slice) -> Result<(), Malformed> {
        if let Some(zxid) = slice.zxid {
            *self = Self { zxid, ..Self::with_root(Node::placeholder(b"")) };
        }
        self.sessions.extend(slice.sessions.into_iter().map(|session| (session.id, session)));
        slice.mortal.iter().for_each(|(path, lifetime)| self.ledger.index(path, *lifetime));
        slice.leases.into_iter().for_each(|stored| self.leases.put(stored));

        let mut nodes = slice.nodes.into_iter().peekable();
        if let Some((_, mut root)) = nodes.next_if(|&(depth, _)| depth == 0) {
            root.acl = self.ledger.acls.acquire(root.acl());
            self.ledger.attach_root(&mut self.root, root).map_err(Malformed::Invalid)?;
        }
        graft(&mut self.ledger, &mut self.root, 1, &mut nodes).map_err(Malformed::Invalid)
    }
}

/// Gives `parent` the nodes at `depth` that come next, and their descendants.
fn graft(
    ledger: &mut Ledger,
    parent: &mut Node,
    depth: usize,
    nodes: &mut Nodes,
) -> Result<(), &'static str> {
    while let Some((_, mut node)) = nodes.next_if(|&(next, _)| next == depth) {
        let has_children = nodes.peek().is_some_and(|&(next, _)| next > depth);
        let name = has_children.then(|| node.name().to_vec());
        if node.is_placeholder() {
            ledger.placeholders += usize::from(parent.branch_mut().children.insert(node).is_ok());
        } else {
            node.acl = ledger.acls.acquire(node.acl());
            ledger.attach(parent, node)?;
        }
        if let Some(child) = name.and_then(|name| parent.child_mut(&name)) {
            graft(ledger, child, depth + 1, nodes)?;
        }
    }
    Ok(())
}
