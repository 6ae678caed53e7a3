//! Simulated directories: the names that are there, and those that a power cut would leave.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fastrand::Rng;

use super::inode::Inode;
use crate::lock;

pub(super) type SharedInode = Arc<Mutex<Inode>>;

/// A name stands for a file or, with `None`, for a directory.
type Entries = BTreeMap<OsString, Option<SharedInode>>;

#[derive(Default)]
struct Dir {
    live: Entries,
    durable: Entries,
    unsynced: Vec<Change>,
}

/// A create has no old name, and a removal has no new one.
struct Change {
    inode: Option<SharedInode>,
    old: Option<OsString>,
    new: Option<OsString>,
}

impl Change {
    fn apply(&self, entries: &mut Entries) {
        self.old.as_ref().map(|old| entries.remove(old));
        self.new.as_ref().map(|new| entries.insert(new.clone(), self.inode.clone()));
    }

    fn concerns(&self, inode: &Option<SharedInode>) -> bool {
        self.inode.as_ref().zip(inode.as_ref()).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
    }
}

pub(super) struct Names(BTreeMap<PathBuf, Dir>);

impl Names {
    pub fn new() -> Self {
        Self([("/".into(), Dir::default())].into())
    }

    fn dir(&mut self, path: &Path) -> io::Result<&mut Dir> {
        self.0.get_mut(path).ok_or_else(|| ErrorKind::NotFound.into())
    }

    fn split<'a>(&mut self, path: &'a Path) -> io::Result<(&mut Dir, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::NotFound)?;
        Ok((self.dir(parent)?, name))
    }

    fn change(
        &mut self,
        inode: Option<SharedInode>,
        old: Option<&Path>,
        new: Option<&Path>,
    ) -> io::Result<()> {
        let name = |path: Option<&Path>| path.and_then(Path::file_name).map(OsString::from);
        let change = Change { inode, old: name(old), new: name(new) };
        let (dir, _) = self.split(new.or(old).expect("a change has a name"))?;
        change.apply(&mut dir.live);
        dir.unsynced.push(change);
        Ok(())
    }

    pub fn file(&mut self, path: &Path) -> io::Result<SharedInode> {
        let (dir, name) = self.split(path)?;
        dir.live
            .get(name)
            .ok_or(ErrorKind::NotFound)?
            .clone()
            .ok_or_else(|| ErrorKind::IsADirectory.into())
    }

    pub fn create_file(&mut self, path: &Path) -> io::Result<SharedInode> {
        if self.file(path).is_err() {
            self.change(Some(SharedInode::default()), None, Some(path))?;
        }
        self.file(path).inspect(|inode| lock(inode).truncate())
    }

    pub fn create_dir(&mut self, path: &Path) -> io::Result<()> {
        if self.0.contains_key(path) {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.change(None, None, Some(path))?;
        self.0.insert(path.into(), Dir::default());
        Ok(())
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let inode = self.file(from)?;
        if from.parent() != to.parent() {
            // Each directory has its own half to sync.
            self.change(Some(inode), None, Some(to))?;
            return self.remove(from);
        }
        self.change(Some(inode), Some(from), Some(to))
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        let inode = self.file(path)?;
        self.change(Some(inode), Some(path), None)
    }

    pub fn list(&mut self, dir: &Path) -> io::Result<Vec<OsString>> {
        Ok(self.dir(dir)?.live.keys().cloned().collect())
    }

    pub fn sync(&mut self, dir: &Path) -> io::Result<()> {
        let dir = self.dir(dir)?;
        dir.durable.clone_from(&dir.live);
        dir.unsynced.clear();
        Ok(())
    }

    /// Durably makes a file and its directories.
    pub fn plant(&mut self, path: &Path, contents: Vec<u8>) {
        let dirs: Vec<_> = path.ancestors().skip(1).collect();
        dirs.iter().rev().for_each(|dir| _ = self.create_dir(dir));
        let inode = self.create_file(path).expect("the path is absolute");
        lock(&inode).tamper(|empty| *empty = contents);
        dirs.iter().for_each(|dir| _ = self.sync(dir));
    }

    pub fn files(&self) -> impl Iterator<Item = (PathBuf, &SharedInode)> {
        let entries =
            self.0.iter().flat_map(|(path, dir)| dir.live.iter().map(move |entry| (path, entry)));
        entries.filter_map(|(dir, (name, inode))| Some((dir.join(name), inode.as_ref()?)))
    }

    pub fn used_bytes(&self) -> u64 {
        self.0
            .values()
            .flat_map(|dir| dir.live.values().flatten())
            .map(|inode| lock(inode).used_bytes())
            .sum()
    }

    /// Unsynced changes survive in any combination, except that those to one file keep their order.
    pub fn lose_power(&mut self, random: &mut Rng) {
        // Parents sort before their children.
        for (path, mut dir) in std::mem::take(&mut self.0) {
            let mut lost: Vec<Change> = Vec::new();
            for change in std::mem::take(&mut dir.unsynced) {
                match random.bool() && !lost.iter().any(|earlier| earlier.concerns(&change.inode)) {
                    true => change.apply(&mut dir.durable),
                    false => lost.push(change),
                }
            }
            dir.live.clone_from(&dir.durable);
            dir.live.values().flatten().for_each(|inode| lock(inode).lose_power(random));
            if path.parent().is_none()
                || self.split(&path).is_ok_and(|(parent, name)| parent.live.contains_key(name))
            {
                self.0.insert(path, dir);
            }
        }
    }
}
