//! A leader's reign: the time for which it decides, each decision resting on those before it.
//!
//! Invariant: the log has a reign's decisions in order and with no gap, up to some point. A proposal
//! is not made until the last has been logged, so none is ever taken after one that was turned down.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::impls::OneshotResponder;
use openraft::{Instant as _, ReadPolicy};
use tokio::time::{sleep, timeout};
use treering_format::quorum::{Audit, Entry, MemberId, Refusal, Response};

use super::Node;
use super::audit::Auditor;
use super::shared::State;
use super::types::{Proposal, our_id};
use crate::client::{Forwarded, Service};

/// How much must have been decided to propose it beside none, one, two or more entries that are not
/// applied yet. Overlapping hides latency, but each entry costs every member processor time.
const WORTH_PROPOSING: [usize; 3] = [1, 16 << 10, 64 << 10];

impl Node {
    /// Returns when the reign is over. The caller ends it when the term is.
    pub(super) async fn lead(&self, term: u64) {
        let mut metrics = self.raft.metrics();
        while !self.renew_lease() {
            let Ok(()) = metrics.changed().await else { return };
        }
        tokio::select! {
            biased;
            _ = self.reign(term) => {}
            never = self.give_way_when_unfit() => match never {},
            () = async {
                while self.renew_lease() {
                    sleep(self.shared.times.heartbeat).await;
                }
                tracing::warn!("the majority no longer answers");
            } => {}
        }
    }

    /// Says whether the majority has answered lately. openraft leads on even if it has not.
    fn renew_lease(&self) -> bool {
        let now = self.shared.read(State::now);
        let answered = self.metrics(|metrics| match metrics.last_quorum_acked {
            _ if metrics.current_leader != Some(self.id) => None,
            _ if metrics.membership_config.voter_ids().eq([self.id]) => Some(now),
            acked => now.checked_sub(acked?.elapsed()),
        });
        let lease = answered.map(|at| at + self.shared.times.tick).filter(|&lease| now < lease);
        lease.map(|lease| self.shared.change(|state| state.lease = lease)).is_some()
    }

    async fn reign(&self, term: u64) -> Option<Infallible> {
        // Once this is applied, so is all that any earlier reign will ever add.
        let blank = self.raft.write_blank().await.ok()?;
        (our_id(blank.log_id).term == term).then_some(())?;
        let opened = self.shared.try_change(|state| {
            state.diverged.clear();
            state.station.keeper.lead(state.station.now())
        });
        let reign = opened.ok()?;
        let serve = async {
            let published = self.publish_config()?;
            self.shared.until(|state| state.tree().zxid() >= published).await;
            let service = Service::Leading { reign };
            self.shared.change(|state| state.station.clients.set_service(service));
            self.links.hello.borrow_mut().is_leading = true;
            tracing::info!(role = "leader", term, zxid = reign, "leading");
            tokio::select! {
                biased;
                () = self.shared.until(|state| state.service() != service) => None,
                _ = self.run_errands(None) => None,
                never = self.steward() => match never {},
            }
        };
        tokio::select! {
            biased;
            ended = self.propose_all(term) => ended,
            ended = serve => ended,
        }
    }

    async fn propose_all(&self, term: u64) -> Option<Infallible> {
        let mut auditor = Auditor::new(self.shared.times);
        loop {
            let next = self.shared.wait_for(|state| {
                let audit = auditor.next(state).map(|key| (Entry::AUDIT, key));
                let (kind, data) =
                    audit.or_else(|| Some((Entry::TRANSACTIONS, state.take_proposal()?)))?;
                Some(Proposal { kind, data: state.unlogged.insert(Arc::new(data)).clone() })
            });
            let (responder, outcome) = OneshotResponder::new_pair();
            self.raft.write(next.await).with_leader(term).responder(responder).await.ok()?;
            tokio::select! {
                biased;
                () = self.shared.until(|state| state.unlogged.is_none()) => {}
                _ = pin!(outcome) => return None,
            }
        }
    }

    /// The reign, and a zxid in it that covers every write that has been acknowledged by now.
    pub(super) async fn barrier(&self) -> Result<(u64, u64), Refusal> {
        // A follower may know of the election before the reign has opened.
        let reign = self.shared.wait_for(|state| state.reign());
        let reign =
            timeout(self.shared.times.heartbeat, reign).await.map_err(|_| Refusal::NotLeading)?;
        self.raft
            .ensure_linearizable(ReadPolicy::ReadIndex)
            .await
            .map_err(|_| Refusal::NotLeading)?;
        self.shared.read(|state| state.require_reign(reign).map(|()| (reign, state.tree().zxid())))
    }

