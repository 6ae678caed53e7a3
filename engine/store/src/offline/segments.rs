//! Walks our own log.

use std::path::PathBuf;
use std::time::Duration;

use treering_format::Malformed;
use treering_format::names::FileName;
use treering_format::snapshot::Framed;
use treering_format::tree::{Action, CONTENTS, Txn};
use treering_log::disk::{Directory, Handle};
use treering_log::{Entry, Error as LogError, Record, Scanned, Scanner, Tailer};

use super::{Change, Error, LogFile, Span, Stamp, Step, Unit, Walk, Walked};
use crate::recover::member_identity;
use crate::transactions;
use crate::tree::with_zxids;

/// Where the segments are.
pub(super) fn paths(dir: &Directory) -> Vec<PathBuf> {
    let is_segment = |name: &FileName| matches!(name, FileName::Segment(_) | FileName::Packed(_));
    dir.list().into_iter().flatten().filter(is_segment).map(|name| dir.path_of(name)).collect()
}

pub(super) fn walk<E: From<Error>>(
    dir: &Directory,
    walk: &Walk,
    visit: impl FnMut(Step<'_>) -> Result<(), E>,
) -> Result<Walked, E> {
    let mut walker = Walker::new(Some(dir), walk, visit);
    let segments = || Scanner::segments(dir).map_err(Error::from);
    let starts_in_time = |&sequence: &u64| {
        Scanner::open_at(dir, sequence).is_ok_and(|at| at.header().first_index <= walk.first_entry)
    };
    // In a member's log, a later segment may withdraw entries.
    let start =
        (walk.first_entry > 0 && member_identity(dir).is_none()).then(segments).transpose()?;
    let start = start.and_then(|all| all.into_iter().rfind(starts_in_time));
    let mut reached = start.map_or(0, |start| start - 1);
    while let Some(sequence) = segments()?.into_iter().find(|&sequence| sequence > reached) {
        // Only a scanner that has seen every header knows which entries are withdrawn.
        let whole = (reached == 0 && start.is_none()).then(|| Scanner::open(dir).ok()).flatten();
        reached = sequence;
        let is_from_the_oldest = whole.is_some();
        match whole.map_or_else(|| Scanner::open_at(dir, sequence), Ok) {
            Ok(mut scanner) => {
                if walker.scan(&mut scanner)? {
                    let has_seen_all = is_from_the_oldest && walker.walked.end.is_some();
                    if let (true, Err(error)) = (has_seen_all, scanner.check_reaches_back()) {
                        walker.report(error, None)?;
                    }
                    break;
                }
                reached = scanner.header().sequence;
            }
            Err(error) => _ = walker.report(error, Some(sequence))?,
        }
    }
    Ok(walker.walked)
}

pub(super) fn walk_file<E: From<Error>>(
    file: &Handle,
    walk: &Walk,
    visit: impl FnMut(Step<'_>) -> Result<(), E>,
) -> Result<Walked, E> {
    let mut walker = Walker::new(None, walk, visit);
    match Scanner::open_file(file.clone()) {
        Ok(mut scanner) => walker.scan(&mut scanner),
        Err(error) => walker.report(error, None),
    }?;
    Ok(walker.walked)
}

/// Reports committed entries only, and stops at damage.
pub(super) fn follow<E: From<Error>>(
    dir: &Directory,
    walk: &Walk,
    visit: impl FnMut(Step<'_>) -> Result<(), E>,
) -> Result<Walked, E> {
    let failed = |error: LogError| Error::from(with_zxids(error.into(), dir));
    let is_tree = Scanner::open(dir).map_err(failed)?.identity().contents == CONTENTS;
    let mut tailer = Tailer::open(dir, None).map_err(failed)?;
    let (mut walker, mut patience) = (Walker::new(Some(dir), walk, visit), Duration::ZERO);
    walker.walked.files.push(LogFile::default());
    while !walker.is_done {
        let Some(Entry { id, kind, data }) = tailer.next_entry(patience).map_err(failed)? else {
            (walker.visit)(Step::Idle)?;
            patience = Duration::MAX;
            continue;
        };
        patience = Duration::ZERO;
        let record = Record::Entry { term: id.term, kind, data: &data };
        let scanned = Scanned { record, ordinal: 0, index: id.index, withdrawn: false };
        if let Err(cause) = walker.record(scanned, is_tree)? {
            return Err(Error::from(crate::Error::Unapplicable { index: id.index, cause }).into());
        }
    }
    Ok(Walked::default())
}

struct Walker<'a, V> {
    dir: Option<&'a Directory>,
    walk: &'a Walk,
    visit: V,
    walked: Walked,
    /// How many records have been reported. A writer that restarts beside us moves the last ones
    /// into its new segment, where they are met again.
    records: u64,
    /// Whether the last transaction that is wanted has been reported.
    is_done: bool,
    /// The last damage, which a segment and its neighbour may both run into.
    last_fault: String,
}

impl<'a, E: From<Error>, V: FnMut(Step<'_>) -> Result<(), E>> Walker<'a, V> {
    fn new(dir: Option<&'a Directory>, walk: &'a Walk, visit: V) -> Self {
        let (walked, last_fault) = Default::default();
        Self { dir, walk, visit, walked, records: 0, is_done: false, last_fault }
    }

    /// Reads as far as `scanner` can get, and says whether that is the end of the walk.
    fn scan(&mut self, scanner: &mut Scanner) -> Result<bool, E> {
        let is_tree = scanner.identity().contents == CONTENTS;
        self.walked.identity = Some(scanner.identity());
        let mut sequence = 0;
        self.enter(scanner, &mut sequence);
        while !self.is_done {
            let more = scanner.has_record();
            self.enter(scanner, &mut sequence);
            let error = match more.and_then(|more| more.then(|| scanner.next_record()).transpose())
            {
                Ok(Some(Some(scanned))) if scanned.ordinal < self.records => continue,
                Ok(Some(Some(scanned @ Scanned { ordinal, index, .. }))) => {
                    self.records = ordinal + 1;
                    if let Err(cause) = self.record(scanned, is_tree)? {
                        let error = scanner.damage_in_batch(cause);
                        self.report(error.affecting(Some(index), Some(index)), None)?;
                    }
                    continue;
                }
                Ok(_) => {
                    self.file().torn_at = scanner.torn_tail();
                    self.walked.end = Some(*scanner.state());
                    break;
                }
                Err(error) => error,
            };
            if !(self.report(error, Some(sequence))?
                && scanner.skip_damage().map_err(Error::from)?)
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Starts the account of the scanner's segment, if it has moved on from `sequence`.
    #[inline]
    fn enter(&mut self, scanner: &Scanner, sequence: &mut u64) {
        if std::mem::replace(sequence, scanner.header().sequence) != *sequence {
            let (path, bytes) = (scanner.place().0.into(), scanner.file_size().unwrap_or(0));
            self.walked.files.push(LogFile { path, bytes, ..LogFile::default() });
        }
    }

    #[inline]
    fn file(&mut self) -> &mut LogFile {
        self.walked.files.last_mut().expect("a file has been entered")
    }

    #[inline]
    fn record(&mut self, scanned: Scanned<'_>, is_tree: bool) -> Result<Result<(), Malformed>, E> {
        let index = scanned.index;
        match scanned.record {
            Record::Entry { .. } if index < self.walk.first_entry => {}
            Record::Entry { kind: Framed::ENTRY_KIND, data, .. }
                if is_tree && !scanned.withdrawn =>
            {
                (self.visit)(Step::Entry(data))?;
                for bytes in transactions(data) {
                    let outcome = match bytes {
                        Ok(_) if self.is_done => break,
                        Ok(bytes) => self.transaction(index, bytes)?,
                        Err(cause) => Err(cause),
                    };
                    if outcome.is_err() {
                        return Ok(outcome);
                    }
                }
            }
            record => {
                if !is_tree && matches!(record, Record::Entry { .. }) {
                    self.file().note(Stamp { number: index, time: None });
                }
                (self.visit)(Step::Record(scanned))?;
            }
        }
        Ok(Ok(()))
    }

    #[inline]
    fn transaction(&mut self, index: u64, bytes: &[u8]) -> Result<Result<(), Malformed>, E> {
        let (txn, effects) = match Txn::decode(bytes) {
            Ok(decoded) => decoded,
            Err(cause) => return Ok(Err(cause)),
        };
        self.file().note(Stamp { number: txn.zxid, time: Some(txn.time) });
        self.is_done = txn.zxid >= *self.walk.range.end();
        if !self.walk.range.contains(&txn.zxid) {
            return Ok(Ok(()));
        }
        (self.visit)(Step::Transaction { txn, stored: Some((index, bytes)) })?;
        if self.walk.decodes {
            let nothing = effects.rest().is_empty().then_some(Ok(Action::Nothing));
            for action in effects.map(|effect| effect.map(Action::Effect)).chain(nothing) {
                let action = match action {
                    Ok(action) => action,
                    Err(cause) => return Ok(Err(cause)),
                };
                (self.visit)(Step::Change(Change {
                    txn,
                    index: Some(index),
                    request: None,
                    action,
                }))?;
            }
        }
        Ok(Ok(()))
    }

    /// Reports what stopped the reading of segment `sequence`, and says whether that is damage.
    #[cold]
    fn report(&mut self, error: LogError, sequence: Option<u64>) -> Result<bool, E> {
        let oldest = self.dir.map(Scanner::segments).transpose().map_err(Error::from)?;
        let oldest = oldest.and_then(|segments| segments.first().copied());
        if sequence.is_some() && oldest > sequence {
            return (self.visit)(Step::Overtaken).map(|()| false);
        }
        let error = self.dir.into_iter().fold(error.into(), with_zxids);
        let mut fault = Error::from(error).into_fault()?;
        fault.lost.get_or_insert(Span { unit: Unit::Zxid, first: None, last: None });
        let place = format!("{:?}", (&fault.file, fault.offset));
        if std::mem::replace(&mut self.last_fault, place) != self.last_fault
            && self.walk.cares_about(&fault)
        {
            (self.visit)(Step::Fault(fault.into()))?;
        }
        Ok(true)
    }
}
