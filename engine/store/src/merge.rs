//! Makes a snapshot while no server is running.

use std::path::{Path, PathBuf};

use treering_format::names::FileName;
use treering_log::{Error as LogError, Scanner};

use crate::offline::backup;
use crate::recover::{Opened, member_identity, recover, resume};
use crate::{Options, Rebuilt, Result, StateMachine, snapshot};

/// What [`merge`] did.
pub struct Merged<M> {
    /// The state, and how much of the log went into it.
    pub rebuilt: Rebuilt<M>,
    /// The snapshot that holds it.
    pub snapshot: PathBuf,
}

/// Folds the log of a store that is not running into a new snapshot. Nothing is removed.
/// Of a cluster member's log, it takes what the member knows to be committed.
pub fn merge<M: StateMachine>(dir: impl AsRef<Path>, options: &Options) -> Result<Merged<M>> {
    backup::refuse(dir.as_ref(), &options.log.platform)?;
    let dirs = options.dirs(&dir);
    if Scanner::segments(&dirs.log)?.is_empty() {
        return Err(LogError::NoLog(dirs.log.path().into()).into());
    }
    let (member, options) = (member_identity(&dirs.log), &mut options.clone());
    options.log.ignores_fence = true;
    let (rebuilt, recovery, lock) = recover::<M>(dir.as_ref(), options, member)?;
    let path_of = |index| dirs.snapshots.path_of(FileName::Snapshot(index));
    if rebuilt.transactions == 0 && rebuilt.unusable.is_empty() {
        return Ok(Merged { snapshot: path_of(rebuilt.snapshot_index), rebuilt });
    }
    // Resuming makes the log's tail durable, as all that a snapshot shows must be.
    let Opened { rebuilt, mut log, lock: _lock } =
        resume(dir.as_ref(), options, rebuilt, recovery, lock)?;
    let through = (rebuilt.last, &rebuilt.membership[..]);
    snapshot::write_whole(&dirs, log.identity(), &rebuilt.machine, through, options)?;
    log.drain((options.log.platform.clock)())?;
    Ok(Merged { snapshot: path_of(rebuilt.last.index), rebuilt })
}
