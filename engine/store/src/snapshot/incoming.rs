//! A snapshot on its way in from another machine.

use treering_format::names::FileName;
use treering_log::Identity;
use treering_log::disk::{Access, Directory, Handle};

use super::Snapshot;
use super::writer::SYNC_EVERY;
use crate::{Error, Result};

/// Dropping it removes what has come.
pub struct Incoming {
    dir: Directory,
    identity: Identity,
    name: FileName,
    file: Handle,
    len: u64,
}

impl Incoming {
    pub(crate) fn create(dir: &Directory, identity: Identity, number: u64) -> Result<Self> {
        // The store's own snapshots have number 0.
        let name = FileName::Partial(number.max(1));
        Ok(Self { dir: dir.clone(), identity, name, file: dir.open(name, Access::Create)?, len: 0 })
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

    /// The older snapshots go, since no log leads from them to this one.
    pub(crate) fn publish(mut self, index: u64) -> Result<()> {
        self.dir.publish(&mut self.file, self.name, FileName::Snapshot(index))?;
        let mut older = super::list(&self.dir)?.into_iter().take_while(|&older| older < index);
        Ok(older.try_for_each(|older| self.dir.remove(FileName::Snapshot(older)))?)
    }
}

impl Drop for Incoming {
    fn drop(&mut self) {
        // If this fails, the next start removes the file.
        let _ = self.dir.remove(self.name);
    }
}
