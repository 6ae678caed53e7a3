//! The batches of one segment file.

use std::ops::Range;

use treering_format::Malformed;
use treering_format::compress::Zstd;
use treering_format::log::{BLOCK, BatchHeader, FIRST_BATCH, SEAL_OFFSET, Seal, SegmentHeader};
use treering_format::names::FileName;

use super::window::Window;
use crate::disk::{Access, Buffer, Directory, Handle};
use crate::{Error, Result};

/// A search for a starting point gives up on a stretch this long with no batch header.
const SEARCH_REACH: u64 = (1 << 20) + 2 * BLOCK as u64;

pub(crate) struct Segment {
    pub file: Handle,
    pub header: SegmentHeader,
    pub seal: Result<Option<Seal>, Malformed>,
    /// Where the next batch is.
    pub offset: u64,
    window: Window,
    /// The current payload's place in the window, or `None` if it is in `zstd`.
    payload: Option<Range<usize>>,
    zstd: Zstd,
}

impl Segment {
    /// Opens segment `sequence` in whichever form it has, if it exists.
    pub fn find(dir: &Directory, sequence: u64) -> Result<Option<Self>> {
        // Compaction publishes the packed file before it retires the other, hence this order.
        for name in [FileName::Segment(sequence), FileName::Packed(sequence)] {
            let Some(file) = dir.find(name, Access::Read)? else { continue };
            let opened = Self::open(file).and_then(|segment| {
                let misplaced = Malformed::Invalid("the header is another segment's");
                match segment.header.sequence == sequence {
                    true => Ok(segment),
                    false => Err(Error::malformed(&segment.file.path, 0, misplaced)),
                }
            });
            // It may have been recycled between being opened and being read.
            if opened.is_ok() || dir.find(name, Access::Read)?.is_some() {
                return opened.map(Some);
            }
        }
        Ok(None)
    }

    pub fn open(file: Handle) -> Result<Self> {
        // The writer bypasses the cache, and mixing the two ways can show stale pages.
        let file = file.direct();
        let mut head = Buffer::zeroed(FIRST_BATCH as usize);
        let len = file.read(&mut head, 0)?;
        let header = SegmentHeader::decode(&head[..len.min(BLOCK)])
            .map_err(|cause| Error::malformed(&file.path, 0, cause))?;
        Ok(Self {
            seal: Seal::decode(&head[SEAL_OFFSET as usize..], &header),
            file,
            header,
            offset: FIRST_BATCH,
            window: Window::default(),
            payload: Some(0..0),
            zstd: Zstd::default(),
        })
    }

    /// Reuses the memory of a segment that has been read to its end.
    pub fn inherit_window(&mut self, finished: &mut Self) {
        std::mem::swap(&mut self.window, &mut finished.window);
        self.forget();
    }

    /// The payload of the batch that was read last.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        self.payload.clone().map_or(self.zstd.unpacked(), |range| &self.window[range])
    }

    /// Drops what has been read, so that the next read comes from the file.
    pub fn forget(&mut self) {
        self.payload = Some(0..0);
        self.window.forget();
    }

    /// Reads the batch at `offset` and steps past it, or says why there is none.
    pub fn read_batch(&mut self) -> Result<Result<BatchHeader, Malformed>> {
        let was_read_ahead = !self.window.is_empty();
        match self.decode_batch()? {
            // It may have been written since.
            Err(_) if was_read_ahead => {
                self.forget();
                self.window.start_small();
                self.decode_batch()
            }
            decoded => Ok(decoded),
        }
    }

    fn decode_batch(&mut self) -> Result<Result<BatchHeader, Malformed>> {
        self.payload = Some(0..0);
        let (salt, offset) = (self.header.salt, self.offset);
        let range = self.window.load(&self.file, offset, BatchHeader::LEN)?;
        let batch = match BatchHeader::decode(&self.window[range], salt, offset) {
            Ok(batch) => batch,
            Err(cause) => return Ok(Err(cause)),
        };
        let start = offset + BatchHeader::LEN as u64;
        let range = self.window.load(&self.file, start, batch.stored_len as usize)?;
        Ok(batch.payload(&self.window[range.clone()]).and_then(|stored| {
            self.payload = match batch.raw_len {
                0 => Some(range.start..range.start + stored.len()),
                raw_len => self.zstd.unpack(stored, raw_len as usize).map(|_| None)?,
            };
            let alignment = if self.header.packed { 1 } else { BLOCK as u64 };
            self.offset = (start + stored.len() as u64).next_multiple_of(alignment);
            Ok(batch)
        }))
    }

    /// The first valid batch header that starts within `range`, and its offset.
    pub fn find_batch(&mut self, mut range: Range<u64>) -> Result<Option<(u64, BatchHeader)>> {
        self.payload = Some(0..0);
        let salt = self.header.salt;
        while !range.is_empty() {
            let loaded = self.window.load(&self.file, range.start, BatchHeader::LEN)?;
            let bytes = &self.window[loaded];
            let Some(starts) = (bytes.len() + 1).checked_sub(BatchHeader::LEN).filter(|&n| n > 0)
            else {
                break;
            };
            let at = |skip: usize| {
                let offset = range.start + skip as u64;
                Some((offset, BatchHeader::decode(&bytes[skip..], salt, offset).ok()?))
            };
            if let Some(found) = memchr::memmem::find_iter(bytes, &salt.to_le_bytes()).find_map(at)
            {
                return Ok(Some(found).filter(|(offset, _)| range.contains(offset)));
            }
            range.start += starts as u64;
        }
        Ok(None)
    }

    /// Bisects for a late batch that starts no later than entry `index`, and moves there.
    ///
    /// A whole batch may lie beyond a torn one, so only one that directly follows vouched records
    /// will do. `end` is how many records the log has at the end of this segment, if that is known.
    pub fn seek(&mut self, index: u64, end: Option<u64>) -> Result<Option<BatchHeader>> {
        let mut unsearched = FIRST_BATCH + 1..self.file.size()?;
        let (mut candidates, mut vouched) = (Vec::new(), 0);
        while !unsearched.is_empty() {
            let middle = unsearched.start.midpoint(unsearched.end);
            self.window.start_small();
            let found = self.find_batch(middle..unsearched.end.min(middle + SEARCH_REACH))?;
            vouched = found.map_or(vouched, |(_, batch)| batch.durable.max(vouched));
            match found.filter(|(_, batch)| batch.index_before < index) {
                Some((offset, batch)) => {
                    candidates.push((offset, batch));
                    unsearched.start = offset + 1;
                }
                None => unsearched.end = middle,
            }
        }
        let best =
            candidates.iter().rfind(|(_, batch)| batch.records_before <= end.unwrap_or(vouched));
        self.offset = best.map_or(FIRST_BATCH, |&(offset, _)| offset);
        Ok(best.map(|&(_, batch)| batch))
    }
}
