//! A copy that keeps its past, and holds no tree.
//!
//! Invariant: an entry is added to a part only if the source has the part's last one too. Where it
//! does not, a new part begins, and the old one stays as it is until it expires.
//!
//! | file | job |
//! |---|---|
//! | `run` | checks the source, and fetches from it |
//! | `vault`, `open_part` | the directory, and the part that grows |
//! | `retention` | which snapshots are taken, and what expires |

mod error;
mod open_part;
mod retention;
mod run;
mod vault;

use std::ops::RangeInclusive;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

pub use error::BackupError;
use run::Run;
use vault::Vault;

use super::source;
use crate::{Config, Place};

type Result<T, E = BackupError> = std::result::Result<T, E>;

/// How far back every point of a backup stays restorable. `None` is for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Keep(pub Option<Duration>);

impl Keep {
    /// What a new backup keeps unless it is told otherwise: a week.
    pub const USUAL: Self = Self(Some(Duration::from_secs(7 * 24 * 3600)));
}

/// What a run of [`back_up`] has added.
#[derive(Clone, Debug, Default)]
pub struct BackedUp {
    /// How many transactions.
    pub transactions: u64,
    /// How many snapshots.
    pub snapshots: u64,
    /// The size of both.
    pub bytes: u64,
    /// The entries that a cluster member had when the run began, but did not come to know as
    /// committed. They were left out, and may have been acknowledged.
    pub left_out: Option<RangeInclusive<u64>>,
}

/// Brings the backup in the data directory of `config` up to date with the store at `from`, which
/// is reached as a standby with `config` would. What is older than `keep` is removed. Without that,
/// the backup keeps as much as it was last told to.
///
/// With a flag to `follow_until`, it goes on until that is set, and waits for a source that is away.
/// Without, it returns once it has all that the source had when it was called.
pub fn back_up(
    from: &Place,
    config: &Config,
    keep: Option<Keep>,
    follow_until: Option<&AtomicBool>,
) -> Result<BackedUp> {
    let source = source::open(from, config)?;
    if follow_until.is_none() {
        // A slip of the finger leaves no directory behind.
        source.describe()?;
    }
    let run = Run::new(source, Vault::lock(&config.data_dir, &config.store, keep)?)?;
    match follow_until {
        Some(is_stopped) => run.follow(from, is_stopped),
        None => run.catch_up(),
    }
}
