//! The leader's changes to the roster. A member comes in without a vote, and gets one only once it
//! has caught up.

use std::collections::{BTreeMap, BTreeSet};
use std::convert::Infallible;
use std::fmt::Write;

use openraft::ChangeMembers;
use tokio::time::{sleep, timeout};
use treering_format::quorum::{Change, Member, MemberId, Refusal, Roster};
use treering_store::tree::Tree;

use super::Node;
use super::shared::State;
use super::types::our_id;
use crate::config::is_on_loopback;

/// A member that is this few entries behind has caught up.
const NEAR: u64 = 100;
const MAX_MEMBERS: usize = 255;

type Members = BTreeMap<MemberId, Member>;

impl Node {
    /// Carries through whatever this or an earlier leader has begun.
    pub(super) async fn steward(&self) -> Infallible {
        loop {
            sleep(self.shared.times.heartbeat).await;
            let _changing = self.changing.lock().await;
            let roster = self.roster();
            let (voters, mut members) = (&roster.voters, roster.members.clone());
            let mut settled = voters.last().cloned().unwrap_or_default();
            members.retain(|id, member| {
                settled.contains(id) || member.is_observer || !roster.has_voter(*id)
            });

            let is_due = |(id, member): &(&MemberId, &Member)| {
                voters.len() == 1
                    && !settled.contains(id)
                    && !member.is_observer
                    && self.has_caught_up(**id)
            };
            if let Some((&heir, _)) = members.iter().find(is_due) {
                tracing::info!(
                    member = heir.number,
                    "a member has caught up, and gets its vote back"
                );
                members.retain(|id, _| id.number != heir.number || *id == heir);
                settled.retain(|id| id.number != heir.number);
                settled.insert(heir);
            }
            if *voters != [settled.clone()] {
                let _ = self.set_roster(settled, members).await;
            }
            self.publish_config();
        }
    }

    /// Takes in a member that has lost its files, beside its old self.
    pub(super) async fn admit(&self, id: MemberId) -> Result<(), Refusal> {
        self.require_leading()?;
        let _changing = self.changing.try_lock().map_err(|_| Refusal::InProgress)?;
        let roster = self.roster();
        if roster.members.contains_key(&id) {
            return Ok(());
        }
        let (_, member) = by_number(&roster).remove(&id.number).ok_or(Refusal::NotAMember)?;
        let (voters, mut members) = (settled_voters(&roster)?, roster.members);
        tracing::info!(member = id.number, "a member has come back without its files");
        members.retain(|other, _| other.number != id.number || voters.contains(other));
        members.insert(id, member);
        self.set_roster(voters, members).await
    }

    /// Returns the zxid at which `/zookeeper/config` shows the change.
    pub(super) async fn reconfigure(&self, change: Change) -> Result<u64, Refusal> {
        self.require_leading()?;
        self.links.ensemble.allows_reconfig.then_some(()).ok_or(Refusal::ReconfigDisabled)?;
        let changing = timeout(self.shared.times.election, self.changing.lock()).await;
        let (_changing, roster) = (changing.map_err(|_| Refusal::InProgress)?, self.roster());
        let voters = settled_voters(&roster)?;
        let version =
            self.shared.read(|state| state.tree().node(Tree::CONFIG).map(|node| node.stat().mzxid));
        if change.version.is_some_and(|wanted| Some(wanted) != version) {
            return Err(Refusal::BadVersion);
        }
        let wanted = self.plan(&roster, change).await?;
        let wanted_voters =
            wanted.iter().filter(|(_, member)| !member.is_observer).map(|(&id, _)| id);
        let wanted_voters: BTreeSet<_> = wanted_voters.collect();

        // Should this leader fall meanwhile, the newcomers are left as observers.
        let newcomers =
            wanted.iter().map(|(&id, member)| (id, Member { is_observer: true, ..member.clone() }));
        let enlarged: Members = newcomers.chain(roster.members.clone()).collect();
        if enlarged != roster.members {
            self.set_roster(voters.clone(), enlarged).await?;
        }
        if let Err(refusal) = self.wait_for_majority(&voters, &wanted_voters).await {
            self.set_roster(voters, roster.members).await?;
            return Err(refusal);
        }
        self.set_roster(wanted_voters, wanted).await?;
        let published = self.publish_config().ok_or(Refusal::NotLeading)?;
        let applied = self.shared.until(|state| state.tree().zxid() >= published);
        timeout(self.shared.times.tick, applied).await.map_err(|_| Refusal::NotLeading)?;
        Ok(published)
    }

