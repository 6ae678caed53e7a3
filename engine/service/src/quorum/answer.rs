//! Answers the requests on a link that another member, or a tool, has made.

use std::cell::RefCell;
use std::future::ready;

use futures_util::StreamExt;
use openraft::raft::{AppendEntriesRequest, AppendError, TransferLeaderRequest, VoteRequest};
use tokio_util::bytes::Bytes;
use treering_format::log::Vote;
use treering_format::quorum::{MemberId, Refusal, Report, Request, Response};
use treering_store::snapshot::Incoming;

use super::Node;
use super::appends::PIPELINE;
use super::link::Link;
use super::machine::{SnapshotFile, describe};
use super::types::{our_id, our_vote, raft_entry, raft_id, raft_vote};

fn stopping(_: impl Sized) -> Refusal {
    Refusal::Stopping
}

impl Node {
    /// Requests are begun in order, and so reach openraft in order.
    pub(super) async fn answer_all(&self, Link { frames, peer }: Link) {
        let ((responses, requests), incoming) = (frames.split::<Bytes>(), RefCell::new(None));
        let requests = requests.map(|frame| Request::decode(&frame.ok()?).ok());
        let requests = requests.take_while(|request| ready(request.is_some())).filter_map(ready);
        let answer = async |request| {
            let response = self.answer(request, peer.from, &incoming).await;
            Ok(response.unwrap_or_else(Response::Refused).encode().into())
        };
        // However the link ends, the other side makes another.
        let _ = requests.map(answer).buffered(PIPELINE).forward(responses).await;
    }

    async fn answer(
        &self,
        request: Request,
        from: Option<MemberId>,
        incoming: &RefCell<Option<Incoming>>,
    ) -> Result<Response, Refusal> {
        let has_room =
            || self.shared.read(|state| state.engine().check_room().map_err(|_| Refusal::Full));
        Ok(match (request, from) {
            (Request::Status, _) => Response::Status(self.report().into()),
            (Request::Reconfigure(change), _) => {
                Response::Reached { reign: 0, zxid: self.reconfigure(change).await? }
            }
            (_, None) => return Err(Refusal::NotAMember),
            (Request::Append { vote, previous, committed, entries }, _) => {
                // What is left of a full disk is for votes.
                entries.first().map_or(Ok(()), |_| has_room())?;
                let entries = entries.into_iter().map(raft_entry).collect::<Result<_, _>>();
                let append = AppendEntriesRequest {
                    vote: raft_vote(vote),
                    prev_log_id: raft_id(previous),
                    leader_commit: raft_id(committed),
                    entries: entries.map_err(|cause| Refusal::Invalid(cause.to_string()))?,
                };
                match self.raft.append_entries(append).await.map_err(stopping)? {
                    Ok(last) => Response::Appended(our_id(last)),
                    Err(AppendError::HigherVote(vote)) => Response::HigherVote(our_vote(&vote)),
                    Err(AppendError::Conflict { log_id, hint }) => Response::Conflict {
                        at: our_id(log_id),
                        hint: hint.map(|hint| hint.log_ids.into_iter().map(our_id).collect()),
                    },
                }
            }
            (Request::Vote { vote, last, is_trial, handed_over_by }, _) => {
                let mut asked = VoteRequest::new(raft_vote(vote), raft_id(last));
                asked.leadership_transfer_from = handed_over_by.map(raft_vote);
                let voted = if is_trial {
                    self.raft.pre_vote(asked).await
                } else {
                    self.raft.vote(asked).await
                };
                let voted = voted.map_err(stopping)?;
                if is_trial && voted.last_log_id > raft_id(last) {
                    // It cannot win, and we may. This does nothing while we have a leader.
                    self.raft.trigger().elect(true).await.map_err(stopping)?;
                }
                let (vote, last) = (our_vote(&voted.vote), our_id(voted.last_log_id));
                Response::Voted { vote, last, is_granted: voted.vote_granted }
            }
            (Request::HandOver { vote, to, last }, _) => {
                let asked = TransferLeaderRequest::new(raft_vote(vote), to, raft_id(last));
                self.raft
                    .handle_transfer_leader(asked)
                    .await
                    .map_err(stopping)?
                    .map_err(|_| Refusal::NotLeading)?;
                Response::Done
            }
            (Request::Snapshot(piece), _) => {
                has_room()?;
                self.receive(&piece, &mut incoming.borrow_mut())
                    .map_err(|error| unusable(&error))?;
                Response::Done
            }
            (Request::Install(vote), _) => {
                Response::Installed(self.install(vote, incoming.take()).await?)
            }
            (Request::Join, Some(from)) => self.admit(from).await.map(|()| Response::Done)?,
            (Request::Barrier, Some(from)) => {
                self.require_member(from)?;
                self.note_follower(from);
                let (reign, zxid) = self.barrier().await?;
                Response::Reached { reign, zxid }
            }
            (Request::Forward { reign, asks, audits }, Some(from)) => {
                self.require_member(from)?;
                self.decide_for(from, reign, &asks, &audits).await?
            }
        })
    }

    fn receive(&self, piece: &[u8], incoming: &mut Option<Incoming>) -> treering_store::Result<()> {
        let begin = || {
            self.shared.read(|state| {
                let number = (state.station.clients.config.store.log.platform.random)();
                state.engine().receive_snapshot(number)
            })
        };
        let begun = incoming.take().map_or_else(begin, Ok)?;
        incoming.insert(begun).write(piece)
    }

    /// It is checked first, since a failure to install would end the member.
    async fn install(&self, vote: Vote, incoming: Option<Incoming>) -> Result<Vote, Refusal> {
        let incoming = incoming.ok_or(Refusal::Snapshot("none has come".into()))?;
        let checked = incoming.check().map_err(|error| unusable(&error))?;
        checked.verify().map_err(|error| unusable(&error.into()))?;
        let meta =
            describe(checked.manifest()).map_err(|error| Refusal::Snapshot(error.to_string()))?;
        let snapshot = openraft::Snapshot { meta, snapshot: SnapshotFile::Received(incoming) };
        let installed = self.raft.install_full_snapshot(raft_vote(vote), snapshot).await;
        Ok(our_vote(&installed.map_err(stopping)?.vote))
    }

    fn require_member(&self, id: MemberId) -> Result<(), Refusal> {
        self.metrics(|metrics| metrics.membership_config.get_node(&id).map(drop))
            .ok_or(Refusal::NotAMember)
    }

    fn report(&self) -> Report {
        self.shared.read(|state| Report {
            mode: state.station.clients.mode().map(Into::into),
            applied: state.engine().applied(),
            zxid: state.tree().zxid(),
            roster: self.roster(),
            has_diverged: state.station.clients.has_diverged,
        })
    }
}

fn unusable(error: &treering_store::Error) -> Refusal {
    match error {
        treering_store::Error::Log(error) if error.is_out_of_space() => Refusal::Full,
        _ => Refusal::Snapshot(error.brief()),
    }
}
