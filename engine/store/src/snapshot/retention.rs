//! Which snapshots are kept, and so how much of the log.

use treering_format::names::FileName;
use treering_log::disk::Directory;
use treering_log::{Identity, LogId, Result};

use super::{Snapshot, list};

/// Once this many have verified, older ones count without being read. The scrub checks those.
const VERIFIED: usize = 3;

/// Removes the snapshots before the newest `keep` sound ones, and returns the last entry that the
/// log may then drop. Nothing is dropped on the strength of one snapshot alone.
pub(super) fn prune(dir: &Directory, identity: Identity, keep: usize) -> Result<Option<LogId>> {
    let (indexes, mut sound) = (list(dir)?, Vec::new());
    for &index in indexes.iter().rev() {
        let verify = |snapshot: Snapshot| match sound.len() {
            ..VERIFIED => snapshot.verify().map(|()| snapshot),
            _ => Ok(snapshot),
        };
        match Snapshot::open(dir, index).and_then(verify) {
            Ok(snapshot) if snapshot.identity() == identity => sound.push(snapshot.manifest().last),
            Ok(snapshot) => {
                tracing::warn!("{} belongs to another store", snapshot.path().display())
            }
            Err(error) => tracing::warn!("a snapshot does not count as sound: {}", error.brief()),
        }
        if sound.len() >= keep.max(2) {
            break;
        }
    }
    let [_, .., oldest] = sound[..] else { return Ok(None) };
    for &index in indexes.iter().take_while(|&&index| index < oldest.index) {
        dir.remove(FileName::Snapshot(index))?;
    }
    Ok(Some(oldest))
}
