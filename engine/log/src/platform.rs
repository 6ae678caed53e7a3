//! What the engine takes from its surroundings. A simulation replaces every part.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Instant, SystemTime};

use crossbeam::channel::{Receiver, Sender, unbounded};

use crate::disk::{Directory, Disk, OsDisk};
use crate::{Error, Result};

/// A disk, a way to run background work, a source of randomness and the clocks.
#[derive(Clone)]
pub struct Platform {
    /// All file access goes through this.
    pub disk: Arc<dyn Disk>,
    /// Runs compaction, snapshot writing and other work that must not delay a commit.
    pub executor: Arc<dyn Executor>,
    /// Gives salts, identities and session passwords, so outside tests it must be unpredictable.
    pub random: Arc<dyn Fn() -> u64 + Send + Sync>,
    /// Says when a log or store was opened, and times its writes. Deadlines go by the time that
    /// is given with each step.
    pub clock: Arc<dyn Fn() -> Instant + Send + Sync>,
    /// Gives the times that transactions record.
    pub calendar: fn() -> SystemTime,
}

impl Platform {
    /// The real platform, on `disk`.
    pub fn with_disk(disk: impl Disk) -> Self {
        Self {
            disk: Arc::new(disk),
            executor: Arc::new(Threads),
            random: Arc::new(|| getrandom::u64().expect("the kernel provides random numbers")),
            clock: Arc::new(Instant::now),
            calendar: SystemTime::now,
        }
    }

    /// The directory at `path` on this platform's disk.
    pub fn directory(&self, path: impl AsRef<Path>) -> Directory {
        Directory::new(self.disk.clone(), path.as_ref())
    }

    /// 128 random bits.
    #[doc(hidden)]
    pub fn random_u128(&self) -> u128 {
        u128::from((self.random)()) << 64 | u128::from((self.random)())
    }

    /// Starts a worker whose thread is called `name`.
    #[doc(hidden)]
    pub fn worker(&self, name: &str) -> Result<Worker> {
        let (sender, jobs) = unbounded();
        let thread = self.executor.start(name, jobs).map_err(Error::io("start", name.as_ref()))?;
        Ok(Worker { jobs: Some(sender), thread })
    }
}

impl Default for Platform {
    fn default() -> Self {
        Self::with_disk(OsDisk::default())
    }
}

/// A piece of background work.
pub type Job = Box<dyn FnOnce() + Send>;

/// Decides where and when background work runs.
pub trait Executor: Send + Sync {
    /// Arranges for `jobs` to run one at a time and in order, and returns their thread, if any.
    fn start(&self, name: &str, jobs: Receiver<Job>) -> io::Result<Option<JoinHandle<()>>>;
}

struct Threads;

impl Executor for Threads {
    fn start(&self, name: &str, jobs: Receiver<Job>) -> io::Result<Option<JoinHandle<()>>> {
        thread::Builder::new()
            .name(name.into())
            .spawn(|| jobs.into_iter().for_each(|job| job()))
            .map(Some)
    }
}

/// Runs jobs in the background, one at a time and in order. Dropping it waits for them.
pub struct Worker {
    jobs: Option<Sender<Job>>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    /// Queues `job`. Callers bound how many they have outstanding.
    pub fn run(&self, job: impl FnOnce() + Send + 'static) {
        // Sending fails only after a job has panicked, and that has been reported.
        let _ = self.jobs.as_ref().map(|jobs| jobs.send(Box::new(job)));
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.jobs = None;
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