    pub(super) async fn decide_for(
        &self,
        follower: MemberId,
        reign: u64,
        asks: &[u8],
        audits: &[Audit],
    ) -> Result<Response, Refusal> {
        self.note_follower(follower);
        let mut batch = Forwarded::new(follower, asks);
        while !batch.undecided.is_empty() {
            self.shared
                .until(|state| {
                    !state.engine().is_backlogged() || state.require_reign(reign).is_err()
                })
                .await;
            self.shared.read(|state| state.require_reign(reign))?;
            let decided = self.shared.try_change(|State { station, .. }| {
                let now = station.now();
                station.clients.decide_for(&mut batch, &mut station.keeper, now)
            });
            let decided = decided.map_err(|_| Refusal::Stopping)?;
            decided.map_err(|cause| Refusal::Invalid(cause.to_string()))?;
        }
        self.shared.change(|state| {
            state.require_reign(reign)?;
            let has_diverged = state.compare_audits(follower, audits);
            Ok(Response::Decided {
                answers: batch.answers,
                zxid: state.tree().zxid(),
                has_diverged,
            })
        })
    }

    /// Only a follower that is fit to serve asks its leader for anything.
    pub(super) fn note_follower(&self, follower: MemberId) {
        self.shared.change(|state| state.followers.insert(follower, state.now()));
    }

    /// A leader whose disk is full or stalled would hold up a majority that could go on.
    async fn give_way_when_unfit(&self) -> Infallible {
        loop {
            sleep(self.shared.times.heartbeat).await;
            let (has_room, stall) =
                self.shared.read(|state| (state.engine().check_room().is_ok(), state.disk_stall()));
            let voters = self.followers_in_touch();
            if (!has_room || stall > self.shared.times.election) && !voters.is_empty() {
                tracing::warn!(
                    "handing over, since the disk is {}",
                    if has_room { "stalled" } else { "full" }
                );
                self.hand_over().await;
            }
        }
    }

    /// The voters among them. The operator's count of them all is brought up to date.
    fn followers_in_touch(&self) -> Vec<MemberId> {
        let times = self.shared.times;
        let answered =
            |id: &MemberId| self.metrics(|metrics| *metrics.heartbeat.as_ref()?.get(id)?);
        self.shared.change(|state| {
            // One that a stalled leader keeps waiting asks again only after a tick.
            let now = state.now();
            state.followers.retain(|id, asked| {
                now < *asked + 2 * times.tick
                    && answered(id).is_some_and(|at| at.elapsed() < times.election)
            });
            let voters = self.raft.voter_ids().filter(|id| state.followers.contains_key(id));
            let voters: Vec<_> = voters.collect();
            state.station.clients.in_touch = (voters.len(), state.followers.len() - voters.len());
            voters
        })
    }

    /// Has the follower that is furthest along take over, if this leads. Waits a while for that.
    pub(super) async fn hand_over(&self) {
        let matched =
            |id: &MemberId| self.metrics(|metrics| *metrics.replication.as_ref()?.get(id)?);
        let Some(heir) = self.followers_in_touch().into_iter().max_by_key(matched) else { return };
        if self.raft.is_leader() && self.raft.trigger().transfer_leader(heir).await.is_ok() {
            let wait = self.raft.wait(Some(self.shared.times.election));
            let _ = wait
                .metrics(|now| now.current_leader.is_some_and(|id| id != self.id), "an heir")
                .await;
        }
    }
}

impl State {
    /// The reign in which it serves as the leader.
    pub fn reign(&self) -> Option<u64> {
        if let Service::Leading { reign } = self.service() { Some(reign) } else { None }
    }

    fn require_reign(&self, reign: u64) -> Result<(), Refusal> {
        if self.reign() == Some(reign) { Ok(()) } else { Err(Refusal::NotLeading) }
    }

    fn take_proposal(&mut self) -> Option<Vec<u8>> {
        let engine = self.engine_mut();
        let outstanding = engine.log().staged().last.index - engine.applied().index;
        engine.take_proposal(WORTH_PROPOSING[(outstanding as usize).min(WORTH_PROPOSING.len() - 1)])
    }
}
