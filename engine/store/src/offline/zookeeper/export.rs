//! Writes a tree as a data directory that ZooKeeper starts from.

use std::path::{Path, PathBuf};

use hashbrown::HashMap;
use treering_format::foreign::zookeeper::snapshot::{Encoder, Node, OPEN_ACL};
use treering_format::foreign::zookeeper::{EPOCH_FILES, FileName, SUBDIRECTORY, epoch};
use treering_format::tree::Lifetime;
use treering_log::Error as LogError;
use treering_log::disk::{Access, Handle};
use treering_tree::Tree;

use super::history::digest_of;
use crate::offline::{Point, Result, Source, State};

const WRITE_BYTES: usize = 1 << 20;
/// ZooKeeper passes over a file of this name.
const PARTIAL: &str = ".partial";

/// What an export has written.
pub struct Exported {
    /// The tree, and how it was arrived at.
    pub state: State,
    /// The snapshot that holds it.
    pub snapshot: PathBuf,
    /// How many nodes have a TTL, which ZooKeeper honours only with `extendedTypesEnabled`.
    pub ttls: usize,
    /// The length of the largest node's data, which ZooKeeper's `jute.maxbuffer` must allow.
    pub largest_data: usize,
}

impl Source {
    /// Makes `out` a `dataDir` with the latest state: one snapshot, and the epoch files.
    pub fn export(&self, out: &Path) -> Result<Exported> {
        self.check_vacant(out)?;
        let state = self.state_at(Point::End)?;
        self.stage("writing the snapshot", 0);
        let platform = &self.options.log.platform;
        let dir = platform.directory(out.join(SUBDIRECTORY));
        dir.create()?;
        let create =
            |name: &str| Handle::open(&*platform.disk, dir.path().join(name), Access::Create);
        for name in EPOCH_FILES {
            let file = create(name)?;
            file.write(epoch(state.tree.zxid()).to_string().as_bytes(), 0)?;
            file.sync()?;
        }
        let snapshot = dir.path().join(FileName::Snapshot(state.tree.zxid()).to_string());
        let file = create(PARTIAL)?;
        let (ttls, largest_data) = write_snapshot(&state.tree, &file)?;
        file.sync()?;
        platform.disk.rename(&file.path, &snapshot).map_err(LogError::io("rename", &file.path))?;
        dir.sync()?;
        dir.sync_ancestors()?;
        Ok(Exported { state, snapshot, ttls, largest_data })
    }
}

/// Returns how many nodes have a TTL, and the length of the largest data.
fn write_snapshot(tree: &Tree, file: &Handle) -> Result<(usize, usize)> {
    let (mut acls, mut keys) = (Vec::new(), HashMap::new());
    tree.for_each(b"/", |_, node| {
        if !node.acl().is_open() {
            keys.entry(node.acl().as_bytes()).or_insert_with(|| {
                acls.push(node.acl());
                acls.len() as i64
            });
        }
    });
    let (mut encoder, mut len) = (Encoder::new(tree.sessions(), &acls), 0);
    let (mut ttls, mut largest_data) = (0, 0);
    tree.walk(b"/", |path, node| {
        let (data, meta, family) = node.parts();
        let acl = keys.get(node.acl().as_bytes()).copied().unwrap_or(OPEN_ACL);
        encoder.push(&Node { path, data, acl, meta, family });
        ttls += usize::from(matches!(meta.lifetime, Lifetime::Ttl(_)));
        largest_data = largest_data.max(data.map_or(0, <[u8]>::len));
        let Some(bytes) = encoder.take(WRITE_BYTES) else { return Ok(()) };
        file.write(&bytes, len).map(|()| len += bytes.len() as u64)
    })?;
    file.write(&encoder.finish(tree.zxid(), digest_of(tree)), len)?;
    Ok((ttls, largest_data))
}
