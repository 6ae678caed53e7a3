//! Every record of a log in order, and the judgement of where the log ends.
//!
//! Where no valid batch stands, the scanner decides by this table:
//!
//! | what else is found | meaning |
//! |---|---|
//! | a seal or a successor that ends the segment here | go on in the successor |
//! | a seal or a successor that ends it later | damage |
//! | a header or a later batch that vouches for records past this point | damage |
//! | a file that is shorter than its header says | damage |
//! | none of these | the end, perhaps with a torn tail |

use std::path::Path;

use treering_format::Malformed;
use treering_format::log::{
    BatchHeader, FIRST_BATCH, Identity, LogId, LogState, Record, SEAL_OFFSET, Seal, SegmentHeader,
};

use super::catalog::{self, Located};
use super::segment::Segment;
use crate::disk::{Directory, Handle};
use crate::{Error, Result};

/// Reads records of every kind, checking all that it passes. It is for tools; see [`Reader`].
///
/// [`Reader`]: crate::Reader
pub struct Scanner {
    /// `None` if only one file is to be read.
    dir: Option<Directory>,
    segment: Segment,
    restarts: Vec<u64>,
    /// The first segment that was read, and the lowest first index since.
    start: (u64, u64),
    /// Where the segment ends, once it has a successor.
    end: Option<Seal>,
    batch_offset: u64,
    /// How much of the batch's payload has been returned.
    consumed: usize,
    state: LogState,
    vouched: u64,
    looks_past_end: bool,
    torn: bool,
}

/// A record and its place.
#[derive(Clone, Copy, Debug)]
pub struct Scanned<'a> {
    /// The record.
    pub record: Record<'a>,
    /// How many records the log had before it.
    pub ordinal: u64,
    /// The index of the log's last entry after it, which for an entry is its own.
    pub index: u64,
    /// Whether it is an entry that a later truncation withdraws.
    pub withdrawn: bool,
}

impl Scanner {
    /// Starts at the oldest segment in `dir`.
    pub fn open(dir: &Directory) -> Result<Self> {
        let Located { segment, restarts } = catalog::locate(dir, 0)?;
        Self::new(Some(dir.clone()), segment, restarts)
    }

    /// The numbers of the segments in `dir`, oldest first.
    pub fn segments(dir: &Directory) -> Result<Vec<u64>> {
        catalog::sequences(dir)
    }

    /// The header of the newest segment in `dir`, if there is any.
    pub fn newest_header(dir: &Directory) -> Result<Option<SegmentHeader>> {
        Ok(catalog::newest(dir)?.map(|segment| segment.header))
    }

    /// Starts at segment `sequence` without looking at any other, which gets past damage in them.
    /// No entry is reported as withdrawn.
    pub fn open_at(dir: &Directory, sequence: u64) -> Result<Self> {
        let segment =
            Segment::find(dir, sequence)?.ok_or_else(|| catalog::missing(dir, sequence))?;
        let mut scanner = Self::unaware_of_end(Some(dir.clone()), segment, Vec::new());
        // A fault in the seal or the successor is met again after the last batch.
        let _ = scanner.learn_end();
        Ok(scanner)
    }

    /// Reads one segment file and stops at its end.
    pub fn open_file(file: Handle) -> Result<Self> {
        Self::new(None, Segment::open(file)?, Vec::new())
    }

    /// Starts shortly before entry `index`. Until the next segment, only the counts in
    /// [`state`](Self::state) can be relied on.
    pub(crate) fn open_near(dir: &Directory, index: u64) -> Result<Self> {
        let located = catalog::locate(dir, index)?;
        let first = located.first_index();
        if index < first {
            return Err(Error::Purged { wanted: index, first });
        }
        Self::new(Some(dir.clone()), located.segment, located.restarts)?.seek(index)
    }

