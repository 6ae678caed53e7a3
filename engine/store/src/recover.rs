//! Rebuilds a state from the newest sound snapshot and the log after it.

use std::path::Path;

use treering_format::names::FileName;
use treering_format::quorum::Entry;
use treering_log::disk::{Directory, Lock};
use treering_log::{
    Error as LogError, Identity, LogId, LogState, Reader, Recovery, Scanner, Writer,
};

use crate::engine::apply_entry;
use crate::foresight::Foresight;
use crate::offline::backup;
use crate::snapshot::{self, Snapshot};
use crate::{Dirs, Error, Malformed, Options, Result, Scope, StateMachine};

/// A state, and how it was arrived at.
#[derive(Default)]
pub struct Rebuilt<M> {
    /// The state.
    pub machine: M,
    /// The last entry that it shows.
    pub last: LogId,
    /// A cluster's roster at that entry, as a manifest has it.
    pub membership: Vec<u8>,
    /// The last entry of the snapshot that it started from.
    pub snapshot_index: u64,
    /// The size of the snapshot that it started from, before compression.
    pub snapshot_bytes: u64,
    /// How many transactions were replayed from the log.
    pub transactions: u64,
    /// Their size.
    pub(crate) replayed_bytes: u64,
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
    // Even a snapshot that cannot be read shows by its name how far the log once went.
    let indexes = snapshot::list(&dirs.snapshots)?;
    let reaches = |end| match indexes.last() {
        Some(&newest) if end < newest => Err(dirs.log_behind(newest, Some(end))),
        _ => Ok(()),
    };
    last.map_or(Ok(()), reaches)?;
    let mut rebuilt = load_newest_sound::<M>(dirs, identity, &indexes)?;
    let covered = rebuilt.last.index;
    if last == Some(covered) {
        return Ok(rebuilt);
    }
    let mut reader = dirs.read_after(covered, &rebuilt.unusable)?;
    let mut foresight = Foresight::default();
    while last.is_none_or(|last| rebuilt.last.index < last) {
        let replayed = match reader.next_entry()? {
            Some(entry) if entry.kind == Entry::ROSTER => {
                rebuilt.membership = entry.data.into();
                Ok((entry.id, 0, 0))
            }
            Some(entry) if entry.kind != Entry::TRANSACTIONS => Ok((entry.id, 0, 0)),
            Some(entry) => {
                apply_entry(&mut rebuilt.machine, entry.data, Scope::All, &mut foresight, |_, _| ())
                    .map(|transactions| (entry.id, transactions, entry.data.len()))
            }
            None if last.is_some() => Err(Malformed::Truncated),
            None => return reaches(reader.scanner().state().last.index).map(|()| rebuilt),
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

fn load_newest_sound<M: StateMachine>(
    dirs: &Dirs,
    identity: Identity,
    indexes: &[u64],
) -> Result<Rebuilt<M>> {
    let mut unusable = Vec::new();
    for &index in indexes.iter().rev() {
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
                    membership: snapshot.manifest().membership.clone(),
                    snapshot_index: last.index,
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
    /// Reads the log on from a snapshot through entry `covered`. `unusable` says what was wrong with
    /// the newer ones, in case the log does not reach back that far.
    pub fn read_after(&self, covered: u64, unusable: &[String]) -> Result<Reader> {
        Reader::open(&self.log, covered + 1).map_err(|error| match error {
            LogError::Purged { wanted, first } => Error::Gap {
                snapshots: self.snapshots.path().into(),
                wanted,
                first,
                unusable: unusable.into(),
            },
            other => other.into(),
        })
    }

    /// The error for a snapshot through entry `index`, beside a log that ends at `last` or is not there.
    pub fn log_behind(&self, index: u64, last: Option<u64>) -> Error {
        let snapshot = self.snapshots.path_of(FileName::Snapshot(index));
        Error::LogBehind { snapshot, index, log: self.log.path().into(), last }
    }
}

/// The identity of the log in `dir`, if that is a cluster member's.
pub(crate) fn member_identity(dir: &Directory) -> Option<Identity> {
    Some(Reader::salvage(dir, u64::MAX).ok()?.identity()).filter(|identity| identity.replicated)
}

/// A store that is ready for writing.
pub(crate) struct Opened<M> {
    pub rebuilt: Rebuilt<M>,
    pub log: Writer,
    /// On the snapshots.
    pub lock: Lock,
}

/// `member` is the identity that a cluster member's files have, or are to have.
pub(crate) fn open<M: StateMachine>(
    dir: &Path,
    options: &Options,
    member: Option<Identity>,
) -> Result<Opened<M>> {
    let (rebuilt, recovery, lock) = recover(dir, options, member)?;
    resume(dir, options, rebuilt, recovery, lock)
}

/// Locks a store and rebuilds its state, changing no file.
pub(crate) fn recover<M: StateMachine>(
    dir: &Path,
    options: &Options,
    member: Option<Identity>,
) -> Result<(Rebuilt<M>, Recovery, Lock)> {
    backup::refuse(dir, &options.log.platform)?;
    let dirs = options.dirs(dir);
    if options.log.replicated && member.is_none() {
        return Err(
            LogError::Misuse(Malformed::Invalid("a store's log cannot be replicated")).into()
        );
    }
    let has_log = !Scanner::segments(&dirs.log)?.is_empty();
    match snapshot::list(&dirs.snapshots)?.last() {
        Some(&index) if !has_log => return Err(dirs.log_behind(index, None)),
        // Going on would purge that log behind snapshots that its own store never sees.
        None if has_log && options.log_home.is_some() && !dirs.snapshots.exists()? => {
            return Err(Error::StrayLog {
                log: dirs.log.path().into(),
                snapshots: dirs.snapshots.path().into(),
            });
        }
        _ => {}
    }
    let (contents, replicated) = (M::CONTENTS, member.is_some());
    let mut recovery = Recovery::begin(
        dirs.log.path(),
        treering_log::Options { contents, replicated, ..options.log.clone() },
    )?;
    dirs.snapshots.create()?;
    let lock = dirs.snapshots.lock()?;
    let mut last = Some(recovery.state().last.index);
    if let Some(identity) = member {
        recovery = recovery.founded(identity, LogId::default());
        if recovery.identity() != member {
            return Err(Error::OtherStore(dirs.log.path().into()));
        }
        // Any entry may be asked for by a member that is behind.
        recovery.verify()?;
        let LogState { committed, purged, .. } = recovery.state();
        last = snapshot::list(&dirs.snapshots)?
            .into_iter()
            .chain([committed.index, purged.index])
            .max();
    }
    let rebuilt = recovery
        .identity()
        .map(|identity| rebuild::<M>(&dirs, identity, last))
        .transpose()?
        .unwrap_or_default();
    rebuilt.unusable.iter().for_each(|why| tracing::warn!("passed over a snapshot: {why}"));
    Ok((rebuilt, recovery, lock))
}

pub(crate) fn resume<M: StateMachine>(
    dir: &Path,
    options: &Options,
    rebuilt: Rebuilt<M>,
    recovery: Recovery,
    lock: Lock,
) -> Result<Opened<M>> {
    let dirs = options.dirs(dir);
    // The last writer may have died between publishing a snapshot and syncing its name.
    dirs.snapshots.sync()?;
    dirs.snapshots.sync_ancestors()?;
    dirs.snapshots.remove_partial()?;
    let log = recovery.finish()?;
    if rebuilt.last.index == 0 && snapshot::list(&dirs.snapshots)?.is_empty() {
        // With a snapshot from the start, a log that has gone astray is never taken for a new store.
        snapshot::write_whole(
            &dirs,
            log.identity(),
            &rebuilt.machine,
            (rebuilt.last, &[]),
            options,
        )?;
    }
    Ok(Opened { rebuilt, log, lock })
}
