//! ZooKeeper's data model, written as plainly as possible, to hold the tree against.

use std::collections::BTreeMap;
use std::rc::Rc;

use treering_format::tree::{Session, Stat};
use treering_format::wire::{Code, Op};
use treering_store::tree::{Node, Tree};

use crate::leases::{self, Leases, Setting};

#[derive(Clone, Debug, PartialEq)]
pub struct ModelNode {
    stat: Stat,
    data: Option<Rc<[u8]>>,
    acl: Rc<[u8]>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub zxid: u64,
    pub nodes: BTreeMap<String, ModelNode>,
    pub sessions: BTreeMap<u64, Session>,
    pub leases: Leases,
}

impl Model {
    /// All that a tree shows its readers.
    pub fn of(tree: &Tree) -> Self {
        fn collect(path: String, node: &Node, nodes: &mut BTreeMap<String, ModelNode>) {
            for child in node.children() {
                collect(
                    format!("{}/{}", path.trim_end_matches('/'), text(child.name())),
                    child,
                    nodes,
                );
            }
            let (data, stat) = node.read();
            nodes.insert(
                path,
                ModelNode { stat, data: data.map(Rc::from), acl: node.acl().as_bytes().into() },
            );
        }
        let mut nodes = BTreeMap::new();
        collect("/".into(), tree.node(b"/").expect("there is a root"), &mut nodes);
        assert_eq!(nodes.len(), tree.node_count());
        let model = Self {
            zxid: tree.zxid(),
            nodes,
            sessions: tree.sessions().map(|s| (s.id, *s)).collect(),
            leases: Leases::of(tree),
        };
        for &id in model.sessions.keys() {
            assert!(
                tree.ephemerals(id).map(text).eq(model.ephemerals(id)),
                "the index of ephemerals is wrong"
            );
        }
        model
    }

    fn ephemerals(&self, session: u64) -> Vec<String> {
        self.nodes
            .iter()
            .filter(|(_, node)| node.stat.ephemeral_owner == session)
            .map(|(path, _)| path.clone())
            .collect()
    }

    pub fn with_session(&self, session: Session) -> Self {
        let mut next = Self { zxid: self.zxid + 1, ..self.clone() };
        next.sessions.insert(session.id, session);
        next
    }

    pub fn without_session(&self, id: u64) -> Self {
        let mut next = Self { zxid: self.zxid + 1, ..self.clone() };
        next.sessions.remove(&id);
        self.ephemerals(id).iter().for_each(|path| _ = next.delete(path));
        next
    }

    /// After a transaction that ends these holders and shows nothing else.
    pub fn without_holders(&self, names: &[String]) -> Self {
        let mut next = Self { zxid: self.zxid + 1, ..self.clone() };
        names.iter().for_each(|name| next.leases.end(name));
        next
    }

    /// The next state, and each operation's path and Stat or the first one's refusal.
    pub fn after(
        &self,
        ops: &[Op<'_>],
        setting: &mut Setting,
    ) -> (Self, Result<Vec<(String, Stat)>, Code>) {
        let unchanged = Self { zxid: self.zxid + 1, ..self.clone() };
        let mut next = unchanged.clone();
        let outcomes: Result<Vec<_>, _> = ops.iter().map(|op| next.perform(op, setting)).collect();
        (if outcomes.is_ok() { next } else { unchanged }, outcomes)
    }

    fn perform(&mut self, op: &Op<'_>, setting: &mut Setting) -> Result<(String, Stat), Code> {
        let (zxid, session, time) = (self.zxid, setting.session, setting.time);
        if op.path().starts_with(leases::ROOT.as_bytes()) {
            return Ok((text(op.path()), self.leases.perform(op, zxid, setting)?));
        }
        let length = |data: Option<&[u8]>| data.map_or(0, <[u8]>::len) as u32;
        let (path, version) = match *op {
            Op::Create { path, data, acl, flags, .. } => {
                let (is_ephemeral, is_sequential) = (flags & 1 != 0, flags & 2 != 0);
                if is_ephemeral && !self.sessions.contains_key(&session) {
                    return Err(Code::SessionExpired);
                }
                let parent = self.nodes.get(parent_of(&text(path))).ok_or(Code::NoNode)?.stat;
                let created = (parent.cversion + parent.num_children as i32) / 2;
                let path =
                    if is_sequential { format!("{}{created:010}", text(path)) } else { text(path) };
                if self.nodes.contains_key(&path) {
                    return Err(Code::NodeExists);
                }
                self.leases.allow(&path, session)?;
                if parent.ephemeral_owner != 0 {
                    return Err(Code::NoChildrenForEphemerals);
                }
                let (ephemeral_owner, data_length) =
                    (if is_ephemeral { session } else { 0 }, length(data));
                let stat = Stat {
                    czxid: zxid,
                    mzxid: zxid,
                    pzxid: zxid,
                    ctime: time,
                    mtime: time,
                    ephemeral_owner,
                    data_length,
                    ..Stat::default()
                };
                self.nodes.insert(
                    path.clone(),
                    ModelNode { stat, data: data.map(Rc::from), acl: acl.as_bytes().into() },
                );
                self.count_child(&path, 1);
                return Ok((path, stat));
            }
            Op::Delete { path, version } | Op::Check { path, version } => (text(path), version),
            Op::SetData { path, version, .. } | Op::SetAcl { path, version, .. } => {
                (text(path), version)
            }
        };
        if !matches!(op, Op::Check { .. }) {
            self.leases.allow(&path, session)?;
        }
        let node = self.nodes.get_mut(&path).ok_or(Code::NoNode)?;
        let actual =
            if matches!(op, Op::SetAcl { .. }) { node.stat.aversion } else { node.stat.version };
        if version != -1 && version != actual {
            return Err(Code::BadVersion);
        }
        match *op {
            Op::Delete { .. } if node.stat.num_children > 0 => return Err(Code::NotEmpty),
            Op::Delete { .. } => return Ok((path.clone(), self.delete(&path))),
            Op::SetData { data, .. } => {
                node.stat = Stat {
                    mzxid: zxid,
                    mtime: time,
                    version: actual + 1,
                    data_length: length(data),
                    ..node.stat
                };
                node.data = data.map(Rc::from);
            }
            Op::SetAcl { acl, .. } => {
                (node.stat.aversion, node.acl) = (actual + 1, acl.as_bytes().into())
            }
            _ => {}
        }
        Ok((path, node.stat))
    }

    fn delete(&mut self, path: &str) -> Stat {
        self.count_child(path, -1);
        self.nodes.remove(path).expect("it exists").stat
    }

    fn count_child(&mut self, path: &str, gained: i32) {
        let parent = &mut self.nodes.get_mut(parent_of(path)).expect("it exists").stat;
        parent.num_children = parent.num_children.wrapping_add_signed(gained);
        (parent.cversion, parent.pzxid) = (parent.cversion + 1, self.zxid);
    }
}

fn parent_of(path: &str) -> &str {
    &path[..path.rfind('/').expect("it has a slash").max(1)]
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8(bytes.to_vec()).expect("paths are text")
}
