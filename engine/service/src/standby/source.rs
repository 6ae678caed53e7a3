//! What a standby asks of the store that it copies.

use std::sync::Arc;
use std::time::Duration;

use treering_format::standby::{Description, Lookup, Report};
use treering_store::Options;

use super::directory::SharedDirectory;
use super::remote::Remote;
use super::{Result, StandbyError};
use crate::admin::Target;
use crate::{Config, Place};

/// How long a source may take over anything small.
pub(super) const PATIENCE: Duration = Duration::from_secs(5);
/// A source with nothing to send says so this often.
pub(super) const HEARTBEAT: Duration = Duration::from_millis(200);

pub(super) type Pieces = crate::admin::Pieces<StandbyError>;

/// Which entries are wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Extent {
    /// Those that are known to be committed, as they come. They stop when the source changes its role.
    Committed,
    /// All that a recovery would keep. A standby may take these only once it has fenced the source.
    Recovered,
}

pub(super) trait Source: Send + Sync {
    fn describe(&self) -> Result<Description>;
    fn look_up(&self, index: u64) -> Result<Lookup>;
    /// Encoded parcels.
    fn entries(&self, from: u64, extent: Extent) -> Result<Pieces>;
    /// The file of the snapshot through entry `index`.
    fn snapshot(&self, index: u64) -> Result<Pieces>;

    /// `standby` is a number that stands for it, and for no other.
    fn report(&self, standby: u64, report: &Report) -> Result<()>;
    /// Returns once its server has been told to seal the open segment.
    fn roll(&self) -> Result<()>;
    /// Returns once its server has adopted this snapshot, of `len` bytes.
    fn hand_in(&self, standby: u64, file: Pieces, len: u64) -> Result<()>;

    /// Raises its fence. Of all who try, one succeeds.
    fn claim(&self, claim: u64) -> Result<()>;
    /// Records the last entry that the maker of `claim` has taken.
    fn cut(&self, claim: u64, cut: u64) -> Result<()>;
}

/// Touches nothing yet. `config` is the standby's.
pub(super) fn open(place: &Place, config: &Config) -> Result<Arc<dyn Source>> {
    Ok(match place.clone() {
        Place::Directory(dir) => {
            let options =
                Options { log_home: config.standby.log_home.clone(), ..config.store.clone() };
            Arc::new(SharedDirectory::new(&dir, &options))
        }
        Place::Url { host, port, is_secure } => {
            // The two of a pair may share one.
            let own = || config.admin.as_ref()?.token.clone();
            let token = config.standby.token.clone().or_else(own).ok_or(StandbyError::NoToken)?;
            Arc::new(Remote::new(Target::Port { host, port, is_secure, token }))
        }
    })
}

/// How long it may take to move a snapshot of `len` bytes, or to verify it: at least a megabyte a second.
pub(super) fn patience_for(len: u64) -> Duration {
    2 * PATIENCE + Duration::from_secs(len >> 20)
}
