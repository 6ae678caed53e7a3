//! Fetches the nodes that are about to be needed.
//!
//! In a large tree each lookup is a chain of cache misses, and waits for them one by one. Taking
//! many lookups a step at a time lets the processor wait for all of them at once.

use std::hint::black_box;

use treering_format::tree::{Effect, Txn, path};

use crate::Tree;
use crate::children::Children;
use crate::name::Name;

/// A smaller tree stays in the cache by itself.
const LARGE_BYTES: usize = 8 << 20;
/// How many lookups go in step.
const ABREAST: usize = 64;
const CACHE_LINE: usize = 64;

impl Tree {
    /// Makes looking up `paths` quicker, and has no other effect. Any bytes will do.
    pub fn foresee<'a>(&self, paths: impl Iterator<Item = &'a [u8]>) {
        if self.node_bytes() < LARGE_BYTES {
            return;
        }
        let mut walks = paths.map(|path| (Some(&self.root), path::components(path))).peekable();
        let (mut abreast, mut lookups) = (Vec::new(), Vec::with_capacity(ABREAST));
        while walks.peek().is_some() {
            abreast.extend(walks.by_ref().take(ABREAST));
            while !abreast.is_empty() {
                lookups.clear();
                abreast.retain_mut(|(node, names)| {
                    let lookup =
                        node.and_then(|node| node.offspring().zip(names.next().map(Name::new)));
                    lookup.map(|lookup| lookups.push(lookup)).is_some()
                });
                for ((node, _), child) in abreast.iter_mut().zip(Children::get_abreast(&lookups)) {
                    *node = child;
                }
            }
        }
    }

    /// The same for the nodes that `txns` change.
    pub fn foresee_applying<'a>(&self, txns: impl Iterator<Item = &'a [u8]>) {
        let effects = txns.filter_map(|txn| Txn::decode(txn).ok()).flat_map(|(_, effects)| effects);
        self.foresee(effects.filter_map(|effect| match effect.ok()? {
            Effect::Create { path, .. }
            | Effect::SetData { path, .. }
            | Effect::Delete { path, .. } => Some(path),
            _ => None,
        }));
    }
}

/// Starts the loads for a few lines of `bytes`, without waiting for them.
#[inline]
pub(crate) fn touch(bytes: &[u8]) {
    let at = |offset: usize| bytes.get(offset.min(bytes.len().wrapping_sub(1))).copied();
    black_box([at(0), at(CACHE_LINE), at(2 * CACHE_LINE)]);
}
