//! Reads a backup: a directory of numbered *parts*, each of which is laid out as a data directory.
//!
//! A part is a snapshot and an unbroken log from there on. Between two parts lies a gap.

use std::path::{Path, PathBuf};

use treering_format::backup::{Break, Mark};
use treering_format::names::{FileName, part_name, part_number};
use treering_format::snapshot::Framed;
use treering_format::tree::Txn;
use treering_log::{Error as LogError, Platform, Reader, Scanner};

use super::{Error, Kind, Point, Result, Source, foreign, store};
use crate::snapshot::{self, Snapshot};
use crate::{Dirs, Options, transactions};

/// A state that can be restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    /// Its last transaction.
    pub zxid: u64,
    /// When it came about or, if that is not known, was first seen. In milliseconds since 1970.
    pub time: u64,
    /// The entry that has that transaction, or else that its snapshot ends with.
    pub entry: u64,
}

/// One part of a backup.
#[derive(Clone)]
pub struct Part {
    /// Later parts have higher numbers.
    pub number: u64,
    /// Where it is.
    pub path: PathBuf,
    /// Its files.
    pub dirs: Dirs,
    options: Options,
}

/// Whether `dir` is a backup or a part of one, neither of which may be served or changed in place.
pub(super) fn is_marked(dir: &Path, platform: &Platform) -> Result<bool, LogError> {
    // Whatever keeps it from being listed is met again by whoever goes on to use it.
    let dir = platform.directory(dir);
    Ok(dir.exists().unwrap_or(false) && dir.has(FileName::Backup)?)
}

/// Fails, and says how to restore it, if `dir` is a backup or a part of one.
pub fn refuse(dir: &Path, platform: &Platform) -> crate::Result<()> {
    if is_marked(dir, platform)? { Err(crate::Error::Backup(dir.into())) } else { Ok(()) }
}

/// The parts of the backup in `dir`, oldest first. Anything but a backup has none.
pub fn parts(dir: &Path, options: &Options) -> Result<Vec<Part>> {
    let platform = &options.log.platform;
    if !is_marked(dir, platform)? {
        return Ok(Vec::new());
    }
    let names = foreign::list(platform, dir)?.unwrap_or_default();
    let mut numbers: Vec<_> = names.iter().filter_map(|name| part_number(name.to_str()?)).collect();
    numbers.sort_unstable();
    Ok(numbers.into_iter().map(|number| Part::new(dir, number, options)).collect())
}

/// The part that has `point`, and the point as that part knows it. `None` if there are no parts.
/// Where two have it, it is the later one's, unless the server went back in between.
pub fn locate(parts: &[Part], point: Point) -> Result<Option<(&Part, Point)>> {
    let is_before = |moment: Moment| match point {
        Point::End => false,
        Point::Zxid(zxid) => zxid < moment.zxid,
        Point::Time(time) => time < moment.time,
    };
    let is_after = |moment: Moment| match point {
        Point::End => true,
        Point::Zxid(zxid) => zxid > moment.zxid,
        Point::Time(time) => time > moment.time,
    };
    let (mut later, mut gap) = (None, None);
    for (place, part) in parts.iter().enumerate().rev() {
        // Restoring from a damaged part says more about the damage than can be said here.
        let mut first = part.first().ok();
        if let (Some(first), Ok((began, Some(Break::Diverged))), Some(earlier)) =
            (&mut first, part.beginning(), parts[..place].last())
        {
            // It starts from older files, while the server showed what the earlier part has.
            first.time = first.time.max(began);
            if let (Point::Zxid(zxid), Ok(last)) = (point, earlier.last())
                && (first.zxid..=last.zxid).contains(&zxid)
            {
                return Err(Error::InTwoParts([earlier, part].map(|part| part.path.clone())));
            }
        }
        if first.is_some_and(is_before) {
            later = first;
            continue;
        }
        if let (Some(next), Ok(last)) = (later, part.last())
            && is_after(last)
        {
            gap.get_or_insert(Error::InGap {
                part: part.path.clone(),
                last: last.zxid,
                next: next.zxid,
            });
            continue;
        }
        return Ok(Some(match (point, first) {
            (Point::Time(time), Some(first)) if !part.has_transaction_by(time) => {
                (part, Point::Zxid(first.zxid))
            }
            _ => (part, point),
        }));
    }
    match (gap, later) {
        (Some(gap), _) => Err(gap),
        (None, Some(first)) => Err(Error::BeforeTheBackup { first: first.zxid }),
        (None, None) => Ok(None),
    }
}

