//! One run of a backup: checks its source, and has a [`Follower`] fetch what it lacks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::sleep;
use std::time::{Duration, Instant};

use treering_format::Malformed;
use treering_format::backup::Break;
use treering_format::standby::{Description, Fence, Parcel};
use treering_format::tree::CONTENTS;
use treering_store::log::{Identity, Scanner};
use treering_store::offline::backup::Part;

use super::open_part::OpenPart;
use super::vault::Vault;
use super::{BackedUp, BackupError, Result, retention};
use crate::complaints::Complaints;
use crate::standby::directory::SharedDirectory;
use crate::standby::follower::{Delivery, Follower};
use crate::standby::source::{Extent, PATIENCE, Source};
use crate::{Place, StandbyError};

const RETRY: Duration = Duration::from_millis(250);
/// The pause doubles up to this while snapshots are fetched in vain.
const COSTLY_RETRY: Duration = Duration::from_secs(30);
/// A source may purge or restart under a run that does not follow it.
const ATTEMPTS: usize = 4;
/// A server that has not vouched for its last batch by now has stalled, or is dead.
const VOUCHER_PATIENCE: Duration = Duration::from_millis(500);
/// How often a source that is followed is asked for its snapshots.
const CHORE_INTERVAL: Duration = Duration::from_secs(2);
/// How often a failed snapshot is tried again, and the past expires.
const SLOW_INTERVAL: Duration = Duration::from_secs(60);

static NEVER: AtomicBool = AtomicBool::new(false);

pub(super) struct Run<'a> {
    source: Arc<dyn Source>,
    /// `None` while there is no part, or the newest is damaged.
    open: Option<OpenPart>,
    vault: Vault,
    is_stopped: &'a AtomicBool,
    /// How long to wait after the next failure.
    pause: Duration,
    next_chores: Instant,
    next_snapshot: Instant,
    next_expiry: Instant,
    added: BackedUp,
}

impl<'a> Run<'a> {
    pub fn new(source: Arc<dyn Source>, vault: Vault) -> Result<Self> {
        let open = match vault.parts()?.pop().map(|part| OpenPart::open(part, &vault.options)) {
            Some(Err(error)) if error.is_damage() => {
                tracing::error!(
                    "the backup's newest part is damaged, and is left as it is: {error}"
                );
                None
            }
            opened => opened.transpose()?,
        };
        let now = Instant::now();
        let mut run = Self {
            source,
            open,
            vault,
            is_stopped: &NEVER,
            pause: RETRY,
            next_chores: now + CHORE_INTERVAL,
            next_snapshot: now,
            next_expiry: now,
            added: BackedUp::default(),
        };
        // The disk may have no room for more until then.
        run.expire().map(|()| run)
    }

    /// Fetches all that the source has now.
    pub fn catch_up(mut self) -> Result<BackedUp> {
        let mut attempts = 1..;
        while let Err(error) = self.fetch_everything() {
            if error.is_final() || attempts.next() == Some(ATTEMPTS) {
                return Err(error);
            }
            self.wait();
        }
        self.do_chores().map(|()| self.added)
    }

    pub fn follow(mut self, from: &Place, is_stopped: &'a AtomicBool) -> Result<BackedUp> {
        self.is_stopped = is_stopped;
        let mut complaints = Complaints::default();
        while !is_stopped.load(Relaxed) {
            let followed = self.approach().and_then(|_| {
                let next = self.open()?.last + 1;
                let mut is_announced = false;
                self.fetch(Extent::Committed, |_| {
                    if !std::mem::replace(&mut is_announced, true) {
                        tracing::info!("following {from} from entry {next}");
                        complaints.forget();
                    }
                    false
                })
            });
            match followed {
                Err(error) if error.is_final() => return Err(error),
                Err(error) if !is_stopped.load(Relaxed) => {
                    complaints.make(format!("waiting for {from}: {error}"), Instant::now());
                    self.wait();
                }
                _ => {}
            }
        }
        Ok(self.added)
    }

    fn wait(&self) {
        let until = Instant::now() + self.pause;
        while Instant::now() < until && !self.is_stopped.load(Relaxed) {
            sleep(RETRY);
        }
    }

