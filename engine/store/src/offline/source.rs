//! The files that a tool works on.

use std::path::{Path, PathBuf};

use treering_log::disk::{Directory, Handle};

use super::foreign::Listed;
use super::zookeeper::Home;
use super::{Error, Unit};
use crate::{Dirs, Options};

/// A directory or a file that has been recognised.
pub struct Source {
    /// Where it is.
    pub path: PathBuf,
    /// What it is.
    #[doc(hidden)]
    pub kind: Kind,
    pub(super) options: Options,
    pub(super) on_stage: Box<OnStage>,
}

type OnStage = dyn Fn(&'static str, u64);

/// What a [`Source`] is.
pub enum Kind {
    /// A data directory.
    Store(Dirs),
    /// A log's own directory, with no regard for snapshots.
    Log(Directory),
    /// One segment.
    Segment(Handle),
    /// One snapshot.
    Snapshot(Handle),
    /// ZooKeeper's data directory, or one file from it.
    ZooKeeper(Home),
    /// A directory of HDFS edit logs, or one of them.
    Edits(Listed),
}

impl Source {
    /// Has `on_stage` told when a long piece of work starts: what it is, and about how many bytes
    /// it will read. That is 0 for work that writes.
    #[doc(hidden)]
    pub fn reporting(self, on_stage: impl Fn(&'static str, u64) + 'static) -> Self {
        Self { on_stage: Box::new(on_stage), ..self }
    }

    /// Says what it is, as in "this is a segment".
    #[doc(hidden)]
    pub fn describe(&self) -> &'static str {
        match &self.kind {
            Kind::Store(_) if self.is_backup().unwrap_or(false) => "a part of a treering backup",
            Kind::Store(_) => "a treering data directory",
            Kind::Log(_) => "a treering log",
            Kind::Segment(_) => "a treering segment",
            Kind::Snapshot(_) => "a treering snapshot",
            Kind::ZooKeeper(_) if self.is_snapshot() => "a ZooKeeper snapshot",
            Kind::ZooKeeper(home) if home.snapshots.files.is_empty() => "a ZooKeeper log",
            Kind::ZooKeeper(_) => "a ZooKeeper data directory",
            Kind::Edits(_) => "an HDFS edit log",
        }
    }

    /// Whether it is one snapshot, and so has nodes but no transactions.
    #[doc(hidden)]
    pub fn is_snapshot(&self) -> bool {
        match &self.kind {
            Kind::ZooKeeper(home) => home.is_one_snapshot(),
            kind => matches!(kind, Kind::Snapshot(_)),
        }
    }

    /// Whether it is a directory with a log and snapshots, ours or ZooKeeper's.
    #[doc(hidden)]
    pub fn is_data_directory(&self) -> bool {
        match &self.kind {
            Kind::ZooKeeper(home) => home.logs.dir.is_some(),
            kind => matches!(kind, Kind::Store(_)),
        }
    }

    /// What its transactions are numbered in.
    #[doc(hidden)]
    pub fn unit(&self) -> Unit {
        if let Kind::Edits(_) = self.kind { Unit::Txid } else { Unit::Zxid }
    }

    /// The error for a source that is not what is `needed`.
    #[doc(hidden)]
    pub fn is_not(&self, needed: &'static str) -> Error {
        Error::WrongKind { path: self.path.clone(), is: self.describe(), needed }
    }

    pub(super) fn stage(&self, name: &'static str, bytes: u64) {
        (self.on_stage)(name, bytes);
    }

    /// 0 for a file that has gone.
    pub(super) fn size_of(&self, file: &Path) -> u64 {
        super::foreign::open(&self.options.log.platform, file)
            .map_or(0, |file| file.size().unwrap_or(0))
    }
}