impl Source {
    /// Whether it is a part of a backup.
    #[doc(hidden)]
    pub fn is_backup(&self) -> Result<bool> {
        Ok(is_marked(&self.path, &self.options.log.platform)?)
    }
}

impl Part {
    /// Part `number` of the backup in `dir`, whether or not it is there.
    pub fn new(dir: &Path, number: u64, options: &Options) -> Self {
        let (path, options) =
            (dir.join(part_name(number)), Options { log_home: None, ..options.clone() });
        Self { number, dirs: options.dirs(&path), path, options }
    }

    /// What the tools read.
    pub(super) fn source(&self) -> Source {
        Source::new(&self.path, Kind::Store(self.dirs.clone()), self.options.clone())
    }

    /// When it was begun, and why the part before it could not go on.
    pub fn beginning(&self) -> Result<(u64, Option<Break>)> {
        let dir = self.options.log.platform.directory(&self.path);
        let cause = match Mark::decode(&dir.read(FileName::Backup)?.unwrap_or_default()) {
            Ok(Mark::Part { began, after }) => return Ok((began, after)),
            Ok(Mark::Whole { .. }) => crate::Malformed::Absent("mark of a part"),
            Err(cause) => cause,
        };
        Err(LogError::malformed(&dir.path_of(FileName::Backup), 0, cause).into())
    }

    /// The size of its segments and snapshots.
    pub fn bytes(&self) -> Result<u64> {
        let (source, dir) = (self.source(), &self.dirs.snapshots);
        let size = |index| source.size_of(&dir.path_of(FileName::Snapshot(index)));
        Ok(snapshot::list(dir)?.into_iter().map(size).sum::<u64>() + source.log_bytes())
    }

    /// The oldest state that it has.
    pub fn first(&self) -> Result<Moment> {
        let oldest = snapshot::list(&self.dirs.snapshots)?.first().copied();
        let entry = oldest.ok_or_else(|| Error::BeyondRepair(self.path.clone()))?;
        if let Some(moment) = self.last_through(entry)? {
            return Ok(moment);
        }
        let zxid = store::zxid_of(&Snapshot::open(&self.dirs.snapshots, entry)?)?;
        let next = next_moment(&mut Reader::open(&self.dirs.log, entry + 1)?)?;
        let began = self.beginning()?.0;
        Ok(Moment { zxid, time: next.map_or(began, |next| began.min(next.time)), entry })
    }

    /// The newest.
    pub fn last(&self) -> Result<Moment> {
        let mut reader = Reader::open(&self.dirs.log, u64::MAX)?;
        reader.next_entry()?;
        let last = self.last_through(reader.scanner().state().last.index)?;
        last.map_or_else(|| self.first(), Ok)
    }

    /// The last transaction in its log up to the end of entry `index`.
    pub fn last_through(&self, index: u64) -> Result<Option<Moment>> {
        // A member's log has entries without transactions, in runs of any length.
        let (start, mut through, mut stride) = (self.first_entry()?, index, 1);
        while through >= start {
            let from = start.max(through.saturating_sub(stride - 1));
            let (mut reader, mut last) =
                (Reader::open(&self.dirs.log, from)?.through(through), None);
            while let Some(moment) = next_moment(&mut reader)? {
                last = Some(moment);
            }
            if last.is_some() {
                return Ok(last);
            }
            (through, stride) = (from - 1, 2 * stride);
        }
        Ok(None)
    }

    /// If its log cannot be read, it may have one.
    fn has_transaction_by(&self, time: u64) -> bool {
        let first = self
            .first_entry()
            .and_then(|from| next_moment(&mut Reader::open(&self.dirs.log, from)?));
        first.map_or(true, |first| first.is_some_and(|first| first.time <= time))
    }

    fn first_entry(&self) -> Result<u64> {
        Ok(Scanner::open(&self.dirs.log)?.header().first_index.max(1))
    }
}

/// The moment after the next entry that has transactions.
fn next_moment(reader: &mut Reader) -> Result<Option<Moment>> {
    while let Some(entry) = reader.next_entry()? {
        let index = entry.id.index;
        let has_any = entry.kind == Framed::ENTRY_KIND;
        let last = has_any.then(|| transactions(entry.data).last()).flatten();
        match last.map(|txn| Txn::decode(txn?).map(|(txn, _)| txn)) {
            Some(Ok(Txn { zxid, time, .. })) => {
                return Ok(Some(Moment { zxid, time, entry: index }));
            }
            Some(Err(cause)) => return Err(reader.scanner().damage_in_batch(cause).into()),
            None => {}
        }
    }
    Ok(None)
}
