//! Follows a live log.
//!
//! Invariant: an entry is returned only once it is committed, exactly once, and in index order.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use treering_format::log::{LogId, Record};

use super::{Entry, Scanner, catalog};
use crate::disk::{Bell, Directory};
use crate::progress::Progress;
use crate::{Error, Result};

/// Network file systems give no prompts, so another process's log is also looked at unprompted:
/// after an eighth of the time for which it has been still, within these bounds.
const LEAST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// Where a tailer is. Save both numbers to resume later.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The history that `index` belongs to.
    pub history: u64,
    /// The next entry to be returned.
    pub index: u64,
}

/// Returns committed entries as they appear, across rollovers and restarts of the writer.
pub struct Tailer {
    dir: Directory,
    scanner: Scanner,
    position: Position,
    /// Entries that have been read but may not be committed, each with its record's ordinal.
    ahead: VecDeque<(u64, Entry<Vec<u8>>)>,
    /// The segment that was being read when the last entry was returned, and the records through that entry.
    returned: (u64, u64),
    source: Source,
    hold: Option<Arc<AtomicU64>>,
    /// The index that it first had to wait for, and when.
    waiting: (u64, Instant),
}

enum Source {
    ThisProcess(Arc<Progress>),
    Files(Option<Bell>),
}

impl Tailer {
    /// Follows the log in `dir`, which any process may be writing, from a saved position or else
    /// from the oldest entry.
    pub fn open(dir: &Directory, from: Option<Position>) -> Result<Self> {
        Self::new(dir, from, Source::Files(dir.watch()))
    }

    pub(crate) fn beside(
        progress: Arc<Progress>,
        dir: &Directory,
        from: Option<Position>,
    ) -> Result<Self> {
        Self::new(dir, from, Source::ThisProcess(progress))
    }

    fn new(dir: &Directory, from: Option<Position>, source: Source) -> Result<Self> {
        let start = catalog::locate(dir, from.map_or(0, |_| u64::MAX))?;
        let history = start.segment.header.identity.history;
        let position = from.unwrap_or(Position { history, index: start.first_index() });
        if position.history != history {
            return Err(Error::OtherHistory { expected: position.history, found: history });
        }
        let position = Position { history, index: position.index.max(1) };
        let scanner = Scanner::open_near(dir, position.index)?.without_looking_past_end();
        let (ahead, waiting) = (VecDeque::new(), (0, Instant::now()));
        Ok(Self {
            dir: dir.clone(),
            scanner,
            position,
            ahead,
            returned: (0, 0),
            source,
            hold: None,
            waiting,
        })
    }

    /// Keeps the entries that have not been returned yet on the disk, for as long as this tailer
    /// lives. Only a tailer from [`Log::tail`](crate::Log::tail) can do that.
    pub fn hold_back_purging(&mut self) -> Result<()> {
        let Source::ThisProcess(progress) = &self.source else {
            return Err(Error::misuse(
                "only a tailer in the writer's process can hold back purging",
            ));
        };
        self.hold = Some(progress.holds.take(self.position.index));
        // A purge may have got in before the hold.
        self.restart()
    }

    /// Where to resume so as to get the entries that have not been returned yet.
    pub fn position(&self) -> Position {
        self.position
    }

    /// The next committed entry, or `None` if there is none within `timeout`.
    pub fn next_entry(&mut self, timeout: Duration) -> Result<Option<Entry<Vec<u8>>>> {
        if let Some(entry) = self.poll()? {
            return Ok(Some(entry));
        }
        if self.waiting.0 != self.position.index {
            self.waiting = (self.position.index, Instant::now());
        }
        let deadline = Instant::now().checked_add(timeout);
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let pause = (self.waiting.1.elapsed() / 8).clamp(LEAST_PAUSE, LONGEST_PAUSE);
            let next_look = Instant::now() + pause;
            let next_look = deadline.map_or(next_look, |deadline| deadline.min(next_look));
            match &self.source {
                Source::ThisProcess(progress) => {
                    progress.wait_past(self.scanner.vouched(), deadline)?
                }
                Source::Files(Some(bell)) => bell.wait(Some(next_look)),
                Source::Files(None) => {
                    std::thread::sleep(next_look.saturating_duration_since(Instant::now()))
                }
            }
            if let Some(entry) = self.poll()? {
                return Ok(Some(entry));
            }
        }
        Ok(None)
    }

    fn poll(&mut self) -> Result<Option<Entry<Vec<u8>>>> {
        if let Source::ThisProcess(progress) = &self.source {
            self.scanner.vouch(progress.durable());
        }
        let mut more = true;
        while !self.front_is_committed() {
            if !more {
                return Ok(None);
            }
            more = match self.read_ahead() {
                // The files that went may have held nothing that we still need.
                Err(purged @ Error::Purged { .. }) => {
                    let stuck_in = self.scanner.header().sequence;
                    self.restart()?;
                    if self.scanner.header().sequence <= stuck_in {
                        return Err(purged);
                    }
                    true
                }
                read => read?,
            };
        }
        self.position.index += 1;
        self.hold.as_ref().inspect(|hold| hold.store(self.position.index, Relaxed));
        let sequence = self.scanner.header().sequence;
        Ok(self.ahead.pop_front().map(|(ordinal, entry)| {
            self.returned = (sequence, ordinal + 1);
            entry
        }))
    }

    fn front_is_committed(&self) -> bool {
        self.ahead.front().is_some_and(|(ordinal, entry)| {
            match self.scanner.identity().replicated {
                true => entry.id.index <= self.scanner.state().committed.index,
                false => *ordinal < self.scanner.vouched(),
            }
        })
    }

    /// Reads one more record, and says whether there was one.
    fn read_ahead(&mut self) -> Result<bool> {
        let caught_up = self.scanner.state().records >= self.scanner.vouched();
        if caught_up && matches!(self.source, Source::ThisProcess(_)) {
            return Ok(false);
        }
        let found = self.scanner.has_record();
        let (header, (sequence, returned)) = (self.scanner.header(), self.returned);
        if header.sequence > sequence && header.synced < returned {
            // No recovery drops what was committed, so older files have been put back.
            return Err(Error::Withdrawn { after: header.before.last.index });
        }
        // A recovery may have ended the last segment before what we had read of it.
        let records = self.scanner.state().records;
        self.ahead.truncate(self.ahead.partition_point(|(ordinal, _)| *ordinal < records));
        let Some(scanned) = found?.then(|| self.scanner.next_record()).transpose()?.flatten()
        else {
            return Ok(false);
        };
        let wanted = self.position.index + self.ahead.len() as u64;
        match scanned.record {
            Record::Entry { term, kind, data } if scanned.index == wanted => {
                let entry = Entry { id: LogId { term, index: wanted }, kind, data: data.to_vec() };
                self.ahead.push_back((scanned.ordinal, entry));
            }
            Record::TruncateAfter(last) => {
                self.ahead.retain(|(_, entry)| entry.id.index <= last.index)
            }
            // The log jumped to a snapshot, and what was not committed here may have been overruled.
            Record::Purge(_) if scanned.index >= wanted => {
                let (wanted, first) = (self.position.index, scanned.index + 1);
                return Err(Error::Purged { wanted, first });
            }
            _ => {}
        }
        Ok(true)
    }

    fn restart(&mut self) -> Result<()> {
        let scanner = Scanner::open_near(&self.dir, self.position.index)?;
        let (expected, found) = (self.position.history, scanner.identity().history);
        if found != expected {
            return Err(Error::OtherHistory { expected, found });
        }
        self.scanner = scanner.without_looking_past_end();
        self.ahead.clear();
        Ok(())
    }
}