    fn fetch_everything(&mut self) -> Result<()> {
        let is_member = self.approach()?.replicated;
        self.fetch(Extent::Committed, |parcel| parcel.is_all)?;

        // The last writes are acknowledged before the log says that they are committed.
        let (next, mut end) = (self.open()?.last + 1, 0);
        self.follower(|_| Ok(()))?.fetch(Extent::Recovered, |parcel| {
            end = parcel.end();
            parcel.is_all
        })?;
        if end > next {
            let deadline = Instant::now() + if is_member { PATIENCE } else { VOUCHER_PATIENCE };
            self.fetch(Extent::Committed, |parcel| {
                parcel.end() >= end || (parcel.is_all && Instant::now() > deadline)
            })?;
        }
        let next = self.open()?.last + 1;
        if end > next && is_member {
            self.added.left_out = Some(next..=end - 1);
        } else if end > next {
            // A restart keeps them, and so does a standby that has yet to take over.
            self.describe()?;
            self.fetch(Extent::Recovered, |parcel| parcel.is_all || parcel.end() >= end)?;
        }
        Ok(())
    }

    fn describe(&self) -> Result<Description> {
        let found = self.source.describe()?;
        match (found.fence, found.identity.contents) {
            (Some(Fence::Deposed { .. }), _) => Err(BackupError::Deposed),
            (_, CONTENTS) => Ok(found),
            (_, other) => Err(BackupError::NotATree(other)),
        }
    }

    /// Makes sure that the open part is the beginning of what the source has, and says whose that is.
    fn approach(&mut self) -> Result<Identity> {
        let (found, parts) = (self.describe()?, self.vault.parts()?);
        let mut headers =
            parts.iter().filter_map(|part| Scanner::newest_header(&part.dirs.log).ok()?);
        headers.try_for_each(|own| match own.identity.store == found.identity.store {
            true if own.salt == found.salt => Err(BackupError::Itself),
            true => Ok(()),
            false => Err(BackupError::OtherStore(self.vault.path().into())),
        })?;
        let is_its = |part: &Part| {
            Scanner::newest_header(&part.dirs.log)
                .is_ok_and(|own| own.is_some_and(|own| own.identity == found.identity))
        };
        let is_superseded = self.open.as_ref().is_some_and(|open| open.identity != found.identity);
        if is_superseded && parts.iter().any(is_its) {
            return Err(BackupError::Superseded);
        }
        let after = match &self.open {
            None => parts.last().map(|_| Break::Damaged),
            Some(open) if open.identity != found.identity => Some(Break::OtherHistory),
            Some(_) => match self.find_break(&found)? {
                None => {
                    self.pause = RETRY;
                    return Ok(found.identity);
                }
                cause => cause,
            },
        };
        self.begin_part(&found, after).map(|()| found.identity)
    }

    fn find_break(&mut self, found: &Description) -> Result<Option<Break>> {
        let last = self.open()?.last;
        let mut verdict = self.follower(|_| Ok(()))?.can_go_on();
        // A standby or a member may be behind, and a member may have an entry that it will withdraw.
        let is_copy = found.fence.is_some() || found.identity.replicated;
        if is_copy && matches!(verdict, Err(StandbyError::Diverged(_))) {
            let first = self.source.entries(last, Extent::Committed)?.next();
            let first = first.ok_or(StandbyError::from(Malformed::Truncated))??;
            if Parcel::decode(&first).map_err(StandbyError::from)?.entries.is_empty() {
                return Err(BackupError::Behind(last));
            }
            verdict = self.follower(|_| Ok(()))?.can_go_on();
        }
        match verdict {
            Ok(can_go_on) => Ok((!can_go_on).then_some(Break::Purged)),
            Err(StandbyError::Diverged(_)) => Ok(Some(Break::Diverged)),
            Err(error) => Err(error.into()),
        }
    }

    fn begin_part(&mut self, found: &Description, after: Option<Break>) -> Result<()> {
        self.pause = COSTLY_RETRY.min(2 * self.pause);
        let mut fetched = None;
        let take = |delivery| {
            if let Delivery::Snapshot(file) = delivery {
                fetched = Some(file);
            }
            heed(self.is_stopped)
        };
        self.follower_for((self.vault.make_room()?, None), take).start_over(found)?;
        let part = self.vault.add_part(fetched.ok_or(BackupError::NoStore)?, after)?;
        if let Some(cause) = after {
            tracing::warn!("the backup has a gap before {}: {cause}", part.path.display());
        }
        (self.open, self.pause) = (Some(OpenPart::open(part, &self.vault.options)?), RETRY);
        self.count_snapshot()
    }

