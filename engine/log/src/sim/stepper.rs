//! Background work, randomness and time under a simulation's control.

use std::io;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, UNIX_EPOCH};

use crossbeam::channel::Receiver;
use fastrand::Rng;

use super::SimDisk;
use crate::{Executor, Job, Platform, lock};

/// Stands in for threads, randomness and the clock. Use it with a [`Writer`](crate::Writer) or
/// another type that has no thread of its own. Clones share it.
#[derive(Clone)]
pub struct Stepper(Arc<Mutex<State>>);

struct State {
    random: Rng,
    now: Instant,
    workers: Vec<Receiver<Job>>,
}

impl Stepper {
    /// One with no work waiting.
    pub fn new(seed: u64) -> Self {
        Self(Arc::new(
            State { random: Rng::with_seed(seed), now: Instant::now(), workers: Vec::new() }.into(),
        ))
    }

    /// A platform on `disk` that this controls.
    pub fn platform(&self, disk: &SimDisk) -> Platform {
        let (dice, clock) = (self.clone(), self.clone());
        Platform {
            disk: Arc::new(disk.clone()),
            executor: Arc::new(self.clone()),
            random: Arc::new(move || lock(&dice.0).random.u64(..)),
            clock: Arc::new(move || clock.now()),
            calendar: || UNIX_EPOCH + Duration::from_secs(1 << 30),
        }
    }

    /// The simulated time.
    pub fn now(&self) -> Instant {
        lock(&self.0).now
    }

    /// Lets time pass.
    pub fn advance(&self, by: Duration) {
        lock(&self.0).now += by;
    }

    /// Runs the next job of some worker, and says whether there was one.
    pub fn run_one(&self) -> bool {
        let mut state = lock(&self.0);
        let busy: Vec<_> = state.workers.iter().filter(|jobs| !jobs.is_empty()).cloned().collect();
        let job = state.random.choice(&busy).and_then(|jobs| jobs.try_recv().ok());
        drop(state);
        job.map(|job| job()).is_some()
    }

    /// Forgets the workers and their jobs, as the end of a process does.
    pub fn abandon_jobs(&self) {
        let workers = std::mem::take(&mut lock(&self.0).workers);
        workers.iter().flat_map(Receiver::try_iter).for_each(drop);
    }
}

impl Executor for Stepper {
    fn start(&self, _: &str, jobs: Receiver<Job>) -> io::Result<Option<JoinHandle<()>>> {
        lock(&self.0).workers.push(jobs);
        Ok(None)
    }
}
