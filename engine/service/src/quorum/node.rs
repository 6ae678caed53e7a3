//! A member that has its store: openraft, and the tasks around it.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use openraft::{RaftMetrics, SnapshotPolicy};
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use treering_format::quorum::{MemberId, Request, Roster};

use super::formation;
use super::home::Home;
use super::links::Links;
use super::log_store::LogStore;
use super::machine::Machine;
use super::overview::Overview;
use super::peer::Peers;
use super::shared::{Shared, State, Times};
use super::types::{Raft, Types, our_id, our_roster};
use crate::client::Service;
use crate::station::Station;
use crate::{Config, Error, Result};

/// Clones share it.
#[derive(Clone)]
pub(super) struct Node {
    pub id: MemberId,
    pub raft: Raft,
    pub shared: Rc<Shared>,
    pub links: Rc<Links>,
    /// Held while the roster is being changed.
    pub changing: Rc<Mutex<()>>,
}

impl Node {
    /// Joins the cluster and starts the tasks. From then on, the caller has `shared` take turns.
    pub async fn start(
        config: &Config,
        home: &mut Home<'_>,
        links: Rc<Links>,
        damage: Option<Error>,
    ) -> Result<Self> {
        let (keeper, charter) = tokio::select! {
            biased;
            joined = formation::join(home, &links, &config.store.log.platform, damage) => joined?,
            never = links.listen(async |_| ()) => match never {},
        };
        let shared = Rc::new(Shared::new(Station::new(config.clone(), keeper, Service::Electing)));
        let peers = Peers { links: links.clone(), shared: shared.clone() };
        let log = LogStore { shared: shared.clone(), founded_at: charter.founded_at };
        let raft = Raft::new(
            home.file.id,
            raft_config(shared.times).into(),
            peers,
            log,
            Machine(shared.clone()),
        );
        let raft = raft.await.map_err(|error| {
            shared.take_failure().unwrap_or(Error::Consensus(error.to_string()))
        })?;
        let overview = Overview { metrics: raft.metrics(), patience: shared.times.election };
        shared.change(|state| state.station.clients.stats.cluster = Some(overview));
        let node = Self { id: home.file.id, raft, shared, links, changing: Rc::default() };
        node.spawn(async |node| node.do_duty().await);
        node.spawn(async |node| node.keep_house().await);
        node.spawn(async |node| node.seek_admission().await);
        node.spawn(async |node| {
            node.links.clone().listen(async move |link| node.answer_all(link).await).await
        });
        Ok(node)
    }

