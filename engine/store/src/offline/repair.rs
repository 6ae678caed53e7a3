//! Makes a damaged directory serve again, keeping every original.
//!
//! No file is ever edited. When the log is damaged, a repair in place goes in this order, so that
//! after a crash a server refuses to start and a second repair comes to the same tree:
//! 1. publish the recovered tree as the newest snapshot, of a new history;
//! 2. move the log's directory away, in one rename;
//! 3. move the old snapshots away;
//! 4. start the new history's log.

use std::path::{Path, PathBuf};

use treering_format::names::{FileName, LOG_DIR, SNAPSHOT_DIR};
use treering_log::disk::Directory;
use treering_log::{Error as LogError, Identity, LogId};
use treering_tree::Tree;

use super::found::start_log;
use super::{Depth, Error, Kind, Point, Report, Restored, Result, Source, foreign, store};
use crate::recover::member_identity;
use crate::{Dirs, snapshot};

/// What a repair does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// Nothing is damaged.
    Nothing,
    /// Only snapshots are damaged, and the others and the log do without them. They are set aside.
    SetSnapshotsAside,
    /// The tree is whole, and starts a new log. Sessions and zxids carry on.
    StartNewLog,
    /// Transactions are lost. The last tree before them starts a new history, as in a restore.
    CutHistory,
    /// There is no tree to start from.
    Hopeless,
}

/// What is wrong, and what a repair would do about it.
pub struct Plan {
    /// The damage, and what can be recovered.
    pub report: Report,
    /// What would be done.
    pub remedy: Remedy,
}

/// What a repair has done.
#[derive(Default)]
pub struct Repaired {
    /// The zxid that the directory now starts at.
    pub zxid: u64,
    /// How many nodes it has.
    pub nodes: usize,
    /// The directories that the originals were moved to.
    pub originals: Vec<PathBuf>,
}

impl Report {
    /// What a repair would do.
    pub fn remedy(&self) -> Remedy {
        let is_bad_snapshot =
            |path| self.snapshots.iter().any(|file| !file.is_sound && file.path == path);
        match (&self.recovered, self.lost) {
            _ if self.faults.is_empty() => Remedy::Nothing,
            (None, _) => Remedy::Hopeless,
            (_, Some(_)) => Remedy::CutHistory,
            _ if self.faults.iter().all(|fault| is_bad_snapshot(&*fault.file)) => {
                Remedy::SetSnapshotsAside
            }
            _ => Remedy::StartNewLog,
        }
    }
}

impl Source {
    /// Finds out what a repair would do, changing nothing.
    pub fn plan_repair(&self) -> Result<Plan> {
        if !self.is_data_directory() {
            return Err(self.is_not("a data directory"));
        }
        let report = self.examine(Depth::Full)?;
        report
            .log
            .identity
            .map_or(Ok(()), |identity| store::check_is_rebuildable(&self.path, identity))?;
        Ok(Plan { remedy: report.remedy(), report })
    }

    /// Plans a repair, shows the plan to `announce`, and carries it out: into the new directory
    /// `out`, or else in place, where it refuses a directory that is in use.
    pub fn repair<E: From<Error>>(
        &self,
        out: Option<&Path>,
        announce: impl FnOnce(&Plan) -> Result<(), E>,
    ) -> Result<Repaired, E> {
        if out.is_none() && self.is_backup()? {
            return Err(self.is_not("--out, since a backup is never changed in place").into());
        }
        let _locks = match (out, &self.kind) {
            (Some(out), _) => self.check_vacant(out).map(|()| Vec::new()),
            (None, Kind::Store(dirs)) => self.check_stands_alone(dirs).and_then(|()| lock(dirs)),
            (None, _) => Err(self.is_not("--out, since only treering's own files are changed")),
        }?;
        let plan = self.plan_repair()?;
        announce(&plan)?;
        Ok(self.carry_out(plan, out)?)
    }

    /// A new log would have no vote and no fence, and so could be a second writer.
    fn check_stands_alone(&self, dirs: &Dirs) -> Result<()> {
        if self.directory(&self.path).has(FileName::Member)? || member_identity(&dirs.log).is_some()
        {
            return Err(Error::Member(self.path.clone()));
        }
        if dirs.log.exists()? && dirs.log.has(FileName::Fence)? {
            return Err(Error::Fenced(self.path.clone()));
        }
        Ok(())
    }

