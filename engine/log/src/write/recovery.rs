//! Opening a log for writing: first find where it ends, changing nothing, and only then go on.
//!
//! No batch is ever added to a recovered segment, since a whole batch may lie beyond a torn one and
//! would come back to life. The new segment takes over at the last record that is vouched for.
//! The valid batches after that may have been acknowledged, or may exist only in the page cache
//! after a failed sync, so they are written again, as the opening of the new segment.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::Arc;

use treering_format::Malformed;
use treering_format::log::{Identity, LogId, LogState, Record};
use treering_format::names::FileName;

use super::Writer;
use super::chain::Chain;
use super::committer::Committer;
use super::spares::{Spare, Spares, whole_blocks};
use super::stage::{Batch, Pool, Stage};
use super::upkeep::Upkeep;
use super::workshop::{Active, Workshop, seal};
use crate::disk::{Access, Bell, Directory, Handle, Lock};
use crate::read::catalog::{self, Located};
use crate::read::segment::Segment;
use crate::{Entry, Error, Options, Result, Scanned, Scanner};

/// With no spare at hand, the first segment is this small, so that prewriting it takes no time.
const FIRST_SEGMENT: u64 = 8 << 20;

const READS_DIFFERENTLY: Malformed =
    Malformed::Invalid("the batch reads differently now, or does not belong here");

/// A log that is locked and whose end is known, but to which nothing has been done yet.
pub struct Recovery {
    dir: Directory,
    lock: Lock,
    options: Options,
    pool: Pool,
    /// `None` for a new log.
    tail: Option<Tail>,
    /// For a new log that takes over from a snapshot: whose it is, and that snapshot's last entry.
    founding: Option<(Identity, LogId)>,
}

/// The end of the newest segment.
struct Tail {
    scanner: Scanner,
    payload_bytes: u64,
    /// The log at its last vouched record.
    vouched: LogState,
    /// The valid records after that.
    carried: Stage,
}

impl Recovery {
    /// Locks the directory at `path`, making it if need be, and reads its newest segment.
    pub fn begin(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        options.check()?;
        let dir = options.platform.directory(path);
        dir.create()?;
        let (lock, pool) = (dir.lock()?, Pool::new());
        if !options.ignores_fence {
            dir.check_unfenced()?;
        }
        let newest = catalog::newest(&dir)?;
        let tail = newest.map(|newest| Tail::read(&dir, newest, &options, &pool)).transpose()?;
        Ok(Self { dir, lock, options, pool, tail, founding: None })
    }

    /// If the log is new, has it belong to `identity` and start as if the entries through `last`
    /// had been purged. It can then never be taken for the whole of its store's history.
    #[doc(hidden)]
    pub fn founded(self, identity: Identity, last: LogId) -> Self {
        Self { founding: Some((identity, last)), ..self }
    }

    /// The store that the log belongs to, or `None` if that has yet to be drawn.
    pub fn identity(&self) -> Option<Identity> {
        let founder = self.founding.map(|(identity, _)| identity);
        self.tail.as_ref().map(|tail| tail.scanner.identity()).or(founder)
    }

    /// What the log's records add up to.
    pub fn state(&self) -> LogState {
        self.tail.as_ref().map_or(self.start(), |tail| *tail.carried.state())
    }

    /// The state of a new log.
    fn start(&self) -> LogState {
        let last = self.founding.map(|(_, last)| last).unwrap_or_default();
        LogState { last, purged: last, ..LogState::default() }
    }

    /// Checks that every entry that has not been purged can be read.
    pub fn verify(&self) -> Result<()> {
        // The newest segment has been read already.
        let before_newest =
            self.tail.as_ref().map_or(0, |tail| tail.scanner.header().before.records);
        self.scan(before_newest, |_| Ok(()))
    }

