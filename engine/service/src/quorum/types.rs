//! openraft's types, and ours that stand for them on the disk and on links.
//!
//! Its indexes start at 0 and ours at 1, so ours is always one more.

use std::fmt;
use std::sync::Arc;

use openraft::impls::{OneshotResponder, TokioRuntime, leader_id_std};
use openraft::type_config::alias::{EntryOf, LogIdOf, StoredMembershipOf, VoteOf};
use openraft::{EntryPayload, Membership};
use treering_format::Malformed;
use treering_format::log::{LogId, Vote};
use treering_format::quorum::{Entry, Member, MemberId, Roster};

#[cfg(not(test))]
type Runtime = TokioRuntime;
/// So that a simulation's election timeouts follow from its seed.
#[cfg(test)]
pub(super) type Runtime = openraft_rt::deterministic_rng::DeterministicRng<TokioRuntime>;

openraft::declare_raft_types!(
    pub(super) Types:
        D = Proposal,
        R = (),
        NodeId = MemberId,
        Node = Member,
        LeaderId = leader_id_std::LeaderId<u64, MemberId>,
        Responder<T> = OneshotResponder<Self, T>,
        AsyncRuntime = Runtime,
);

pub(super) type Raft = openraft::Raft<Types, super::machine::Machine>;
pub(super) type Members = Membership<MemberId, Member>;

/// An entry's contents. It shows only their size, since they hold users' data.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Proposal {
    pub kind: u8,
    pub data: Arc<Vec<u8>>,
}

impl fmt::Debug for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} bytes of kind {}", self.data.len(), self.kind)
    }
}

impl fmt::Display for Proposal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

pub(super) fn our_id(id: impl Into<Option<LogIdOf<Types>>>) -> LogId {
    id.into()
        .map(|id| LogId { term: **id.committed_leader_id(), index: id.index() + 1 })
        .unwrap_or_default()
}

pub(super) fn raft_id(id: LogId) -> Option<LogIdOf<Types>> {
    Some(LogIdOf::<Types>::new_term_index(id.term, id.index.checked_sub(1)?))
}

pub(super) fn our_vote(vote: &VoteOf<Types>) -> Vote {
    let leader = vote.leader_id();
    Vote { term: leader.term, candidate: leader.voted_for.to_bits(), granted: vote.is_committed() }
}

pub(super) fn raft_vote(Vote { term, candidate, granted }: Vote) -> VoteOf<Types> {
    let new = if granted { VoteOf::<Types>::new_committed } else { VoteOf::<Types>::new };
    new(term, MemberId::from_bits(candidate))
}

pub(super) fn our_roster(at: LogId, members: &Members) -> Roster {
    let voters = members.get_joint_config().clone();
    Roster {
        at,
        voters,
        members: members.nodes().map(|(&id, member)| (id, member.clone())).collect(),
    }
}

fn raft_members(roster: Roster) -> Result<Members, Malformed> {
    Members::new(roster.voters, roster.members)
        .map_err(|_| Malformed::Invalid("a voter is not a member"))
}

/// `encoded` is as a manifest has it.
pub(super) fn raft_membership(encoded: &[u8]) -> Result<StoredMembershipOf<Types>, Malformed> {
    if encoded.is_empty() {
        return Ok(Default::default());
    }
    let roster = Roster::decode(encoded)?;
    Ok(StoredMembershipOf::<Types>::new(raft_id(roster.at), raft_members(roster)?))
}

pub(super) fn our_entry(entry: EntryOf<Types>) -> Entry {
    let id = our_id(entry.log_id);
    let (kind, data) = match entry.payload {
        EntryPayload::Blank => (Entry::BLANK, Arc::default()),
        EntryPayload::Normal(Proposal { kind, data }) => (kind, data),
        EntryPayload::Membership(members) => {
            (Entry::ROSTER, our_roster(id, &members).encode().into())
        }
    };
    Entry { id, kind, data }
}

pub(super) fn raft_entry(Entry { id, kind, data }: Entry) -> Result<EntryOf<Types>, Malformed> {
    let payload = match kind {
        Entry::BLANK => EntryPayload::Blank,
        Entry::ROSTER => EntryPayload::Membership(raft_members(Roster::decode(&data)?)?),
        _ => EntryPayload::Normal(Proposal { kind, data }),
    };
    Ok(openraft::Entry {
        log_id: raft_id(id).ok_or(Malformed::Invalid("an entry has index 0"))?,
        payload,
    })
}
