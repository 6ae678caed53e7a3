//! A data directory that is, or may become, a copy of another.

use treering_format::names::FileName;
use treering_format::standby::{Fence, Promotion};
use treering_store::log::disk::{Directory, Lock};
use treering_store::log::{Error as LogError, Identity};
use treering_store::offline::{Restored, Source as Files, backup};
use treering_store::snapshot::Incoming;
use treering_store::tree::Keeper;
use treering_store::{Options, Result};

use super::directory::SharedDirectory;
use crate::{Config, Place};

/// Where the files go that a copy gives up and that may be worth a look. Only the last are kept.
const ASIDE: &str = "aside";

pub(super) struct Home {
    pub config: Config,
    dir: Directory,
    pub own: SharedDirectory,
    is_damaged: bool,
    _lock: Lock,
}

impl Home {
    pub fn lock(config: &Config) -> Result<Self> {
        backup::refuse(&config.data_dir, &config.store.log.platform)?;
        let dir = config.store.log.platform.directory(&config.data_dir);
        dir.create()?;
        let (own, lock) = (SharedDirectory::new(&config.data_dir, &config.store), dir.lock()?);
        Ok(Self { config: config.clone(), dir, own, is_damaged: false, _lock: lock })
    }

    fn options(&self) -> Options {
        let mut options = self.config.store.clone();
        options.log.ignores_fence = true;
        options
    }

    /// Opens its store to follow, if it has one. A copy that is damaged has none.
    pub fn open(&mut self) -> Result<Option<Keeper>> {
        if !self.own.dirs.has_data()? {
            return Ok(None);
        }
        match Keeper::open(&self.config.data_dir, self.options(), self.config.timing.clone()) {
            Ok(mut keeper) => {
                keeper.follow();
                Ok(Some(keeper))
            }
            Err(error) if error.is_damage() && self.own.fence()?.is_some() => {
                tracing::error!("{}. It will start again from its source", error.brief());
                self.is_damaged = true;
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The number with which it has begun to take over from its source.
    pub fn claim(&self) -> Result<Option<u64>> {
        Ok(if let Some(Fence::Standby { claim, .. }) = self.own.fence()? { claim } else { None })
    }

    /// Records that it is a copy of `identity`, and any new `claim`.
    pub fn become_copy(&self, identity: Identity, claim: Option<u64>) -> Result<()> {
        let (log, fence) =
            (&self.own.dirs.log, Fence::Standby { identity, claim: claim.or(self.claim()?) });
        if self.own.fence()? != Some(fence) {
            self.forget_promotion()?;
            log.create()?;
            log.write(FileName::Fence, &fence.encode())?;
        }
        // It may have been written and not synced, by a run that was killed.
        log.sync()?;
        Ok(log.sync_ancestors()?)
    }

    /// Gives up its store, which must be closed, for one that has only `snapshot`.
    pub fn start_over(&mut self, snapshot: Incoming) -> Result<()> {
        let (dirs, platform) = (&self.own.dirs, &self.config.store.log.platform);
        let is_merely_old =
            matches!(self.own.fence()?, Some(Fence::Standby { .. })) && !self.is_damaged;
        if is_merely_old {
            dirs.remove_data()?;
        } else if self.own.dirs.has_data()? {
            dirs.beside(platform, ASIDE).remove_data()?;
            dirs.set_aside(platform, ASIDE)?;
            let aside = self.dir.path().join(ASIDE);
            tracing::warn!("the files that were here are now in {}", aside.display());
        }
        self.is_damaged = false;
        self.become_copy(snapshot.check()?.identity(), None)?;
        snapshot.found(&self.own.dirs, &self.options())
    }

    /// The record of its taking over from `source`, unless it has been fenced or emptied since.
    pub fn promotion_over(&self, source: &Place) -> Result<Option<Promotion>> {
        let record = self.dir.read(FileName::Promotion)?.map(|record| Promotion::decode(&record));
        let malformed =
            |cause| LogError::malformed(&self.dir.path_of(FileName::Promotion), 0, cause);
        let record = record.transpose().map_err(malformed)?;
        if record.is_some() && (self.own.fence()?.is_some() || !self.own.dirs.has_data()?) {
            self.forget_promotion()?;
            return Ok(None);
        }
        Ok(record.filter(|record| record.source == source.to_string()))
    }

    pub fn record_promotion(&self, source: &Place, is_active: bool) -> Result<()> {
        let record = Promotion { source: source.to_string(), is_active };
        Ok(self.dir.write(FileName::Promotion, &record.encode())?)
    }

    fn forget_promotion(&self) -> Result<()> {
        self.dir.remove(FileName::Promotion)?;
        Ok(self.dir.sync()?)
    }

    /// All that it has copied must be durable, and its source fenced.
    pub fn lift_fence(&self) -> Result<()> {
        self.own.dirs.log.remove(FileName::Fence)?;
        Ok(self.own.dirs.log.sync()?)
    }

    /// Makes its store, which must be closed, the active of a new history.
    pub fn break_away(&self) -> Result<Restored, treering_store::offline::Error> {
        let files = Files::open(&self.config.data_dir, self.config.store.clone())?;
        Ok(files.break_with_history()?.0)
    }
}
