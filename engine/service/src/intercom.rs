//! How other threads have something done by the one that owns the tree.

use std::sync::mpsc::{Receiver, Sender, channel};

use tokio::sync::oneshot;
use treering_store::log::disk::Bell;

use crate::station::Station;

/// Takes the outcome for whoever gave an order: a sentence either way.
pub(crate) type Outcome = Sender<Result<String, String>>;

pub(crate) enum Order {
    /// Is dropped while there is no store.
    Call(Box<dyn FnOnce(&mut Station) + Send>),
    Promote {
        is_forced: bool,
        outcome: Outcome,
    },
    Demote(Outcome),
    /// The log has a fence, which an idle loop would not notice.
    HeedFence,
}

/// The loop has ended.
pub(crate) struct Gone;

#[derive(Clone)]
pub(crate) struct Intercom {
    orders: Sender<Order>,
    bell: Bell,
}

impl Intercom {
    /// `bell` must wake the loop.
    pub fn new(bell: Bell) -> (Self, Receiver<Order>) {
        let (orders, taken) = channel();
        (Self { orders, bell }, taken)
    }

    pub fn give(&self, order: Order) -> Result<(), Gone> {
        self.orders.send(order).map(|()| self.bell.ring()).map_err(|_| Gone)
    }

    /// Gives the order that `make` makes, and waits for its outcome.
    pub fn order(&self, make: fn(Outcome) -> Order) -> Result<Result<String, String>, Gone> {
        let (sender, outcome) = channel();
        self.give(make(sender))?;
        outcome.recv().map_err(|_| Gone)
    }

    /// Has `job` run between two turns. There is no answer while there is no store.
    pub fn send<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Station) -> T + Send + 'static,
    ) -> Result<oneshot::Receiver<T>, Gone> {
        let (sender, answer) = oneshot::channel();
        self.give(Order::Call(Box::new(move |station| {
            // Those who gave up on a stuck loop do not cost it more once it moves again.
            if !sender.is_closed() {
                let _ = sender.send(job(station));
            }
        })))?;
        Ok(answer)
    }

    /// Like [`send`](Self::send), and blocks for the answer.
    pub fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Station) -> T + Send + 'static,
    ) -> Result<Option<T>, Gone> {
        Ok(self.send(job)?.blocking_recv().ok())
    }
}
