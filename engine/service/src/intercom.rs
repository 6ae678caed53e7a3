//! How other threads have something done by the one that owns the tree.

use std::sync::mpsc::{Receiver, Sender, channel};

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

    /// Gives the order that `make` makes, and waits for what is sent back, if anything is.
    pub fn ask<T>(&self, make: impl FnOnce(Sender<T>) -> Order) -> Result<Option<T>, Gone> {
        let (sender, answer) = channel();
        self.orders.send(make(sender)).map_err(|_| Gone)?;
        self.bell.ring();
        Ok(answer.recv().ok())
    }

    /// Runs `job` between two turns. `None` while there is no store.
    pub fn call<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Station) -> T + Send + 'static,
    ) -> Result<Option<T>, Gone> {
        self.ask(|answer| Order::Call(Box::new(move |station| _ = answer.send(job(station)))))
    }
}