    async fn plan(
        &self,
        roster: &Roster,
        Change { joining, leaving, .. }: Change,
    ) -> Result<Members, Refusal> {
        let invalid = |why: &str| Err(Refusal::Invalid(why.into()));
        let (known, mut wanted) = (by_number(roster), Members::new());
        if let Some(stranger) = leaving.iter().flatten().find(|number| !known.contains_key(number))
        {
            return invalid(&format!("there is no member {stranger}"));
        }
        let stays = |number| leaving.as_ref().is_some_and(|leaving| !leaving.contains(number));
        wanted.extend(
            known.iter().filter(|(number, _)| stays(*number)).map(|(_, kept)| kept.clone()),
        );
        if wanted.len() + joining.len() > MAX_MEMBERS {
            return invalid("there can be 255 members at most");
        }
        for (number, member) in joining {
            if self.links.ensemble.tls.is_none() && !is_on_loopback(&member) {
                return invalid(
                    "a member on another machine needs quorum.secret or sslQuorum on all",
                );
            }
            let id = match known.get(&number) {
                Some(&(id, _)) => id,
                None => self.meet(number, &member).await.ok_or(Refusal::NotReady(number))?,
            };
            wanted.insert(id, member);
        }
        match wanted.values().all(|member| member.is_observer) {
            true => invalid("no member would have a vote"),
            false => Ok(wanted),
        }
    }

    /// Who is running at a new member's address. It may need a moment to learn of the cluster.
    async fn meet(&self, number: u64, member: &Member) -> Option<MemberId> {
        let met = timeout(self.shared.times.tick, async {
            loop {
                self.links.learn(number, member);
                match self.links.reach(number).await {
                    Ok(link) if self.links.check_cluster(&link.peer).is_ok() => {
                        return link.peer.from;
                    }
                    _ => sleep(self.shared.times.heartbeat).await,
                }
            }
        });
        met.await.ok()?
    }

    /// Until each new voter has caught up, and with them a majority is alive. A change that could
    /// not be committed would stop the cluster.
    async fn wait_for_majority(
        &self,
        old: &BTreeSet<MemberId>,
        new: &BTreeSet<MemberId>,
    ) -> Result<(), Refusal> {
        let times = self.shared.times;
        let missing = || {
            let absent: Vec<_> = new.iter().filter(|&&id| !self.has_caught_up(id)).collect();
            let is_needed = |id: &&&MemberId| !old.contains(id) || 2 * absent.len() >= new.len();
            absent.iter().find(is_needed).map(|id| id.number)
        };
        let _ = timeout(self.links.ensemble.init_limit * times.tick, async {
            while missing().is_some() {
                sleep(times.heartbeat / 4).await;
            }
        })
        .await;
        missing().map_or(Ok(()), |number| Err(Refusal::NotReady(number)))
    }

    fn has_caught_up(&self, id: MemberId) -> bool {
        let is_near = self.metrics(|metrics| {
            let matched = (*metrics.replication.as_ref()?.get(&id)?)?;
            Some(our_id(matched).index + NEAR > metrics.last_log_index?)
        });
        id == self.id
            || (is_near == Some(true)
                && self.shared.read(|state| state.followers.contains_key(&id)))
    }

    async fn set_roster(
        &self,
        voters: BTreeSet<MemberId>,
        members: Members,
    ) -> Result<(), Refusal> {
        let change =
            vec![ChangeMembers::ReplaceAllNodes(members), ChangeMembers::ReplaceAllVoters(voters)];
        let changed = self.raft.change_membership(ChangeMembers::Batch(change), true).await;
        changed.map(drop).map_err(|error| match error.forward_to_leader() {
            Some(_) => Refusal::NotLeading,
            None => Refusal::InProgress,
        })
    }

    fn require_leading(&self) -> Result<(), Refusal> {
        self.shared.read(State::reign).map(drop).ok_or(Refusal::NotLeading)
    }

    /// Has `/zookeeper/config` list the members, and returns a zxid at which it does. `None` if this
    /// member decides no more.
    pub(super) fn publish_config(&self) -> Option<u64> {
        let mut lines = String::new();
        for (number, (_, member)) in by_number(&self.roster()) {
            writeln!(lines, "server.{number}={member}").ok()?;
        }
        let published = self
            .shared
            .try_change(|state| state.station.keeper.set_config(&lines, state.station.now()));
        published.ok()?
    }
}

/// The voters, unless they are being changed.
fn settled_voters(roster: &Roster) -> Result<BTreeSet<MemberId>, Refusal> {
    let [voters] = &roster.voters[..] else { return Err(Refusal::InProgress) };
    Ok(voters.clone())
}

/// Of two with one number, that which has the vote.
fn by_number(roster: &Roster) -> BTreeMap<u64, (MemberId, Member)> {
    let (voters, others): (Vec<_>, Vec<_>) = roster
        .members
        .iter()
        .partition(|(id, _)| roster.voters.last().is_some_and(|voters| voters.contains(id)));
    others
        .into_iter()
        .chain(voters)
        .map(|(&id, member)| (id.number, (id, member.clone())))
        .collect()
}
