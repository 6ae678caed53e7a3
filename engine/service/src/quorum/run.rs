//! Runs a member on real sockets and the real clock.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use mio::Registry;
use tokio::io::unix::AsyncFd;
use tokio::net::TcpListener;
use tokio::task::{LocalSet, yield_now};
use tokio::time::sleep_until;

use super::Node;
use super::home::Home;
use super::links::Links;
use super::network::Tcp;
use super::shared::{Shared, Times};
use crate::admin::Admin;
use crate::config::Ensemble;
use crate::excuse::excuse;
use crate::intercom::{Intercom, Order};
use crate::listener::Bound;
use crate::ports::Ports;
use crate::standby::for_readers;
use crate::threads::new_runtime;
use crate::{Config, Error, Result, Stopper};

/// A member that has its ports, and has yet to run.
pub(crate) struct Membership {
    config: Config,
    ensemble: Ensemble,
    /// For the other members.
    listener: std::net::TcpListener,
    pub admin: Admin,
    orders: Receiver<Order>,
}

impl Membership {
    pub fn new(config: Config, ensemble: Ensemble, stopper: &Stopper) -> Result<Self> {
        let listener = Bound::new(&mut ensemble.listen())?.listen()?;
        let (intercom, orders) = Intercom::new(stopper.bell().clone());
        let admin = Admin::start(&config, intercom, for_readers(&config), None)?;
        Ok(Self { config, ensemble, listener, admin, orders })
    }

    /// Serves until it is stopped. Damage that comes to light meanwhile is repaired as at a start.
    pub fn run(&self, mut ports: Ports, stopper: &Stopper) -> Result<()> {
        let Self { config, ensemble, listener, orders, .. } = self;
        let (mut home, mut damage) = (Home::open(config, ensemble.my_id)?, None);
        let is_stopped = || {
            orders.try_iter().for_each(drop);
            stopper.is_stopped()
        };
        loop {
            // Dropping these ends every task, and with them their hold on the store.
            let runtime = new_runtime()?;
            let lived = LocalSet::new().block_on(&runtime, async {
                let network = Tcp(Some(TcpListener::from_std(listener.try_clone()?)?));
                let links = Links::new(network, ensemble.clone(), Times::new(config.timing.tick));
                let ready = ports.readiness()?;
                let node = tokio::select! {
                    started = Node::start(config, &mut home, links, damage.take()) => started?,
                    stopped = excuse(&mut ports, &ready, is_stopped) => return stopped.map(|()| None),
                };
                Ok(self.serve(&node, &mut ports, &ready, stopper).await.err())
            });
            match lived? {
                Some(error) if error.is_damage() => damage = Some(error),
                ended => return ended.map_or(Ok(()), Err),
            }
        }
    }

    async fn serve(
        &self,
        node: &Node,
        ports: &mut Ports,
        ready: &AsyncFd<Registry>,
        stopper: &Stopper,
    ) -> Result<()> {
        node.shared.read(|state| ports.hear(state.engine().bell()))?;
        let leave = async {
            node.shared.until(|_| stopper.is_stopped()).await;
            node.leave().await;
        };
        let turns = async {
            let Err(error) = take_turns(&node.shared, &self.orders, ports, ready).await;
            error
        };
        tokio::select! {
            biased;
            error = turns => Err(error),
            () = leave => node.shared.change(|state| state.station.drain()),
        }
    }
}

async fn take_turns(
    shared: &Shared,
    orders: &Receiver<Order>,
    ports: &mut Ports,
    ready: &AsyncFd<Registry>,
) -> Result<Infallible, Error> {
    let (mut alarm, mut has_events) = (pin!(sleep_until(Instant::now().into())), true);
    ports.accept_at = Some(Instant::now());
    loop {
        while let Ok(Order::Call(job)) = orders.try_recv() {
            shared.change(|state| job(&mut state.station));
        }
        has_events = has_events && ports.wait(Some(Duration::ZERO))? && ports.may_have_more();
        let deadline = shared.turn(|clients, now| _ = ports.dispatch(clients, now))?;
        let now = Instant::now();
        let due =
            deadline.into_iter().chain(ports.accept_at).fold(now + shared.times.tick, Instant::min);
        if has_events || due <= now {
            yield_now().await;
            shared.work.notify_one();
        } else if alarm.is_elapsed() || due < alarm.deadline().into_std() {
            alarm.as_mut().reset(due.into());
        }
        tokio::select! {
            biased;
            guard = ready.readable() => {
                guard?.clear_ready();
                has_events = true;
            }
            () = shared.work.notified() => {}
            () = &mut alarm => {}
            never = linger(shared.linger_until(now)) => match never {},
        }
    }
}

/// Keeps the runtime looking at its sockets without a sleep.
async fn linger(until: Option<Instant>) -> Infallible {
    while until.is_some_and(|until| Instant::now() < until) {
        // Whoever is waited for may be waiting for this very core.
        std::thread::yield_now();
        yield_now().await;
    }
    std::future::pending().await
}
