//! Fetches what a copy lacks from its source, and hands that to the copy's owner.
//!
//! Invariant: an entry is delivered only after the source was found to have the one before it too.

mod takeover;

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use treering_format::Malformed;
use treering_format::standby::{Description, Fence, Lookup, Parcel};
use treering_store::log::{Identity, Scanner};
use treering_store::snapshot::Incoming;

use super::directory::SharedDirectory;
use super::source::{Extent, Source};
use super::{Result, StandbyError};
pub(super) use takeover::Bid;

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_millis(250);
/// After a snapshot was fetched in vain.
const COSTLY_RETRY: Duration = Duration::from_secs(30);

pub(super) enum Delivery {
    /// The copy cannot go on from what it has, and is to start again from this.
    Snapshot(Incoming),
    /// The source has all that the copy has. It is answered once the copy's own fence says so.
    Matched(Identity, Sender<()>),
    /// An encoded parcel.
    Entries(Vec<u8>),
    /// A snapshot is on its way.
    Busy,
    /// It will try again.
    Trouble(StandbyError),
    /// It has given up.
    Failed(StandbyError),
    /// The copy has all that was ever acknowledged, and may write. It was either the active all
    /// along, or has fenced its source.
    Succeeded { has_claimed: bool },
}

/// Fails once nobody takes deliveries any more.
type Deliver<'a> = Box<dyn FnMut(Delivery) -> Result<()> + 'a>;

pub(super) struct Follower<'a> {
    own: SharedDirectory,
    source: Arc<dyn Source>,
    /// The last entry that the copy has or was sent, unless it has no store.
    last: Option<u64>,
    /// That entry, once it is one that was sent.
    sent: Option<Lookup>,
    takes_members: bool,
    has_fetched_a_file: bool,
    deliver: Deliver<'a>,
}

impl<'a> Follower<'a> {
    /// The copy's log must be durable through `last`.
    pub fn new(
        (own, last): (SharedDirectory, Option<u64>),
        source: Arc<dyn Source>,
        deliver: impl FnMut(Delivery) -> Result<()> + 'a,
    ) -> Self {
        let deliver = Box::new(deliver);
        Self {
            own,
            source,
            last,
            sent: None,
            takes_members: false,
            has_fetched_a_file: false,
            deliver,
        }
    }

    /// Has it deliver a cluster member's entries too, which a standby could not apply.
    pub fn taking_members(self) -> Self {
        Self { takes_members: true, ..self }
    }

    /// Follows the source for as long as deliveries are taken.
    pub fn follow(mut self) {
        let mut pause = FIRST_RETRY;
        let failure = loop {
            let before = self.last;
            let Err(error) = self.follow_until_it_breaks();
            if error.is_final() {
                break error;
            }
            if (self.deliver)(Delivery::Trouble(error)).is_err() {
                return;
            }
            let longest = if std::mem::take(&mut self.has_fetched_a_file) {
                COSTLY_RETRY
            } else {
                LONGEST_RETRY
            };
            pause = if self.last == before { longest.min(2 * pause) } else { FIRST_RETRY };
            std::thread::sleep(pause);
        };
        let _ = (self.deliver)(Delivery::Failed(failure));
    }

    fn follow_until_it_breaks(&mut self) -> Result<Infallible> {
        self.approach(&self.source.describe()?)?;
        self.fetch(Extent::Committed, |_| false)?;
        Err(Malformed::Truncated.into())
    }

    /// Fetches the entries of the source's sealed segments, and any that come with them.
    pub fn catch_up(mut self) -> Result<()> {
        let found = self.source.describe()?;
        self.approach(&found)?;
        self.fetch(Extent::Committed, |parcel| parcel.is_all && parcel.end() > found.sealed)
    }

    /// Makes sure that the copy is the beginning of what an active has.
    fn approach(&mut self, found: &Description) -> Result<()> {
        if found.fence.is_some() {
            return Err(StandbyError::NotActive);
        }
        self.check_identity(found)?;
        if !self.can_go_on()? {
            self.start_over(found)?;
        }
        let (answer, answered) = channel();
        (self.deliver)(Delivery::Matched(found.identity, answer))?;
        answered.recv().map_err(|_| StandbyError::Stopping)
    }

