//! Reads the files at rest back, so that rot is found while the state is still in memory.

use treering_format::names::FileName;
use treering_log::disk::Access;
use treering_log::{Result, Scanner};

use super::Snapshot;
use crate::Dirs;

/// The snapshots, and every segment but the one that is being written.
pub(super) fn files_at_rest(dirs: &Dirs) -> Result<Vec<FileName>> {
    let mut segments = Scanner::segments(&dirs.log)?;
    segments.pop();
    let snapshots = super::list(&dirs.snapshots)?.into_iter().map(FileName::Snapshot);
    Ok(segments.into_iter().map(FileName::Segment).chain(snapshots).collect())
}

/// Checks one file. One that has been purged meanwhile is fine.
pub(super) fn check(dirs: &Dirs, name: FileName) -> Result<()> {
    let checked = match name {
        FileName::Segment(sequence) => check_segment(dirs, sequence),
        FileName::Snapshot(index) => dirs.snapshots.open(name, Access::Read).and_then(|cached| {
            cached.file.evict();
            Snapshot::open(&dirs.snapshots, index)?.verify()
        }),
        _ => Ok(()),
    };
    checked.or_else(|error| if is_purged(dirs, name)? { Ok(()) } else { Err(error) })
}

fn is_purged(dirs: &Dirs, name: FileName) -> Result<bool> {
    Ok(match name {
        FileName::Segment(sequence) => {
            Scanner::segments(&dirs.log)?.first().is_some_and(|&oldest| oldest > sequence)
        }
        _ => dirs.snapshots.find(name, Access::Read)?.is_none(),
    })
}

/// Reads on into the successor, so that a missing one is noticed too.
fn check_segment(dirs: &Dirs, sequence: u64) -> Result<()> {
    let mut scanner = Scanner::open_at(&dirs.log, sequence)?;
    while scanner.header().sequence == sequence && scanner.next_record()?.is_some() {}
    Ok(())
}
