//! ZooKeeper's files: reading them, importing them, and writing them back.

pub(super) mod export;
mod history;
mod import;
mod log;
mod snapshot;

use std::path::Path;

use treering_format::foreign::zookeeper::snapshot::EXPORT_HEADER;
use treering_format::foreign::zookeeper::{FileName, SUBDIRECTORY};
use treering_log::Platform;

pub use import::{adopt, require_imported};
pub(super) use snapshot::expands_to;

use super::foreign::{self, Listed};
use super::{Error, Result};
use crate::Options;

/// ZooKeeper's snapshots and logs, or just one of them.
#[derive(Clone)]
pub struct Home {
    pub(super) snapshots: Listed,
    pub(super) logs: Listed,
    /// Whether `logs` is a `dataLogDir` that ZooKeeper has used.
    has_log_home: bool,
}

impl Home {
    /// The files in the `dataDir` or `version-2` at `dir`, and in the log home of `options`.
    pub(super) fn find(dir: &Path, options: &Options) -> Result<Option<Self>> {
        let platform = &options.log.platform;
        let is_versioned = |dir: &Path| foreign::is_directory(platform, &dir.join(SUBDIRECTORY));
        let files_in = |dir: &Path, parse| match is_versioned(dir)? {
            true => Listed::directory(platform, &dir.join(SUBDIRECTORY), parse),
            false => Listed::directory(platform, dir, parse),
        };
        let log = |name: &str| match FileName::parse(name)? {
            FileName::Log(zxid) => Some((zxid, None)),
            FileName::Snapshot(_) => None,
        };
        let snapshot = |name: &str| match FileName::parse(name)? {
            FileName::Snapshot(zxid) => Some((zxid, None)),
            FileName::Log(_) => None,
        };
        let (snapshots, mut logs) = (files_in(dir, snapshot)?, files_in(dir, log)?);
        let mut has_log_home = false;
        if let Some(log_home) = &options.log_home {
            let apart = files_in(log_home, log)?;
            // The two may be one directory by two names.
            let firsts =
                |logs: &Listed| logs.files.iter().map(|file| file.first).collect::<Vec<_>>();
            if logs.files.is_empty() {
                (logs, has_log_home) = (apart, is_versioned(log_home)?);
            } else if !apart.files.is_empty() && firsts(&apart) != firsts(&logs) {
                return Err(Error::TwoLogs(dir.into(), log_home.into()));
            }
        }
        let is_there = !(snapshots.files.is_empty() && logs.files.is_empty());
        Ok(is_there.then_some(Self { snapshots, logs, has_log_home }))
    }

    pub(super) fn of_one_file(platform: &Platform, path: &Path, name: FileName) -> Self {
        let one = |zxid| Listed::one(platform, path, Some((zxid, None)));
        let (snapshots, logs) = match name {
            FileName::Log(zxid) => (Listed::none(platform), one(zxid)),
            FileName::Snapshot(zxid) => (one(zxid), Listed::none(platform)),
        };
        Self { snapshots, logs, has_log_home: false }
    }

    pub(super) fn is_one_snapshot(&self) -> bool {
        self.snapshots.dir.is_none() && self.logs.files.is_empty()
    }

    pub(super) fn is_one_log(&self) -> bool {
        self.logs.dir.is_none() && self.snapshots.files.is_empty()
    }

    /// A snapshot says nothing of the log after it. So one that stands alone in a directory most
    /// likely has its log in a `dataLogDir` that we were not told of, and is stale.
    pub(super) fn check_has_log(&self) -> Result<()> {
        let Some(newest) = self.snapshots.files.last() else { return Ok(()) };
        let is_whole = self.has_log_home
            || !self.logs.files.is_empty()
            || expands_to(&foreign::open(&self.logs.platform, &newest.path)?, EXPORT_HEADER);
        is_whole.then_some(()).ok_or_else(|| Error::NoLog(self.place().into()))
    }

    /// A directory that has some of the files, or the one file.
    fn place(&self) -> &Path {
        let listed = if self.snapshots.files.is_empty() { &self.logs } else { &self.snapshots };
        listed.dir.as_ref().map_or_else(|| &listed.files[0].path, |(dir, _)| dir)
    }
}
