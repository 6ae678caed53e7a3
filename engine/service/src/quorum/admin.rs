//! What the command line asks of a cluster, over the members' own links.

use std::collections::BTreeMap;
use std::rc::Rc;

use futures_util::future::join_all;
use treering_format::quorum::{Change, Refusal, Report, Request, Response};

use super::link::LinkError;
use super::links::Links;
use super::network::Tcp;
use super::shared::Times;
use crate::threads::new_runtime;
use crate::{Config, Error, Result};

/// A running cluster, as seen from the configuration of one of its members.
pub struct Cluster {
    runtime: tokio::runtime::Runtime,
    links: Rc<Links>,
}

impl Cluster {
    /// It makes no link yet.
    pub fn new(config: &Config) -> Result<Self> {
        let ensemble = config.ensemble.clone().ok_or(Error::NotACluster)?;
        let runtime = new_runtime()?;
        Ok(Self { runtime, links: Links::new(Tcp(None), ensemble, Times::new(config.timing.tick)) })
    }

    /// What each member says of itself, by its number. The configured ones tell of any others.
    pub fn status(&self) -> BTreeMap<u64, Result<Report, LinkError>> {
        let mut reports = BTreeMap::new();
        loop {
            let unasked: Vec<_> =
                self.links.numbers().into_iter().filter(|n| !reports.contains_key(n)).collect();
            if unasked.is_empty() {
                return reports;
            }
            let answers =
                self.runtime.block_on(join_all(unasked.iter().map(|&number| self.ask(number))));
            let rosters = answers.iter().flatten().map(|report| &report.roster);
            let newest = rosters
                .max_by_key(|roster| roster.at.index)
                .into_iter()
                .flat_map(|roster| &roster.members);
            newest.for_each(|(id, member)| self.links.learn(id.number, member));
            reports.extend(unasked.into_iter().zip(answers));
        }
    }

    async fn ask(&self, number: u64) -> Result<Report, LinkError> {
        let mut link = self.links.reach(number).await?;
        link.peer.charter.ok_or(LinkError::NoCluster)?;
        match link.call(&Request::Status, self.links.times.tick).await? {
            Response::Status(report) => Ok(*report),
            _ => Err(LinkError::UNEXPECTED),
        }
    }

    /// Has the leader change the members, and waits until it has.
    pub fn reconfigure(&self, change: Change) -> Result<(), LinkError> {
        let leads = |report: &Report| report.mode.as_deref() == Some("leader");
        let leader = self.status().into_iter().find(|(_, report)| report.as_ref().is_ok_and(leads));
        let (leader, _) = leader.ok_or(Refusal::NoLeader)?;
        self.runtime.block_on(async {
            let patience = 2 * self.links.ensemble.init_limit * self.links.times.tick;
            self.links
                .reach(leader)
                .await?
                .call(&Request::Reconfigure(change), patience)
                .await
                .map(drop)
        })
    }
}
