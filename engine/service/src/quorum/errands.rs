//! What a member's clients wait for that is no write: a `sync`, or a change of members.

use std::convert::Infallible;

use treering_format::quorum::{MemberId, Request, Response};

use super::Node;
use super::link::{Link, LinkError};

impl Node {
    /// Gets what this member's clients wait for from `leader`, or from itself if that is `None`.
    pub(super) async fn run_errands(
        &self,
        leader: Option<MemberId>,
    ) -> Result<Infallible, LinkError> {
        tokio::select! {
            biased;
            ended = self.answer_syncs(leader) => ended,
            ended = self.answer_reconfigs(leader) => ended,
        }
    }

    async fn answer_syncs(&self, leader: Option<MemberId>) -> Result<Infallible, LinkError> {
        let mut link = None;
        loop {
            let syncs = self.shared.wait_for(|state| state.station.clients.take_syncs()).await;
            let barrier = match leader {
                None => self.barrier().await?.1,
                Some(leader) => self.ask_for_zxid(leader, &mut link, &Request::Barrier, 1).await?,
            };
            self.shared.change(|state| {
                state.station.clients.answer_syncs(syncs, barrier, state.station.keeper.tree())
            });
        }
    }

    async fn answer_reconfigs(&self, leader: Option<MemberId>) -> Result<Infallible, LinkError> {
        loop {
            let asked = self.shared.wait_for(|state| state.station.clients.take_reconfig()).await;
            let (change, ticks) = (asked.change.clone(), 2 * self.links.ensemble.init_limit);
            let made = match leader {
                None => self.reconfigure(change).await.map_err(Into::into),
                Some(leader) => {
                    self.ask_for_zxid(leader, &mut None, &Request::Reconfigure(change), ticks).await
                }
            };
            let outcome = match made {
                Ok(zxid) => {
                    self.shared.until(|state| state.tree().zxid() >= zxid).await;
                    Ok(())
                }
                Err(LinkError::Refused(refusal)) => Err(refusal),
                Err(error) => return Err(error),
            };
            self.shared.change(|state| {
                state.station.clients.answer_reconfig(asked, outcome, state.station.keeper.tree())
            });
        }
    }

    async fn ask_for_zxid(
        &self,
        leader: MemberId,
        link: &mut Option<Link>,
        request: &Request,
        ticks: u32,
    ) -> Result<u64, LinkError> {
        let link = match link {
            Some(link) => link,
            None => link.insert(self.links.dial(leader).await?),
        };
        match link.call(request, ticks * self.shared.times.tick).await? {
            Response::Reached { zxid, .. } => Ok(zxid),
            _ => Err(LinkError::UNEXPECTED),
        }
    }
}
