//! What a member's clients need from the leader: decisions, barriers for `sync`, and `reconfig`.
//!
//! Until a connection's forwarded writes are answered, it is not known at which zxid its next read
//! must run. So only more writes are taken meanwhile.

use std::collections::VecDeque;
use std::time::Instant;

use treering_format::Malformed;
use treering_format::quorum::{Answer, Ask, Change, Refusal, Then};
use treering_format::tree::Permissions;
use treering_format::wire::{Code, Reply};
use treering_store::tree::{Keeper, Now, Tree};

use super::Clients;
use super::pressure::Want;
use super::write::refuse;

/// Writes wait while this much has not gone to the leader.
const FULL_BYTES: usize = 4 << 20;

#[derive(Default)]
pub(super) struct Uplink {
    asks: Vec<u8>,
    /// The connection that the last of `asks` is from.
    speaker: Option<u64>,
    /// One for each ask that has not been answered.
    tickets: VecDeque<Ticket>,
    syncs: Vec<Sync>,
    reconfigs: VecDeque<Reconfig>,
}

/// A request whose answer is due. Its connection may be gone by then, and the number another's.
struct Ticket {
    id: usize,
    serial: u64,
    weight: usize,
    since: Instant,
}

pub(crate) struct Sync {
    ticket: Ticket,
    xid: i32,
    path: Vec<u8>,
}

pub(crate) struct Reconfig {
    ticket: Ticket,
    xid: i32,
    pub change: Change,
}

impl Clients {
    fn ticket(&mut self, id: usize, weight: usize, now: Now) -> Ticket {
        let connection = &mut self.connections[id];
        connection.unanswered += 1;
        connection.held_weight += weight;
        Ticket { id, serial: connection.serial, weight, since: now.instant }
    }

    #[inline]
    pub(super) fn forward(&mut self, id: usize, ask: &Ask<'_>, weight: usize, now: Now) {
        let ticket = self.ticket(id, weight, now);
        let (connection, uplink) = (&self.connections[id], &mut self.uplink);
        if uplink.speaker.replace(ticket.serial) != Some(ticket.serial) {
            let who = &connection.credentials;
            let from = Ask::From {
                serial: ticket.serial,
                session: connection.session,
                address: who.address,
                is_super: who.is_super,
                identities: who.identities.iter().map(|(scheme, id)| (*scheme, &id[..])).collect(),
            };
            from.encode(&mut uplink.asks);
        }
        ask.encode(&mut uplink.asks);
        uplink.tickets.push_back(ticket);
        self.pressure.is_uplink_full = uplink.asks.len() > FULL_BYTES;
    }

    pub fn has_asks(&self) -> bool {
        !self.uplink.asks.is_empty()
    }

    pub fn take_asks(&mut self) -> Vec<u8> {
        (self.uplink.speaker, self.pressure.is_uplink_full) = (None, false);
        std::mem::take(&mut self.uplink.asks)
    }

    pub fn take_answers(&mut self, answers: &[u8], tree: &Tree) -> Result<(), Malformed> {
        Answer::decode_all(answers).try_for_each(|answer| {
            let ticket = self.uplink.tickets.pop_front();
            self.redeem(
                ticket.ok_or(Malformed::Invalid("an answer was not asked for"))?,
                answer?,
                tree,
            );
            Ok(())
        })
    }

    fn redeem(
        &mut self,
        Ticket { id, serial, weight, since }: Ticket,
        answer: Answer<'_>,
        tree: &Tree,
    ) {
        if let Some(connection) = self.connections.get_mut(id).filter(|one| one.serial == serial) {
            connection.unanswered -= 1;
            connection.held_weight -= weight;
            self.conclude(id, answer, weight, tree, since);
            self.queue_for_sending(id);
        }
    }

    pub(super) fn ask_for_sync(&mut self, id: usize, xid: i32, path: &[u8], now: Now) {
        let ticket = self.ticket(id, 0, now);
        self.uplink.syncs.push(Sync { ticket, xid, path: path.into() });
        self.connections[id].wants = Some(Want::Answers);
    }

    /// Those that a barrier which is asked for from now on will do for.
    pub fn take_syncs(&mut self) -> Option<Vec<Sync>> {
        (!self.uplink.syncs.is_empty()).then(|| std::mem::take(&mut self.uplink.syncs))
    }

    pub fn answer_syncs(&mut self, syncs: Vec<Sync>, barrier: u64, tree: &Tree) {
        for Sync { ticket, xid, path } in syncs {
            let own = self.connections.get(ticket.id).filter(|one| one.serial == ticket.serial);
            let (awaited, mut reply) =
                (own.map_or(0, |own| own.last_awaited).max(barrier), Vec::new());
            Reply::new(&mut reply, xid, awaited.max(tree.zxid())).text(&path);
            self.redeem(ticket, Answer { reply: &reply, awaited, then: Then::GoOn }, tree);
        }
    }

    /// `lists` are those of [`Change::parse`].
    pub(super) fn ask_for_reconfig(
        &mut self,
        id: usize,
        xid: i32,
        (lists, version): ([&[u8]; 3], i64),
        keeper: &Keeper,
        now: Now,
    ) -> Result<(), Code> {
        let ensemble = self.config.ensemble.as_ref();
        ensemble.filter(|ensemble| ensemble.allows_reconfig).ok_or(Code::ReconfigDisabled)?;
        let config = keeper.tree().node(Tree::CONFIG).ok_or(Code::NoNode)?;
        self.connections[id].credentials.require(Permissions::WRITE, config.acl())?;
        let [joining, leaving, whole] = lists.map(String::from_utf8_lossy);
        let change = Change::parse(&joining, &leaving, &whole).map_err(|_| Code::BadArguments)?;
        let change = Change { version: (version != -1).then_some(version as u64), ..change };
        let ticket = self.ticket(id, 0, now);
        self.uplink.reconfigs.push_back(Reconfig { ticket, xid, change });
        self.connections[id].wants = Some(Want::Answers);
        Ok(())
    }

    pub fn take_reconfig(&mut self) -> Option<Reconfig> {
        self.uplink.reconfigs.pop_front()
    }

    /// A change that was made must have been applied.
    pub fn answer_reconfig(&mut self, asked: Reconfig, outcome: Result<(), Refusal>, tree: &Tree) {
        let mut reply = Vec::new();
        match (outcome, tree.node(Tree::CONFIG).map(|config| config.read())) {
            (Ok(()), Some((data, stat))) => {
                _ = Reply::new(&mut reply, asked.xid, 0).data(data).stat(&stat)
            }
            (outcome, _) => {
                _ = refuse(
                    asked.xid,
                    outcome.err().map_or(Code::NoNode, |why| why.code()),
                    &mut reply,
                )
            }
        }
        self.redeem(asked.ticket, Answer { reply: &reply, awaited: 0, then: Then::GoOn }, tree);
    }
}
