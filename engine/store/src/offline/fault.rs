//! Damage: where it is, what it is, and which transactions it costs.

use std::fmt;
use std::path::{Path, PathBuf};

use treering_format::Malformed;
use treering_log::{Damage, Error as LogError};

use crate::Error as StoreError;

/// One piece of damage.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The file or directory concerned.
    pub file: PathBuf,
    /// Where in it, if that can be said.
    pub offset: Option<u64>,
    /// What is wrong.
    pub(super) flaw: Flaw,
    /// The transactions that cannot be read because of it, if there are any.
    pub lost: Option<Span>,
}

/// What is wrong.
#[derive(Clone, Debug, thiserror::Error)]
pub(super) enum Flaw {
    /// What the engine's readers found, which names its own place.
    #[error("{}", .0.brief())]
    Store(StoreError),
    /// The bytes there do not decode.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The log skips some transactions.
    #[error("the log before this point is missing")]
    Gap,
    /// The log starts too late for the snapshots that can be read.
    #[error(
        "the log starts here, and no sound snapshot covers what came before. If this is a \
         dataLogDir, name the dataDir, and this with --data-log-dir"
    )]
    NoSnapshot,
    /// The log repeats numbers.
    #[error("the log goes back from {0} to {1}")]
    Overlap(String, String),
    /// A file's contents are not what its name says.
    #[error("it starts at {0}, so it is a stray from another history, and was passed over")]
    Stray(String),
    /// A finished file holds less than its name says.
    #[error("the file ends before the last transaction in its name")]
    CutShort,
    /// A snapshot shows changes that the log lacks.
    #[error("the snapshot shows changes up to zxid {0:#x}, and the log ends before that")]
    AheadOfLog(u64),
    /// The replayed tree is not the one that ZooKeeper had.
    #[error(
        "the tree at zxid {0:#x} does not have the digest that ZooKeeper logged, \
         so transactions are missing or are from another history"
    )]
    Digest(u64),
    /// A snapshot is not what the one before it and the log come to.
    #[error(
        "the snapshot before it and the log give another tree at zxid {zxid:#x}, \
         with {count} differences; the first is at {first}"
    )]
    Disagreement { zxid: u64, count: u64, first: String },
}

impl Fault {
    pub(super) fn new(file: &Path, offset: Option<u64>, flaw: impl Into<Flaw>) -> Self {
        Self { file: file.into(), offset, flaw: flaw.into(), lost: None }
    }

    pub(super) fn losing(self, unit: Unit, first: Option<u64>, last: Option<u64>) -> Self {
        Self { lost: Some(Span { unit, first, last }), ..self }
    }

    /// Describes one of the engine's errors, if that is damage.
    pub(super) fn in_store(error: &StoreError) -> Option<Self> {
        let at = |file: &Path, offset| Self::new(file, offset, Flaw::Store(error.clone()));
        if let Some(damage) = damage_in(error) {
            let fault = at(&damage.file, damage.fault.map(|(offset, _)| offset));
            return Some(match error {
                StoreError::Unreadable { zxids, .. } => {
                    fault.losing(Unit::Zxid, zxids.first, zxids.last)
                }
                _ if damage.first.or(damage.last).is_some() => fault.losing(Unit::Zxid, None, None),
                _ => fault,
            });
        }
        match error {
            StoreError::Gap { snapshots: dir, .. } | StoreError::LogBehind { log: dir, .. } => {
                Some(at(dir, None).losing(Unit::Zxid, None, None))
            }
            StoreError::OtherStore(file) => Some(at(file, None)),
            _ => None,
        }
    }

    /// The last entry of our own log that is affected, where that is known.
    pub(super) fn last_entry(&self) -> Option<u64> {
        if let Flaw::Store(error) = &self.flaw { damage_in(error)?.last } else { None }
    }
}

fn damage_in(error: &StoreError) -> Option<&Damage> {
    match error {
        StoreError::Log(LogError::Damaged(damage))
        | StoreError::Unreadable { cause: LogError::Damaged(damage), .. } => Some(damage),
        _ => None,
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Flaw::Store(_) = self.flaw {
            return self.flaw.fmt(f);
        }
        write!(f, "{}", self.file.display())?;
        self.offset.map_or(Ok(()), |offset| write!(f, ", byte {offset}"))?;
        write!(f, ": {}", self.flaw)?;
        self.lost.map_or(Ok(()), |lost| write!(f, ": {lost} cannot be read"))
    }
}

/// What a log's transactions are numbered in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Zxids, which are written in hex.
    Zxid,
    /// The txids of HDFS, which are written in decimal.
    Txid,
}

impl Unit {
    /// What one is called.
    pub fn name(self) -> &'static str {
        match self {
            Self::Zxid => "zxid",
            Self::Txid => "txid",
        }
    }

    /// A number as its users write it.
    pub fn spell(self, number: u64) -> String {
        match self {
            Self::Zxid => format!("{number:#x}"),
            Self::Txid => number.to_string(),
        }
    }
}

/// A range of transactions. An end is `None` if nothing beyond it can be read to tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub struct Span {
    pub unit: Unit,
    pub first: Option<u64>,
    pub last: Option<u64>,
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, spell) = (self.unit.name(), |number| self.unit.spell(number));
        match (self.first, self.last) {
            (Some(first), Some(last)) if last < first => {
                write!(f, "the log after {name} {}", spell(last))
            }
            (Some(first), Some(last)) => write!(f, "{name}s {} to {}", spell(first), spell(last)),
            (Some(first), None) => write!(f, "{name}s from {} on", spell(first)),
            (None, Some(last)) => write!(f, "{name}s up to {}", spell(last)),
            (None, None) => write!(f, "some {name}s"),
        }
    }
}
