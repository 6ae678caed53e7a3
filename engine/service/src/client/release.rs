//! Holds replies until their transactions are applied, and then lets them go in order.

use std::time::{Duration, Instant};

use treering_format::quorum::{Answer, Then};
use treering_format::tree::Permissions;
use treering_format::wire::{Code, Reply, Request};
use treering_store::tree::{Now, Tree};

use super::connection::{Held, Phase};
use super::read::Reading;
use super::{Clients, Service};

impl Clients {
    /// Has `encode` make a reply that waits for nothing but its turn.
    pub(super) fn reply_with(&mut self, id: usize, now: Now, encode: impl FnOnce(&mut Vec<u8>)) {
        let connection = &mut self.connections[id];
        let start = connection.held_bytes.len();
        encode(connection.held_bytes.tail());
        self.hold_reply(id, start, 0, 0, now.instant);
    }

    /// Sends a reply that has been decided, once its time has come, and does what goes with it.
    #[inline]
    pub(super) fn conclude(
        &mut self,
        id: usize,
        answer: Answer<'_>,
        weight: usize,
        tree: &Tree,
        since: Instant,
    ) {
        let connection = &mut self.connections[id];
        let (start, is_new) =
            (connection.held_bytes.len(), matches!(connection.phase, Phase::Greeting(_)));
        connection.held_bytes.tail().extend_from_slice(answer.reply);
        self.hold_reply(id, start, weight, answer.awaited, since);
        match answer.then {
            Then::GoOn => {}
            // Its end may have been applied here before the leader's answer came.
            Then::Serve(session)
                if matches!(self.service, Service::Following { .. })
                    && answer.awaited <= tree.zxid()
                    && tree.session(session.id).is_none() =>
            {
                self.finish(id, since)
            }
            Then::Serve(session) if is_new => {
                self.drop_session(session.id);
                self.downlink.forget(session.id);
                self.by_session.insert(session.id, id);
                let connection = &mut self.connections[id];
                (connection.phase, connection.session) = (Phase::Serving(session), session.id);
            }
            Then::Serve(_) | Then::Close => self.finish(id, since),
        }
    }

    /// Queues a reply that bears `zxid`, has no body, and waits for nothing but its turn.
    pub(super) fn reply_in_turn(
        &mut self,
        id: usize,
        xid: i32,
        zxid: u64,
        result: Result<(), Code>,
        now: Now,
    ) {
        self.reply_with(id, now, |out| {
            let mut reply = Reply::new(out, xid, zxid);
            result.unwrap_or_else(|code| reply.fail(code));
        });
    }

    /// Holds the reply that is the connection's held bytes from `start` on, until `awaited` is applied
    /// and its turn has come. If both are so already, it is let go at once.
    #[inline]
    pub(super) fn hold_reply(
        &mut self,
        id: usize,
        start: usize,
        weight: usize,
        awaited: u64,
        since: Instant,
    ) {
        let connection = &mut self.connections[id];
        let len = connection.held_bytes.len() - start;
        if awaited <= self.last_zxid && connection.held.is_empty() {
            connection.output.tail().extend_from_slice(&connection.held_bytes);
            connection.held_bytes.consume(len);
            return self.stats.note_answered(connection, Duration::ZERO);
        }
        connection.hold(Held { zxid: Some(awaited), len, weight, since });
        if awaited > self.last_zxid.max(connection.last_awaited) {
            connection.last_awaited = awaited;
            match self.awaiting.back() {
                // Only a barrier can be overtaken.
                Some(&(last, _)) if last > awaited => {
                    let place = self.awaiting.partition_point(|&(zxid, _)| zxid <= awaited);
                    self.awaiting.insert(place, (awaited, id));
                }
                _ => self.awaiting.push_back((awaited, id)),
            }
        }
    }

    /// Is called after each transaction is applied. Its events go out before its reply.
    #[inline]
    pub fn release(&mut self, tree: &Tree, now: Instant) {
        match self.service {
            Service::Standalone | Service::Standby => self.last_zxid = tree.zxid(),
            _ => self.keep_in_step(tree),
        }
        if !self.watches.is_empty() {
            self.notify(tree, now);
        }
        while let Some(&(_, id)) = self.awaiting.front().filter(|&&(zxid, _)| zxid <= tree.zxid()) {
            self.awaiting.pop_front();
            self.release_held(id, tree, now);
        }
    }

    fn notify(&mut self, tree: &Tree, now: Instant) {
        for change in tree.changes() {
            for watcher in self.watches.fire(change.kind, change.path) {
                let connection = &mut self.connections[watcher as usize];
                if connection.credentials.may(Permissions::READ, change.acl) {
                    Reply::event(connection.output.tail(), change.kind, change.path);
                    self.stats.note_event(connection);
                    self.note_output(watcher as usize, now);
                }
            }
        }
    }

    #[inline]
    pub(super) fn release_held(&mut self, id: usize, tree: &Tree, now: Instant) {
        let Some(connection) = self.connections.get_mut(id) else { return };
        let mut held_bytes = std::mem::take(&mut connection.held_bytes);
        while let Some(&Held { zxid, len, weight, since }) = connection.held.front()
            && zxid.map_or(!connection.may_pause_reads(tree.zxid()), |zxid| zxid <= tree.zxid())
            && !self.pressure.cannot_afford(connection)
        {
            let bytes = &held_bytes[..len];
            if zxid.is_some() {
                connection.output.tail().extend_from_slice(bytes);
            } else if let Some((header, Ok(Request::Read(read)))) = Request::decode(bytes) {
                let guards_exists = self.config.auth.guards_exists;
                Reading { tree, watches: &mut self.watches, id, guards_exists }
                    .answer(connection, header.xid, &read);
            }
            connection.held.pop_front();
            connection.held_weight -= weight;
            held_bytes.consume(len);
            let waited = now.saturating_duration_since(since);
            self.stats.note_answered(connection, waited);
            if zxid > Some(0) {
                self.stats.commit_micros.note(waited.as_micros() as u64);
            }
        }
        connection.held_bytes = held_bytes;
        self.note_output(id, now);
    }

    #[inline]
    fn note_output(&mut self, id: usize, now: Instant) {
        if !self.drop_if_excessive(id, now) {
            self.queue_for_sending(id);
        }
    }
}
