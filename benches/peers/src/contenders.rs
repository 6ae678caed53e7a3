//! Three logs behind one interface, each used as its documents advise.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::slice::Chunks;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use okaywal::{Configuration, EntryId, LogManager, LogVoid, SegmentReader, WriteAheadLog};
use protobuf::well_known_types::BytesValue;
use raft_engine::{Engine, LogBatch, MessageExt, ReadableSize};
use treering_log::disk::OsDisk;
use treering_log::{Options, Pending, Platform, Record};

/// Entries are given up this many at a time, so that every log uses its files again.
const PURGED: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Okaywal,
    RaftEngine,
    Plain,
    Ring,
}

/// A peer's commit blocks, so it pipelines by sharing the window among `lanes` threads.
pub enum Contender {
    /// Its files are zeroed when they are made, and used again after each checkpoint.
    Okaywal { file_bytes: u32, buffer_bytes: usize, lanes: usize },
    /// Compression is off, since the records do not compress.
    RaftEngine { recycles: bool, lanes: usize },
    /// It waits for a window in this many steps.
    Treering { ring: bool, steps: usize },
}

pub enum Log {
    Okaywal(WriteAheadLog),
    RaftEngine { engine: Box<Engine>, keeps_all: bool },
    Treering { log: treering_log::Log, steps: usize, keeps_all: bool },
}

impl Contender {
    pub fn all() -> [Self; 11] {
        [
            Self::Okaywal { file_bytes: 1 << 20, buffer_bytes: 16 << 10, lanes: 1 },
            Self::Okaywal { file_bytes: 8 << 20, buffer_bytes: 256 << 10, lanes: 1 },
            Self::Okaywal { file_bytes: 64 << 20, buffer_bytes: 2 << 20, lanes: 1 },
            Self::Okaywal { file_bytes: 64 << 20, buffer_bytes: 2 << 20, lanes: 2 },
            Self::RaftEngine { recycles: false, lanes: 1 },
            Self::RaftEngine { recycles: true, lanes: 1 },
            Self::RaftEngine { recycles: true, lanes: 2 },
            Self::Treering { ring: false, steps: 1 },
            Self::Treering { ring: false, steps: 8 },
            Self::Treering { ring: true, steps: 1 },
            Self::Treering { ring: true, steps: 8 },
        ]
    }

    pub fn lanes(&self) -> usize {
        match *self {
            Self::Okaywal { lanes, .. } | Self::RaftEngine { lanes, .. } => lanes,
            Self::Treering { .. } => 1,
        }
    }

    pub fn splits_windows(&self) -> bool {
        self.lanes() > 1 || matches!(self, Self::Treering { steps: 2.., .. })
    }

    pub fn kind(&self) -> Kind {
        match self {
            Self::Okaywal { .. } => Kind::Okaywal,
            Self::RaftEngine { .. } => Kind::RaftEngine,
            Self::Treering { ring: false, .. } => Kind::Plain,
            Self::Treering { ring: true, .. } => Kind::Ring,
        }
    }

    pub fn open(&self, dir: &Path, keeps_all: bool) -> Log {
        match *self {
            Self::Okaywal { .. } => {
                Log::Okaywal(self.okaywal(dir, keeps_all).open(LogVoid).unwrap())
            }
            Self::RaftEngine { recycles, .. } => {
                let config = raft_engine::Config {
                    dir: dir.to_str().unwrap().into(),
                    batch_compression_threshold: ReadableSize(0),
                    recovery_read_block_size: ReadableSize::kb(if recycles { 256 } else { 16 }),
                    prefill_for_recycle: recycles && !keeps_all,
                    prefill_limit: Some(ReadableSize::mb(512)),
                    purge_threshold: ReadableSize::mb(512),
                    target_file_size: ReadableSize::mb(64),
                    ..Default::default()
                };
                let engine = Engine::open(config).unwrap().into();
                Log::RaftEngine { engine, keeps_all: keeps_all || !recycles }
            }
            Self::Treering { ring, steps } => {
                let log = treering_log::Log::open_with(dir, options(ring)).unwrap();
                Log::Treering { log, steps, keeps_all }
            }
        }
    }

