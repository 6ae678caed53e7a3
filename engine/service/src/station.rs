//! The tree and its clients, and one turn of the work on both.

use std::time::Instant;

use treering_store::tree::{Keeper, Now};

use crate::client::{Clients, Service};
use crate::pace::Pace;
use crate::{Config, Result};

/// A larger write leaves work that is worth doing while the disk is busy.
const INLINE_BYTES: usize = 16 << 10;

pub(crate) struct Station {
    pub keeper: Keeper,
    pub clients: Clients,
    pub pace: Pace,
}

impl Station {
    pub fn new(config: Config, keeper: Keeper, service: Service) -> Self {
        let pace = Pace::new((config.store.log.platform.clock)());
        Self { clients: Clients::new(config, service, keeper.tree()), keeper, pace }
    }

    pub fn now(&self) -> Now {
        Now::at(self.instant(), (self.clients.config.store.log.platform.calendar)())
    }

    pub fn instant(&self) -> Instant {
        (self.clients.config.store.log.platform.clock)()
    }

    /// Does all that there is to do, and returns when there will be more.
    pub fn turn(&mut self, now: Now) -> Result<Option<Instant>> {
        self.keeper.engine.check_fence(now.instant)?;
        self.clients.serve_ready(&mut self.keeper, now)?;
        self.commit_inline_if_quicker(now.instant)?;
        let stepped_at = self.instant();
        let Self { keeper, clients, .. } = self;
        let chores = keeper.do_chores(now, |session| clients.note_expired(session, now.instant))?;
        let work = keeper.engine.step(stepped_at, |tree, ()| clients.release(tree, stepped_at))?;
        clients.send_all(keeper, now);
        Ok([chores, work, clients.deadline(keeper, now)].into_iter().flatten().min())
    }

    /// A leader has the entry to send meanwhile, so it does not.
    fn commit_inline_if_quicker(&mut self, now: Instant) -> Result<()> {
        let is_small = (1..INLINE_BYTES).contains(&self.keeper.engine.unflushed_bytes());
        let is_leader = matches!(self.clients.service(), Service::Leading { .. });
        if is_small && !is_leader && self.pace.may_block(self.clients.stats.last_read, now) {
            let began = self.instant();
            self.keeper.engine.flush_and_wait(now)?;
            self.pace.note_blocked(began, self.instant());
        }
        Ok(())
    }

    /// Finishes the writes that have begun, as far as that is up to this server.
    pub fn drain(&mut self) -> Result<()> {
        let now = self.now();
        let Self { keeper, clients, .. } = self;
        keeper.engine.drain(now.instant, |tree, ()| clients.release(tree, now.instant))?;
        clients.send_all(keeper, now);
        Ok(())
    }
}
