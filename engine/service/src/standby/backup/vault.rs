//! A backup's directory, and the coming and going of its parts.
//!
//! Invariant: whatever has a part's name is sound. A part is made under another name, and is given
//! another again before it is taken apart.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use treering_format::backup::{Break, Mark};
use treering_format::names::{FileName, UNFINISHED_PART};
use treering_format::standby::Fence;
use treering_store::Options;
use treering_store::log::disk::{Directory, Lock};
use treering_store::log::{Error as LogError, Identity};
use treering_store::offline::backup::{self, Part};
use treering_store::snapshot::Incoming;
use treering_store::tree::Tree;

use super::{BackupError, Keep, Result};
use crate::standby::directory::SharedDirectory;

/// Smaller than a server's, since the open one takes its whole size, and they expire whole.
const SEGMENT_BYTES: u64 = 16 << 20;

pub(super) struct Vault {
    dir: Directory,
    pub options: Options,
    pub keep: Option<Duration>,
    _lock: Lock,
}

impl Vault {
    /// Makes it if there is none. Unless it is told what to `keep`, it goes by what it was told last.
    pub fn lock(path: &Path, options: &Options, keep: Option<Keep>) -> Result<Self> {
        let mut options = Options { log_home: None, ..options.clone() };
        // Even a member's entries are all committed here, as those of a standalone log are.
        (options.log.replicated, options.log.ignores_fence) = (false, true);
        options.log.contents = treering_format::tree::CONTENTS;
        options.log.segment_bytes = options.log.segment_bytes.min(SEGMENT_BYTES);

        let dir = options.log.platform.directory(path);
        dir.create()?;
        let names = options.log.platform.disk.list(path).map_err(LogError::io("list", path))?;
        let unfinished_mark = FileName::Partial(0).to_string();
        let is_empty = names.iter().all(|name| name == "lost+found" || *name == *unfinished_mark);
        let mark = dir.read(FileName::Backup)?.map(|bytes| Mark::decode(&bytes)).transpose();
        let mark =
            mark.map_err(|cause| LogError::malformed(&dir.path_of(FileName::Backup), 0, cause))?;
        let Keep(keep) = match mark {
            Some(Mark::Whole { keep: last }) => {
                keep.unwrap_or(Keep(last.map(Duration::from_millis)))
            }
            None if is_empty => keep.unwrap_or(Keep::USUAL),
            _ => return Err(BackupError::NotABackup(path.into())),
        };
        let lock = dir.lock().map_err(|error| match error {
            LogError::Locked(path) => BackupError::Busy(path),
            other => other.into(),
        })?;
        let whole = Mark::Whole { keep: keep.map(|age| age.as_millis() as u64) };
        if mark != Some(whole) {
            dir.write(FileName::Backup, &whole.encode())?;
        }
        // The last run may have been killed between a rename and its sync.
        dir.sync()?;
        dir.sync_ancestors()?;
        let vault = Self { dir, options, keep, _lock: lock };
        vault.clear().map(|()| vault)
    }

    pub fn path(&self) -> &Path {
        self.dir.path()
    }

    pub fn parts(&self) -> Result<Vec<Part>> {
        Ok(backup::parts(self.path(), &self.options)?)
    }

    /// An empty place to fetch the next part's snapshot to.
    pub fn make_room(&self) -> Result<SharedDirectory> {
        self.clear()?;
        Ok(SharedDirectory::new(&self.unfinished(), &self.options))
    }

    /// Makes a new part of `snapshot`, which is where [`make_room`](Self::make_room) said.
    pub fn add_part(&self, snapshot: Incoming, after: Option<Break>) -> Result<Part> {
        let (unfinished, platform) = (self.unfinished(), &self.options.log.platform);
        let (dirs, checked) = (self.options.dirs(&unfinished), snapshot.check()?);
        checked.verify_as::<Tree>().map_err(|error| BackupError::Source(error.into()))?;
        let identity = Identity { replicated: false, ..checked.identity() };
        dirs.log.create()?;
        dirs.log.write(FileName::Fence, &Fence::Standby { identity, claim: None }.encode())?;
        snapshot.found(&dirs, &self.options)?;
        let mark = Mark::Part { began: time_before(Duration::ZERO), after };
        platform.directory(&unfinished).write(FileName::Backup, &mark.encode())?;

        let number = self.parts()?.last().map_or(1, |newest| newest.number + 1);
        let part = Part::new(self.path(), number, &self.options);
        self.rename(&unfinished, &part.path).map(|()| part)
    }

    pub fn remove_part(&self, part: &Part) -> Result<()> {
        self.clear()?;
        self.rename(&part.path, &self.unfinished())?;
        self.clear()
    }

    fn unfinished(&self) -> PathBuf {
        self.path().join(UNFINISHED_PART)
    }

    fn rename(&self, from: &Path, to: &Path) -> Result<()> {
        self.options.log.platform.disk.rename(from, to).map_err(LogError::io("rename", from))?;
        Ok(self.dir.sync()?)
    }

    fn clear(&self) -> Result<()> {
        let unfinished = self.unfinished();
        match std::fs::remove_dir_all(&unfinished) {
            Err(error) if error.kind() == NotFound => Ok(()),
            removed => Ok(removed.map_err(LogError::io("remove", &unfinished))?),
        }
    }
}

/// The time `age` ago, in milliseconds since 1970.
pub(super) fn time_before(age: Duration) -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(age).as_millis() as u64
}
