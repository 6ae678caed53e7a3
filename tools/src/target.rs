//! Recognises what a path on the command line is.

use std::path::{Path, PathBuf};

use treering_format::log::SegmentHeader;
use treering_format::{Malformed, snapshot};
use treering_log::disk::{Access, Directory, Handle};
use treering_log::{Error as LogError, Scanner};
use treering_store::{Dirs, Options};

use crate::error::{Error, Result};

/// The files that a command works on.
#[derive(clap::Args)]
pub struct TargetArgs {
    /// A data directory, a log's own directory, a segment or a snapshot
    pub path: PathBuf,
    #[command(flatten)]
    pub log_home: LogHome,
}

#[derive(clap::Args)]
pub struct LogHome {
    /// The server's dataLogDir, if it has one
    #[arg(long, value_name = "DIR")]
    data_log_dir: Option<PathBuf>,
}

impl LogHome {
    pub fn options(&self) -> Options {
        Options { log_home: self.data_log_dir.clone(), ..Options::default() }
    }
}

pub enum Target {
    Store(Dirs),
    /// A log's own directory, with no regard for snapshots.
    Log(Directory),
    Segment(Handle),
    Snapshot(Handle),
}

impl TargetArgs {
    pub fn recognise(&self) -> Result<Target> {
        let options = self.log_home.options();
        let platform = &options.log.platform;
        let metadata = self.path.metadata().map_err(LogError::io("open", &self.path))?;
        if metadata.is_file() {
            return recognise_file(Handle::open(&*platform.disk, self.path.clone(), Access::Read)?);
        }
        let (dirs, itself) = (options.dirs(&self.path), platform.directory(&self.path));
        if metadata.is_dir() && !Scanner::segments(&itself)?.is_empty() {
            return Ok(Target::Log(itself));
        }
        match (
            metadata.is_dir() && dirs.log.exists()?,
            metadata.is_dir() && dirs.snapshots.exists()?,
        ) {
            (true, true) => Ok(Target::Store(dirs)),
            (true, false) if !Scanner::segments(&dirs.log)?.is_empty() => Ok(Target::Store(dirs)),
            (false, true) => Err(Error::NoLogDir(dirs.log.path().into())),
            _ => Err(Error::Unrecognised(self.path.clone())),
        }
    }
}

/// Goes by the first bytes, or by the name if those are damaged.
fn recognise_file(file: Handle) -> Result<Target> {
    let mut start = [0; 16];
    file.read(&mut start, 0)?;
    let is_absent = |error| matches!(error, Some(Malformed::Absent(_)));
    let is_segment = !is_absent(SegmentHeader::decode(&start).err());
    let is_snapshot = !is_absent(snapshot::decode_header(&start).err());
    match (is_segment, is_snapshot, extension(&file.path)) {
        (true, ..) | (false, false, "seg" | "segz") => Ok(Target::Segment(file)),
        (_, true, _) | (.., "snap") => Ok(Target::Snapshot(file)),
        _ => Err(Error::Unrecognised(file.path)),
    }
}

fn extension(path: &Path) -> &str {
    path.extension().and_then(|extension| extension.to_str()).unwrap_or_default()
}
