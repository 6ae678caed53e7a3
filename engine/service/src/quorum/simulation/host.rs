//! One member on one of turmoil's machines.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::pin::pin;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::Poll;
use std::thread::JoinHandle;
use std::time::Duration;

use crossbeam::channel::Receiver;
use futures_util::future::LocalBoxFuture;
use tokio::task::LocalSet;
use tokio::time::{Instant, sleep, timeout};
use treering_format::quorum::Member;
use treering_store::log::sim::{SimDisk, Stepper};
use treering_store::log::{Executor, Job, LogId};
use treering_store::tree::Timing;
use turmoil::net::{TcpListener, TcpStream};

use super::client::Pipe;
use crate::client::Readiness;
use crate::config::Ensemble;
use crate::ports::Host as _;
use crate::quorum::Node;
use crate::quorum::home::Home;
use crate::quorum::links::Links;
use crate::quorum::network::{Network, Stream};
use crate::quorum::shared::{Shared, Times};
use crate::quorum::types::Runtime;
use crate::{Config, Result};

pub const TICK: Duration = Duration::from_millis(200);
pub const STEP: Duration = Duration::from_millis(1);
const PORT: u16 = 2888;

pub fn name(number: u64) -> String {
    format!("m{number}")
}

/// What outlives the member's process.
pub struct Host {
    pub number: u64,
    pub ensemble_size: u64,
    pub disk: RefCell<SimDisk>,
    pub stepper: Stepper,
    pub is_paused: Cell<bool>,
    pub is_killed: Cell<bool>,
    /// Connections that it has not taken yet.
    pub backlog: RefCell<VecDeque<Pipe>>,
    pub shared: RefCell<Weak<Shared>>,
    /// Why its process has ended.
    pub failure: RefCell<Option<String>>,
    pub truncations: Cell<u64>,
    pub installs: Cell<u64>,
}

struct Turmoil(TcpListener);

impl Network for Turmoil {
    fn connect<'a>(&'a self, host: &'a str, port: u16) -> LocalBoxFuture<'a, io::Result<Stream>> {
        Box::pin(async move { Ok(Box::new(TcpStream::connect((host, port)).await?) as Stream) })
    }

    fn accept(&self) -> LocalBoxFuture<'_, io::Result<Stream>> {
        Box::pin(async { Ok(Box::new(self.0.accept().await?.0) as Stream) })
    }
}

/// A real store waits for its workers when it is closed. Here, opening the next one ends them.
struct Workers(Stepper);

impl Executor for Workers {
    fn start(&self, name: &str, jobs: Receiver<Job>) -> io::Result<Option<JoinHandle<()>>> {
        if name == "treering-upkeep" {
            self.0.abandon_jobs();
        }
        self.0.start(name, jobs)
    }
}

impl Host {
    pub fn new(number: u64, ensemble_size: u64, seed: u64) -> Self {
        Self {
            number,
            ensemble_size,
            disk: SimDisk::new(seed).into(),
            stepper: Stepper::new(seed),
            is_paused: Cell::default(),
            is_killed: Cell::default(),
            backlog: RefCell::default(),
            shared: RefCell::default(),
            failure: RefCell::default(),
            truncations: Cell::default(),
            installs: Cell::default(),
        }
    }

    /// Small segments and frequent snapshots, so that a short run goes through all of it.
    pub fn config(&self) -> (Config, Ensemble) {
        let mut config = Config {
            data_dir: "/data".into(),
            timing: Timing::with_tick(TICK),
            ..Config::default()
        };
        let platform = &mut config.store.log.platform;
        *platform = self.stepper.platform(&self.disk.borrow());
        platform.clock = Arc::new(|| Instant::now().into_std());
        platform.executor = Arc::new(Workers(self.stepper.clone()));
        config.store.log.segment_bytes = 256 << 10;
        (config.store.snapshot_transactions, config.store.slice_bytes) = (100, 512);
        let member =
            |number| (number, Member { host: name(number), port: PORT, ..Member::default() });
        let ensemble = Ensemble {
            my_id: self.number,
            members: (1..=self.ensemble_size).map(member).collect(),
            tls: None,
            listens_everywhere: false,
            allows_reconfig: true,
            allows_read_only: true,
            init_limit: 10,
            sync_limit: 5,
        };
        config.ensemble = Some(ensemble.clone());
        (config, ensemble)
    }

    /// One life of the process. While it is paused, none of its tasks runs and time goes on.
    pub async fn live(self: Rc<Self>) -> turmoil::Result {
        if self.is_killed.get() {
            return std::future::pending().await;
        }
        let (tasks, seed) = (LocalSet::new(), (self.config().0.store.log.platform.random)());
        let mut life = pin!(tasks.run_until(Runtime::scope(seed, self.run())));
        loop {
            let step = poll_fn(|context| {
                if self.is_paused.get() { Poll::Pending } else { life.as_mut().poll(context) }
            });
            if let Ok(ended) = timeout(STEP, step).await {
                self.failure.replace(Some(
                    ended.map_or_else(|error| error.to_string(), |never| match never {}),
                ));
                return std::future::pending().await;
            }
        }
    }

    async fn run(&self) -> Result<std::convert::Infallible> {
        let (config, ensemble) = self.config();
        let mut home = Home::open(&config, self.number)?;
        let network = Turmoil(TcpListener::bind(("0.0.0.0", PORT)).await?);
        let node =
            Node::start(&config, &mut home, Links::new(network, ensemble, Times::new(TICK)), None)
                .await?;
        self.shared.replace(Rc::downgrade(&node.shared));
        self.take_turns(&node.shared).await
    }

    pub async fn take_turns(&self, shared: &Shared) -> Result<std::convert::Infallible> {
        let mut last = LogId::default();
        loop {
            self.stepper.run_one();
            shared.turn(|clients, now| {
                for pipe in self.backlog.take() {
                    clients.admit(Box::new(pipe), ([127, 0, 0, 1], 1).into(), false, now);
                }
                let ready = Readiness { is_readable: true, is_writable: true, is_hung_up: false };
                let ids: Vec<_> = clients.connections.iter().map(|(id, _)| id).collect();
                ids.into_iter().for_each(|id| clients.note_ready(id, ready));
            })?;
            let log = shared.read(|state| *state.engine().log().staged());
            self.truncations.set(self.truncations.get() + u64::from(log.last.index < last.index));
            self.installs.set(
                self.installs.get() + u64::from(last.index > 0 && log.purged.index > last.index),
            );
            last = log.last;
            tokio::select! {
                biased;
                () = shared.work.notified() => {}
                () = sleep(STEP) => {}
            }
        }
    }
}
