//! Fetches the nodes that a replay is about to change.
//!
//! In a large tree each lookup is a chain of cache misses, and a replay waits for them one by one.
//! Taking many lookups a step at a time lets the processor wait for all of them at once.

use std::hint::black_box;

use treering_format::tree::{Effect, Txn, path};

use crate::children::Children;
use crate::{Node, Tree};

/// A smaller tree stays in the cache by itself.
const LARGE_BYTES: usize = 128 << 20;
/// How many lookups go in step.
const ABREAST: usize = 64;
const CACHE_LINE: usize = 64;

impl Tree {
    /// Makes applying `txns` quicker, and has no other effect. Any bytes will do.
    pub fn foresee<'a>(&self, txns: impl Iterator<Item = &'a [u8]>) {
        if self.node_bytes() < LARGE_BYTES {
            return;
        }
        let effects = txns.filter_map(|txn| Txn::decode(txn).ok()).flat_map(|(_, effects)| effects);
        let mut lookups = effects.filter_map(|effect| match effect.ok()? {
            Effect::SetData { path, .. } | Effect::Delete { path, .. } => {
                let (parent, name) = path::split(path)?;
                Some((self.node(parent)?, name))
            }
            _ => None,
        });
        loop {
            let abreast: Vec<(&Node, &[u8])> = lookups.by_ref().take(ABREAST).collect();
            if abreast.is_empty() {
                return;
            }
            let families =
                abreast.iter().filter_map(|&(parent, name)| Some((parent.offspring()?, name)));
            let records: Vec<_> =
                Children::suspects(families).into_iter().map(Node::encoded).collect();
            records.into_iter().for_each(touch);
        }
    }
}

/// Starts the loads for a few lines of `bytes`, without waiting for them.
#[inline]
pub(crate) fn touch(bytes: &[u8]) {
    let at = |offset: usize| bytes.get(offset.min(bytes.len().wrapping_sub(1))).copied();
    black_box([at(0), at(CACHE_LINE), at(2 * CACHE_LINE)]);
}
