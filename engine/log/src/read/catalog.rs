//! Finds segments in a directory.

use treering_format::log::LogId;
use treering_format::names::FileName;

use super::segment::Segment;
use crate::disk::Directory;
use crate::{Damage, Error, Result};

/// The sequence numbers of the segments, oldest first.
pub(crate) fn sequences(dir: &Directory) -> Result<Vec<u64>> {
    let sequence = |name| match name {
        FileName::Segment(sequence) | FileName::Packed(sequence) => Some(sequence),
        _ => None,
    };
    let mut sequences: Vec<u64> = dir.list()?.into_iter().filter_map(sequence).collect();
    sequences.sort_unstable();
    sequences.dedup();
    Ok(sequences)
}

/// The newest segment that the directory lists, if there is any.
pub(crate) fn newest(dir: &Directory) -> Result<Option<Segment>> {
    let Some(&sequence) = sequences(dir)?.last() else { return Ok(None) };
    let error = match Segment::find(dir, sequence) {
        Ok(Some(segment)) => return Ok(Some(segment)),
        Ok(None) => missing(dir, sequence),
        Err(error) => error,
    };
    match (&error, Segment::find(dir, sequence.saturating_sub(1))) {
        // Nothing is acknowledged from a segment until its predecessor has been sealed.
        (Error::Damaged(_), Ok(Some(before))) if before.seal == Ok(None) => Ok(Some(before)),
        _ => Err(error.affecting(first_index_by_predecessor(dir, sequence), None)),
    }
}

/// The segment that holds an entry, and what is known of those after it.
pub(crate) struct Located {
    pub segment: Segment,
    /// For each later segment, newest first: the lowest first index among it and its successors.
    pub restarts: Vec<u64>,
}

impl Located {
    /// The first entry from this segment on. A truncation can put that in a later one.
    pub fn first_index(&self) -> u64 {
        self.segment.header.first_index.min(self.restarts.last().copied().unwrap_or(u64::MAX))
    }
}

/// Walks back to the segment that holds entry `index`, or to the oldest one if that comes first.
pub(crate) fn locate(dir: &Directory, index: u64) -> Result<Located> {
    let mut segment = newest(dir)?.ok_or_else(|| Error::NoLog(dir.path().into()))?;
    let mut restarts: Vec<u64> = Vec::new();
    while segment.header.first_index > index {
        // A purge past the last entry leaves the earlier segments behind as a separate stretch.
        if index > 0 && segment.header.first_index > segment.header.before.last.index + 1 {
            break;
        }
        let (sequence, first_index) = (segment.header.sequence - 1, segment.header.first_index);
        let lost = |error: Error| {
            error.affecting(first_index_by_predecessor(dir, sequence), Some(first_index - 1))
        };
        match Segment::find(dir, sequence).map_err(lost)? {
            Some(before) => segment = before,
            None if is_gap(dir, sequence)? => return Err(lost(missing(dir, sequence))),
            None => break,
        }
        restarts.push(restarts.last().map_or(first_index, |&later| later.min(first_index)));
    }
    Ok(Located { segment, restarts })
}

/// Checks that a log which starts at this segment and index lacks no entry after `purged`.
pub(crate) fn check_start(
    dir: &Directory,
    (sequence, first_index): (u64, u64),
    purged: LogId,
) -> Result<()> {
    match purged.index + 1..first_index {
        lost if lost.is_empty() => Ok(()),
        lost => Err(missing(dir, sequence - 1).affecting(Some(lost.start), Some(lost.end - 1))),
    }
}

/// Whether a segment that is not there should be. Purging takes the oldest first.
fn is_gap(dir: &Directory, sequence: u64) -> Result<bool> {
    Ok(sequences(dir)?.first().is_some_and(|&oldest| oldest < sequence))
}

pub(crate) fn missing(dir: &Directory, sequence: u64) -> Error {
    let file = dir.path_of(FileName::Segment(sequence));
    Damage { file, fault: None, first: None, last: None }.into()
}

/// Where the entries of an unreadable segment start, going by the last seal before it.
fn first_index_by_predecessor(dir: &Directory, sequence: u64) -> Option<u64> {
    let before = sequences(dir).ok()?.into_iter().rfind(|&other| other < sequence)?;
    Segment::find(dir, before).ok()??.seal.ok()??.last_index.checked_add(1)
}