    pub(crate) fn seek(mut self, index: u64) -> Result<Self> {
        if index > self.segment.header.first_index
            && let Some(batch) = self.segment.seek(index, self.end.map(|end| end.records))?
        {
            (self.state.records, self.state.last.index) =
                (batch.records_before, batch.index_before);
        }
        Ok(self)
    }

    pub(crate) fn new(
        dir: Option<Directory>,
        segment: Segment,
        restarts: Vec<u64>,
    ) -> Result<Self> {
        let mut scanner = Self::unaware_of_end(dir, segment, restarts);
        scanner.learn_end().map(|()| scanner)
    }

    fn unaware_of_end(dir: Option<Directory>, segment: Segment, restarts: Vec<u64>) -> Self {
        Self {
            dir,
            state: segment.header.before,
            batch_offset: segment.offset,
            start: (segment.header.sequence, segment.header.first_index),
            segment,
            restarts,
            end: None,
            consumed: 0,
            vouched: 0,
            looks_past_end: true,
            torn: false,
        }
    }

    /// Stops searching the rest of the segment for a voucher each time that the end is reached,
    /// which is too slow for following a live log.
    pub(crate) fn without_looking_past_end(self) -> Self {
        Self { looks_past_end: false, ..self }
    }

    /// The next record, or `None` at the end. More may come later if the log is live.
    #[inline]
    pub fn next_record(&mut self) -> Result<Option<Scanned<'_>>> {
        if !self.has_record()? {
            return Ok(None);
        }
        let payload = self.segment.payload();
        let mut records = Record::decode_all(&payload[self.consumed..]);
        let ordinal = self.state.records;
        let record = (records.next().unwrap_or(Err(Malformed::Truncated)))
            .and_then(|record| self.state.advance(&record).map(|()| record))
            .map_err(|cause| self.damage_in_batch(cause))?;
        self.consumed = payload.len() - records.rest().len();
        let index = self.state.last.index;
        let withdrawn = matches!(record, Record::Entry { .. }) && index >= self.withdrawn_from();
        Ok(Some(Scanned { record, ordinal, index, withdrawn }))
    }

    /// After damage, moves on to the segment's next batch, and says whether there is one. Until
    /// the next segment, only the counts in [`state`](Self::state) can be relied on.
    pub fn skip_damage(&mut self) -> Result<bool> {
        let found = self.segment.find_batch(FIRST_BATCH.max(self.batch_offset + 1)..u64::MAX)?;
        let is_within = |records| self.end.is_none_or(|end| records < end.records);
        let Some((offset, batch)) = found.filter(|(_, batch)| is_within(batch.records_before))
        else {
            return Ok(false);
        };
        let last = LogId { index: batch.index_before, ..self.state.last };
        self.rewind(offset, LogState { records: batch.records_before, last, ..self.state });
        self.batch_offset = offset;
        Ok(true)
    }

    /// The store that the log belongs to.
    pub fn identity(&self) -> Identity {
        self.segment.header.identity
    }

    /// What the records so far add up to.
    pub fn state(&self) -> &LogState {
        &self.state
    }

    /// The header of the segment that is being read.
    pub fn header(&self) -> &SegmentHeader {
        &self.segment.header
    }

    /// The file and the offset of the batch that is being read.
    pub fn place(&self) -> (&Path, u64) {
        (&self.segment.file.path, self.batch_offset)
    }

    /// The size of the file that is being read.
    pub fn file_size(&self) -> Result<u64> {
        self.segment.file.size()
    }

    /// At the end: where the remains of writes that were never acknowledged start, if there are any.
    pub fn torn_tail(&self) -> Option<u64> {
        self.torn.then_some(self.segment.offset)
    }

    /// At the end of a scan from the oldest segment: checks that those before it had been purged.
    pub fn check_reaches_back(&self) -> Result<()> {
        let Some(dir) = &self.dir else { return Ok(()) };
        catalog::check_start(dir, self.start, self.state.purged)
    }

    /// An error for a batch that passed its checksum, but whose contents make no sense.
    pub fn damage_in_batch(&self, cause: Malformed) -> Error {
        Error::malformed(&self.segment.file.path, self.batch_offset, cause)
            .affecting(Some(self.state.last.index + 1), None)
    }

    /// How many records are known to be durable.
    pub(crate) fn vouched(&self) -> u64 {
        self.vouched
    }

    /// How many records cannot be torn. That counts a segment's opening batches, which are synced
    /// before it has a name, but are not durable until that name is.
    pub(crate) fn synced(&self) -> u64 {
        self.vouched.max(self.segment.header.synced)
    }

    pub(crate) fn vouch(&mut self, durable: u64) {
        self.vouched = self.vouched.max(durable);
    }

    pub(crate) fn segment(&self) -> &Segment {
        &self.segment
    }

    /// Goes back to the batch at `offset` in this segment, before which the log was in `state`.
    pub(crate) fn rewind(&mut self, offset: u64, state: LogState) {
        self.segment.forget();
        (self.segment.offset, self.state, self.consumed) = (offset, state, 0);
    }

    #[inline]
    pub(crate) fn withdrawn_from(&self) -> u64 {
        self.restarts.last().copied().unwrap_or(u64::MAX)
    }

    /// Moves to the next record without taking it, and says whether there is one.
    #[inline]
    pub fn has_record(&mut self) -> Result<bool> {
        Ok(self.consumed < self.segment.payload().len() || self.next_batch()?)
    }

    /// The next record, if it decodes. Call it only after `has_record` said yes.
    #[inline]
    pub(crate) fn peek(&self) -> Option<Record<'_>> {
        Record::decode_all(&self.segment.payload()[self.consumed..]).next()?.ok()
    }

    fn next_batch(&mut self) -> Result<bool> {
        let mut suspect = false;
        while self.consumed >= self.segment.payload().len() {
            if let Some(end) = self.end.filter(|end| self.state.records >= end.records) {
                let Some(dir) = self.dir.clone() else { return Ok(false) };
                self.enter_successor(&dir, end)?;
                suspect = false;
                continue;
            }
            (self.batch_offset, self.consumed) = (self.segment.offset, 0);
            let cause = match self.segment.read_batch()? {
                Ok(batch) => {
                    self.accept(&batch).map_err(|cause| self.damage_in_batch(cause))?;
                    suspect = false;
                    continue;
                }
                Err(cause) => cause,
            };
            if self.reopen()? {
                suspect = false;
            } else if suspect {
                return Err(self.damage_before_next_batch(cause));
            } else if self.is_at_end(cause)? {
                return Ok(false);
            } else {
                // The batch may have been written after we looked, so it gets a second reading.
                suspect = true;
            }
        }
        Ok(true)
    }

    /// Checks that a batch carries on from the last one.
    fn accept(&mut self, batch: &BatchHeader) -> Result<(), Malformed> {
        self.vouch(batch.durable);
        let (payload, state) = (self.segment.payload(), &self.state);
        if self.segment.header.packed && batch.records_before < state.records {
            // Compaction has merged batches under us.
            let mut records = Record::decode_all(payload);
            records.nth((state.records - batch.records_before - 1) as usize).transpose()?;
            self.consumed = payload.len() - records.rest().len();
        } else if (batch.records_before, batch.index_before) != (state.records, state.last.index) {
            self.consumed = payload.len();
            return Err(Malformed::Invalid("the batch does not carry on from the one before"));
        }
        Ok(())
    }

    /// Judges a place where no valid batch stands.
    fn is_at_end(&mut self, cause: Malformed) -> Result<bool> {
        self.torn = cause == Malformed::Checksum;
        if self.end.is_some() || self.segment.file.size()? < self.segment.header.len {
            return Ok(false);
        }
        let mut from = self.segment.offset;
        while self.looks_past_end
            && self.state.records >= self.synced()
            && let Some((offset, batch)) = self.segment.find_batch(from..u64::MAX)?
        {
            // This batch's own word counts too: its header may outlive its payload.
            self.vouch(batch.durable);
            (from, self.torn) = (offset + 1, true);
        }
        self.segment.forget();
        Ok(self.state.records >= self.synced() && !self.segment.header.packed)
    }

    fn damage_before_next_batch(&mut self, cause: Malformed) -> Error {
        let offset = self.segment.offset;
        let next = self.segment.find_batch(offset + 1..u64::MAX).ok().flatten();
        self.segment.forget();
        let last = next.map(|(_, batch)| batch.index_before).or(self.end.map(|end| end.last_index));
        Error::malformed(&self.segment.file.path, offset, cause)
            .affecting(Some(self.state.last.index + 1), last)
    }

    /// Opens the segment again by name, and says whether it has been compacted meanwhile.
    fn reopen(&mut self) -> Result<bool> {
        let old = &self.segment.header;
        let reopened = match &self.dir {
            Some(dir) => Segment::find(dir, old.sequence)?,
            None => Some(Segment::open(self.segment.file.clone())?),
        };
        let Some(mut reopened) = reopened.filter(|new| new.header.salt == old.salt) else {
            return Err(self.gone(old.sequence));
        };
        let compacted = reopened.header.packed != old.packed;
        if !compacted {
            reopened.offset = self.segment.offset;
        }
        self.segment = reopened;
        self.learn_end()?;
        Ok(compacted)
    }

    fn learn_end(&mut self) -> Result<()> {
        self.end = match (self.segment.seal, &self.dir) {
            (Ok(Some(seal)), _) => Some(seal),
            (_, None) => None,
            // A crash can come between publishing the successor and sealing.
            (seal, Some(dir)) => match Segment::find(dir, self.segment.header.sequence + 1) {
                Err(Error::Damaged(_)) if seal.is_ok() => None,
                // Even a broken seal shows that there was a successor.
                Ok(None) => seal.map_err(|cause| {
                    Error::malformed(&self.segment.file.path, SEAL_OFFSET, cause)
                })?,
                successor => successor?.map(|successor| Seal::by(&successor.header)),
            },
        };
        self.vouch(self.end.map_or(self.segment.header.before.records, |end| end.records));
        Ok(())
    }

    fn enter_successor(&mut self, dir: &Directory, end: Seal) -> Result<()> {
        let first = Some(self.state.last.index + 1);
        let successor = Segment::find(dir, end.successor).map_err(|e| e.affecting(first, None))?;
        let mut successor = successor.ok_or_else(|| self.gone(end.successor))?;
        let (this, next) = (&self.segment.header, &successor.header);
        let counts_agree =
            self.state.records > end.records || self.state.last.index == end.last_index;
        if (Seal::by(next), next.predecessor_salt, next.identity) != (end, this.salt, this.identity)
            || !counts_agree
        {
            let cause = Malformed::Invalid("the segment does not carry on from the one before");
            return Err(Error::malformed(&successor.file.path, 0, cause).affecting(first, None));
        }
        successor.inherit_window(&mut self.segment);
        (self.state, self.consumed, self.batch_offset) = (successor.header.before, 0, 0);
        self.start.1 = self.start.1.min(successor.header.first_index);
        self.segment = successor;
        self.restarts.pop();
        self.learn_end()
    }

    /// The error for a segment that we need and that is not there.
    fn gone(&self, sequence: u64) -> Error {
        let wanted = self.state.last.index + 1;
        let Some(dir) = &self.dir else { return Error::Purged { wanted, first: wanted + 1 } };
        match catalog::locate(dir, 0) {
            Ok(oldest) if oldest.segment.header.sequence > sequence => {
                Error::Purged { wanted, first: oldest.first_index() }
            }
            Ok(_) => catalog::missing(dir, sequence).affecting(Some(wanted), None),
            Err(error) => error,
        }
    }
}
