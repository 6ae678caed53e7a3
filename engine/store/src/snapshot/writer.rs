//! Writes a snapshot file, with ordinary writes: a full disk under a mapping would be a signal.

use std::io::ErrorKind;
use std::thread;

use crossbeam::channel::bounded;
use treering_format::compress::Zstd;
use treering_format::log::Record;
use treering_format::names::FileName;
use treering_format::snapshot::{self, Chunk, MAX_CHUNK, Manifest, Slice};
use treering_log::disk::{Access, Handle};
use treering_log::{Error as LogError, Identity, LogId, Reader};

use crate::{Dirs, Error, Malformed, Options, Result, StateMachine};

/// A write to the log waits behind a flush, so flushes are kept to about a millisecond.
pub(super) const SYNC_EVERY: u64 = 1 << 20;
/// With no log being written, fewer are quicker.
const SYNC_AT_REST_EVERY: u64 = 8 << 20;
/// A snapshot gives up before it makes the log refuse writes.
const LEFT_FOR_THE_LOG: u64 = 2 * SYNC_AT_REST_EVERY;
/// How many slices of a state that is standing still may wait to be written.
const CAPTURE_AHEAD: usize = 64;
const ENTRIES_CHUNK: usize = 1 << 20;
/// Only one snapshot is written at a time.
const PARTIAL: FileName = FileName::Partial(0);

/// The last entry that a state shows, and the membership at that entry.
pub(crate) type Progress<'a> = (LogId, &'a [u8]);

/// One slice as the state machine gave it.
pub(super) struct Captured {
    from: Vec<u8>,
    applied: LogId,
    membership: Vec<u8>,
    pub bytes: Vec<u8>,
}

impl Captured {
    /// Captures the slice at `from` into `bytes`, and returns it with the next slice's key.
    pub fn take<M: StateMachine>(
        machine: &M,
        (applied, membership): Progress<'_>,
        from: Vec<u8>,
        budget: usize,
        mut bytes: Vec<u8>,
    ) -> (Self, Option<Vec<u8>>) {
        bytes.clear();
        let next = machine.capture(&from, budget, &mut bytes);
        (Self { from, applied, membership: membership.into(), bytes }, next)
    }
}

/// A snapshot in the making. Dropping it unfinished removes its file.
pub(super) struct SnapshotWriter {
    dirs: Dirs,
    file: Handle,
    len: u64,
    synced_len: u64,
    sync_every: u64,
    manifest: Manifest,
    zstd: Zstd,
}

impl SnapshotWriter {
    pub fn create(dirs: &Dirs, identity: Identity) -> Result<Self> {
        let file = dirs.snapshots.open(PARTIAL, Access::Create)?;
        let header = snapshot::encode_header(&identity);
        let (len, manifest) = (header.len() as u64, Manifest::default());
        let writer = Self {
            dirs: dirs.clone(),
            file,
            len,
            synced_len: 0,
            sync_every: SYNC_EVERY,
            manifest,
            zstd: Zstd::default(),
        };
        writer.file.write(&header, 0)?;
        Ok(writer)
    }

    pub fn add(&mut self, slice: &Captured) -> Result<()> {
        let moves_on = self.manifest.slices.last().is_none_or(|before| before.from < slice.from);
        if !moves_on || slice.bytes.len() > MAX_CHUNK {
            return Err(Error::BadCapture);
        }
        let chunk = self.write_chunk(&slice.bytes)?;
        self.manifest.slices.push(Slice {
            from: slice.from.clone(),
            applied: slice.applied.index,
            chunk,
        });
        self.manifest.last = slice.applied;
        self.manifest.membership.clone_from(&slice.membership);
        Ok(())
    }

    /// Adds the entries that were applied between the first slice and the last, and publishes.
    pub fn finish(mut self) -> Result<Manifest> {
        let (start, last) = (self.manifest.slices[0].applied, self.manifest.last.index);
        if start < last {
            self.copy_entries(Reader::open(&self.dirs.log, start + 1)?, last)?;
        }
        self.file.write(&self.manifest.encode(self.len), self.len)?;
        self.dirs.snapshots.publish(&mut self.file, PARTIAL, FileName::Snapshot(last))?;
        Ok(std::mem::take(&mut self.manifest))
    }

    fn copy_entries(&mut self, mut reader: Reader, last: u64) -> Result<()> {
        let mut records = Vec::new();
        while let Some(entry) = reader.next_entry()? {
            Record::Entry { term: entry.id.term, kind: entry.kind, data: entry.data }
                .encode(&mut records);
            if records.len() >= ENTRIES_CHUNK || entry.id.index == last {
                let chunk = self.write_chunk(&records)?;
                self.manifest.entries.push(chunk);
                records.clear();
            }
            if entry.id.index == last {
                return Ok(());
            }
        }
        Err(reader.scanner().damage_in_batch(Malformed::Truncated).into())
    }

    fn write_chunk(&mut self, raw: &[u8]) -> Result<Chunk> {
        let (chunk, stored) = Chunk::pack(raw, self.len, &mut self.zstd);
        self.file.write(stored, self.len)?;
        self.len = chunk.range().end;
        if self.len - self.synced_len >= self.sync_every {
            self.file.sync()?;
            self.synced_len = self.len;
            if self.dirs.snapshots.free_space()? < LEFT_FOR_THE_LOG {
                return Err(Error::Log(LogError::io("write", &self.file.path)(
                    ErrorKind::StorageFull.into(),
                )));
            }
        }
        Ok(chunk)
    }
}

impl Drop for SnapshotWriter {
    fn drop(&mut self) {
        // If this fails, the next snapshot or the next start replaces the file.
        let _ = self.dirs.snapshots.remove(PARTIAL);
    }
}

/// Writes a snapshot of a state that is standing still.
pub(crate) fn write_whole<M: StateMachine>(
    dirs: &Dirs,
    identity: Identity,
    machine: &M,
    applied: Progress<'_>,
    options: &Options,
) -> Result<()> {
    let mut writer = SnapshotWriter::create(dirs, identity)?;
    writer.sync_every = SYNC_AT_REST_EVERY;
    let take = |from| Captured::take(machine, applied, from, options.slice_bytes, Vec::new());
    let (first, mut next) = take(Vec::new());
    writer.add(&first)?;
    if next.is_some() {
        // Capturing waits for memory and writing for the disk, so each has a thread.
        let (sender, slices) = bounded(CAPTURE_AHEAD);
        thread::scope(|scope| {
            scope.spawn(move || {
                while let Some((slice, after)) = next.map(take) {
                    next = sender.send(slice).ok().and(after);
                }
            });
            slices.into_iter().try_for_each(|slice| writer.add(&slice))
        })?;
    }
    writer.finish().map(drop)
}