    /// Opens the log, and returns the size of its records and when it had seen them all.
    pub fn replay(&self, dir: &Path) -> (usize, Instant) {
        let mut bytes = 0;
        match *self {
            Self::Okaywal { .. } => {
                let counted = Arc::new(AtomicUsize::new(0));
                let _log = self.okaywal(dir, true).open(Counter(counted.clone())).unwrap();
                (counted.load(Relaxed), Instant::now())
            }
            Self::RaftEngine { .. } => {
                let Log::RaftEngine { engine, .. } = self.open(dir, true) else { unreachable!() };
                let (end, mut entries) = (engine.last_index(0).unwrap() + 1, Vec::new());
                for start in (1..end).step_by(1024) {
                    engine
                        .fetch_entries_to::<Numbered>(
                            0,
                            start,
                            end.min(start + 1024),
                            None,
                            &mut entries,
                        )
                        .unwrap();
                    bytes += entries.drain(..).map(|entry| entry.value.len()).sum::<usize>();
                }
                (bytes, Instant::now())
            }
            Self::Treering { ring, .. } => {
                let log = treering_log::Log::open_replaying(dir, options(ring), |entry| {
                    bytes += entry.data.len();
                    Ok::<_, treering_log::Error>(())
                });
                let _log = log.unwrap();
                (bytes, Instant::now())
            }
        }
    }

    fn okaywal(&self, dir: &Path, keeps_all: bool) -> Configuration {
        let &Self::Okaywal { file_bytes, buffer_bytes, .. } = self else { unreachable!() };
        let checkpoint = if keeps_all { u64::MAX } else { u64::from(file_bytes) * 3 / 4 };
        let config = Configuration::default_for(dir).preallocate_bytes(file_bytes);
        config.checkpoint_after_bytes(checkpoint).buffer_bytes(buffer_bytes)
    }
}

fn options(ring: bool) -> Options {
    Options { platform: Platform::with_disk(OsDisk { ring, direct: true }), ..Options::default() }
}

impl Log {
    pub fn writer(&self, thread: u64) -> Writer<'_> {
        Writer { log: self, thread, index: 0, pending: VecDeque::new(), entries: Vec::new() }
    }

    pub fn close(self) {
        if let Self::Okaywal(log) = self {
            log.shutdown().unwrap();
        }
    }
}

pub struct Writer<'a> {
    log: &'a Log,
    thread: u64,
    index: u64,
    pending: VecDeque<Pending>,
    entries: Vec<BytesValue>,
}

impl Writer<'_> {
    /// Writes `records`. At no time are more than that many not durable yet.
    pub fn write(&mut self, records: Chunks<'_, u8>) {
        match self.log {
            Log::Okaywal(log) => {
                let mut entry = log.begin_entry().unwrap();
                records.for_each(|record| _ = entry.write_chunk(record).unwrap());
                entry.commit().unwrap();
            }
            Log::RaftEngine { engine, keeps_all } => {
                self.entries.resize_with(records.len(), BytesValue::default);
                for (entry, record) in self.entries.iter_mut().zip(records) {
                    self.index += 1;
                    record.clone_into(&mut entry.value);
                    entry.value[..8].copy_from_slice(&self.index.to_le_bytes());
                }
                let mut batch = LogBatch::default();
                batch.add_entries::<Numbered>(self.thread, &self.entries).unwrap();
                engine.write(&mut batch, true).unwrap();
                if !keeps_all && self.index.is_multiple_of(PURGED) {
                    engine.compact_to(self.thread, self.index);
                    engine.purge_expired_files().unwrap();
                }
            }
            &Log::Treering { ref log, steps, keeps_all } => {
                let step = records.len() / steps;
                let records: Vec<_> = records.collect();
                if steps == 1 {
                    log.append_all(&records).unwrap();
                } else {
                    for part in records.chunks(step) {
                        if self.pending.len() == steps {
                            self.pending.pop_front().unwrap().wait().unwrap();
                        }
                        self.pending.push_back(log.submit_all(part).unwrap());
                    }
                }
                if !keeps_all
                    && step > 1
                    && let last = log.state().last
                    && last.index >= self.index + PURGED
                {
                    self.index = last.index;
                    log.submit_record(&Record::Purge(last)).unwrap();
                }
            }
        }
    }

    /// Waits until all is durable.
    pub fn finish(&mut self) {
        self.pending.drain(..).for_each(|pending| _ = pending.wait().unwrap());
    }
}

/// raft-engine asks an entry for its index, so a record starts with that.
struct Numbered;

impl MessageExt for Numbered {
    type Entry = BytesValue;

    fn index(entry: &BytesValue) -> u64 {
        u64::from_le_bytes(*entry.value.first_chunk().unwrap())
    }
}

#[derive(Debug)]
struct Counter(Arc<AtomicUsize>);

impl LogManager for Counter {
    fn recover(&mut self, entry: &mut okaywal::Entry<'_>) -> io::Result<()> {
        let chunks = entry.read_all_chunks()?.unwrap();
        self.0.fetch_add(chunks.iter().map(Vec::len).sum(), Relaxed);
        Ok(())
    }

    fn checkpoint_to(
        &mut self,
        _: EntryId,
        _: &mut SegmentReader,
        _: &WriteAheadLog,
    ) -> io::Result<()> {
        Ok(())
    }
}
