//! What a member knows of itself.

use bincode::{Decode, Encode};

use super::{MemberId, Roster};
use crate::envelope::enveloped;
use crate::log::Identity;

/// Tells whether two standalone stores hold the same state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Seed {
    /// Its last transaction.
    pub zxid: u64,
    /// The start of the SHA-256 of its slices.
    pub digest: [u8; 16],
}

/// What is fixed when a cluster is founded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Charter {
    /// Drawn at random, so that two clusters that grew from copies of one store are told apart.
    pub cluster: u128,
    /// That of every member's files.
    pub identity: Identity,
    /// The state that it began with, unless that was empty.
    pub seed: Option<Seed>,
    /// The index of its first roster. Nothing up to there is replicated but in a snapshot.
    pub founded_at: u64,
}

/// The file `member` in a data directory.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct MemberFile {
    /// Who it is.
    pub id: MemberId,
    /// Once it has this, it never helps to found another cluster.
    pub charter: Option<Charter>,
    /// Whether it has made its log in that cluster. From then on, a missing log is a loss.
    pub has_store: bool,
    /// The first roster, if it is the one to log that.
    pub founding: Option<Roster>,
}

enveloped! { MemberFile: b"TRNGMEMB", "record of a member"; }
