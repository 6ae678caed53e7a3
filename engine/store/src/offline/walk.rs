//! Reads a log of any kind from end to end, going on past damage.

use std::ops::RangeInclusive;
use std::path::PathBuf;

use treering_format::foreign::hdfs::Edit;
use treering_format::tree::{Action, Txn};
use treering_log::{Identity, LogState, Scanned};

use super::hdfs::Hdfs;
use super::{Error, Fault, Kind, Source, foreign, segments};

/// How a log is to be read.
#[derive(Clone, Debug)]
pub struct Walk {
    /// The zxids or txids that are wanted. Damage that costs none of them is passed over.
    pub(super) range: RangeInclusive<u64>,
    /// Whether to report what each transaction did, and not only check its checksum.
    pub(super) decodes: bool,
    /// Whether to wait for more at the end.
    pub(super) follows: bool,
    /// In our own log, an entry before which nothing is wanted.
    pub(super) first_entry: u64,
}

impl Walk {
    /// Every transaction, and what it did.
    pub const ALL: Self =
        Self { range: 0..=u64::MAX, decodes: true, follows: false, first_entry: 0 };

    /// Every transaction, and nothing that costs more than its checksum.
    pub(super) const CHECKSUMS: Self = Self { decodes: false, ..Self::ALL };

    /// Only the transactions in `range`.
    pub fn within(self, range: RangeInclusive<u64>) -> Self {
        Self { range, ..self }
    }

    /// Waits for more at the end, if `follows` is set.
    pub fn following(self, follows: bool) -> Self {
        Self { follows, ..self }
    }

    pub(super) fn cares_about(&self, fault: &Fault) -> bool {
        fault.lost.is_none_or(|lost| {
            lost.last.is_none_or(|last| last >= *self.range.start())
                && lost.first.is_none_or(|first| first <= *self.range.end())
        }) && fault.last_entry().is_none_or(|last| last >= self.first_entry)
    }
}

/// What is met on the way through a log.
pub enum Step<'a> {
    /// An entry of our own log starts, whose transactions are reported next.
    Entry(&'a [u8]),
    /// A transaction of a tree starts.
    Transaction {
        /// Its zxid, time and session.
        txn: Txn,
        /// In our own log, the index of its entry and all of its bytes.
        stored: Option<(u64, &'a [u8])>,
    },
    /// Something that the last transaction did.
    Change(Change<'a>),
    /// The digest that ZooKeeper logged for its tree after the last transaction.
    Digest(u64),
    /// An operation of HDFS whose fields decode, and its time if it has one.
    Edit(Edit<'a>, Option<u64>),
    /// A record of our own log that holds no transactions of a tree.
    Record(Scanned<'a>),
    /// Damage. The walk goes on after it.
    Fault(Box<Fault>),
    /// A running server has purged some of the log before it could be read.
    Overtaken,
    /// The log is being followed, and has nothing more for now.
    Idle,
}

/// One thing that a transaction did. Every transaction has at least one.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// The transaction.
    pub txn: Txn,
    /// In our own log, the index of its entry.
    pub index: Option<u64>,
    /// In ZooKeeper's, the client's number for the request and the name of its type.
    pub request: Option<(i32, &'static str)>,
    /// What was done.
    pub action: Action<'a>,
}

/// A transaction's place in history.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// Its zxid or txid.
    pub number: u64,
    /// When it was decided, in milliseconds since 1970. HDFS does not always say.
    pub time: Option<u64>,
}

/// What one file of a log was found to hold.
#[derive(Clone, Debug, Default)]
pub struct LogFile {
    /// Where it is.
    pub path: PathBuf,
    /// Its size, with any padding.
    pub bytes: u64,
    /// How many transactions were read from it, or entries if it is not a tree's.
    pub count: u64,
    /// The first and the last of those.
    pub span: Option<(Stamp, Stamp)>,
    /// Where a write that never finished starts.
    pub torn_at: Option<u64>,
}

impl LogFile {
    #[inline]
    pub(super) fn note(&mut self, stamp: Stamp) {
        self.count += 1;
        self.span = Some((self.span.map_or(stamp, |(first, _)| first), stamp));
    }
}

/// What a whole walk found, apart from damage.
#[derive(Clone, Debug, Default)]
pub struct Walked {
    /// The files that were read, oldest first.
    pub files: Vec<LogFile>,
    /// The store that our own log belongs to.
    pub identity: Option<Identity>,
    /// What our own log's records add up to, if its end was reached.
    pub end: Option<LogState>,
}

impl Walked {
    /// The transaction with the highest number.
    pub fn newest(&self) -> Option<Stamp> {
        self.files.iter().filter_map(|file| Some(file.span?.1)).max_by_key(|stamp| stamp.number)
    }
}

impl Source {
    /// Reports everything in the log to `visit`, until that fails. It streams, in little memory.
    #[doc(hidden)]
    pub fn walk<E: From<Error>>(
        &self,
        walk: &Walk,
        visit: impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<Walked, E> {
        self.stage("reading the log", self.log_bytes());
        match &self.kind {
            Kind::Store(crate::Dirs { log, .. }) | Kind::Log(log) if walk.follows => {
                segments::follow(log, walk, visit)
            }
            Kind::Store(crate::Dirs { log, .. }) | Kind::Log(log) => {
                segments::walk(log, walk, visit)
            }
            _ if walk.follows && (self.is_snapshot() || matches!(self.kind, Kind::Segment(_))) => {
                Err(self.is_not("a directory to follow").into())
            }
            Kind::Segment(file) => segments::walk_file(file, walk, visit),
            Kind::Snapshot(_) => Ok(Walked::default()),
            Kind::ZooKeeper(home) => home.walk(walk, visit),
            Kind::Edits(edits) => foreign::walk(&Hdfs, edits, walk, visit),
        }
    }

    /// The size of the log's files.
    #[doc(hidden)]
    pub fn log_bytes(&self) -> u64 {
        let paths = match &self.kind {
            Kind::Store(crate::Dirs { log, .. }) | Kind::Log(log) => segments::paths(log),
            Kind::Segment(file) => vec![file.path.clone()],
            Kind::Snapshot(_) => Vec::new(),
            Kind::ZooKeeper(home) => home.logs.paths(),
            Kind::Edits(edits) => edits.paths(),
        };
        paths.iter().map(|path| self.size_of(path)).sum()
    }
}
