//! The entries of a log from any index.

use treering_format::log::{Identity, LogId, Record};

use super::segment::Segment;
use super::{Scanner, catalog};
use crate::disk::Directory;
use crate::{Error, Result};

/// One entry of a log. Its data is borrowed from a [`Reader`] and owned from a [`Tailer`].
///
/// [`Tailer`]: crate::Tailer
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<Data> {
    /// Its index and term.
    pub id: LogId,
    /// The label that its writer gave it; 0 unless it chose another.
    pub kind: u8,
    /// What was appended.
    pub data: Data,
}

/// Reads entries in order, as far as recovery would keep them. At the end of a live log that may
/// include entries that are not acknowledged yet; a [`Tailer`](crate::Tailer) waits for those.
pub struct Reader {
    scanner: Scanner,
    first: u64,
    next: u64,
    last: u64,
}

impl Reader {
    /// Starts at entry `index` of the log in `dir`. Indexes start at 1.
    pub fn open(dir: &Directory, index: u64) -> Result<Self> {
        let first = index.max(1);
        Ok(Self { scanner: Scanner::open_near(dir, first)?, first, next: first, last: u64::MAX })
    }

    /// Like [`open`](Self::open), but looks past segments that are missing or damaged. It is for
    /// diagnosis: the entry may be one that a truncation in such a segment withdrew.
    #[doc(hidden)]
    pub fn salvage(dir: &Directory, index: u64) -> Result<Self> {
        let readable = catalog::sequences(dir)?
            .into_iter()
            .rev()
            .filter_map(|n| Segment::find(dir, n).ok()?);
        let mut holding = readable.filter(|segment| segment.header.first_index <= index);
        let segment = holding.next().ok_or_else(|| Error::NoLog(dir.path().into()))?;
        let scanner = Scanner::new(Some(dir.clone()), segment, Vec::new())?.seek(index)?;
        Ok(Self { scanner, first: index, next: index, last: u64::MAX })
    }

    /// Stops after entry `last`.
    pub fn through(self, last: u64) -> Self {
        Self { last, ..self }
    }

    /// The store that the log belongs to.
    pub fn identity(&self) -> Identity {
        self.scanner.identity()
    }

    /// The next entry, or `None` at the end.
    #[inline]
    pub fn next_entry(&mut self) -> Result<Option<Entry<&[u8]>>> {
        if self.next > self.last || !self.skip_to_next()? {
            return Ok(None);
        }
        let index = self.next;
        self.next += 1;
        Ok(self.scanner.next_record()?.and_then(|scanned| match scanned.record {
            Record::Entry { term, kind, data } => {
                Some(Entry { id: LogId { term, index }, kind, data })
            }
            _ => None,
        }))
    }

    #[inline]
    fn skip_to_next(&mut self) -> Result<bool> {
        while self.scanner.has_record()? {
            let index = self.scanner.state().last.index + 1;
            match self.scanner.peek() {
                Some(Record::Entry { .. }) if index >= self.scanner.withdrawn_from() => {}
                Some(Record::Entry { .. }) if index == self.next => return Ok(true),
                Some(Record::Entry { .. }) if index > self.next => {
                    return Err(Error::Purged { wanted: self.next, first: index });
                }
                Some(Record::TruncateAfter(id))
                    if self.next > self.first.max(id.index.saturating_add(1)) =>
                {
                    return Err(Error::Withdrawn { after: id.index });
                }
                _ => {}
            }
            self.scanner.next_record()?;
        }
        Ok(false)
    }

    /// The scanner underneath, which knows where the last entry was.
    #[doc(hidden)]
    pub fn scanner(&self) -> &Scanner {
        &self.scanner
    }
}
