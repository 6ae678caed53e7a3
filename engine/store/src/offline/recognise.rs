//! Tells what a path is.

use std::path::Path;

use treering_format::foreign::Framing;
use treering_format::foreign::hdfs::{self, FileKind};
use treering_format::foreign::zookeeper::{self, Log, snapshot as zookeeper_snapshot};
use treering_format::log::SegmentHeader;
use treering_format::{Malformed, snapshot};
use treering_log::{Platform, Scanner};

use super::foreign::{self, Listed};
use super::zookeeper::Home;
use super::{Error, Kind, Result, Source, backup};
use crate::Options;

impl Source {
    /// Recognises the directory or file at `path`. The `log_home` of `options` is a `dataLogDir`.
    /// A backup stands for its newest part.
    pub fn open(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let (path, platform) = (path.as_ref(), &options.log.platform);
        if let Some(newest) = backup::parts(path, &options)?.pop() {
            return Ok(newest.source());
        }
        let kind = match foreign::is_directory(platform, path)? {
            true => directory(path, &options)?,
            false => file(path, platform)?,
        };
        Ok(Self::new(path, kind.ok_or_else(|| Error::Unrecognised(path.into()))?, options))
    }

    pub(super) fn new(path: &Path, kind: Kind, options: Options) -> Self {
        Self { path: path.into(), kind, options, on_stage: Box::new(|_, _| ()) }
    }

    /// Like [`open`](Self::open), but sees ZooKeeper's files even where a store stands beside them.
    pub fn open_zookeeper(path: impl AsRef<Path>, options: Options) -> Result<Self> {
        let path = path.as_ref();
        match Home::find(path, &options)? {
            Some(home) => {
                home.check_has_log().map(|()| Self::new(path, Kind::ZooKeeper(home), options))
            }
            None => Self::open(path, options),
        }
    }
}

fn directory(path: &Path, options: &Options) -> Result<Option<Kind>> {
    let platform = &options.log.platform;
    let (dirs, itself) = (options.dirs(path), platform.directory(path));
    if !Scanner::segments(&itself)?.is_empty() {
        return Ok(Some(Kind::Log(itself)));
    }
    // Anything else may have a file called `log`.
    let [has_log_dir, has_snapshot_dir] =
        [&dirs.log, &dirs.snapshots].map(|dir| foreign::is_directory(platform, dir.path()));
    let has_log_dir = has_log_dir?;
    let has_snapshots = has_snapshot_dir? && !crate::snapshot::list(&dirs.snapshots)?.is_empty();
    if has_snapshots && !has_log_dir {
        return Err(Error::NoLog(path.into()));
    }
    if has_snapshots || (has_log_dir && !Scanner::segments(&dirs.log)?.is_empty()) {
        return Ok(Some(Kind::Store(dirs)));
    }
    if backup::is_marked(path, platform)? {
        return Err(Error::EmptyBackup(path.into()));
    }
    if let Some(home) = Home::find(path, options)? {
        return home.check_has_log().map(|()| Some(Kind::ZooKeeper(home)));
    }
    for dir in [path.into(), path.join(hdfs::SUBDIRECTORY)] {
        let edits = Listed::directory(platform, &dir, hdfs::parse_name)?;
        if !edits.files.is_empty() {
            return Ok(Some(Kind::Edits(edits)));
        }
    }
    Ok(None)
}

/// Goes by the first bytes, or by the name if those are damaged or compressed.
fn file(path: &Path, platform: &Platform) -> Result<Option<Kind>> {
    let (file, mut start) = (foreign::open(platform, path)?, [0; 16]);
    file.read(&mut start, 0)?;
    let name = path.file_name().and_then(|name| name.to_str()).unwrap_or_default();
    let is_there = |error| !matches!(error, Some(Malformed::Absent(_)));
    let zookeeper_name = zookeeper::FileName::parse(name);
    let zookeeper = |name| Some(Kind::ZooKeeper(Home::of_one_file(platform, path, name)));
    let edits = || Some(Kind::Edits(Listed::one(platform, path, hdfs::parse_name(name))));

    Ok(if is_there(SegmentHeader::decode(&start).err()) {
        Some(Kind::Segment(file))
    } else if is_there(snapshot::decode_header(&start).err()) {
        Some(Kind::Snapshot(file))
    } else if zookeeper_name.is_some() {
        zookeeper_name.and_then(zookeeper)
    } else if is_there(Log::version(&start).err()) {
        zookeeper(zookeeper::FileName::Log(0))
    } else if super::zookeeper::expands_to(&file, zookeeper_snapshot::MAGIC) {
        zookeeper(zookeeper::FileName::Snapshot(0))
    } else {
        match (FileKind::recognise(&start, name), name.rsplit('.').next()) {
            (_, Some("seg" | "segz")) => Some(Kind::Segment(file)),
            (_, Some("snap")) => Some(Kind::Snapshot(file)),
            (Some(FileKind::Image), _) => return Err(Error::HdfsImage(path.into())),
            (Some(FileKind::Edits), _) => edits(),
            (None, _) => hdfs::parse_name(name).and_then(|_| edits()),
        }
    })
}
