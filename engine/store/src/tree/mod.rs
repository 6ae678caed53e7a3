//! The tree of nodes as a store: see [`TreeStore`].

mod clock;
mod embedded;
mod holder;
mod keeper;
mod request;
mod watch;
mod zxids;

use treering_format::Malformed;
use treering_format::log::Contents;
use treering_format::snapshot::Scope;

pub use embedded::TreeStore;
pub use holder::{Holder, Lease};
pub use keeper::Timing;
pub use request::{Create, Done, Op};
pub use treering_format::tree::{Lifetime, Limits, Session, Stat};
pub use treering_format::wire::{Code, EventKind};
pub use treering_tree::{Difference, Node, Tree, WatchKind};
pub use watch::{Event, Watch};
#[doc(hidden)]
pub use {
    clock::Now,
    keeper::Keeper,
    zxids::{Zxids, with_zxids},
};

use crate::StateMachine;

impl StateMachine for Tree {
    const CONTENTS: Contents = treering_format::tree::CONTENTS;
    type Output = ();
    type Slice = treering_tree::Slice;

    #[inline]
    fn apply(&mut self, txn: &[u8], scope: Scope<'_>) -> Result<(), Malformed> {
        Tree::apply(self, txn, scope)
    }

    fn foresee<'a>(&self, txns: impl Iterator<Item = &'a [u8]>) {
        self.foresee_applying(txns);
    }

    fn capture(&self, from: &[u8], budget: usize, out: &mut Vec<u8>) -> Option<Vec<u8>> {
        Tree::capture(self, from, budget, out)
    }

    fn decode(slice: &[u8]) -> Result<Self::Slice, Malformed> {
        Self::Slice::decode(slice)
    }

    fn restore(&mut self, slice: Self::Slice) -> Result<(), Malformed> {
        Tree::restore(self, slice)
    }

    fn check(&self) -> Result<(), Malformed> {
        Tree::check(self)
    }
}
