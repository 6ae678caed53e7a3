//! A source that is read from its files, which may be on a network file system.
//!
//! Nothing here takes a lock or needs a notification. What is asked of its server is left beside the
//! snapshots, for the [desk](super::desk) to find.

use std::io::ErrorKind;
use std::path::Path;
use std::thread::sleep;
use std::time::{Duration, Instant};

use treering_format::Malformed;
use treering_format::names::FileName;
use treering_format::standby::{Description, Fence, Lookup, Packed, Parcel, Report};
use treering_store::log::disk::Access;
use treering_store::log::{Entry, Error as LogError, Platform, Position, Reader, Scanner, Tailer};
use treering_store::snapshot::{self, Incoming};
use treering_store::{Dirs, Options};

use super::source::{Extent, HEARTBEAT, PATIENCE, Pieces, Source, patience_for};
use super::{Result, StandbyError};

/// Reading the end of a log costs the same for one entry as for many, so it is done no more often than this.
const PARCEL_INTERVAL: Duration = Duration::from_millis(1);
/// The most that an entry's term, kind and length take in a parcel.
const ENTRY_OVERHEAD: usize = 15;
const ANSWER_POLL: Duration = Duration::from_millis(5);

#[derive(Clone)]
pub(super) struct SharedDirectory {
    pub dirs: Dirs,
    platform: Platform,
}

impl SharedDirectory {
    pub fn new(dir: &Path, options: &Options) -> Self {
        Self { dirs: options.dirs(dir), platform: options.log.platform.clone() }
    }

    /// A random number that is not 0.
    pub fn draw_number(&self) -> u64 {
        (self.platform.random)().max(1)
    }

    pub fn fence(&self) -> Result<Option<Fence>, LogError> {
        let log = &self.dirs.log;
        if !log.exists()? || !log.has(FileName::Fence)? {
            return Ok(None);
        }
        match log.read(FileName::Fence)?.map(|bytes| Fence::decode(&bytes)).transpose() {
            Err(cause @ Malformed::Version(_)) => {
                Err(LogError::malformed(&log.path_of(FileName::Fence), 0, cause))
            }
            decoded => Ok(decoded.unwrap_or(Some(Fence::BLANK))),
        }
    }

    /// A snapshot's file, and its length.
    pub fn read_snapshot(&self, index: u64) -> Result<(Pieces, u64)> {
        let file = self.dirs.snapshots.open(FileName::Snapshot(index), Access::Read)?;
        let len = file.size()?;
        let pieces = (0..len).step_by(Parcel::FULL).map(move |offset| {
            let mut piece = vec![0; (len - offset).min(Parcel::FULL as u64) as usize];
            file.read(&mut piece, offset)?;
            Ok(piece)
        });
        Ok((Box::new(pieces), len))
    }

    fn committed(&self, from: u64) -> Result<Pieces> {
        let (store, Description { identity, fence, .. }) = (self.clone(), self.describe()?);
        let position = Position { history: identity.history, index: from };
        let mut tailer = Tailer::open(&self.dirs.log, Some(position))?;
        let mut next_read = Instant::now();
        Ok(Box::new(std::iter::repeat_with(move || {
            sleep(next_read.saturating_duration_since(Instant::now()));
            let (first, mut wait) = (tailer.position().index, HEARTBEAT);
            let mut began = None;
            let (parcel, is_all) = pack(first, || {
                let entry = tailer.next_entry(std::mem::take(&mut wait))?;
                began.get_or_insert_with(Instant::now);
                Ok(entry)
            })?;
            if let (true, Some(began)) = (is_all, began) {
                next_read = began + PARCEL_INTERVAL;
            }
            // Once it is deposed, a restart may vouch for entries that its successor never took.
            let is_as_it_was = match fence {
                None => !store.dirs.log.has(FileName::Fence)?,
                Some(Fence::Standby { .. }) => store.fence()? == fence,
                Some(Fence::Deposed { .. }) => false,
            };
            is_as_it_was.then_some(parcel).ok_or(StandbyError::NotActive)
        })))
    }

    fn recovered(&self, from: u64) -> Result<Pieces> {
        let (mut reader, mut next, mut is_over) =
            (Reader::open(&self.dirs.log, from)?, from, false);
        Ok(Box::new(std::iter::from_fn(move || {
            (!is_over).then(|| {
                let parcel;
                (parcel, is_over) = pack(next, || {
                    let entry = reader.next_entry()?.inspect(|entry| next = entry.id.index + 1);
                    Ok(entry.map(|Entry { id, kind, data }| Entry { id, kind, data: data.into() }))
                })?;
                Ok(parcel)
            })
        })))
    }

