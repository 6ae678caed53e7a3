//! How far a standby is behind, as far as it can tell by itself.

use std::time::{Duration, Instant};

use super::source::HEARTBEAT;

#[derive(Clone, Copy)]
pub(crate) struct Lag {
    started: Instant,
    /// When it last had all that its source had committed.
    level_at: Option<Instant>,
    /// When the last parcel came, unless there has been trouble since.
    heard_at: Option<Instant>,
}

impl Lag {
    pub(super) fn new(now: Instant) -> Self {
        Self { started: now, level_at: None, heard_at: None }
    }

    pub(super) fn note_parcel(&mut self, is_all: bool, now: Instant) {
        (self.heard_at, self.level_at) = (Some(now), is_all.then_some(now).or(self.level_at));
    }

    pub(super) fn note_trouble(&mut self) {
        self.heard_at = None;
    }

    pub(super) fn since_level(&self, now: Instant) -> Option<Duration> {
        self.level_at.map(|at| now.saturating_duration_since(at))
    }

    pub fn is_in_touch(&self, now: Instant) -> bool {
        self.heard_at.is_some_and(|at| now < at + 5 * HEARTBEAT)
    }

    /// How old a write can be that it lacks, or nothing while it is level.
    pub fn duration(&self, now: Instant) -> Duration {
        match self.is_in_touch(now) && self.heard_at == self.level_at {
            true => Duration::ZERO,
            false => now.saturating_duration_since(self.level_at.unwrap_or(self.started)),
        }
    }
}
