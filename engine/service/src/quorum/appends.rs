//! The stream of appends to one follower.

use std::pin::pin;

use futures_util::stream::Fuse;
use futures_util::{Stream, StreamExt};
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, ConflictHint};
use tokio::time::{Instant, sleep_until};
use treering_format::quorum::{Request, Response};

use super::link::{Link, LinkError};
use super::shared::Times;
use super::types::{Types, our_entry, our_id, our_vote, raft_id, raft_vote};

/// How many requests may be outstanding on one link.
pub(super) const PIPELINE: usize = 32;
/// A member may take this many ticks to take or answer an append.
pub(super) const APPEND_TICKS: u32 = 5;

/// They are sent without waiting for the responses to earlier ones.
pub(super) struct Appends<S> {
    pub link: Link,
    input: Fuse<S>,
    times: Times,
    outstanding: usize,
    /// When the last response came, or the link last had none to wait for.
    moved: Instant,
}

impl<S: Stream<Item = AppendEntriesRequest<Types>> + Unpin> Appends<S> {
    pub fn new(link: Link, input: S, times: Times) -> Self {
        Self { link, input: input.fuse(), times, outstanding: 0, moved: Instant::now() }
    }

    pub async fn next(&mut self) -> Result<Option<AppendResult<Types>>, LinkError> {
        let times = self.times;
        let mut patience = APPEND_TICKS * times.tick;
        while self.outstanding > 0 || !self.input.is_done() {
            let silence = pin!(sleep_until(self.moved + patience));
            tokio::select! {
                biased;
                response = self.link.receive() => {
                    self.outstanding = self.outstanding.checked_sub(1).ok_or(LinkError::UNEXPECTED)?;
                    self.moved = Instant::now();
                    return result_of(response?).map(Some).ok_or(LinkError::UNEXPECTED);
                }
                append = self.input.next(), if self.outstanding < PIPELINE && !self.input.is_done() => {
                    let Some(append) = append else { continue };
                    if self.outstanding == 0 {
                        self.moved = Instant::now();
                        // No other heartbeat is sent while one is outstanding.
                        patience = if append.entries.is_empty() { times.election } else { patience };
                    }
                    self.link.send(&request_for(append), patience).await?;
                    self.outstanding += 1;
                }
                () = silence, if self.outstanding > 0 => return Err(LinkError::Silent),
            }
        }
        Ok(None)
    }
}

fn request_for(append: AppendEntriesRequest<Types>) -> Request {
    Request::Append {
        vote: our_vote(&append.vote),
        previous: our_id(append.prev_log_id),
        committed: our_id(append.leader_commit),
        entries: append.entries.into_iter().map(our_entry).collect(),
    }
}

fn result_of(response: Response) -> Option<AppendResult<Types>> {
    Some(match response {
        Response::Appended(last) => Ok(raft_id(last)),
        Response::HigherVote(vote) => Err(AppendError::HigherVote(raft_vote(vote))),
        Response::Conflict { at, hint } => Err(AppendError::Conflict {
            log_id: raft_id(at)?,
            hint: hint.map(|ids| ConflictHint::new(ids.into_iter().filter_map(raft_id).collect())),
        }),
        _ => return None,
    })
}
