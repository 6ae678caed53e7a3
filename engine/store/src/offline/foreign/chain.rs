//! Walks a foreign log from file to file, checking that its numbers neither skip nor repeat.

use std::path::Path;
use std::time::Duration;

use treering_format::Malformed;
use treering_format::foreign::Framing;
use treering_log::Error as LogError;

use super::records::{Ending, Records};
use super::{Listed, Named};
use crate::offline::{Error, Fault, Flaw, LogFile, Stamp, Step, Unit, Walk, Walked};

/// How often a log that is being followed is looked at.
const POLL: Duration = Duration::from_millis(100);

/// What sets one program's log apart, beyond its framing.
pub(in crate::offline) trait Dialect {
    type Framing: Framing;
    const UNIT: Unit;

    /// The error for a file whose version cannot be read.
    fn unsupported(file: &Path, version: i32) -> Error;

    /// Whether the log may skip to the record `next` with nothing lost.
    fn excuses_gap_before(&self, next: u64) -> bool;

    /// Reports what a whole record holds, and gives its time if it has one.
    fn report<E>(
        record: &[u8],
        version: i32,
        decodes: bool,
        visit: &mut impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<Result<Option<u64>, Malformed>, E>;
}

pub(in crate::offline) fn walk<D: Dialect, E: From<Error>>(
    dialect: &D,
    listed: &Listed,
    walk: &Walk,
    visit: impl FnMut(Step<'_>) -> Result<(), E>,
) -> Result<Walked, E> {
    let listed = listed.refreshed()?;
    let mut chain = Chain { dialect, listed, walk, visit, last: None, highest: None };
    let files = &chain.listed.files;
    let is_start = |file: &&Named| file.first <= *walk.range.start() && chain.stray(file).is_none();
    let mut next = files.iter().rfind(is_start).or(files.first()).cloned();
    let mut walked = Walked::default();
    while let Some(named) = next.filter(|_| !chain.is_done()) {
        match super::open(&chain.listed.platform, &named.path) {
            Ok(file) => {
                let bytes = file.size().map_err(Error::from)?;
                let mut account = LogFile { path: named.path.clone(), bytes, ..LogFile::default() };
                chain.read(&named, Records::new(file, named.first.checked_sub(1)), &mut account)?;
                walked.files.push(account);
            }
            // It has been purged, or HDFS has finished it and given it a name that sorts next.
            Err(error) if error.is_not_found() && chain.listed.dir.is_some() => {
                chain.listed = chain.listed.refreshed()?;
                if chain.listed.files.contains(&named) {
                    return Err(error.into());
                }
                next = chain.listed.first_past(|file| file.first < named.first).cloned();
                if next.as_ref().is_some_and(|file| file.first > named.first) {
                    (chain.last, chain.highest) = (None, None);
                    (chain.visit)(Step::Overtaken)?;
                }
                continue;
            }
            Err(error) => return Err(error.into()),
        }
        next = chain.successor(&named).cloned();
    }
    Ok(walked)
}

struct Chain<'a, D, V> {
    dialect: &'a D,
    listed: Listed,
    walk: &'a Walk,
    visit: V,
    /// The number of the last record. `None` at the start, and after damage.
    last: Option<u64>,
    /// The highest so far, which is another only after an overlap.
    highest: Option<u64>,
}

impl<D: Dialect, E: From<Error>, V: FnMut(Step<'_>) -> Result<(), E>> Chain<'_, D, V> {
    #[inline]
    fn is_done(&self) -> bool {
        self.highest >= Some(*self.walk.range.end())
    }

    /// HDFS renames a file when it finishes it, so a follower goes by the first number alone.
    fn successor(&self, named: &Named) -> Option<&Named> {
        match self.walk.follows {
            true => self.listed.first_past(|file| file.first <= named.first),
            false => self.listed.first_past(|file| file <= named),
        }
    }

    /// The first number in a file, if that does not belong between its name and the next file's.
    fn stray(&self, named: &Named) -> Option<u64> {
        let next = self.listed.first_past(|file| file.first <= named.first)?;
        let file = super::open(&self.listed.platform, &named.path).ok()?;
        let mut records = Records::<D::Framing>::new(file, None);
        records.header().ok()?.ok()??;
        let (first, _) = records.next().ok()??;
        (!(named.first..next.first).contains(&first)).then_some(first)
    }

    /// Says whether to look at the end of `named` again, having waited for its writer if need be.
    fn awaits_more(&mut self, named: &Named) -> Result<bool, E> {
        if !self.walk.follows || named.last.is_some() || self.successor(named).is_some() {
            return Ok(false);
        }
        (self.visit)(Step::Idle)?;
        std::thread::sleep(POLL);
        self.listed = self.listed.refreshed()?;
        Ok(true)
    }

    fn read(
        &mut self,
        named: &Named,
        mut records: Records<D::Framing>,
        account: &mut LogFile,
    ) -> Result<(), E> {
        let file = &named.path;
        let failed = |cause| Error::from(LogError::io("read", file)(cause));
        if let Some(first) = self.stray(named) {
            return self.fault(Fault::new(file, None, Flaw::Stray(D::UNIT.spell(first))));
        }
        let version = loop {
            match records.header().map_err(failed)? {
                Ok(Some(version)) if D::Framing::is_supported(version) => break version,
                Ok(Some(version)) => return Err(D::unsupported(file, version).into()),
                Ok(None) if self.awaits_more(named)? => {}
                Ok(None) => return self.check_length(named, 0),
                Err(cause) => return self.damage(named, 0, cause.into(), None),
            }
        };
        let mut has_judged = false;
        while !self.is_done() {
            let offset = records.offset();
            if let Some((number, record)) = records.next().map_err(failed)? {
                if self.last.is_none_or(|last| !D::Framing::follows(last, number)) {
                    self.check_leap(file, offset, number)?;
                }
                let mut time = None;
                if self.walk.range.contains(&number) {
                    match D::report(record, version, self.walk.decodes, &mut self.visit)? {
                        Ok(known) => time = known,
                        Err(cause) => {
                            let fault = Fault::new(file, Some(offset), cause);
                            self.fault(fault.losing(D::UNIT, Some(number), Some(number)))?;
                        }
                    }
                }
                (self.last, self.highest) = (Some(number), self.highest.max(Some(number)));
                account.note(Stamp { number, time });
                continue;
            }
            // Searching all the padding is too slow to do at each look.
            if has_judged && self.awaits_more(named)? {
                records.forget();
                continue;
            }
            match records.ending().map_err(failed)? {
                Ending::NotYet => {}
                Ending::Damaged { cause, next } => {
                    self.damage(named, offset, cause.into(), next)?;
                    if next.is_none() {
                        return Ok(());
                    }
                }
                _ if self.walk.follows && !std::mem::replace(&mut has_judged, true) => {}
                ending => {
                    account.torn_at = matches!(ending, Ending::Torn).then_some(offset);
                    return self.check_length(named, offset);
                }
            }
        }
        Ok(())
    }

    /// Checks that a file which ends at `offset` holds all that its name promises.
    fn check_length(&mut self, named: &Named, offset: u64) -> Result<(), E> {
        match named.last {
            Some(last) if self.last < Some(last) => {
                self.damage(named, offset, Flaw::CutShort, Some(last + 1))
            }
            _ => Ok(()),
        }
    }

    /// Judges a record that does not follow the one before it.
    #[cold]
    fn check_leap(&mut self, file: &Path, offset: u64, number: u64) -> Result<(), E> {
        let (Some(last), Some(highest)) = (self.last, self.highest) else { return Ok(()) };
        let at = |flaw| Fault::new(file, Some(offset), flaw);
        if number <= last {
            self.fault(at(Flaw::Overlap(D::UNIT.spell(last), D::UNIT.spell(number))))
        } else if number > highest
            && !D::Framing::follows(highest, number)
            && !self.dialect.excuses_gap_before(number)
        {
            self.fault(at(Flaw::Gap).losing(D::UNIT, Some(highest + 1), Some(number - 1)))
        } else {
            Ok(())
        }
    }

    /// Reports bytes that cannot be read, up to the record `next` or else the next file.
    fn damage(
        &mut self,
        named: &Named,
        offset: u64,
        flaw: Flaw,
        next: Option<u64>,
    ) -> Result<(), E> {
        let next = next.or(self.successor(named).map(|file| file.first));
        let next = next.or(named.last.map(|last| last + 1));
        let first =
            self.highest.map(|highest| highest + 1).or(Some(named.first).filter(|&n| n > 0));
        let fault = Fault::new(&named.path, Some(offset), flaw);
        self.last = None;
        match next {
            // In a stretch that another file holds too, nothing is lost.
            Some(next) if Some(next) <= first => self.fault(fault),
            _ => self.fault(fault.losing(D::UNIT, first, next.map(|next| next.saturating_sub(1)))),
        }
    }

    fn fault(&mut self, fault: Fault) -> Result<(), E> {
        if self.walk.cares_about(&fault) { (self.visit)(Step::Fault(fault.into())) } else { Ok(()) }
    }
}
