//! Finds a tree that differs from the leader's.
//!
//! The leader logs a key, and each member takes a checksum of one slice from there at that very
//! entry. So what is compared is the memory that reads are served from, and a write pays nothing.
//! A round goes through the whole tree, and the next begins only if that has changed.

use std::time::Instant;

use treering_format::quorum::{Audit, MemberId};

use super::shared::{State, Times};

/// The least time from the start of one round to that of the next.
const TICKS_PER_ROUND: u32 = 30;

pub(super) struct Auditor {
    times: Times,
    /// The audit that has been proposed comes after this entry.
    awaited_after: Option<u64>,
    /// When the last was proposed.
    proposed: Option<Instant>,
    /// When the last round began, and at which zxid.
    round: Option<(Instant, u64)>,
}

impl Auditor {
    pub fn new(times: Times) -> Self {
        Self { times, awaited_after: None, proposed: None, round: None }
    }

    /// The key for the next audit, if one is due.
    pub fn next(&mut self, state: &State) -> Option<Vec<u8>> {
        let (now, zxid, (audits, rest)) =
            (state.now(), state.tree().zxid(), state.engine().audits());
        let is_awaited = self.awaited_after >= Some(audits.back().map_or(0, |last| last.index));
        // The first waits too, so that it does not hold up the opening of a reign.
        if is_awaited || now < *self.proposed.get_or_insert(now) + self.times.heartbeat {
            return None;
        }
        let key = match self.round {
            Some(_) if rest.is_some() => rest?.into(),
            Some((began, at)) if at == zxid || now < began + TICKS_PER_ROUND * self.times.tick => {
                return None;
            }
            _ => {
                self.round = Some((now, zxid));
                Vec::new()
            }
        };
        (self.awaited_after, self.proposed) =
            (Some(state.engine().log().staged().last.index), Some(now));
        Some(key)
    }
}

impl State {
    /// Says whether that follower has differed in this reign.
    pub fn compare_audits(&mut self, follower: MemberId, theirs: &[Audit]) -> bool {
        let ours = self.engine().audits().0;
        let differs =
            |audit: &&Audit| ours.iter().any(|own| own.index == audit.index && own != *audit);
        if let Some(audit) = theirs.iter().find(differs)
            && self.diverged.insert(follower)
        {
            tracing::error!(
                member = follower.number,
                entry = audit.index,
                "a follower's tree differs from this one"
            );
            self.station.clients.has_diverged = true;
        }
        self.diverged.contains(&follower)
    }
}
