//! Reads a snapshot file.

use std::path::Path;
use std::thread;

use crossbeam::channel::bounded;
use treering_format::Malformed;
use treering_format::compress::Zstd;
use treering_format::log::Record;
use treering_format::names::FileName;
use treering_format::snapshot::{self, Chunk, Framed, MAX_HEADER, Manifest, Scope, Slice, TRAILER};
use treering_log::disk::{Access, Directory, Handle, Mapping};
use treering_log::{Error, Identity, Result};

use crate::engine::{apply_entry, transactions};
use crate::{Foresight, StateMachine};

/// How many decoded slices each thread may have waiting.
const DECODE_AHEAD: usize = 8;
/// Bringing a page in may map those before it again, within one page table.
const FAULT_AROUND: u64 = 2 << 20;
const MISMATCH: Malformed = Malformed::Invalid("the entries are not those of the capture");

/// A mapped snapshot whose header and manifest have been checked.
pub struct Snapshot {
    file: Handle,
    mapping: Box<dyn Mapping>,
    identity: Identity,
    manifest: Manifest,
}

impl Snapshot {
    /// Opens the snapshot in `dir` that covers the entries up to `index`.
    pub fn open(dir: &Directory, index: u64) -> Result<Self> {
        let snapshot = Self::open_file(dir.open(FileName::Snapshot(index), Access::Read)?)?;
        match snapshot.manifest.last.index == index {
            true => Ok(snapshot),
            false => Err(snapshot.damage(0, Malformed::Invalid("the name is another snapshot's"))),
        }
    }

    /// Opens a snapshot under any name.
    pub fn open_file(file: Handle) -> Result<Self> {
        let (path, len) = (&file.path, file.size()?);
        let mapping = file.file.map().map_err(Error::io("map", path))?;
        let fetch = |range| mapping.fetch(range).map_err(Error::io("read", path));
        let damage = |offset| move |cause| Error::malformed(path, offset, cause);

        let identity =
            snapshot::decode_header(fetch(0..len.min(MAX_HEADER as u64))?).map_err(damage(0))?;
        let trailer = len - TRAILER as u64;
        let offset = fetch(trailer..len)?.first_chunk().map(|bytes| u64::from_le_bytes(*bytes));
        let offset = offset
            .filter(|&offset| offset < trailer)
            .ok_or(Malformed::Truncated)
            .map_err(damage(trailer))?;
        let manifest = Manifest::decode(fetch(offset..trailer)?, offset).map_err(damage(offset))?;
        Ok(Self { file, mapping, identity, manifest })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.file.path
    }

    /// The store that it belongs to.
    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// What it holds.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// Checks every checksum.
    pub fn verify(&self) -> Result<()> {
        self.manifest.chunks().try_for_each(|chunk| {
            // From the cache this never sleeps, and a commit may be waiting for this very core.
            thread::yield_now();
            self.read_alone(chunk, |stored| chunk.verify(stored))
        })
    }

    /// Checks all that can be checked without holding the state: that every part of it decodes.
    pub fn verify_as<M: StateMachine>(&self) -> Result<()> {
        let mut slices = self.manifest.slices.iter();
        slices.try_for_each(|slice| self.with_slice(slice, M::decode).map(drop))?;
        self.for_each_entry(|_, entry| transactions(entry).try_for_each(|txn| txn.map(drop)))
    }

    /// Decodes the slices on all cores, and brings them to one age with the file's own entries.
    pub fn load<M: StateMachine>(&self) -> Result<M> {
        if self.identity.contents != M::CONTENTS {
            let (found, expected) = (self.identity.contents, M::CONTENTS);
            return Err(Error::OtherContents { dir: self.path().into(), found, expected });
        }
        let mut machine = M::default();
        self.restore_slices(&mut machine)?;
        self.replay_entries(&mut machine)?;
        machine.check().map_err(|cause| self.damage(0, cause))?;
        Ok(machine)
    }

