//! Turns ZooKeeper's data directory into ours, leaving its files as they are.

use std::path::Path;

use treering_format::foreign::zookeeper::{CURRENT_EPOCH, parse_epoch};
use treering_format::names::FileName;
use treering_format::origin::Origin;
use treering_format::tree::Txn;
use treering_log::{Error as LogError, Scanner};

use super::Home;
use crate::offline::found::FOUNDING_ENTRY;
use crate::offline::{Error, Fault, Kind, Point, Result, Source, State, Walk, foreign};
use crate::{Options, snapshot};

impl Source {
    /// Makes `out` a data directory with the latest state that this ZooKeeper has, or that any of
    /// `peers` in its ensemble has. It is the same history, so sessions and zxids carry on.
    pub fn import(&self, peers: &[Source], out: &Path) -> Result<State> {
        self.check_vacant(out)?;
        let (mut newest, mut origin) = self.load_for_import()?;
        for peer in peers {
            // The zxid starts with the epoch, so this is the order that ZooKeeper elects by.
            let (state, of_peer) = peer.load_for_import()?;
            newest = if state.tree.zxid() > newest.tree.zxid() { state } else { newest };
            origin.extend(of_peer);
        }
        let identity = self.next_identity()?;
        self.found(out, &self.options_for_a_copy(), &newest.tree, (identity, Some(&origin)))?;
        Ok(newest)
    }

    fn load_for_import(&self) -> Result<(State, Origin)> {
        let Kind::ZooKeeper(home) = &self.kind else {
            return Err(self.is_not("ZooKeeper's data directory"));
        };
        let (mut state, origin, is_still) = self.load(home)?;
        if !is_still {
            state
                .notes
                .push("ZooKeeper is still writing, and its later writes are left out".into());
        }
        Ok((state, origin))
    }

    /// ZooKeeper's state, how far its files went, and whether they stood still meanwhile.
    fn load(&self, home: &Home) -> Result<(State, Origin, bool)> {
        let mut origin = home.names()?;
        let mut state = self.state_at(Point::End)?;
        origin.last_logged = state.tree.zxid();
        // A leader that has logged nothing has still shown its clients the start of its epoch, and
        // they accept no server that is behind what they have seen.
        let zxid = state.tree.zxid().max(home.current_epoch()? << 32);
        let moved = state.tree.apply_loosely(&Txn { zxid, time: 0, session: 0 }, None);
        moved.map_err(|cause| Fault::new(&self.path, None, cause))?;
        let is_still = origin.covers(&home.origin()?);
        Ok((state, origin, is_still))
    }
}

/// Readies the data directory `dir` for a standalone server, where ZooKeeper may have run.
///
/// If it holds only ZooKeeper's files, this imports them and returns the state. If it holds a
/// store too, that must have been imported from them, and they must not have changed since.
pub fn adopt(dir: &Path, options: &Options) -> Result<Option<State>> {
    let Some(home) = Home::find(dir, options)? else { return Ok(None) };
    let dirs = options.dirs(dir);
    if snapshot::list(&dirs.snapshots)?.is_empty() && is_unused(&dirs.log)? {
        home.check_has_log()?;
        let source = Source::new(dir, Kind::ZooKeeper(home.clone()), options.clone());
        let (state, origin, true) = source.load(&home)? else {
            return Err(Error::StillWriting(home.place().into()));
        };
        source.found(dir, options, &state.tree, (source.next_identity()?, Some(&origin)))?;
        return Ok(Some(state));
    }
    require_imported(dir, options).map(|()| None)
}

/// Fails if `dir` holds ZooKeeper's files that were not imported, or that have changed since.
pub fn require_imported(dir: &Path, options: &Options) -> Result<()> {
    let Some(home) = Home::find(dir, options)? else { return Ok(()) };
    let dirs = options.dirs(dir);
    let home_dir = options.log.platform.directory(dir);
    let record = home_dir.read(FileName::Origin)?;
    let record = record.ok_or_else(|| Error::NotImported(home.place().into()))?;
    let origin = Origin::decode(&record)
        .map_err(|cause| LogError::malformed(&home_dir.path_of(FileName::Origin), 0, cause))?;
    match origin.covers(&home.origin()?) {
        true => Ok(()),
        false => Err(Error::Diverged {
            zookeeper: home.place().into(),
            log: dirs.log.path().into(),
            snapshots: dirs.snapshots.path().into(),
        }),
    }
}

/// Whether there is no log, or only the empty one of an import that was interrupted.
fn is_unused(log: &treering_log::disk::Directory) -> Result<bool> {
    if Scanner::segments(log)?.is_empty() {
        return Ok(true);
    }
    let mut scanner = Scanner::open(log)?;
    let start = scanner.header().before;
    Ok((start.records, start.last) == (0, FOUNDING_ENTRY) && scanner.next_record()?.is_none())
}

impl Home {
    /// The epoch of the last leader that this member followed or was, or 0.
    fn current_epoch(&self) -> Result<u64> {
        let Some((dir, _)) = &self.snapshots.dir else { return Ok(0) };
        let file = match foreign::open(&self.snapshots.platform, &dir.join(CURRENT_EPOCH)) {
            Err(error) if error.is_not_found() => return Ok(0),
            file => file?,
        };
        let mut text = [0; 32];
        let len = file.read(&mut text, 0)?;
        Ok(parse_epoch(&text[..len]).map_err(|cause| Fault::new(&file.path, Some(0), cause))?)
    }

    fn names(&self) -> Result<Origin> {
        let [snapshots, logs] = [&self.snapshots, &self.logs].map(|listed| {
            listed.refreshed().map(|now| now.files.iter().map(|file| file.first).collect())
        });
        Ok(Origin { snapshots: snapshots?, logs: logs?, last_logged: 0 })
    }

    /// How far the files go now. ZooKeeper appends only to the newest log.
    fn origin(&self) -> Result<Origin> {
        let names = self.names()?;
        let newest = Walk::CHECKSUMS.within(names.logs.last().copied().unwrap_or(0)..=u64::MAX);
        let last = self.walk(&newest, |_| Ok::<_, Error>(()))?.newest();
        Ok(Origin { last_logged: last.map_or(0, |stamp| stamp.number), ..names })
    }
}
