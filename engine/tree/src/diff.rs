//! Compares two trees.

use std::cmp::Ordering::{Equal, Greater, Less};

use treering_format::tree::{Holder, Lease, Selection, Session};

use crate::walk::below;
use crate::{Node, Tree};

/// One way in which two trees differ. `None` stands for what is absent from that tree.
#[derive(Clone, Copy)]
#[expect(missing_docs)]
pub enum Difference<'a> {
    Session { before: Option<&'a Session>, after: Option<&'a Session> },
    Node { path: &'a [u8], before: Option<&'a Node>, after: Option<&'a Node> },
    Holder { before: Option<Holder<'a>>, after: Option<Holder<'a>> },
    Lease { before: Option<Lease<'a>>, after: Option<Lease<'a>> },
}

impl Tree {
    /// Reports how `after` differs from this tree: the sessions, the nodes with parents first,
    /// the holders and the leases.
    pub fn diff<E>(
        &self,
        after: &Tree,
        mut report: impl FnMut(Difference<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        pair_up(self.sessions(), after.sessions(), |session| session.id)
            .filter(|(before, after)| before != after)
            .try_for_each(|(before, after)| report(Difference::Session { before, after }))?;
        compare(&mut b"/".to_vec(), Some(&self.root), Some(&after.root), &mut report)?;
        let (old, new) = (&self.leases, &after.leases);
        pair_up(old.holders(), new.holders(), |holder| holder.name)
            .filter(|(before, after)| before != after)
            .try_for_each(|(before, after)| report(Difference::Holder { before, after }))?;
        pair_up(old.select(Selection::ALL), new.select(Selection::ALL), |lease| lease.path)
            .filter(|(before, after)| before != after)
            .try_for_each(|(before, after)| report(Difference::Lease { before, after }))
    }
}

fn compare<E>(
    path: &mut Vec<u8>,
    before: Option<&Node>,
    after: Option<&Node>,
    report: &mut impl FnMut(Difference<'_>) -> Result<(), E>,
) -> Result<(), E> {
    let is_same = before.zip(after).is_some_and(|(before, after)| {
        (before.parts(), before.acl(), before.child_count())
            == (after.parts(), after.acl(), after.child_count())
    });
    if !is_same {
        report(Difference::Node { path, before, after })?;
    }
    if before.into_iter().chain(after).all(|node| node.child_count() == 0) {
        return Ok(());
    }
    let [old, new] = [before, after].map(|node| node.into_iter().flat_map(Node::children));
    pair_up(old, new, Node::name).try_for_each(|(before, after)| {
        let child = before.or(after).expect("a pair has a member");
        below(path, child, |path| compare(path, before, after, report))
    })
}

/// Merges two sorted sequences, pairing the items that have the same key.
fn pair_up<T: Copy, K: Ord>(
    left: impl Iterator<Item = T>,
    right: impl Iterator<Item = T>,
    key: impl Fn(T) -> K,
) -> impl Iterator<Item = (Option<T>, Option<T>)> {
    let (mut left, mut right) = (left.peekable(), right.peekable());
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (Some(&left), Some(&right)) => key(left).cmp(&key(right)),
            (Some(_), None) => Less,
            (None, Some(_)) => Greater,
            (None, None) => return None,
        };
        Some(match order {
            Less => (left.next(), None),
            Equal => (left.next(), right.next()),
            Greater => (None, right.next()),
        })
    })
}