    fn restore_slices<M: StateMachine>(&self, machine: &mut M) -> Result<()> {
        let chunks = || self.manifest.slices.iter().map(|slice| &slice.chunk);
        let decode = |chunk: &Chunk, zstd: &mut Zstd| {
            self.read(chunk, |stored| M::decode(chunk.unpack(stored, zstd)?))
        };
        let mut restore = |chunk: &Chunk, slice| {
            machine.restore(slice).map_err(|cause| self.damage(chunk.offset, cause))
        };
        if chunks().len() <= DECODE_AHEAD {
            let mut zstd = Zstd::default();
            return chunks().try_for_each(|chunk| restore(chunk, decode(chunk, &mut zstd)?));
        }
        let threads = thread::available_parallelism().map_or(1, usize::from);
        thread::scope(|scope| {
            let start_decoder = |first| {
                let (sender, decoded) = bounded(DECODE_AHEAD);
                let mut zstd = Zstd::default();
                let mine = chunks().skip(first).step_by(threads);
                scope.spawn(move || {
                    mine.map(|chunk| decode(chunk, &mut zstd))
                        .all(|slice| sender.send(slice).is_ok())
                });
                decoded
            };
            let decoders: Vec<_> = (0..threads).map(start_decoder).collect();
            chunks().zip(decoders.iter().cycle()).try_for_each(|(chunk, decoded)| {
                restore(
                    chunk,
                    decoded.recv().expect("the state machine's `decode` does not panic")?,
                )
            })
        })
    }

    fn replay_entries<M: StateMachine>(&self, machine: &mut M) -> Result<()> {
        let mut foresight = Foresight::default();
        self.for_each_entry(|index, entry| {
            apply_entry(machine, entry, self.scope_of(index)?, &mut foresight, |_, _| ()).map(drop)
        })
    }

    /// The keys that still lack entry `index`. The first slice that was captured after it, and all
    /// later ones, show it.
    pub(crate) fn scope_of(&self, index: u64) -> Result<Scope<'_>, Malformed> {
        let slices = &self.manifest.slices;
        let newer = slices.get(slices.partition_point(|slice| slice.applied < index));
        Ok(Scope::Below(&newer.ok_or(MISMATCH)?.from))
    }

    /// Lends `visit` each entry of transactions that was applied during the capture, with its index.
    pub(crate) fn for_each_entry(
        &self,
        mut visit: impl FnMut(u64, &[u8]) -> Result<(), Malformed>,
    ) -> Result<()> {
        let Manifest { slices, entries, last, .. } = &self.manifest;
        let (mut index, mut zstd) = (slices[0].applied, Zstd::default());
        for chunk in entries {
            self.read_alone(chunk, |stored| {
                Record::decode_all(chunk.unpack(stored, &mut zstd)?).try_for_each(|record| {
                    let Record::Entry { kind, data, .. } = record? else { return Err(MISMATCH) };
                    index += 1;
                    if kind == Framed::ENTRY_KIND { visit(index, data) } else { Ok(()) }
                })
            })?;
        }
        if index == last.index { Ok(()) } else { Err(self.damage(0, MISMATCH)) }
    }

    /// Lends `read` the body of a slice.
    pub(crate) fn with_slice<T>(
        &self,
        slice: &Slice,
        read: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T> {
        self.read_alone(&slice.chunk, |stored| {
            read(slice.chunk.unpack(stored, &mut Zstd::default())?)
        })
    }

    /// Lends `read` a chunk's stored bytes, which then leave our resident memory again.
    fn read<T>(
        &self,
        chunk: &Chunk,
        read: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T> {
        let result =
            read(self.mapping.fetch(chunk.range()).map_err(Error::io("read", self.path()))?);
        self.mapping.release(chunk.range());
        result.map_err(|cause| self.damage(chunk.offset, cause))
    }

    /// The same where no other thread is reading, so that the chunks before it can leave too.
    fn read_alone<T>(
        &self,
        chunk: &Chunk,
        read: impl FnOnce(&[u8]) -> Result<T, Malformed>,
    ) -> Result<T> {
        let result = self.read(chunk, read);
        self.mapping.release(chunk.offset.saturating_sub(FAULT_AROUND)..chunk.offset);
        result
    }

    fn damage(&self, offset: u64, cause: Malformed) -> Error {
        Error::malformed(self.path(), offset, cause)
    }
}
