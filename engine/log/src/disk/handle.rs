//! Whole reads and writes of a [`File`], with errors that name it.

use std::io::{self, ErrorKind};
use std::path::PathBuf;
use std::sync::Arc;

use treering_format::log::BLOCK;

use super::{Access, Disk, File};
use crate::{Error, Result};

/// An open file that knows its name.
#[derive(Clone)]
pub struct Handle {
    /// The file.
    pub file: Arc<dyn File>,
    /// Its name.
    pub path: PathBuf,
}

impl Handle {
    /// Opens the file at `path`.
    pub fn open(disk: &dyn Disk, path: PathBuf, access: Access) -> Result<Self> {
        Ok(Self { file: disk.open(&path, access).map_err(Error::io("open", &path))?, path })
    }

    /// Fills `buffer`, and returns less than its length only at the end of the file.
    pub fn read(&self, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let mut filled = 0;
        // Direct I/O stops inside a block only at the end, and refuses to go on from there.
        while filled < buffer.len() && (filled % BLOCK == 0 || self.file.direct_fd().is_none()) {
            let read = self.file.read_at(&mut buffer[filled..], offset + filled as u64);
            match read.map_err(Error::io("read", &self.path))? {
                0 => break,
                count => filled += count,
            }
        }
        Ok(filled)
    }

    /// Writes all of `bytes`.
    pub fn write(&self, bytes: &[u8], offset: u64) -> Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            written +=
                self.wrote(self.file.write_at(&bytes[written..], offset + written as u64))?;
        }
        Ok(())
    }

    /// Judges the result of one write, which must have made some progress.
    pub(crate) fn wrote(&self, result: io::Result<usize>) -> Result<usize> {
        let progress =
            |count| if count == 0 { Err(ErrorKind::WriteZero.into()) } else { Ok(count) };
        result.and_then(progress).map_err(Error::io("write", &self.path))
    }

    /// Makes the contents durable. After a failure, a second try would prove nothing.
    pub fn sync(&self) -> Result<()> {
        self.file.sync().map_err(Error::io("sync", &self.path))
    }

    /// The length.
    pub fn size(&self) -> Result<u64> {
        self.file.size().map_err(Error::io("measure", &self.path))
    }

    pub(crate) fn allocate(&self, len: u64) -> Result<()> {
        self.file.allocate(len).map_err(Error::io("reserve space for", &self.path))
    }

    /// See [`File::bypass_cache`].
    pub(crate) fn direct(self) -> Self {
        self.file.bypass_cache();
        self
    }
}
