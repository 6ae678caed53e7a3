//! Which of the server's snapshots a backup takes, and when it gives up what it has.
//!
//! Invariant: nothing goes that is needed to restore a point within the window, or the last state.
//! As in a store, no log goes on the strength of one snapshot alone.

use std::time::Duration;

use treering_store::offline::backup::Part;
use treering_store::snapshot;

use super::Result;
use super::open_part::{OpenPart, verify};
use super::vault::{Vault, time_before};

/// The log expires a snapshot at a time, so there is one in each such share of the window.
const STEPS: u32 = 8;
/// Less log than this is replayed in no time, whatever the size of the tree.
const LEAST_LOG_BETWEEN: u64 = 256 << 20;
/// Snapshots that are taken to shorten the replay add no more than one part in this many to the log.
const LOG_TO_SNAPSHOT: u64 = 4;

/// Whether the server's snapshot through entry `index` is worth its room. `None` keeps everything.
pub(super) fn wants_snapshot(open: &OpenPart, index: u64, keep: Option<Duration>) -> bool {
    let newest = &open.newest_snapshot;
    let is_far = newest.bytes_after >= LEAST_LOG_BETWEEN.max(LOG_TO_SNAPSHOT * newest.bytes);
    let is_old = keep.is_some_and(|keep| newest.time <= time_before(keep / STEPS));
    index > newest.index && (is_far || is_old)
}

/// Removes what no point of the last `keep` needs. `open` must have been synced.
pub(super) fn expire(vault: &Vault, open: &mut OpenPart, keep: Duration) -> Result<()> {
    let window = time_before(keep);

    // A part's last state is the best that is known until the next part begins.
    let parts = vault.parts()?;
    let has_expired = |next: &_| matches!(Part::beginning(next), Ok((began, _)) if began <= window);
    let expired = parts.iter().rposition(has_expired).unwrap_or(0);
    if expired > 0 && is_sound(open, open.newest_snapshot.index) {
        parts[..expired].iter().try_for_each(|part| vault.remove_part(part))?;
    }
    expire_log(open, window)
}

fn expire_log(open: &mut OpenPart, window: u64) -> Result<()> {
    let snapshots = snapshot::list(&open.part.dirs.snapshots)?;
    let [_, candidates @ .., newest] = &snapshots[..] else { return Ok(()) };
    let mut expired = Vec::new();
    for &index in candidates {
        match open.part.last_through(index) {
            Ok(Some(moment)) if moment.time > window => break,
            Ok(moment) => expired.extend(moment.map(|moment| (index, moment.entry))),
            // It expires with a later snapshot.
            Err(error) if error.is_damage() => {}
            Err(error) => return Err(error.into()),
        }
    }
    match expired.into_iter().rfind(|&(index, _)| is_sound(open, index)) {
        // The snapshot's last transaction stays, since only that says what time it stands for.
        Some((index, entry)) if is_sound(open, *newest) => open.drop_before(index, entry),
        _ => Ok(()),
    }
}

fn is_sound(open: &OpenPart, index: u64) -> bool {
    verify(&open.part, open.identity, index)
        .inspect_err(|error| {
            tracing::warn!("nothing expires behind a snapshot that is not sound: {}", error.brief())
        })
        .is_ok()
}