    /// Appends entries until a parcel `is_last`. However that ends, those that came are durable.
    fn fetch(&mut self, extent: Extent, is_last: impl FnMut(&Parcel<'_>) -> bool) -> Result<()> {
        let (source, open) = (self.source.clone(), self.open()?);
        let (copy, mut failure) = ((open.own.clone(), Some(open.last)), None);
        let take = |delivery| {
            let Delivery::Entries(parcel) = delivery else { return Ok(()) };
            self.append(&parcel).map_err(|error| {
                failure = Some(error);
                StandbyError::Stopping
            })
        };
        let fetched = Follower::new(copy, source, take).taking_members().fetch(extent, is_last);
        let synced = self.open()?.sync();
        match failure {
            Some(error) if error.is_final() => Err(error),
            Some(error) => synced.and(Err(error)),
            None => synced.and(fetched.map_err(Into::into)),
        }
    }

    fn append(&mut self, parcel: &[u8]) -> Result<()> {
        let (transactions, bytes) = self.open()?.append(parcel)?;
        self.added.transactions += transactions;
        self.added.bytes += bytes;
        heed(self.is_stopped)?;
        if self.next_chores <= Instant::now() { self.do_chores() } else { Ok(()) }
    }

    fn do_chores(&mut self) -> Result<()> {
        self.open()?.sync()?;
        if self.next_snapshot <= Instant::now()
            && let Err(error) = self.take_snapshot()
        {
            // The log has all that the snapshot has.
            if matches!(error, BackupError::Own(_)) && !error.is_damage() {
                return Err(error);
            }
            heed(self.is_stopped)?;
            tracing::warn!("going on without the server's newest snapshot: {error}");
            self.next_snapshot = Instant::now() + SLOW_INTERVAL;
        }
        if self.next_expiry <= Instant::now() {
            self.expire()?;
        }
        self.next_chores = Instant::now() + CHORE_INTERVAL;
        Ok(())
    }

    fn expire(&mut self) -> Result<()> {
        self.next_expiry = Instant::now() + SLOW_INTERVAL;
        match (self.vault.keep, &mut self.open) {
            (Some(keep), Some(open)) => retention::expire(&self.vault, open, keep),
            _ => Ok(()),
        }
    }

    fn take_snapshot(&mut self) -> Result<()> {
        let (mut snapshots, keep) =
            (self.source.describe()?.snapshots.into_iter(), self.vault.keep);
        let open = self.open()?;
        let Some(index) = snapshots.rfind(|&index| index <= open.last) else { return Ok(()) };
        if !retention::wants_snapshot(open, index, keep) {
            return Ok(());
        }
        let (identity, is_stopped) = (open.identity, self.is_stopped);
        let file = self.follower(|_| heed(is_stopped))?.fetch_snapshot(identity, index)?;
        self.open()?.add_snapshot(file, index)?;
        self.count_snapshot()
    }

    fn count_snapshot(&mut self) -> Result<()> {
        self.added.bytes += self.open()?.newest_snapshot.bytes;
        self.added.snapshots += 1;
        self.next_expiry = Instant::now();
        Ok(())
    }

    fn open(&mut self) -> Result<&mut OpenPart> {
        self.open.as_mut().ok_or(BackupError::NoStore)
    }

    /// One for the open part.
    fn follower<'f>(
        &mut self,
        take: impl FnMut(Delivery) -> Result<(), StandbyError> + 'f,
    ) -> Result<Follower<'f>> {
        let open = self.open()?;
        let copy = (open.own.clone(), Some(open.last));
        Ok(self.follower_for(copy, take))
    }

    fn follower_for<'f>(
        &self,
        copy: (SharedDirectory, Option<u64>),
        take: impl FnMut(Delivery) -> Result<(), StandbyError> + 'f,
    ) -> Follower<'f> {
        Follower::new(copy, self.source.clone(), take).taking_members()
    }
}

fn heed(is_stopped: &AtomicBool) -> Result<(), StandbyError> {
    if is_stopped.load(Relaxed) { Err(StandbyError::Stopping) } else { Ok(()) }
}
