//! The members as this one knows them, worked out when an operator asks.

use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{Instant as _, RaftMetrics};
use treering_format::quorum::{Member, MemberId};

use super::types::{Types, our_id};

pub(crate) struct Overview {
    pub(super) metrics: WatchReceiverOf<Types, RaftMetrics<Types>>,
    /// A member that has not answered the leader for this long is silent.
    pub(super) patience: Duration,
}

pub(crate) struct KnownMember {
    pub number: u64,
    pub member: Member,
    pub is_voter: bool,
    pub is_leader: bool,
    /// Only the leader knows these two.
    pub entries_behind: Option<u64>,
    pub is_silent: bool,
}

impl Overview {
    pub fn members(&self) -> Vec<KnownMember> {
        let metrics = self.metrics.borrow_watched();
        let (roster, last) = (&metrics.membership_config, our_id(metrics.last_applied).index);
        let describe = |(id, member): (&MemberId, &Member)| {
            let matched = metrics.replication.as_ref().and_then(|all| all.get(id));
            let answered = metrics.heartbeat.as_ref().and_then(|all| all.get(id));
            let silence = answered.map(|at| at.map_or(Duration::MAX, |at| at.elapsed()));
            KnownMember {
                number: id.number,
                member: member.clone(),
                is_voter: roster.voter_ids().any(|voter| voter == *id),
                is_leader: metrics.current_leader == Some(*id),
                entries_behind: matched.map(|&matched| last.saturating_sub(our_id(matched).index)),
                is_silent: *id != metrics.id && silence > Some(self.patience),
            }
        };
        roster.nodes().map(describe).collect()
    }
}
