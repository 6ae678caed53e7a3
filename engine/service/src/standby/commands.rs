//! What the command line does to standbys, and in place of one.

use std::io::ErrorKind::{ConnectionRefused, NotADirectory, NotFound};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::Method;
use treering_store::snapshot::retry_pause;
use treering_store::tree::Keeper;

use super::clerk::{self, hand_back};
use super::follower::{Delivery, Follower};
use super::home::Home;
use super::pair::copy;
use super::source::{self, Source};
use super::{Result, StandbyError};
use crate::admin::{Client, Target};
use crate::{CallError, Config, Place};

/// Has the standby that runs in the data directory `dir` become the active. Returns once it takes
/// writes, with a sentence on how that went. With `force` it does so even without its source, which may lose writes.
pub fn promote(dir: &Path, force: bool) -> Result<String> {
    command(dir, if force { "/promote/force" } else { "/promote" })
}

/// Has the server that runs in `dir` finish the writes that have begun, and become a standby.
pub fn demote(dir: &Path) -> Result<String> {
    command(dir, "/demote")
}

fn command(dir: &Path, path: &str) -> Result<String> {
    // The server bounds its own waits, and catching up may rightly take long.
    let client = Client::new(Target::Socket(dir.into()));
    match client.call((Method::POST, path), Duration::MAX, Body::empty) {
        Err(CallError::Unreachable(cause))
            if matches!(cause.kind(), NotFound | NotADirectory | ConnectionRefused) =>
        {
            Err(StandbyError::NotRunning { dir: dir.into(), cause })
        }
        answer => Ok(String::from_utf8_lossy(&answer?).into()),
    }
}

/// What a [`checkpoint`] did.
pub struct Checkpointed {
    /// The last transaction that the checkpoint covers.
    pub zxid: u64,
    /// How many nodes it has.
    pub nodes: usize,
    /// Whether the active lacked it. Otherwise it had a snapshot as new.
    pub is_adopted: bool,
}

/// Makes one checkpoint for the active at `from`, as a standby with `config` would. What is in its data
/// directory from an earlier one is not fetched again. A round that fails is tried `retries` more times.
pub fn checkpoint(from: &Place, config: &Config, retries: u32) -> Result<Checkpointed> {
    let (source, mut home) = (source::open(from, config)?, Home::lock(config)?);
    if home.own.dirs.has_data()? && home.own.fence()?.is_none() {
        return Err(StandbyError::NotACopy(config.data_dir.clone()));
    }
    let (number, mut pauses) = (clerk::number(config)?, (1..=retries).map(retry_pause));
    loop {
        match (round(&mut home, &source, number), pauses.next()) {
            (Err(error), Some(pause)) if !error.is_final() => {
                tracing::warn!("trying {from} again in {pause:?}: {error}");
                std::thread::sleep(pause);
            }
            (outcome, _) => return outcome,
        }
    }
}

fn round(home: &mut Home, source: &Arc<dyn Source>, number: u64) -> Result<Checkpointed> {
    source.describe()?;
    source.roll()?;
    let mut keeper = home.open()?;
    let own = (home.own.clone(), keeper.as_ref().map(|keeper| keeper.engine.applied().index));
    Follower::new(own, source.clone(), |delivery| take(delivery, home, &mut keeper)).catch_up()?;

    let engine = &mut keeper.as_mut().ok_or(StandbyError::NoStore)?.engine;
    if engine.snapshot_index() < engine.applied().index {
        engine.request_snapshot();
    }
    while engine.snapshot_index() < engine.applied().index {
        let due = engine.step(Instant::now(), |_, ()| ())?;
        match engine.take_snapshot_outcome().transpose()? {
            Some(_) => {}
            None => engine.bell().wait(due),
        }
    }
    engine.drain(Instant::now(), |_, ()| ())?;
    let is_adopted = hand_back(&home.own, engine.snapshot_index(), &**source, number)?;
    Ok(Checkpointed {
        zxid: engine.machine().zxid(),
        nodes: engine.machine().node_count(),
        is_adopted,
    })
}

fn take(delivery: Delivery, home: &mut Home, keeper: &mut Option<Keeper>) -> Result<()> {
    match (delivery, keeper) {
        (Delivery::Snapshot(snapshot), keeper) => {
            *keeper = None;
            home.start_over(snapshot)?;
            *keeper = home.open()?;
        }
        (Delivery::Matched(identity, answer), _) => {
            home.become_copy(identity, None)?;
            let _ = answer.send(());
        }
        (Delivery::Entries(parcel), Some(keeper)) => {
            copy(&parcel, keeper)?;
            keeper.engine.drain(Instant::now(), |_, ()| ())?;
        }
        _ => {}
    }
    Ok(())
}
