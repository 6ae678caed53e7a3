//! Reads the logs of ZooKeeper and HDFS, which are alike: files of numbered records, each named
//! after its first.

mod chain;
mod records;
mod window;

use std::ffi::OsString;
use std::io::ErrorKind::{NotADirectory, NotFound};
use std::path::{Path, PathBuf};

use treering_log::disk::{Access, Handle};
use treering_log::{Error as LogError, Platform};

pub(super) use chain::{Dialect, walk};
pub(super) use window::{Sequential, Window};

use super::Result;

/// The first number in a file's name, and the last if the name has that too.
type Numbers = (u64, Option<u64>);
type ParseName = fn(&str) -> Option<Numbers>;

/// Some of another program's files, oldest first.
#[derive(Clone)]
pub struct Listed {
    pub(super) platform: Platform,
    /// Where newer ones will appear, and how they are named. `None` for a file that was named alone.
    pub(super) dir: Option<(PathBuf, ParseName)>,
    pub(super) files: Vec<Named>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Named {
    /// 0 if the name does not say.
    pub first: u64,
    pub last: Option<u64>,
    pub path: PathBuf,
}

impl Listed {
    /// The files in `dir` whose names `parse` takes. A directory that does not exist has none.
    pub(super) fn directory(platform: &Platform, dir: &Path, parse: ParseName) -> Result<Self> {
        let names = list(platform, dir)?.unwrap_or_default();
        let named = |name: OsString| {
            let (first, last) = parse(name.to_str()?)?;
            Some(Named { first, last, path: dir.join(name) })
        };
        let mut files: Vec<Named> = names.into_iter().filter_map(named).collect();
        files.sort();
        Ok(Self { platform: platform.clone(), dir: Some((dir.into(), parse)), files })
    }

    pub(super) fn one(platform: &Platform, path: &Path, numbers: Option<Numbers>) -> Self {
        let (first, last) = numbers.unwrap_or_default();
        Self { files: vec![Named { first, last, path: path.into() }], ..Self::none(platform) }
    }

    pub(super) fn none(platform: &Platform) -> Self {
        Self { platform: platform.clone(), dir: None, files: Vec::new() }
    }

    /// The files as they are now.
    pub(super) fn refreshed(&self) -> Result<Self> {
        match &self.dir {
            Some((dir, parse)) => Self::directory(&self.platform, dir, *parse),
            None => Ok(self.clone()),
        }
    }

    /// The oldest file that is not `early`.
    fn first_past(&self, early: impl FnMut(&Named) -> bool) -> Option<&Named> {
        self.files.get(self.files.partition_point(early))
    }

    pub(super) fn paths(&self) -> Vec<PathBuf> {
        self.files.iter().map(|file| file.path.clone()).collect()
    }
}

pub(super) fn open(platform: &Platform, path: &Path) -> Result<Handle> {
    Ok(Handle::open(&*platform.disk, path.into(), Access::Read)?)
}

pub(super) fn is_directory(platform: &Platform, path: &Path) -> Result<bool> {
    Ok(list(platform, path)?.is_some())
}

/// The names in `dir`, or `None` if no directory is there.
pub(super) fn list(platform: &Platform, dir: &Path) -> Result<Option<Vec<OsString>>> {
    match platform.disk.list(dir) {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
        names => Ok(Some(names.map_err(LogError::io("list", dir))?)),
    }
}