    /// Waits for its server to remove the file `name`, which asks it to do `what`.
    fn await_answer(&self, name: FileName, what: &'static str, patience: Duration) -> Result<()> {
        let (snapshots, deadline) = (&self.dirs.snapshots, Instant::now() + patience);
        while snapshots.has(name)? {
            if Instant::now() > deadline {
                snapshots.remove(name)?;
                return Err(StandbyError::Unanswered(what));
            }
            sleep(ANSWER_POLL);
        }
        Ok(())
    }
}

/// An encoded parcel of what `next` gives, and whether that had no more.
fn pack(
    first: u64,
    mut next: impl FnMut() -> Result<Option<Entry<Vec<u8>>>, LogError>,
) -> Result<(Vec<u8>, bool)> {
    let (mut entries, mut size) = (Vec::new(), 0);
    while size < Parcel::FULL
        && let Some(entry) = next()?
    {
        size += entry.data.len() + ENTRY_OVERHEAD;
        entries.push(entry);
    }
    let entries =
        entries.iter().map(|Entry { id, kind, data }| Packed { term: id.term, kind: *kind, data });
    let (is_all, entries) = (size < Parcel::FULL, entries.collect());
    Ok((Parcel { first, is_all, entries }.encode(), is_all))
}

impl Source for SharedDirectory {
    fn describe(&self) -> Result<Description> {
        let open = Scanner::newest_header(&self.dirs.log)?.ok_or(StandbyError::NoStore)?;
        Ok(Description {
            identity: open.identity,
            fence: self.fence()?,
            salt: open.salt,
            sealed: open.before.last.index,
            snapshots: snapshot::list(&self.dirs.snapshots)?,
        })
    }

    fn look_up(&self, index: u64) -> Result<Lookup> {
        let found = Reader::open(&self.dirs.log, index).and_then(|mut reader| {
            Ok(reader.next_entry()?.map_or(Lookup::PastTheEnd, |entry| Lookup::of(entry.data)))
        });
        match found {
            Err(LogError::Purged { .. }) => Ok(Lookup::Purged),
            found => Ok(found?),
        }
    }

    fn entries(&self, from: u64, extent: Extent) -> Result<Pieces> {
        match extent {
            Extent::Committed => self.committed(from),
            Extent::Recovered => self.recovered(from),
        }
    }

    fn snapshot(&self, index: u64) -> Result<Pieces> {
        Ok(self.read_snapshot(index)?.0)
    }

    fn report(&self, standby: u64, report: &Report) -> Result<()> {
        let file = self.dirs.snapshots.open(FileName::Report(standby), Access::Create)?;
        Ok(file.write(&report.encode(), 0)?)
    }

    fn roll(&self) -> Result<()> {
        self.dirs.snapshots.open(FileName::RollRequest, Access::Create)?;
        self.await_answer(FileName::RollRequest, "roll its log", PATIENCE)
    }

    fn hand_in(&self, standby: u64, mut file: Pieces, len: u64) -> Result<()> {
        let snapshots = &self.dirs.snapshots;
        let mut incoming = Incoming::create(snapshots, self.describe()?.identity, standby)?;
        file.try_for_each(|piece| Result::<()>::Ok(incoming.write(&piece?)?))?;
        let (index, number) = (incoming.check()?.manifest().last.index, self.draw_number());
        incoming.offer(number)?;
        self.await_answer(FileName::Offer(number), "take the checkpoint", patience_for(len))?;
        match snapshot::list(snapshots)?.last() >= Some(&index) {
            true => Ok(()),
            false => Err(StandbyError::NotAdopted),
        }
    }

    fn claim(&self, claim: u64) -> Result<()> {
        let file = match self.dirs.log.open(FileName::Fence, Access::CreateNew) {
            Err(error) if error.io_kind() == Some(ErrorKind::AlreadyExists) => {
                return Err(StandbyError::NotActive);
            }
            created => created?,
        };
        // The name is the fence. A full disk is a reason to take over, so it must not prevent that.
        let signed = file.write(&Fence::Deposed { claim, cut: None }.encode(), 0);
        if let Err(error) = signed.and_then(|()| file.sync()) {
            tracing::warn!("the fence is raised, but does not say by whom: {error}");
        }
        Ok(self.dirs.log.sync()?)
    }

    fn cut(&self, claim: u64, cut: u64) -> Result<()> {
        if !self.fence()?.is_some_and(|fence| fence.is_by(claim)) {
            return Err(StandbyError::NotActive);
        }
        let file = self.dirs.log.open(FileName::Fence, Access::Write)?;
        file.write(&Fence::Deposed { claim, cut: Some(cut) }.encode(), 0)?;
        Ok(file.sync()?)
    }
}
