//! A snapshot on its way in from another machine.

use treering_format::names::FileName;
use treering_log::disk::{Access, Directory, Handle};
use treering_log::{Identity, Recovery};

use super::Snapshot;
use super::writer::SYNC_EVERY;
use crate::{Dirs, Error, Options, Result};

/// Dropping it removes what has come.
pub struct Incoming {
    dir: Directory,
    identity: Identity,
    name: FileName,
    file: Handle,
    len: u64,
}

impl Incoming {
    /// An empty file in `dir`, for a snapshot of `identity`. `number` must differ from that of any other.
    pub fn create(dir: &Directory, identity: Identity, number: u64) -> Result<Self> {
        // The store's own snapshots have number 0.
        let name = FileName::Partial(number.max(1));
        Ok(Self { dir: dir.clone(), identity, name, file: dir.open(name, Access::Create)?, len: 0 })
    }

    /// The one that was left in `dir` by [`offer`](Self::offer).
    pub fn offered(dir: &Directory, identity: Identity, number: u64) -> Result<Self> {
        let name = FileName::Offer(number);
        let file = dir.open(name, Access::Write)?;
        Ok(Self { dir: dir.clone(), identity, name, len: file.size()?, file })
    }

    /// Adds the file's next bytes.
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let before = self.len;
        self.file.write(bytes, before)?;
        self.len += bytes.len() as u64;
        if self.len / SYNC_EVERY > before / SYNC_EVERY {
            self.file.sync()?;
        }
        Ok(())
    }

    /// Opens it, if it is a whole snapshot of this store. Its chunks are checked as they are read.
    pub fn check(&self) -> Result<Snapshot> {
        let snapshot = Snapshot::open_file(self.file.clone())?;
        match snapshot.identity() == self.identity {
            true => Ok(snapshot),
            false => Err(Error::OtherStore(snapshot.path().into())),
        }
    }

    /// Leaves it for the store's own process to adopt. `number` must never be used again.
    pub fn offer(mut self, number: u64) -> Result<()> {
        Ok(self.dir.publish(&mut self.file, self.name, FileName::Offer(number))?)
    }

    /// Makes it the only snapshot of a store that has no other file, and starts a log after it.
    /// A crash in between leaves a store that is refused as damaged.
    pub fn found(self, dirs: &Dirs, options: &Options) -> Result<()> {
        let (identity, last) = (self.identity, self.check()?.manifest().last);
        self.publish(last.index)?;
        dirs.snapshots.sync_ancestors()?;
        let options = treering_log::Options { contents: identity.contents, ..options.log.clone() };
        Recovery::begin(dirs.log.path(), options)?.founded(identity, last).finish()?;
        Ok(())
    }

    /// Makes it the snapshot through entry `index`, which the log beside it must durably have.
    pub fn publish(mut self, index: u64) -> Result<()> {
        Ok(self.dir.publish(&mut self.file, self.name, FileName::Snapshot(index))?)
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        // If this fails, the next start removes the file.
        let _ = self.dir.remove(self.name);
    }
}
