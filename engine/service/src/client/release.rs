//! Holds replies until their transactions are applied, and then lets them go in order.

use std::time::{Duration, Instant};

use treering_format::tree::Permissions;
use treering_format::wire::{Code, Reply, Request};
use treering_store::tree::{Now, Tree};

use super::Clients;
use super::connection::Held;
use super::read::Reading;

impl Clients {
    /// Has `encode` make a reply that goes out in its turn, and not before `awaited` is applied.
    pub(super) fn reply_after(
        &mut self,
        id: usize,
        awaited: Option<u64>,
        now: Now,
        encode: impl FnOnce(&mut Vec<u8>),
    ) {
        let connection = &mut self.connections[id];
        if connection.held.is_empty() && awaited.is_none() {
            encode(connection.output.tail());
            return self.stats.note_answered(connection, Duration::ZERO);
        }
        let start = connection.held_bytes.len();
        encode(connection.held_bytes.tail());
        let len = connection.held_bytes.len() - start;
        self.hold_reply(id, len, 0, awaited, now);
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
        self.reply_after(id, None, now, |out| {
            let mut reply = Reply::new(out, xid, zxid);
            result.unwrap_or_else(|code| reply.fail(code));
        });
    }

    /// Holds the reply that is the last `len` of the connection's held bytes.
    #[inline]
    pub(super) fn hold_reply(
        &mut self,
        id: usize,
        len: usize,
        weight: usize,
        awaited: Option<u64>,
        now: Now,
    ) {
        let connection = &mut self.connections[id];
        connection.hold(Held { zxid: awaited.or(Some(0)), len, weight, since: now.instant });
        if let Some(zxid) = awaited {
            connection.last_awaited = zxid;
            self.awaiting.push_back((zxid, id));
        }
    }

    /// Is called after each transaction is applied. Its events go out before its reply.
    #[inline]
    pub fn release(&mut self, tree: &Tree, now: Instant) {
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
            self.stats.note_answered(connection, now.saturating_duration_since(since));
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
