//! A disk in memory that fails in every way that a real one may, as a seed decides.
//!
//! ```
//! use treering_log::sim::SimDisk;
//! use treering_log::{Log, Options, Platform};
//!
//! # fn main() -> treering_log::Result<()> {
//! let on = |disk: &SimDisk| Options {
//!     platform: Platform::with_disk(disk.clone()),
//!     segment_bytes: 64 << 10,
//!     ..Options::default()
//! };
//! let disk = SimDisk::new(7);
//! let log = Log::open_with("/log", on(&disk))?;
//! log.append(b"spring")?; // Acknowledged, so it is ours to keep.
//!
//! disk.stop_after(0);
//! assert!(log.append(b"summer").is_err());
//! drop(log);
//!
//! let log = Log::open_with("/log", on(&disk.reboot()))?;
//! assert_eq!(log.read_from(1)?.next_entry()?.unwrap().data, b"spring");
//! # Ok(())
//! # }
//! ```
//!
//! With real threads, as here, the faults are seeded but their timing is not. [`Stepper`] runs
//! background work only when it is told to, so that a whole run replays from its seed.

mod file;
mod inode;
mod names;
mod stepper;
mod world;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use stepper::Stepper;
pub use world::Call;

use crate::disk::{Access, Bell, Disk, File, Lock, Queue};
use crate::lock;
use file::{SimFile, SimQueue};
use world::{Fault, World};

/// One process's view of a simulated disk, whose root directory is `/`. Clones share it.
#[derive(Clone)]
pub struct SimDisk {
    world: Arc<Mutex<World>>,
    /// Which life of the process this is, or `None` for an observer.
    life: Option<u64>,
}

impl SimDisk {
    /// An empty disk.
    pub fn new(seed: u64) -> Self {
        Self { world: Arc::new(World::new(seed).into()), life: Some(0) }
    }

    /// Lets `calls` more calls through, and fails all later ones: the process has stopped, and a
    /// write or sync may have stopped half way. Follow it with [`reboot`] or [`restart`].
    ///
    /// [`reboot`]: Self::reboot
    /// [`restart`]: Self::restart
    pub fn stop_after(&self, calls: u64) {
        lock(&self.world).plan(Fault { calls, only: None, error: None });
    }

    /// Like [`stop_after`](Self::stop_after), but counts only calls of one kind.
    pub fn stop_at(&self, call: Call, skipped: u64) {
        lock(&self.world).plan(Fault { calls: skipped, only: Some(call), error: None });
    }

    /// Lets `skipped` calls through, of one kind or of any, and fails the next with `error`. Later
    /// ones succeed. As on Linux, what a failed sync did not write stays readable, and no later
    /// sync writes it.
    pub fn fail_once(&self, only: Option<Call>, skipped: u64, error: io::ErrorKind) {
        lock(&self.world).plan(Fault { calls: skipped, only, error: Some(error) });
    }

    /// Whether a stop that was planned has come.
    pub fn has_stopped(&self) -> bool {
        lock(&self.world).has_stopped
    }

    /// While it is stalled, no queued write finishes.
    pub fn stall(&self, is_stalled: bool) {
        lock(&self.world).is_stalled = is_stalled;
    }

    /// Leaves room for this many more bytes, or for any number.
    pub fn set_free_space(&self, bytes: Option<u64>) {
        let mut world = lock(&self.world);
        world.capacity = bytes.map(|bytes| world.names.used_bytes() + bytes);
    }

    /// Kills the process, and returns the disk as the next one finds it. The page cache survives.
    pub fn restart(&self) -> Self {
        Self { world: self.world.clone(), life: Some(lock(&self.world).kill()) }
    }

    /// Cuts the power, and returns the disk as it comes back. Each sector, length and name that had
    /// not been synced is kept or lost on its own, and a sector may be torn.
    pub fn reboot(&self) -> Self {
        let restarted = self.restart();
        let World { names, random, .. } = &mut *lock(&self.world);
        names.lose_power(random);
        restarted
    }

    /// The view of another process on this machine, which no fault and no restart touches.
    pub fn observer(&self) -> Self {
        Self { world: self.world.clone(), life: None }
    }

    /// Every file's contents, as a reader would see them.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        lock(&self.world)
            .names
            .files()
            .map(|(path, inode)| (path, lock(inode).contents().to_vec()))
            .collect()
    }

    /// A disk that durably holds `files`. With [`files`](Self::files), it makes a copy to damage.
    pub fn with_files(seed: u64, files: BTreeMap<PathBuf, Vec<u8>>) -> Self {
        let disk = Self::new(seed);
        files
            .into_iter()
            .for_each(|(path, contents)| lock(&disk.world).names.plant(&path, contents));
        disk
    }

    /// Changes what a file durably holds, as rot or a careless operator would.
    ///
    /// # Panics
    /// If there is no such file.
    pub fn tamper(&self, path: impl AsRef<Path>, change: impl FnOnce(&mut Vec<u8>)) {
        let inode =
            lock(&self.world).names.file(path.as_ref()).expect("the file to tamper with exists");
        lock(&inode).tamper(change);
    }

    /// Counts one call, and gives the world unless the call is to fail.
    fn call(&self, call: Call) -> io::Result<MutexGuard<'_, World>> {
        let mut world = lock(&self.world);
        world.admit(self.life, call).map(|()| world)
    }
}

impl Disk for SimDisk {
    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn File>> {
        let names = &mut self.call(Call::Open)?.names;
        let inode = match access {
            Access::CreateNew if names.file(path).is_ok() => {
                Err(io::ErrorKind::AlreadyExists.into())
            }
            Access::Create | Access::CreateNew => names.create_file(path),
            Access::Read | Access::Write => names.file(path),
        }?;
        Ok(Arc::new(SimFile { disk: self.clone(), inode, is_writable: access != Access::Read }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.call(Call::Rename)?.names.rename(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.call(Call::Remove)?.names.remove(path)
    }

    fn create_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(Call::Open)?.names.create_dir(dir)
    }

    fn exists(&self, path: &Path) -> io::Result<bool> {
        Ok(self.call(Call::Read)?.names.file(path).is_ok())
    }

    fn list(&self, dir: &Path) -> io::Result<Vec<OsString>> {
        self.call(Call::Read)?.names.list(dir)
    }

    fn sync_dir(&self, dir: &Path) -> io::Result<()> {
        self.call(Call::SyncDir)?.names.sync(dir)
    }

    fn lock(&self, dir: &Path) -> io::Result<Lock> {
        let locks = &mut self.call(Call::Open)?.locks;
        if locks.get(dir).is_some_and(|holder| holder.strong_count() > 0) {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let holder = Arc::new(());
        locks.insert(dir.into(), Arc::downgrade(&holder));
        Ok(Box::new(holder))
    }

    fn free_space(&self, _: &Path) -> io::Result<u64> {
        Ok(self.call(Call::Read)?.free_space())
    }

    fn watch(&self, _: &Path) -> Option<Bell> {
        None
    }

    fn queue(&self, _: &dyn File, bell: &Bell) -> io::Result<Box<dyn Queue>> {
        let depth = self.call(Call::Open)?.random.usize(1..=4);
        Ok(Box::new(SimQueue { disk: self.clone(), bell: bell.clone(), depth, writes: Vec::new() }))
    }
}
