//! What a store asks of the state that it keeps.

use treering_format::Malformed;
use treering_format::log::Contents;
use treering_format::snapshot::Scope;

/// A state that changes only by transactions, and that can be written out piece by piece.
///
/// Think of the state as values under ordered byte keys. A snapshot is captured in slices of that
/// key space while transactions go on, so its slices have different ages. Loading it replays each
/// of those transactions on just the keys whose slices are older than it. For that to be exact,
/// **what a transaction does to a key may depend only on the transaction and on that key's value.**
/// A change that depends on other keys is decided first, and logged with its results: see
/// [`Store::decide`](crate::Store::decide).
pub trait StateMachine: Default + Send + Sync + 'static {
    /// Names the encoding of transactions and slices. Files with another are refused.
    const CONTENTS: Contents;
    /// What applying a transaction tells its writer.
    type Output: Send + Sync + 'static;
    /// A slice between [`decode`](Self::decode) and [`restore`](Self::restore).
    type Slice: Send;

    /// Applies a committed transaction to the keys that `scope` covers.
    ///
    /// An error stops the store, and will again at each recovery, so it is only for bytes that
    /// cannot be a transaction. Report an ordinary refusal through the output.
    fn apply(&mut self, txn: &[u8], scope: Scope<'_>) -> Result<Self::Output, Malformed>;

    /// Is shown the transactions that will be applied next, so that it can fetch what they need into
    /// the cache. It is called only now and then, unless that proves to make applying quicker.
    fn foresee<'a>(&self, _txns: impl Iterator<Item = &'a [u8]>) {}

    /// Appends the state from the key `from` on to `out`, until that holds about `budget` bytes.
    /// Returns the first key that was left out, or `None` at the end. The first key of all is empty.
    fn capture(&self, from: &[u8], budget: usize, out: &mut Vec<u8>) -> Option<Vec<u8>>;

    /// Decodes what one call of `capture` wrote. It runs on all cores, so do the bulk of the work here.
    fn decode(slice: &[u8]) -> Result<Self::Slice, Malformed>;

    /// Adds a slice to a state that began as the default. Slices come in key order.
    fn restore(&mut self, slice: Self::Slice) -> Result<(), Malformed>;

    /// Checks invariants that span keys, once a snapshot's slices have been brought to one age.
    fn check(&self) -> Result<(), Malformed> {
        Ok(())
    }
}
