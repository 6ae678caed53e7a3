//! Founds a store on a tree that has no log: an import, a restore or a repair.
//!
//! The new log starts after an entry that it never had, so without the snapshot it is refused and
//! never taken for an empty store. Nor is the snapshot served without the log. Whichever of the
//! two is written last is therefore the point of commitment.

use std::io::ErrorKind::NotFound;
use std::path::Path;

use treering_format::names::FileName;
use treering_format::origin::Origin;
use treering_format::tree::CONTENTS;
use treering_log::{Error as LogError, Identity, LogId, Platform, Recovery, Writer};
use treering_tree::Tree;

use super::{Error, Fault, Result, Source};
use crate::{Dirs, Options, snapshot};

/// The entry that the snapshot of a new directory stands for.
pub(super) const FOUNDING_ENTRY: LogId = LogId { term: 0, index: 1 };

/// A new history of the store `old`, or else a new store.
pub(super) fn new_identity(platform: &Platform, old: Option<Identity>) -> Identity {
    let store = old.map_or_else(|| platform.random_u128(), |old| old.store);
    Identity { store, history: (platform.random)(), replicated: false, contents: CONTENTS }
}

/// Locks the log's directory, and starts a log after `last` unless one is there that has no more.
pub(super) fn start_log(
    dirs: &Dirs,
    options: &Options,
    identity: Identity,
    last: LogId,
) -> Result<Writer> {
    let log_options = treering_log::Options { contents: CONTENTS, ..options.log.clone() };
    let recovery = Recovery::begin(dirs.log.path(), log_options)?.founded(identity, last);
    match recovery.state().last == last {
        true => Ok(recovery.finish()?),
        false => Err(Error::NotEmpty(dirs.log.path().into())),
    }
}

impl Source {
    /// Fails unless `dir` is empty or does not exist.
    pub(super) fn check_vacant(&self, dir: &Path) -> Result<()> {
        match self.options.log.platform.disk.list(dir) {
            Ok(names) if names.iter().all(|name| name == "lost+found") => Ok(()),
            Ok(_) => Err(Error::NotEmpty(dir.into())),
            Err(error) if error.kind() == NotFound => Ok(()),
            Err(error) => Err(LogError::io("use", dir)(error).into()),
        }
    }

    /// The settings for a new directory, which keeps its log to itself.
    pub(super) fn options_for_a_copy(&self) -> Options {
        Options { log_home: None, ..self.options.clone() }
    }

    /// Makes `dir` a store that holds `tree`. After a crash it may be called again.
    pub(super) fn found(
        &self,
        dir: &Path,
        options: &Options,
        tree: &Tree,
        (identity, origin): (Identity, Option<&Origin>),
    ) -> Result<()> {
        let dirs = options.dirs(dir);
        dirs.snapshots.create()?;
        let log = start_log(&dirs, options, identity, FOUNDING_ENTRY)?;
        let _lock = dirs.snapshots.lock()?;
        if !snapshot::list(&dirs.snapshots)?.is_empty() {
            return Err(Error::NotEmpty(dirs.snapshots.path().into()));
        }
        if let Some(origin) = origin {
            options.log.platform.directory(dir).write(FileName::Origin, &origin.encode())?;
        }
        self.write_snapshot(&dirs, log.identity(), tree, FOUNDING_ENTRY)
    }

    pub(super) fn write_snapshot(
        &self,
        dirs: &Dirs,
        identity: Identity,
        tree: &Tree,
        last: LogId,
    ) -> Result<()> {
        tree.check().map_err(|cause| Fault::new(&self.path, None, cause))?;
        self.stage("writing the snapshot", 0);
        dirs.snapshots.sync_ancestors()?;
        Ok(snapshot::write_whole(dirs, identity, tree, (last, &[]), &self.options)?)
    }
}
