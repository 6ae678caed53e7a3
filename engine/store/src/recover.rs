//! Rebuilds a state from the newest sound snapshot and the log after it.

use std::path::{Path, PathBuf};

use treering_format::names::FileName;
use treering_format::snapshot::{Framed, Scope};
use treering_log::disk::Lock;
use treering_log::{Error as LogError, Identity, LogId, Reader, Recovery, Scanner, Writer};

use crate::engine::apply_entry;
use crate::snapshot::{self, Snapshot};
use crate::{Dirs, Error, Malformed, Options, Result, StateMachine};

/// A state, and how it was arrived at.
#[derive(Default)]
pub struct Rebuilt<M> {
    /// The state.
    pub machine: M,
    /// The last entry that it shows.
    pub last: LogId,
    /// The size of the snapshot that it started from, before compression.
    pub snapshot_bytes: u64,
    /// How many transactions were replayed from the log.
    pub transactions: u64,
    /// Their size.
    pub replayed_bytes: u64,
    /// What was wrong with each newer snapshot.
    pub unusable: Vec<String>,
}

/// Rebuilds the state of the store `identity`, as of its log's last entry if that is given and else
/// as far as the log goes. It takes no lock and changes nothing.
pub fn rebuild<M: StateMachine>(
    dirs: &Dirs,
    identity: Identity,
    last: Option<u64>,
) -> Result<Rebuilt<M>> {
    let mut rebuilt = load_newest_sound::<M>(dirs, identity)?;
    let covered = rebuilt.last.index;
    match last {
        Some(last) if last == covered => return Ok(rebuilt),
        Some(last) if last < covered => return Err(dirs.log_behind(covered, Some(last))),
        _ => {}
    }
    let mut reader = match Reader::open(&dirs.log, covered + 1) {
        Err(LogError::Purged { wanted, first }) => {
            let snapshots = dirs.snapshots.path().into();
            return Err(Error::Gap { snapshots, wanted, first, unusable: rebuilt.unusable });
        }
        opened => opened?,
    };
    while last.is_none_or(|last| rebuilt.last.index < last) {
        let replayed = match reader.next_entry()? {
            Some(entry) if entry.kind != Framed::ENTRY_KIND => Ok((entry.id, 0, 0)),
            Some(entry) => apply_entry(&mut rebuilt.machine, entry.data, Scope::All, |_, _| ())
                .map(|transactions| (entry.id, transactions, entry.data.len())),
            None if last.is_some() => Err(Malformed::Truncated),
            None => match reader.scanner().state().last.index {
                end if end < covered => return Err(dirs.log_behind(covered, Some(end))),
                _ => break,
            },
        };
        let (id, transactions, bytes) = replayed.map_err(|cause| {
            let (file, offset) = reader.scanner().place();
            LogError::malformed(file, offset, cause).affecting(Some(rebuilt.last.index + 1), None)
        })?;
        rebuilt.last = id;
        rebuilt.transactions += transactions;
        rebuilt.replayed_bytes += bytes as u64;
    }
    Ok(rebuilt)
}

fn load_newest_sound<M: StateMachine>(dirs: &Dirs, identity: Identity) -> Result<Rebuilt<M>> {
    let mut unusable = Vec::new();
    for index in snapshot::list(&dirs.snapshots)?.into_iter().rev() {
        let loaded =
            Snapshot::open(&dirs.snapshots, index).map_err(Error::from).and_then(|snapshot| {
                if snapshot.identity() != identity {
                    return Err(Error::OtherStore(snapshot.path().into()));
                }
                let (last, snapshot_bytes) =
                    (snapshot.manifest().last, snapshot.manifest().state_bytes());
                Ok(Rebuilt {
                    machine: snapshot.load()?,
                    last,
                    snapshot_bytes,
                    ..Rebuilt::default()
                })
            });
        match loaded {
            Ok(rebuilt) => return Ok(Rebuilt { unusable, ..rebuilt }),
            Err(Error::Log(error @ (LogError::Damaged(_) | LogError::Io { .. }))) => {
                unusable.push(error.brief())
            }
            Err(error) => return Err(error),
        }
    }
    Ok(Rebuilt { unusable, ..Rebuilt::default() })
}

impl Dirs {
    /// The error for a snapshot through entry `index`, beside a log that ends at `last` or is not there.
    pub fn log_behind(&self, index: u64, last: Option<u64>) -> Error {
        let snapshot = self.snapshots.path_of(FileName::Snapshot(index));
        Error::LogBehind { snapshot, index, log: self.log.path().into(), last }
    }
}

/// A store that is ready for writing.
pub(crate) struct Opened<M> {
    pub rebuilt: Rebuilt<M>,
    pub log: Writer,
    /// On the snapshots.
    pub lock: Lock,
}

pub(crate) fn open<M: StateMachine>(dir: &Path, options: &Options) -> Result<Opened<M>> {
    let dirs = options.dirs(dir);
    let log_options = treering_log::Options { contents: M::CONTENTS, ..options.log.clone() };
    let recovery = Recovery::begin(dirs.log.path(), log_options)?;
    dirs.snapshots.create()?;
    let lock = dirs.snapshots.lock()?;
    let newest_snapshot = snapshot::list(&dirs.snapshots)?.last().copied();
    let rebuilt = match (recovery.identity(), newest_snapshot) {
        (Some(identity), _) => rebuild::<M>(&dirs, identity, Some(recovery.state().last.index))?,
        (None, Some(index)) => return Err(dirs.log_behind(index, None)),
        (None, None) => Rebuilt::default(),
    };
    rebuilt.unusable.iter().for_each(|why| tracing::warn!("passed over a snapshot: {why}"));

    let log = recovery.finish()?;
    dirs.snapshots.sync_ancestors()?;
    dirs.snapshots.remove_partial()?;
    if newest_snapshot.is_none() && rebuilt.last.index == 0 {
        // With a snapshot from the start, a log that has gone astray is never taken for a new store.
        snapshot::write_whole(&dirs, log.identity(), &rebuilt.machine, rebuilt.last, options)?;
    }
    Ok(Opened { rebuilt, log, lock })
}

/// What [`merge`] did.
pub struct Merged<M> {
    /// The state, and how much of the log went into it.
    pub rebuilt: Rebuilt<M>,
    /// The snapshot that holds it.
    pub snapshot: PathBuf,
}

/// Folds the log of a store that is not running into a new snapshot. Nothing is removed.
pub fn merge<M: StateMachine>(dir: impl AsRef<Path>, options: &Options) -> Result<Merged<M>> {
    let dirs = options.dirs(&dir);
    if Scanner::segments(&dirs.log)?.is_empty() {
        return Err(LogError::NoLog(dirs.log.path().into()).into());
    }
    // Opening for writing makes the log's tail durable, as all that a snapshot shows must be.
    let Opened { rebuilt, mut log, lock: _lock } = open::<M>(dir.as_ref(), options)?;
    if rebuilt.transactions > 0 || !rebuilt.unusable.is_empty() {
        snapshot::write_whole(&dirs, log.identity(), &rebuilt.machine, rebuilt.last, options)?;
    }
    log.drain((options.log.platform.clock)())?;
    Ok(Merged { snapshot: dirs.snapshots.path_of(FileName::Snapshot(rebuilt.last.index)), rebuilt })
}
