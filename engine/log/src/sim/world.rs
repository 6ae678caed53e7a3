//! The simulated machine, and the faults that are planned for it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Weak;

use fastrand::Rng;

use super::names::Names;
use crate::lock;

/// The kinds of call that a fault can be aimed at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    /// Opening, making or locking a file or directory.
    Open,
    /// Reading contents, names or sizes.
    Read,
    /// Writing, or reserving space.
    Write,
    /// Syncing a file, or finishing a queued write.
    Sync,
    /// Syncing a directory.
    SyncDir,
    /// Renaming.
    Rename,
    /// Removing.
    Remove,
}

pub(super) struct Fault {
    /// How many calls are still to succeed.
    pub calls: u64,
    pub only: Option<Call>,
    /// `None` stops the process.
    pub error: Option<io::ErrorKind>,
}

pub(super) struct World {
    pub random: Rng,
    pub names: Names,
    pub locks: BTreeMap<PathBuf, Weak<()>>,
    pub capacity: Option<u64>,
    pub has_stopped: bool,
    pub is_stalled: bool,
    life: u64,
    faults: Vec<Fault>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let (random, names) = (Rng::with_seed(seed), Names::new());
        Self {
            random,
            names,
            locks: BTreeMap::new(),
            capacity: None,
            has_stopped: false,
            is_stalled: false,
            life: 0,
            faults: Vec::new(),
        }
    }

    pub fn plan(&mut self, fault: Fault) {
        self.faults.push(fault);
    }

    pub fn is_running(&self, life: Option<u64>) -> bool {
        life.is_none_or(|life| life == self.life && !self.has_stopped)
    }

    pub fn admit(&mut self, life: Option<u64>, call: Call) -> io::Result<()> {
        let mut error = None;
        if life.is_some() && self.is_running(life) {
            self.faults.retain_mut(|fault| {
                let applies = fault.only.is_none_or(|only| only == call);
                let strikes = applies && fault.calls == 0;
                fault.calls -= u64::from(applies && !strikes);
                if strikes {
                    error = fault.error;
                    self.has_stopped |= fault.error.is_none();
                }
                !strikes
            });
        }
        match error {
            _ if !self.is_running(life) => {
                Err(io::Error::other("the simulated process has stopped"))
            }
            Some(kind) => Err(kind.into()),
            None => Ok(()),
        }
    }

    pub fn free_space(&self) -> u64 {
        self.capacity.map_or(u64::MAX, |capacity| capacity.saturating_sub(self.names.used_bytes()))
    }

    /// Ends the process, and returns the number of the next one.
    pub fn kill(&mut self) -> u64 {
        self.faults.clear();
        self.locks.clear();
        for (_, inode) in self.names.files() {
            if self.random.u8(..4) == 0 {
                lock(inode).evict();
            }
        }
        (self.life, self.has_stopped) = (self.life + 1, false);
        self.life
    }
}
