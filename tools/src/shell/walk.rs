//! Reads a subtree with many requests on the way at once.
//!
//! It is no snapshot: a node that is made or deleted meanwhile may be seen or not.

use std::collections::VecDeque;
use std::ops::Range;

use zookeeper_client::{Client, Error as ClientError, Stat};

use crate::remote::Error;

/// The most requests on the way. ZooKeeper stops reading from its clients at 1,000.
const WINDOW: usize = 512;

pub struct Node {
    pub path: String,
    pub depth: usize,
    /// `None` for one that has gone, and for one whose children were not asked for or given.
    children: Option<Range<usize>>,
    has_gone: bool,
}

/// Level by level, so every node comes before its children.
pub struct Subtree {
    pub nodes: Vec<Node>,
    /// Why some children are missing.
    pub denied: Vec<Error>,
}

impl Subtree {
    pub async fn read(client: &Client, root: &str, max_depth: usize) -> Result<Self, Error> {
        let node = |path, depth| Node { path, depth, children: None, has_gone: false };
        let (mut nodes, mut denied) = (vec![node(root.into(), 0)], Vec::new());
        let (mut asked, mut answered) = (VecDeque::new(), 0);
        loop {
            let unasked = nodes[answered + asked.len()..].iter().take(room(asked.len()));
            let unasked = unasked.take_while(|node| node.depth < max_depth);
            asked.extend(unasked.map(|node| client.list_children(&node.path)));
            let Some(answer) = asked.pop_front() else { return Ok(Self { nodes, denied }) };
            let (first_child, parent) = (nodes.len(), &mut nodes[answered]);
            match answer.await {
                Ok(mut names) => {
                    names.sort_unstable();
                    parent.children = Some(first_child..first_child + names.len());
                    let (above, depth) =
                        (parent.path.trim_end_matches('/').to_owned(), parent.depth + 1);
                    nodes.extend(names.iter().map(|name| node(format!("{above}/{name}"), depth)));
                }
                Err(ClientError::NoNode) if answered > 0 => parent.has_gone = true,
                Err(cause @ ClientError::NoAuth) => denied.push(Error::at(&parent.path)(cause)),
                Err(cause) => return Err(Error::at(&parent.path)(cause)),
            }
            answered += 1;
        }
    }

    /// Each node, and then all that is below it.
    pub fn depth_first(&self) -> impl Iterator<Item = &Node> {
        let mut ahead = vec![0];
        let nodes = std::iter::from_fn(move || {
            let node = &self.nodes[ahead.pop()?];
            ahead.extend(node.children.clone().unwrap_or_default().rev());
            Some(node)
        });
        nodes.filter(|node| !node.has_gone)
    }
}

pub type Contents = Result<(Vec<u8>, Stat), ClientError>;

/// Hands `take` each item with its answer, in order. A request is sent when its future is made.
pub async fn pipeline<T, F: Future, E>(
    items: impl Iterator<Item = T>,
    ask: impl Fn(&T) -> F,
    mut take: impl FnMut(T, F::Output) -> Result<(), E>,
) -> Result<(), E> {
    let (mut unasked, mut asked) = (items.map(|item| (ask(&item), item)), VecDeque::new());
    loop {
        asked.extend(unasked.by_ref().take(room(asked.len())));
        let Some((answer, item)) = asked.pop_front() else { return Ok(()) };
        take(item, answer.await)?;
    }
}

/// Requests go out half a window at a time, so that they share packets and syncs.
fn room(on_the_way: usize) -> usize {
    if on_the_way <= WINDOW / 2 { WINDOW - on_the_way } else { 0 }
}