    fn carry_out(&self, Plan { mut report, remedy }: Plan, out: Option<&Path>) -> Result<Repaired> {
        let mut state = report.recovered.take().ok_or(Error::BeyondRepair(self.path.clone()))?;
        if remedy == Remedy::CutHistory {
            let of_snapshots = report.snapshots.iter().filter_map(|file| file.zxid);
            let highest = of_snapshots.chain(report.log.newest().map(|stamp| stamp.number)).max();
            Restored { state, .. } = self.start_history(state, highest.unwrap_or(0))?;
        }
        let (tree, identity) = (&state.tree, self.next_identity()?);
        let mut repaired =
            Repaired { zxid: tree.zxid(), nodes: tree.node_count(), originals: Vec::new() };
        let dirs = match (out, &self.kind) {
            (Some(out), _) => {
                self.found(out, &self.options_for_a_copy(), tree, (identity, None))?;
                return Ok(repaired);
            }
            (None, Kind::Store(dirs)) if remedy != Remedy::Nothing => dirs,
            (None, _) => return Ok(repaired),
        };

        let attic = self.attic_name("repair")?;
        if remedy == Remedy::SetSnapshotsAside {
            let damaged = report.snapshots.into_iter().filter(|file| !file.is_sound);
            let snapshot_attic = self.directory(&self.path.join(&attic).join(SNAPSHOT_DIR));
            self.move_into(&snapshot_attic, damaged.map(|file| file.path), &dirs.snapshots)?;
            repaired.originals.push(self.path.join(&attic));
        } else {
            let log_end = report.log.end.map_or(0, |end| end.last.index).max(state.cursor.entry);
            repaired.originals = self.replace_files(dirs, (tree, identity), log_end, &attic)?;
        }
        Ok(repaired)
    }

    /// Makes a data directory that is not in use carry on from all that it has, in a new history,
    /// as a [restore](Self::restore) would. Its fence goes with its old files.
    #[doc(hidden)]
    pub fn break_with_history(&self) -> Result<(Restored, Vec<PathBuf>)> {
        let Kind::Store(dirs) = &self.kind else { return Err(self.is_not("a data directory")) };
        let _locks = lock(dirs)?;
        let restored = self.start_history(self.state_at(Point::End)?, 0)?;
        let (state, attic) = (&restored.state, self.attic_name("promotion")?);
        let founding = (&state.tree, self.next_identity()?);
        let originals = self.replace_files(dirs, founding, state.cursor.entry, &attic)?;
        Ok((restored, originals))
    }

    /// Takes the four steps, and returns the directories that the originals are in.
    fn replace_files(
        &self,
        dirs: &Dirs,
        (tree, identity): (&Tree, Identity),
        log_end: u64,
        attic: &str,
    ) -> Result<Vec<PathBuf>> {
        let old_snapshots = snapshot::list(&dirs.snapshots)?;
        let last =
            LogId { term: 0, index: old_snapshots.iter().fold(log_end, |a, &b| a.max(b)) + 1 };
        dirs.snapshots.create()?;
        self.write_snapshot(dirs, identity, tree, last)?;

        let log_home = self.directory(self.options.log_home.as_deref().unwrap_or(&self.path));
        let log_attic = self.directory(&log_home.path().join(attic));
        if let Err(error) = self.move_into(&log_attic, [log_home.path().join(LOG_DIR)], &log_home) {
            // Such as a mount point. While the old log stands, so must the old snapshots alone.
            if dirs.log.exists()? {
                dirs.snapshots.remove(FileName::Snapshot(last.index))?;
            }
            return Err(error);
        }
        dirs.log.create()?;
        let old_paths = old_snapshots
            .into_iter()
            .map(|index| dirs.snapshots.path_of(FileName::Snapshot(index)));
        let snapshot_attic = self.directory(&self.path.join(attic).join(SNAPSHOT_DIR));
        self.move_into(&snapshot_attic, old_paths, &dirs.snapshots)?;
        start_log(dirs, &self.options, identity, last)?;
        let mut originals = vec![self.path.join(attic), log_attic.path().into()];
        originals.dedup();
        Ok(originals)
    }

    /// A name that has not been used.
    fn attic_name(&self, event: &str) -> Result<String> {
        let taken = foreign::list(&self.options.log.platform, &self.path)?.unwrap_or_default();
        let now = self.since_epoch().as_secs();
        let mut names = (now..).map(|seconds| format!("before-{event}-{seconds}"));
        Ok(names.find(|name| !taken.contains(&name.into())).expect("there is no last name"))
    }

    /// Moves `paths` from the directory `from` into `attic`, durably.
    fn move_into(
        &self,
        attic: &Directory,
        paths: impl IntoIterator<Item = PathBuf>,
        from: &Directory,
    ) -> Result<()> {
        attic.create()?;
        attic.sync_ancestors()?;
        for path in paths {
            let to = attic.path().join(path.file_name().unwrap_or_default());
            self.options
                .log
                .platform
                .disk
                .rename(&path, &to)
                .map_err(LogError::io("move", &path))?;
        }
        attic.sync()?;
        Ok(from.sync()?)
    }

    fn directory(&self, path: &Path) -> Directory {
        self.options.log.platform.directory(path)
    }
}

/// Keeps servers out of whichever of the two directories exist.
fn lock(dirs: &Dirs) -> Result<Vec<treering_log::disk::Lock>> {
    let locks =
        [&dirs.log, &dirs.snapshots].map(|dir| dir.exists()?.then(|| dir.lock()).transpose());
    Ok(locks.into_iter().filter_map(Result::transpose).collect::<Result<_, _>>()?)
}
