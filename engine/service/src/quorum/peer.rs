//! Another member, as openraft calls on it.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{self, LocalBoxStream};
use futures_util::{Stream, StreamExt};
use openraft::RaftNetworkFactory;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{
    Backoff, NetBackoff, NetSnapshot, NetStreamAppend, NetTransferLeader, NetVote, RPCOption,
};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest,
    TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::{SnapshotOf, VoteOf};
use treering_format::quorum::{Member, MemberId, Refusal, Request, Response};
use treering_store::log::disk::Handle;

use super::appends::{APPEND_TICKS, Appends};
use super::link::{Link, LinkError};
use super::links::Links;
use super::machine::SnapshotFile;
use super::shared::Shared;
use super::types::{Types, our_id, our_vote, raft_id, raft_vote};

const SNAPSHOT_PIECE: usize = 1 << 20;
/// A member may take this many ticks to load a snapshot.
const LOAD_TICKS: u32 = 300;

#[derive(Clone)]
pub(super) struct Peers {
    pub links: Rc<Links>,
    pub shared: Rc<Shared>,
}

pub(super) struct Peer {
    peers: Peers,
    id: MemberId,
    /// One that has nothing outstanding.
    idle: Option<Link>,
}

impl RaftNetworkFactory<Types> for Peers {
    type Network = Peer;

    async fn new_client(&mut self, id: MemberId, member: &Member) -> Peer {
        self.links.learn(id.number, member);
        Peer { peers: self.clone(), id, idle: None }
    }
}

impl From<LinkError> for RPCError<Types> {
    fn from(error: LinkError) -> Self {
        Self::Unreachable(Unreachable::new(&error))
    }
}

impl Peer {
    async fn link(&mut self) -> Result<Link, LinkError> {
        match self.idle.take() {
            Some(link) => Ok(link),
            None => self.peers.links.dial(self.id).await,
        }
    }

    async fn call(&mut self, request: &Request) -> Result<Response, LinkError> {
        let mut link = self.link().await?;
        let response = link.call(request, self.peers.links.times.tick).await?;
        self.idle = Some(link);
        Ok(response)
    }

    async fn ask_for_vote(
        &mut self,
        asked: VoteRequest<Types>,
        is_trial: bool,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        let (vote, last) = (our_vote(&asked.vote), our_id(asked.last_log_id));
        let handed_over_by = asked.leadership_transfer_from.as_ref().map(our_vote);
        match self.call(&Request::Vote { vote, last, is_trial, handed_over_by }).await? {
            Response::Voted { vote, last, is_granted } => {
                Ok(VoteResponse::new(raft_vote(vote), raft_id(last), is_granted))
            }
            _ => Err(LinkError::UNEXPECTED.into()),
        }
    }

    async fn send_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        file: &Handle,
    ) -> Result<VoteOf<Types>, LinkError> {
        let (mut link, tick, mut sent) = (self.link().await?, self.peers.links.times.tick, 0);
        loop {
            let mut piece = vec![0; SNAPSHOT_PIECE];
            let len = file.read(&mut piece, sent).map_err(|error| self.peers.shared.fail(error))?;
            if len == 0 {
                break;
            }
            piece.truncate(len);
            link.call(&Request::Snapshot(piece), APPEND_TICKS * tick).await?;
            sent += len as u64;
        }
        match link.call(&Request::Install(our_vote(&vote)), LOAD_TICKS * tick).await? {
            Response::Installed(vote) => Ok(raft_vote(vote)),
            _ => Err(LinkError::UNEXPECTED),
        }
    }
}

impl NetBackoff<Types> for Peer {
    fn backoff(&self) -> Option<Backoff> {
        let heartbeat = self.peers.links.times.heartbeat;
        Some(Backoff::new(
            (1..=10).map(move |tenths| heartbeat * tenths / 10).chain(std::iter::repeat(heartbeat)),
        ))
    }
}

impl NetVote<Types> for Peer {
    async fn vote(
        &mut self,
        asked: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(asked, false).await
    }

    async fn pre_vote(
        &mut self,
        asked: VoteRequest<Types>,
        _: RPCOption,
    ) -> Result<VoteResponse<Types>, RPCError<Types>> {
        self.ask_for_vote(asked, true).await
    }
}

impl NetTransferLeader<Types> for Peer {
    async fn transfer_leader(
        &mut self,
        asked: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Result<TransferLeaderResponse<Types>, RPCError<Types>> {
        let (vote, last) = (our_vote(asked.from_leader()), our_id(asked.last_log_id().copied()));
        self.call(&Request::HandOver { vote, to: *asked.to_node_id(), last }).await?;
        Ok(Ok(()))
    }
}

impl NetSnapshot<Types> for Peer {
    type SnapshotData = SnapshotFile;

    async fn full_snapshot(
        &mut self,
        vote: VoteOf<Types>,
        snapshot: SnapshotOf<Types, SnapshotFile>,
        cancel: impl Future<Output = ReplicationClosed> + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let SnapshotFile::Stored(file) = snapshot.snapshot else {
            unreachable!("only ours are sent")
        };
        let sent = tokio::select! {
            biased;
            closed = cancel => return Err(closed.into()),
            sent = self.send_snapshot(vote, &file) => sent,
        };
        sent.map(SnapshotResponse::new).map_err(|error| {
            self.peers.links.note(format_args!("member {}", self.id), &error);
            if let LinkError::Refused(Refusal::Snapshot(_)) = error {
                // The file may have rotted here.
                self.peers.shared.change(|state| state.engine_mut().request_snapshot());
            }
            Unreachable::new(&error).into()
        })
    }
}

type Appended = Result<AppendResult<Types>, RPCError<Types>>;

impl NetStreamAppend<Types> for Peer {
    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        _: RPCOption,
    ) -> LocalBoxFuture<'s, Result<LocalBoxStream<'s, Appended>, RPCError<Types>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Unpin + 'static,
    {
        Box::pin(async move {
            let link = self.link().await?;
            let appends = Appends::new(link, input, self.peers.links.times);
            let results = stream::unfold(Some((appends, &mut self.idle)), async |going| {
                let (mut appends, idle) = going?;
                let Some(result) = appends.next().await.transpose() else {
                    *idle = Some(appends.link);
                    return None;
                };
                let goes_on = matches!(result, Ok(Ok(_)));
                Some((result.map_err(Into::into), goes_on.then_some((appends, idle))))
            });
            Ok(results.boxed_local())
        })
    }
}
