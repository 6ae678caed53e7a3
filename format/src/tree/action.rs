//! What a reader of a log is shown, whether that is treering's or ZooKeeper's.

use super::{Effect, Key, Selection};

/// One thing that a transaction did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action<'a> {
    /// A change. Its `created` is 0 where the log does not say: in deletes, and in creates from
    /// before ZooKeeper 3.4.
    Effect(Effect<'a>),
    /// A condition of a multi, which held.
    #[expect(missing_docs)]
    Check { path: &'a [u8], version: i32 },
    /// The request was refused with this code.
    Refused(i32),
    /// It did nothing, and the log does not say why.
    Nothing,
}

impl<'a> Action<'a> {
    /// The node that it is about, if there is one.
    #[inline]
    pub fn path(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Effect(Effect::Lease(effect)) => match effect.key() {
                Key::Lease(path) | Key::Recall(Selection { prefix: path, .. }) => Some(path),
                _ => None,
            },
            Self::Effect(effect) => effect.node_path(),
            Self::Check { path, .. } => Some(path),
            Self::Refused(_) | Self::Nothing => None,
        }
    }
}
