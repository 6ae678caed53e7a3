//! What marks a directory as a backup, or as a part of one.

use bincode::{Decode, Encode};

use crate::envelope::enveloped;

enveloped! { Mark: b"TRNGBACK", "mark of a backup"; }

/// It is the file's name that keeps servers out, not this.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Mark {
    /// The directory that has the parts.
    Whole {
        /// How far back every point stays restorable, in milliseconds. `None` is for ever.
        keep: Option<u64>,
    },
    /// A snapshot, and an unbroken log from there on.
    Part {
        /// When its first snapshot was fetched, in milliseconds since 1970.
        began: u64,
        /// Why the part before it could not go on. The very first has none.
        after: Option<Break>,
    },
}

/// Why a part ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Break {
    /// The server had purged the next entries.
    Purged,
    /// The server was restored, repaired or promoted by force.
    OtherHistory,
    /// The server lacked the part's last entry, or had another in its place.
    Diverged,
    /// The part's own files were damaged.
    Damaged,
}

impl std::fmt::Display for Break {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Purged => "the server had purged the entries in between",
            Self::OtherHistory => "the server was restored, repaired or promoted by force",
            Self::Diverged => "the server no longer had the last writes before it",
            Self::Damaged => "the part before it is damaged",
        })
    }
}
