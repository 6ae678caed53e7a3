//! Writes one slice of a snapshot: the state from one key on, until the slice is full.

use std::ops::ControlFlow::{self, Break, Continue};

use hashbrown::HashMap;
use treering_format::tree::{Item, Key, path};

use crate::{Node, Tree};

struct Capture<'a> {
    out: &'a mut Vec<u8>,
    budget: usize,
    is_empty: bool,
    acls: HashMap<&'a [u8], u32>,
}

impl Tree {
    /// Appends the state from the key `from` on to `out`, until that holds `budget` bytes. Returns
    /// the first key that was left out, or `None` at the end. The first key of all is empty.
    pub fn capture(&self, from: &[u8], budget: usize, out: &mut Vec<u8>) -> Option<Vec<u8>> {
        let mut path = Vec::new();
        let from = Key::decode(from, &mut path).expect("the key is one that `capture` returned");
        let mut capture = Capture { out, budget, is_empty: true, acls: HashMap::new() };
        let (first_session, resume) = match from {
            Key::Clock => {
                capture.push(&Item::Clock(self.zxid));
                (Some(0), Some(Vec::new()))
            }
            Key::Session(id) => (Some(id), Some(Vec::new())),
            Key::Node(path) => (None, Some(path::components(path).collect())),
            Key::Holder(_) | Key::Recall(_) | Key::Lease(_) => (None, None),
        };
        for (&id, &session) in
            first_session.into_iter().flat_map(|first| self.sessions.range(first..))
        {
            if capture.is_full() {
                return Some(Key::Session(id).encode());
            }
            capture.push(&Item::Session(session));
        }
        if let Some(Break(names)) = resume.map(|resume| capture.walk(&self.root, 0, &resume)) {
            let mut next = b"/".to_vec();
            names.iter().rev().skip(1).for_each(|name| path::push(&mut next, name));
            return Some(Key::Node(&next).encode());
        }
        for (key, item) in self.leases.items(from) {
            if capture.is_full() {
                return Some(key.encode());
            }
            capture.push(&item);
        }
        None
    }
}

impl<'a> Capture<'a> {
    /// A slice takes at least one key, so that a capture always moves on.
    fn is_full(&self) -> bool {
        !self.is_empty && self.out.len() >= self.budget
    }

    fn push(&mut self, item: &Item<'_>) {
        item.encode(self.out);
        self.is_empty = false;
    }

    /// Captures `node` and all below it, or only what comes from its descendant `resume` on.
    /// Breaks with the names from the first node that was left out up to the root.
    fn walk(
        &mut self,
        node: &'a Node,
        depth: u16,
        resume: &[&'a [u8]],
    ) -> ControlFlow<Vec<&'a [u8]>> {
        if resume.is_empty() {
            if self.is_full() {
                return Break(vec![node.name()]);
            }
            let acl = self.acl_number(node);
            self.push(&Item::Node { depth, acl, family: node.family(), record: node.encoded() });
        } else if depth > 0 {
            Item::Ancestor(node.name()).encode(self.out);
        }
        if node.child_count() == 0 {
            return Continue(());
        }
        let (&first, deeper) = resume.split_first().unwrap_or((&&[][..], &[]));
        let walked = node.children_from(first).try_for_each(|child| {
            let is_on_the_way = !deeper.is_empty() && child.name() == first;
            self.walk(child, depth + 1, if is_on_the_way { deeper } else { &[] })
        });
        walked.map_break(|mut names| {
            names.push(node.name());
            names
        })
    }

    fn acl_number(&mut self, node: &'a Node) -> u32 {
        if node.acl().is_open() {
            return 0;
        }
        let next = self.acls.len() as u32 + 1;
        *self.acls.entry(node.acl().as_bytes()).or_insert_with(|| {
            Item::Acl(node.acl()).encode(self.out);
            next
        })
    }
}
