//! A [`Disk`] seen through one directory, with errors that name their files.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use treering_format::names::FileName;

use super::{Access, Bell, Disk, Handle, Lock};
use crate::{Error, Result};

/// A directory of segments or snapshots.
#[derive(Clone)]
pub struct Directory {
    disk: Arc<dyn Disk>,
    path: Arc<Path>,
}

impl Directory {
    pub(crate) fn new(disk: Arc<dyn Disk>, path: &Path) -> Self {
        Self { disk, path: path.into() }
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[doc(hidden)]
impl Directory {
    /// Where the file `name` is or would be.
    pub fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Makes the directory and any missing parents.
    pub fn create(&self) -> Result<()> {
        let made = match (self.disk.create_dir(&self.path), self.parent()) {
            (Err(error), Some(parent)) if error.kind() == ErrorKind::NotFound => {
                parent.create()?;
                self.disk.create_dir(&self.path)
            }
            (made, _) => made,
        };
        allowing(ErrorKind::AlreadyExists, made).map(drop).map_err(Error::io("create", &self.path))
    }

    /// Makes the way to the directory durable, whoever made it.
    pub fn sync_ancestors(&self) -> Result<()> {
        for ancestor in std::iter::successors(self.parent(), Self::parent) {
            // One that we may not read, or that cannot be synced, is not one that we made.
            use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem};
            match ancestor.sync() {
                Err(e)
                    if matches!(
                        e.io_kind(),
                        Some(PermissionDenied | InvalidInput | ReadOnlyFilesystem)
                    ) => {}
                synced => synced?,
            }
        }
        Ok(())
    }

    fn parent(&self) -> Option<Self> {
        let parent = self.path.parent().filter(|_| *self.path != *Path::new("."))?;
        let parent = if parent.as_os_str().is_empty() { Path::new(".") } else { parent };
        Some(Self::new(self.disk.clone(), parent))
    }

    /// Keeps other writers out.
    pub fn lock(&self) -> Result<Lock> {
        allowing(ErrorKind::WouldBlock, self.disk.lock(&self.path))
            .map_err(Error::io("lock", &self.path))?
            .ok_or_else(|| Error::Locked(self.path().into()))
    }

    /// treering's files here, in no order. A directory that does not exist has none.
    pub fn list(&self) -> Result<Vec<FileName>> {
        let names = allowing(ErrorKind::NotFound, self.disk.list(&self.path));
        let names = names.map_err(Error::io("list", &self.path))?.unwrap_or_default();
        Ok(names.iter().filter_map(|name| FileName::parse(name.to_str()?)).collect())
    }

    /// Whether the directory is there.
    pub fn exists(&self) -> Result<bool> {
        let names = allowing(ErrorKind::NotFound, self.disk.list(&self.path));
        Ok(names.map_err(Error::io("list", &self.path))?.is_some())
    }

    /// Whether a file is there by now, whichever machine made it.
    pub fn has(&self, name: FileName) -> Result<bool> {
        let path = self.path_of(name);
        self.disk.exists(&path).map_err(Error::io("look for", &path))
    }

    /// Fails if the log here has been fenced.
    pub(crate) fn check_unfenced(&self) -> Result<()> {
        if self.has(FileName::Fence)? { Err(Error::Fenced(self.path().into())) } else { Ok(()) }
    }

    /// The contents of a small file if it exists. Only its first megabyte is read.
    pub fn read(&self, name: FileName) -> Result<Option<Vec<u8>>> {
        let Some(file) = self.find(name, Access::Read)? else { return Ok(None) };
        let mut bytes = vec![0; file.size()?.min(1 << 20) as usize];
        let len = file.read(&mut bytes, 0)?;
        bytes.truncate(len);
        Ok(Some(bytes))
    }

    /// Durably makes or replaces a small file, whole or not at all.
    pub fn write(&self, name: FileName, bytes: &[u8]) -> Result<()> {
        // Compaction numbers its files by their segments, from 1.
        let partial = FileName::Partial(0);
        let mut file = self.open(partial, Access::Create)?;
        file.write(bytes, 0)?;
        self.publish(&mut file, partial, name)
    }

    /// Opens a file.
    pub fn open(&self, name: FileName, access: Access) -> Result<Handle> {
        Handle::open(&*self.disk, self.path_of(name), access)
    }

    /// Opens a file if it exists.
    pub fn find(&self, name: FileName, access: Access) -> Result<Option<Handle>> {
        match self.open(name, access) {
            Err(error) if error.io_kind() == Some(ErrorKind::NotFound) => Ok(None),
            opened => opened.map(Some),
        }
    }

    /// Renames a file. That is durable after [`sync`](Self::sync).
    pub fn rename(&self, from: FileName, to: FileName) -> Result<()> {
        let from = self.path_of(from);
        self.disk.rename(&from, &self.path_of(to)).map_err(Error::io("rename", &from))
    }

    /// Durably moves the segments and snapshots into `other`, which is made for them.
    pub fn move_data_to(&self, other: &Self) -> Result<()> {
        other.create()?;
        for name in self.list()?.into_iter().filter(|name| name.holds_data()) {
            let from = self.path_of(name);
            self.disk.rename(&from, &other.path_of(name)).map_err(Error::io("move", &from))?;
        }
        other.sync()?;
        other.sync_ancestors()?;
        self.sync()
    }

    /// Removes a file if it exists. That is durable after [`sync`](Self::sync).
    pub fn remove(&self, name: FileName) -> Result<()> {
        let path = self.path_of(name);
        let removed = allowing(ErrorKind::NotFound, self.disk.remove(&path));
        removed.map(drop).map_err(Error::io("remove", &path))
    }

    /// Removes the files that were never finished.
    pub fn remove_partial(&self) -> Result<()> {
        let names = self.list()?.into_iter();
        names
            .filter(|name| matches!(name, FileName::Partial(_)))
            .try_for_each(|name| self.remove(name))
    }

    /// Makes its names durable.
    pub fn sync(&self) -> Result<()> {
        self.disk.sync_dir(&self.path).map_err(Error::io("sync", &self.path))
    }

    /// Gives a finished file its name, which then never stands for less than all of the file.
    pub fn publish(&self, file: &mut Handle, from: FileName, to: FileName) -> Result<()> {
        file.sync()?;
        self.rename(from, to)?;
        file.path = self.path_of(to);
        self.sync()
    }

    /// How many more bytes fit.
    pub fn free_space(&self) -> Result<u64> {
        self.disk.free_space(&self.path).map_err(Error::io("measure the room in", &self.path))
    }

    pub(crate) fn watch(&self) -> Option<Bell> {
        self.disk.watch(&self.path)
    }
}

/// Turns the one error that is expected into `None`.
fn allowing<T>(expected: ErrorKind, result: io::Result<T>) -> io::Result<Option<T>> {
    result.map(Some).or_else(|error| if error.kind() == expected { Ok(None) } else { Err(error) })
}