    fn check_identity(&self, found: &Description) -> Result<()> {
        let open = Scanner::newest_header(&self.own.dirs.log).ok().flatten();
        let own = match self.own.fence()? {
            Some(Fence::Standby { identity, .. }) => Some(identity),
            _ => open.map(|open| open.identity),
        };
        match own.unwrap_or(found.identity) {
            _ if found.identity.replicated => Err(StandbyError::Member),
            _ if open.is_some_and(|open| open.salt == found.salt) => Err(StandbyError::Itself),
            own if own.store != found.identity.store => Err(StandbyError::OtherStore),
            own if own != found.identity => Err(StandbyError::OtherHistory),
            _ => Ok(()),
        }
    }

    /// Whether the source's log carries on from the copy's last entry.
    pub fn can_go_on(&self) -> Result<bool> {
        let Some(last) = self.last else { return Ok(false) };
        let is_in_doubt = match self.own.fence()? {
            Some(Fence::Deposed { cut: Some(cut), .. }) if last > cut => return Ok(false),
            Some(Fence::Deposed { cut: Some(_), .. } | Fence::Standby { .. }) => false,
            Some(Fence::Deposed { cut: None, .. }) | None => true,
        };
        if last == 0 {
            return Ok(!self.is_purged(1)?);
        }
        let own = self.sent.map_or_else(|| self.own.look_up(last), Ok)?;
        match self.source.look_up(last)? {
            Lookup::Purged => Ok(!is_in_doubt && !self.is_purged(last + 1)?),
            theirs @ Lookup::Entry(_) if own == theirs || own == Lookup::Purged => Ok(true),
            // Its last writes may have come after the fence.
            _ if is_in_doubt && self.own.fence()?.is_some() => Ok(false),
            _ => Err(StandbyError::Diverged(last)),
        }
    }

    fn is_purged(&self, index: u64) -> Result<bool> {
        Ok(self.source.look_up(index)? == Lookup::Purged)
    }

    /// Delivers the source's newest sound snapshot.
    pub fn start_over(&mut self, found: &Description) -> Result<()> {
        let mut fetched = Err(StandbyError::NoStore);
        for &index in found.snapshots.iter().rev() {
            fetched = self.fetch_snapshot(found.identity, index).map(|file| (file, index));
            if !matches!(
                fetched,
                Err(StandbyError::Store(_) | StandbyError::Call(crate::CallError::Refused(_)))
            ) {
                break;
            }
        }
        let (file, index) = fetched?;
        (self.deliver)(Delivery::Snapshot(file))?;
        (self.last, self.sent) = (Some(index), Some(Lookup::Purged));
        Ok(())
    }

    /// Fetches the snapshot through entry `index`, and checks its checksums.
    pub fn fetch_snapshot(&mut self, identity: Identity, index: u64) -> Result<Incoming> {
        let snapshots = &self.own.dirs.snapshots;
        snapshots.create()?;
        let mut file = Incoming::create(snapshots, identity, self.own.draw_number())?;
        for piece in self.source.snapshot(index)? {
            self.has_fetched_a_file = true;
            file.write(&piece?)?;
            (self.deliver)(Delivery::Busy)?;
        }
        let snapshot = file.check()?;
        snapshot.verify()?;
        match snapshot.manifest().last.index == index {
            true => Ok(file),
            false => {
                Err(Malformed::Invalid("the snapshot is not the one that was asked for").into())
            }
        }
    }

    /// Delivers the entries after the copy's last, until a parcel `is_last`.
    pub fn fetch(
        &mut self,
        extent: Extent,
        mut is_last: impl FnMut(&Parcel<'_>) -> bool,
    ) -> Result<()> {
        let mut next = self.last.unwrap_or(0) + 1;
        for bytes in self.source.entries(next, extent)? {
            let bytes = bytes?;
            let parcel = Parcel::decode(&bytes)?;
            if parcel.first != next {
                return Err(Malformed::Invalid("the entries do not carry on from the last").into());
            }
            // A directory's log goes on when its store grows into a cluster.
            if !self.takes_members && parcel.entries.iter().any(|entry| entry.kind != 0) {
                return Err(StandbyError::Member);
            }
            next = parcel.end();
            self.last = Some(next - 1);
            self.sent = parcel.entries.last().map(|entry| Lookup::of(entry.data)).or(self.sent);
            let is_last = is_last(&parcel);
            (self.deliver)(Delivery::Entries(bytes))?;
            if is_last {
                return Ok(());
            }
        }
        Err(Malformed::Truncated.into())
    }
}
