//! The newest part of a backup, which is the only one that grows.
//!
//! Invariant: every entry is decoded before it is logged, and every snapshot before it is published.
//! No snapshot is published before the log durably has all that it covers.

use std::time::{Duration, Instant};

use treering_format::Malformed;
use treering_format::names::FileName;
use treering_format::snapshot::Framed;
use treering_format::standby::{Packed, Parcel};
use treering_format::tree::Txn;
use treering_store::log::disk::Access;
use treering_store::log::{Error as LogError, Identity, LogId, Record, Recovery, Writer};
use treering_store::offline::backup::Part;
use treering_store::snapshot::{self, Incoming, Snapshot};
use treering_store::tree::Tree;
use treering_store::{Options, transactions};

use super::{BackupError, Result};
use crate::standby::directory::SharedDirectory;

/// Nobody waits for a backup's syncs, so entries are gathered for this long, up to this size.
const SYNC_INTERVAL: Duration = Duration::from_millis(50);
const SYNC_BYTES: usize = 4 << 20;

pub(super) struct OpenPart {
    pub part: Part,
    pub own: SharedDirectory,
    pub identity: Identity,
    /// The last entry, which is durable after [`sync`](Self::sync).
    pub last: u64,
    pub newest_snapshot: NewestSnapshot,
    /// Writing starts a segment, so that is put off until there is something to write.
    recovery: Option<Recovery>,
    writer: Option<Writer>,
    synced_at: Instant,
}

pub(super) struct NewestSnapshot {
    pub index: u64,
    pub bytes: u64,
    /// That of its last transaction, or else when the part began.
    pub time: u64,
    /// About how much has been logged since.
    pub bytes_after: u64,
}

impl NewestSnapshot {
    fn of(part: &Part, index: u64) -> Result<Self> {
        let bytes = part.dirs.snapshots.open(FileName::Snapshot(index), Access::Read)?.size()?;
        let began = part.beginning()?.0;
        let time = part.last_through(index)?.map_or(began, |moment| moment.time);
        Ok(Self { index, bytes, time, bytes_after: 0 })
    }
}

impl OpenPart {
    /// Checks every checksum that restoring its last state depends on.
    pub fn open(part: Part, options: &Options) -> Result<Self> {
        let dirs = &part.dirs;
        let recovery = Recovery::begin(dirs.log.path(), options.log.clone())?;
        let (last, newest) = (recovery.state().last.index, snapshot::list(&dirs.snapshots)?.pop());
        let index =
            newest.ok_or(treering_store::offline::Error::BeyondRepair(part.path.clone()))?;
        let Some(identity) = recovery.identity().filter(|_| index <= last) else {
            return Err(dirs.log_behind(index, recovery.identity().map(|_| last)).into());
        };
        verify(&part, identity, index)?;
        let (mut reader, mut bytes_after) = (dirs.read_after(index, &[])?, 0);
        while let Some(entry) = reader.next_entry()? {
            bytes_after += entry.data.len() as u64;
        }
        dirs.snapshots.remove_partial()?;
        dirs.snapshots.sync()?;
        Ok(Self {
            own: SharedDirectory::new(&part.path, options),
            newest_snapshot: NewestSnapshot { bytes_after, ..NewestSnapshot::of(&part, index)? },
            part,
            identity,
            last,
            recovery: Some(recovery),
            writer: None,
            synced_at: Instant::now(),
        })
    }

    fn writer(&mut self) -> Result<&mut Writer> {
        if let Some(recovery) = self.recovery.take() {
            self.writer = Some(recovery.finish()?);
        }
        Ok(self.writer.as_mut().ok_or(LogError::Closed)?)
    }

    /// Logs the entries of an encoded parcel. Returns how many transactions and bytes they have.
    pub fn append(&mut self, parcel: &[u8]) -> Result<(u64, u64)> {
        let unreadable = |cause: Malformed| BackupError::Source(cause.into());
        let entries = Parcel::decode(parcel).map_err(unreadable)?.entries;
        let count = entries.iter().map(decode).sum::<Result<u64, _>>().map_err(unreadable)?;
        let bytes = entries.iter().map(|entry| entry.data.len()).sum();
        if !entries.is_empty() {
            self.writer()?.check_room(bytes)?;
        }
        for Packed { term, kind, data } in entries {
            self.last = self.writer()?.push(&Record::Entry { term, kind, data })?.last.index;
        }
        self.newest_snapshot.bytes_after += bytes as u64;
        let is_full = self.writer.as_ref().is_some_and(|log| log.staged_bytes() >= SYNC_BYTES);
        if is_full || self.synced_at.elapsed() >= SYNC_INTERVAL {
            self.sync()?;
        }
        Ok((count, bytes as u64))
    }

    pub fn sync(&mut self) -> Result<()> {
        self.synced_at = Instant::now();
        Ok(self.writer.as_mut().map_or(Ok(()), |log| log.drain(self.synced_at))?)
    }

    /// Adds the snapshot through entry `index`, which is not after [`last`](Self::last).
    pub fn add_snapshot(&mut self, file: Incoming, index: u64) -> Result<()> {
        file.check()?.verify_as::<Tree>().map_err(|error| BackupError::Source(error.into()))?;
        self.writer()?;
        self.sync()?;
        file.publish(index)?;
        self.newest_snapshot = NewestSnapshot::of(&self.part, index)?;
        Ok(())
    }

    /// Removes the snapshots before that through entry `snapshot`, and the log before `entry`.
    pub fn drop_before(&mut self, snapshot: u64, entry: u64) -> Result<()> {
        let dir = &self.part.dirs.snapshots;
        for older in snapshot::list(dir)?.into_iter().take_while(|&older| older < snapshot) {
            dir.remove(FileName::Snapshot(older))?;
        }
        dir.sync()?;
        self.writer()?.push(&Record::Purge(LogId { term: 0, index: entry - 1 }))?;
        self.sync()
    }
}

/// Checks the checksums of the snapshot through entry `index`, and that it is of `identity`.
pub(super) fn verify(part: &Part, identity: Identity, index: u64) -> treering_store::Result<()> {
    let snapshot = Snapshot::open(&part.dirs.snapshots, index)?;
    match snapshot.identity() == identity {
        true => Ok(snapshot.verify()?),
        false => Err(treering_store::Error::OtherStore(snapshot.path().into())),
    }
}

/// Decodes all of an entry, and returns how many transactions it has.
fn decode(entry: &Packed<'_>) -> Result<u64, Malformed> {
    if entry.kind != Framed::ENTRY_KIND {
        return Ok(0);
    }
    let decode_one = |txn: Result<&[u8], Malformed>| {
        Txn::decode(txn?)?.1.try_for_each(|effect| effect.map(drop)).map(|()| 1)
    };
    transactions(entry.data).map(decode_one).sum()
}