    fn spawn<F: Future<Output = Infallible> + 'static>(&self, task: impl FnOnce(Self) -> F) {
        spawn_local(task(self.clone()));
    }

    /// Leaves so that the others need no timeout to go on.
    pub async fn leave(&self) {
        self.hand_over().await;
        let _ = timeout(self.shared.times.election, self.raft.shutdown()).await;
    }

    pub fn metrics<T>(&self, read: impl FnOnce(&RaftMetrics<Types>) -> T) -> T {
        read(&self.raft.metrics().borrow_watched())
    }

    /// The newest in its log, committed or not.
    pub fn roster(&self) -> Roster {
        let stored = self.metrics(|metrics| metrics.membership_config.clone());
        our_roster(our_id(*stored.log_id()), stored.membership())
    }

    /// Leads or follows, as the vote says.
    async fn do_duty(&self) -> Infallible {
        let mut news = self.raft.server_metrics();
        loop {
            let vote = news.borrow_watched().vote;
            let (term, winner) = (vote.leader_id().term, vote.leader_id().voted_for);
            let duty = async {
                match vote.is_committed() {
                    true if winner == self.id => self.lead(term).await,
                    true => match self.follow(vote).await {},
                    // A founder need not wait to find out that there is no leader.
                    false if term == 0 => _ = self.raft.trigger().elect(true).await,
                    false => {}
                }
                self.step_back();
                sleep(self.shared.times.heartbeat / 4).await;
            };
            tokio::select! {
                biased;
                changed = news.wait_until(|now| now.vote != vote) => {
                    self.step_back();
                    if changed.is_err() {
                        return std::future::pending().await;
                    }
                }
                () = duty => {}
            }
        }
    }

    fn step_back(&self) {
        self.links.hello.borrow_mut().is_leading = false;
        self.shared.change(|state| {
            state.stop_serving();
            state.station.keeper.follow();
        });
    }

    /// Passes between openraft and the rest what is in no hurry.
    async fn keep_house(&self) -> Infallible {
        let (mut known, mut obsolete) = (Roster::default(), 0);
        loop {
            let roster = self.roster();
            if roster != known {
                roster.members.iter().for_each(|(id, member)| self.links.learn(id.number, member));
                if known.members.is_empty() {
                    self.compare_with_config(&roster);
                }
                known = roster;
            }
            let newest = self.shared.change(|state| {
                state.station.clients.is_voter = known.has_voter(self.id);
                obsolete = state.engine_mut().take_obsolete().map_or(obsolete, |last| last.index);
                if !state.has_leader() {
                    state.station.keeper.take_heard();
                }
                state.engine().snapshot_index()
            });
            let (running, [applied, told, purged]) = self.metrics(|now| {
                (
                    now.running_state.clone(),
                    [now.last_applied, now.snapshot, now.purged].map(|id| our_id(id).index),
                )
            });
            match running {
                Err(openraft::errors::Fatal::Stopped) => {}
                Err(fatal) => _ = self.shared.fail(Error::Consensus(fatal.to_string())),
                Ok(()) if told < newest && newest <= applied => {
                    _ = self.raft.trigger().snapshot().await
                }
                Ok(()) if purged < obsolete => {
                    _ = self.raft.trigger().purge_log(obsolete - 1).await
                }
                Ok(()) => {}
            }
            sleep(self.shared.times.heartbeat).await;
        }
    }

    fn compare_with_config(&self, roster: &Roster) {
        let stored = roster.members.iter().map(|(id, member)| (id.number, member.is_observer));
        if stored.collect::<std::collections::BTreeMap<_, _>>()
            != self.links.hello.borrow().configured
        {
            tracing::warn!(
                "the server.N lines are not the cluster's members, which only `reconfig` changes; \
                 see `treering status`"
            );
        }
    }

    /// A member that the roster lacks hears from no leader, and has to speak up.
    async fn seek_admission(&self) -> Infallible {
        loop {
            sleep(2 * self.shared.times.heartbeat).await;
            if !self.shared.read(State::has_leader) {
                for mut link in self.links.reach_others().await {
                    let asked = match self.links.check_cluster(&link.peer) {
                        Ok(()) if link.peer.is_leading => {
                            link.call(&Request::Join, self.shared.times.tick).await.map(drop)
                        }
                        checked => checked,
                    };
                    let number = link.peer.from.unwrap_or_default();
                    asked.unwrap_or_else(|error| {
                        self.links.note(format_args!("member {number}"), &error)
                    });
                }
            }
        }
    }
}

fn raft_config(times: Times) -> openraft::Config {
    let millis = |time: Duration| time.as_millis() as u64;
    openraft::Config {
        heartbeat_interval: millis(times.heartbeat),
        election_timeout_min: millis(times.election / 2),
        election_timeout_max: millis(times.election),
        enable_pre_vote: Some(true),
        // A member that was put back from a copy, against advice, at least catches up.
        allow_log_reversion: Some(true),
        // The engine says when to snapshot and what to purge.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        // Only the bytes limit an append.
        max_payload_entries: 1 << 16,
        install_snapshot_timeout: millis(Duration::from_secs(24 * 3600)),
        // A leader that removes itself first says so in /zookeeper/config.
        removed_leader_step_down: openraft::StepDownPolicy::After(millis(2 * times.heartbeat)),
        ..openraft::Config::default()
    }
}