    /// The same, and lends `visit` each of them in order. The last few may not be durable until
    /// [`finish`](Self::finish) has returned.
    pub fn replay<E: From<Error>>(
        &self,
        visit: impl FnMut(Entry<&[u8]>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.scan(self.state().records, visit)
    }

    /// Reads until it is in the newest segment and has passed this many `records`.
    fn scan<E: From<Error>>(
        &self,
        records: u64,
        mut visit: impl FnMut(Entry<&[u8]>) -> Result<(), E>,
    ) -> Result<(), E> {
        let Some(tail) = &self.tail else { return Ok(()) };
        let (purged, newest) = (self.state().purged, tail.scanner.header().sequence);
        let Located { segment, restarts } = catalog::locate(&self.dir, purged.index + 1)?;
        let start = (segment.header.sequence, segment.header.first_index);
        catalog::check_start(&self.dir, start, purged)?;
        let mut scanner =
            Scanner::new(Some(self.dir.clone()), segment, restarts)?.seek(purged.index + 1)?;
        while scanner.header().sequence < newest || scanner.state().records < records {
            let Some(Scanned { record, index, withdrawn, .. }) = scanner.next_record()? else {
                break;
            };
            if let Record::Entry { term, kind, data } = record
                && index > purged.index
                && !withdrawn
            {
                visit(Entry { id: LogId { term, index }, kind, data })?;
            }
        }
        match scanner.state().records < records {
            true => Err(scanner.damage_in_batch(READS_DIFFERENTLY).into()),
            false => Ok(()),
        }
    }

    /// Starts a new segment, and with that makes every recovered entry durable.
    pub fn finish(self) -> Result<Writer> {
        let (identity, start) = (self.identity(), self.start());
        let Self { dir, lock, options, pool, mut tail, .. } = self;
        // The last writer may have died between a rename and its sync.
        dir.sync()?;
        dir.sync_ancestors()?;
        dir.remove_partial()?;
        let spares = Spares::new(dir.clone(), options.segment_bytes)?;
        undo_compactions(&dir)?;

        let platform = &options.platform;
        let identity = identity.unwrap_or_else(|| Identity {
            store: platform.random_u128(),
            history: (platform.random)(),
            replicated: options.replicated,
            contents: options.contents,
        });
        let identity = Identity { replicated: options.replicated, ..identity };
        let recovered = tail.as_ref().map(|tail| tail.reopen(&dir)).transpose()?;
        let before = tail.as_ref().map_or(start, |tail| tail.vouched);
        let carried: Vec<_> = std::iter::from_fn(|| tail.as_mut()?.carried.take()).collect();
        let needed = Chain::len_for(carried.iter().map(Batch::stored_len).sum());
        let spare = first_spare(&dir, &spares, needed, recovered.as_ref())?;

        let bell = Bell::new().map_err(Error::io("make an eventfd for", dir.path()))?;
        let worker = platform.worker("treering-upkeep")?;
        let upkeep = Arc::new(Upkeep::new(dir, spares, bell));
        let workshop = Workshop { identity, options: options.clone(), upkeep, worker, _lock: lock };
        let (chain, state) = Chain::start(workshop, spare, recovered.as_ref(), before, carried)?;
        // By now the file has shown whether it takes direct I/O.
        let queue = platform.disk.queue(&*chain.file().file, chain.bell());
        let queue = queue.map_err(Error::io("start writing to", chain.dir().path()))?;
        let stage = Stage::new(state, &options, pool.clone());
        Ok(Writer::new(stage, Committer::new(chain, queue, state, pool, &options)))
    }
}

impl Tail {
    fn read(dir: &Directory, newest: Segment, options: &Options, pool: &Pool) -> Result<Self> {
        let Identity { contents, replicated, .. } = newest.header.identity;
        if contents != options.contents {
            let (dir, expected) = (dir.path().into(), options.contents);
            return Err(Error::OtherContents { dir, found: contents, expected });
        }
        if replicated && !options.replicated {
            return Err(Error::Replicated(dir.path().into()));
        }
        let mut scanner = Scanner::new(Some(dir.clone()), newest, Vec::new())?;
        // Where each batch that nothing vouches for yet starts.
        let mut unvouched: VecDeque<(u64, LogState)> = VecDeque::new();
        let (mut payload_bytes, mut last_offset) = (0, 0);
        while scanner.has_record()? {
            let (_, offset) = scanner.place();
            if std::mem::replace(&mut last_offset, offset) != offset {
                payload_bytes += scanner.segment().payload().len() as u64;
                unvouched.push_back((offset, *scanner.state()));
                unvouched.retain(|(_, before)| before.records >= scanner.synced());
            }
            scanner.next_record()?;
        }
        if let Some(offset) = scanner.torn_tail() {
            let file = scanner.place().0.display();
            tracing::info!(
                "{file}: the writes from byte {offset} on were cut short, and never acknowledged"
            );
        }

        let end = *scanner.state();
        let start = unvouched.into_iter().find(|(_, before)| before.records >= scanner.synced());
        let vouched = start.map_or(end, |(_, state)| state);
        let mut carried = Stage::new(vouched, options, pool.clone());
        if let Some((offset, state)) = start {
            scanner.rewind(offset, state);
            while carried.state().records < end.records {
                let pushed =
                    scanner.next_record()?.and_then(|scanned| carried.push(&scanned.record).ok());
                pushed.ok_or_else(|| scanner.damage_in_batch(READS_DIFFERENTLY))?;
            }
        }
        Ok(Self { scanner, payload_bytes, vouched, carried })
    }

    /// Opens the recovered segment for sealing, after making sure of the seal before it.
    fn reopen(&self, dir: &Directory) -> Result<Active> {
        let Segment { header, offset, .. } = self.scanner.segment();
        let writable =
            |sequence| dir.open(FileName::Segment(sequence), Access::Write).map(Handle::direct);
        if let Ok(Some(before)) = Segment::find(dir, header.sequence - 1)
            && !matches!(before.seal, Ok(Some(_)))
            && (before.header.salt, before.header.packed) == (header.predecessor_salt, false)
        {
            seal(&writable(before.header.sequence)?, header)?;
        }
        let mut recovered = Active::new(writable(header.sequence)?, *header);
        (recovered.offset, recovered.payload_bytes) = (*offset, self.payload_bytes);
        Ok(recovered)
    }
}

/// Where a crash left a segment in both forms, keeps the one that recovery has read.
fn undo_compactions(dir: &Directory) -> Result<()> {
    dir.list()?.into_iter().try_for_each(|name| match name {
        FileName::Segment(sequence) => dir.remove(FileName::Packed(sequence)),
        _ => Ok(()),
    })
}

fn first_spare(
    dir: &Directory,
    spares: &Spares,
    needed: u64,
    recovered: Option<&Active>,
) -> Result<Spare> {
    if spares.has_ready() {
        return spares.take(needed, FIRST_SEGMENT);
    }
    // On a full disk, the recovered segment's unused blocks are the reserve, and move to the new one.
    if let Some(old) = recovered
        && let unused = old.header.len.saturating_sub(old.offset)
        && dir.free_space()? / 2 < unused.min(FIRST_SEGMENT)
        && old.file.file.deallocate(old.offset..old.header.len).is_ok()
    {
        old.file.sync()?;
        let len = whole_blocks(unused.min(dir.free_space()?));
        return spares.create(len.max(needed)).or_else(|_| spares.take(needed, FIRST_SEGMENT));
    }
    let spare = spares.take(needed, FIRST_SEGMENT)?;
    spares.prewrite(&spare).map(|()| spare)
}
