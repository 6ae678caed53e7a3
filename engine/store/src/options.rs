//! A store's settings.

use std::path::{Path, PathBuf};
use std::time::Duration;

use treering_format::names::{LOG_DIR, SNAPSHOT_DIR};
use treering_log::disk::Directory;
use treering_log::{Platform, Result};

/// How a store is kept. A snapshot starts as soon as any of its three triggers is reached.
#[derive(Clone)]
pub struct Options {
    /// The log's settings. Its `contents` are the state machine's, whatever is given here.
    pub log: treering_log::Options,
    /// A second directory to keep `log/` in, such as one on a device of its own.
    pub log_home: Option<PathBuf>,
    /// How much is logged between snapshots; the default is 128 MiB. For a larger state it is
    /// the size of the last snapshot, so that snapshots are a bounded share of the work.
    pub snapshot_bytes: u64,
    /// How many transactions there are between snapshots at most. The default is no limit.
    pub snapshot_transactions: u64,
    /// How long a change waits for a snapshot at most. The default is an hour.
    pub snapshot_age: Duration,
    /// How many sound snapshots are kept, with the log from the oldest on; at least 2, and by
    /// default 3. `None` turns purging off.
    pub keep_snapshots: Option<usize>,
    /// The size of a snapshot's slices, which bounds the pause for each. The default is 256 KiB.
    pub slice_bytes: usize,
    /// How often the sealed segments and the snapshots are read back. The default is every six hours.
    pub scrub_interval: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            log: treering_log::Options::default(),
            log_home: None,
            snapshot_bytes: 128 << 20,
            snapshot_transactions: u64::MAX,
            snapshot_age: Duration::from_secs(3600),
            keep_snapshots: Some(3),
            slice_bytes: 256 << 10,
            scrub_interval: Duration::from_secs(6 * 3600),
        }
    }
}

impl Options {
    /// Where the store in the data directory `dir` keeps its files.
    #[doc(hidden)]
    pub fn dirs(&self, dir: impl AsRef<Path>) -> Dirs {
        let (dir, platform) = (dir.as_ref(), &self.log.platform);
        Dirs {
            log: platform.directory(self.log_home.as_deref().unwrap_or(dir).join(LOG_DIR)),
            snapshots: platform.directory(dir.join(SNAPSHOT_DIR)),
        }
    }
}

/// The two directories of a store.
#[derive(Clone)]
pub struct Dirs {
    /// The segments.
    pub log: Directory,
    /// The snapshots.
    pub snapshots: Directory,
}

impl Dirs {
    /// Whether there is any segment or snapshot.
    pub fn has_data(&self) -> Result<bool> {
        Ok([self.log.list()?, self.snapshots.list()?].concat().iter().any(|name| name.holds_data()))
    }

    /// The two of a store in a directory called `name` beside each of these.
    pub fn beside(&self, platform: &Platform, name: &str) -> Self {
        let beside =
            |dir: &Directory, own| platform.directory(dir.path().with_file_name(name).join(own));
        Self { log: beside(&self.log, LOG_DIR), snapshots: beside(&self.snapshots, SNAPSHOT_DIR) }
    }

    /// Moves a store that is not open out of the way, to [`beside`](Self::beside). The tools can read it there.
    pub fn set_aside(&self, platform: &Platform, name: &str) -> Result<()> {
        let aside = self.beside(platform, name);
        for (dir, aside) in [(&self.log, aside.log), (&self.snapshots, aside.snapshots)] {
            if !dir.list()?.is_empty() {
                let _lock = dir.lock()?;
                dir.move_data_to(&aside)?;
            }
        }
        Ok(())
    }

    /// Removes the segments and the snapshots of a store that is not open.
    pub fn remove_data(&self) -> Result<()> {
        for dir in [&self.log, &self.snapshots] {
            let names: Vec<_> = dir.list()?.into_iter().filter(|name| name.holds_data()).collect();
            if !names.is_empty() {
                let _lock = dir.lock()?;
                names.into_iter().try_for_each(|name| dir.remove(name))?;
                dir.sync()?;
            }
        }
        Ok(())
    }
}
