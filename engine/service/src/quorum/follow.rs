//! A follower serves clients for as long as its link to the leader shows that it is not cut off.

use std::convert::Infallible;
use std::time::Duration;

use openraft::raft::TransferLeaderRequest;
use openraft::type_config::alias::VoteOf;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use treering_format::quorum::{Ask, MemberId, Refusal, Request, Response};

use super::Node;
use super::link::{Link, LinkError};
use super::shared::State;
use super::types::Types;
use crate::client::Service;

/// How many of its last audits go with each batch.
const AUDITS_SHOWN: usize = 4;

impl Node {
    /// Follows whoever won `vote`, again and again. The caller ends it when the vote changes.
    pub(super) async fn follow(&self, vote: VoteOf<Types>) -> Infallible {
        let (leader, mut pause) = (vote.leader_id().voted_for, Duration::ZERO);
        let mut gone_since = None;
        loop {
            match self.links.dial(leader).await {
                Ok(link) => {
                    gone_since = None;
                    let Err(error) = self.follow_on(link, leader).await;
                    self.links.note(format_args!("the leader, member {leader},"), &error);
                    if self.shared.read(State::has_leader) {
                        tracing::warn!(leader = leader.number, %error, "lost the leader");
                        pause = Duration::ZERO;
                    }
                    self.shared.change(State::stop_serving);
                }
                Err(error) if error.is_news() => {
                    self.stand_in_turn(vote, *gone_since.get_or_insert_with(Instant::now)).await
                }
                Err(_) => {}
            }
            if !pause.is_zero() {
                sleep(pause).await;
            }
            pause = (2 * pause).clamp(Duration::from_millis(2), self.shared.times.heartbeat);
        }
    }

    /// The leader's port is closed, so there is no need to wait out its lease. It is still a trial
    /// vote, which fails unless a majority has found the same. Members join in a heartbeat apart, so
    /// as not to split the vote.
    async fn stand_in_turn(&self, vote: VoteOf<Types>, gone_since: Instant) {
        let leader = vote.leader_id().voted_for;
        // A hand-over to the leader itself gives up its lease here, and does nothing else.
        let _ =
            self.raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader, None)).await;
        let place = self.raft.voter_ids().filter(|&id| id != leader).position(|id| id == self.id);
        if place
            .is_some_and(|place| gone_since.elapsed() >= place as u32 * self.shared.times.heartbeat)
        {
            let _ = self.raft.trigger().elect(true).await;
        }
    }

    async fn follow_on(&self, mut link: Link, leader: MemberId) -> Result<Infallible, LinkError> {
        let (tick, asked) = (self.shared.times.tick, self.shared.read(State::now));
        self.shared.read(|state| state.engine().check_room()).map_err(|_| Refusal::Full)?;
        let Response::Reached { reign, zxid } = link.call(&Request::Barrier, tick).await? else {
            return Err(LinkError::UNEXPECTED);
        };
        let caught_up = self.shared.until(|state| state.tree().zxid() >= zxid);
        timeout(self.shared.times.election, caught_up).await.map_err(|_| LinkError::Silent)?;
        let service = Service::Following { reign };
        self.shared.change(|state| {
            // Otherwise the zxids that this leader gives out might be another reign's here.
            state.station.clients.has_passed(zxid).then_some(()).ok_or(Refusal::NotLeading)?;
            state.lease = asked + tick;
            state.station.clients.is_voter = self.raft.voter_ids().any(|id| id == self.id);
            state.station.clients.set_service(service);
            Ok::<_, Refusal>(())
        })?;
        tracing::info!(role = "follower", leader = leader.number, zxid, "following the leader");
        tokio::select! {
            biased;
            () = self.shared.until(|state| state.service() != service) => Err(Refusal::NotLeading.into()),
            ended = self.forward_all(link, reign) => ended,
            ended = self.run_errands(Some(leader)) => ended,
        }
    }

    /// One batch is outstanding at a time, and what comes meanwhile forms the next.
    async fn forward_all(&self, mut link: Link, reign: u64) -> Result<Infallible, LinkError> {
        let times = self.shared.times;
        // A zxid that the leader has reached and this has not, and when it must have.
        let (mut owed, mut next_beat) = (None, Instant::now());
        loop {
            tokio::select! {
                biased;
                _ = timeout_at(next_beat, self.shared.until(|state| state.station.clients.has_asks())) => {}
                unasked = link.receive() => return Err(unasked.err().unwrap_or(LinkError::UNEXPECTED)),
            }
            let sent = Instant::now();
            let is_beat = next_beat <= sent;
            let request = self.shared.change(|state| state.take_batch(reign, is_beat));
            next_beat = if is_beat { sent + times.heartbeat } else { next_beat };
            let Response::Decided { answers, zxid, has_diverged } =
                link.call(&request, times.tick).await?
            else {
                return Err(LinkError::UNEXPECTED);
            };
            self.shared.change(|state| {
                let (clients, tree) = (&mut state.station.clients, state.station.keeper.tree());
                // A reign can end in the very turn that this task was woken by.
                (clients.service() == Service::Following { reign })
                    .then_some(())
                    .ok_or(Refusal::NotLeading)?;
                clients.take_answers(&answers, tree)?;
                if has_diverged && !std::mem::replace(&mut clients.has_diverged, true) {
                    tracing::error!("this member's tree differs from the leader's");
                }
                owed.take_if(|&mut (zxid, _)| zxid <= tree.zxid());
                let (_, due) =
                    *owed.get_or_insert((zxid, sent + self.links.ensemble.sync_limit * times.tick));
                state.lease = (sent + times.tick).min(due).into_std();
                state.engine().check_room().map_err(|_| LinkError::from(Refusal::Full))
            })?;
        }
    }
}

impl State {
    /// The sessions and audits go only with the beat, however often there are writes.
    fn take_batch(&mut self, reign: u64, is_beat: bool) -> Request {
        let (mut asks, mut audits) = (self.station.clients.take_asks(), Vec::new());
        if is_beat {
            for (session, timeout_ms) in self.station.keeper.take_heard() {
                Ask::Heard { session, timeout_ms }.encode(&mut asks);
            }
            audits.extend(self.engine().audits().0.iter().rev().take(AUDITS_SHOWN));
        }
        Request::Forward { reign, asks, audits }
    }
}
