//! Takes requests off the sockets, a fair share from each.

use treering_format::wire::{Code, Reply, Request};
use treering_store::tree::{Keeper, Now};

use super::connection::{Held, Phase};
use super::read::Reading;
use super::{Clients, auth};
use crate::{Result, words};

/// The most that is read from one connection in one turn.
pub(super) const TURN_BYTES: usize = 256 << 10;
/// This much is worth a write of its own while other connections are still being served.
pub(crate) const EARLY_FLUSH_BYTES: usize = 16 << 10;

impl Clients {
    /// Gives each connection that has requests one turn.
    pub fn serve_ready(&mut self, keeper: &mut Keeper, now: Now) -> Result<()> {
        for _ in 0..self.readable.len() {
            if keeper.engine.is_backlogged() {
                self.excuse_unheard(keeper, now);
                break;
            }
            let Some(id) = self.readable.pop_front() else { break };
            let Some(connection) = self.connections.get_mut(id) else { continue };
            connection.is_queued_for_reading = false;
            if connection.can_take_requests() {
                self.serve(id, keeper, now)?;
                self.send(id, keeper, now);
            }
            if keeper.engine.unflushed_bytes() >= EARLY_FLUSH_BYTES {
                keeper.engine.flush(now.instant)?;
            }
        }
        Ok(())
    }

    /// Those who wait for their turn keep their places and their sessions: the silence is ours.
    fn excuse_unheard(&self, keeper: &mut Keeper, now: Now) {
        for connection in self.readable.iter().filter_map(|&id| self.connections.get(id)) {
            if let Phase::Serving(session) = &connection.phase {
                keeper.touch(session, now);
            }
        }
    }

    fn serve(&mut self, id: usize, keeper: &mut Keeper, now: Now) -> Result<()> {
        let connection = &mut self.connections[id];
        let received =
            if connection.has_frames { Some(0) } else { connection.receive(&mut self.inbox) };
        let Some(received) = received else {
            self.finish(id, now.instant);
            return Ok(());
        };
        // Most reads hold only whole frames, and those are used where they are.
        let (inbox, mut input) =
            (std::mem::take(&mut self.inbox), std::mem::take(&mut connection.input));
        let used = if input.is_empty() {
            let used = self.take_frames(id, &inbox[..received], keeper, now)?;
            input.tail().extend_from_slice(&inbox[used..received]);
            used
        } else {
            input.tail().extend_from_slice(&inbox[..received]);
            let used = self.take_frames(id, &input, keeper, now)?;
            input.consume(used);
            used
        };
        let connection = &mut self.connections[id];
        (self.inbox, connection.input) = (inbox, input);
        if let (Phase::Serving(session), 1..) = (&connection.phase, used) {
            keeper.touch(session, now);
        }
        Ok(())
    }

    /// Takes the whole frames in `bytes` until the connection or the disk is behind. Returns their length.
    fn take_frames(
        &mut self,
        id: usize,
        bytes: &[u8],
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<usize> {
        let mut rest = bytes;
        let may_go_on = |clients: &Self, keeper: &Keeper| {
            clients.connections[id].is_taking_requests() && !keeper.engine.is_backlogged()
        };
        while may_go_on(self, keeper)
            && let Some((prefix, after)) = rest.split_first_chunk()
        {
            let len = u32::from_be_bytes(*prefix) as usize;
            if len > self.config.max_frame {
                self.refuse_frame(id, prefix, keeper, now);
                break;
            }
            let Some((body, after)) = after.split_at_checked(len) else { break };
            rest = after;
            self.stats.received += 1;
            match self.connections[id].phase {
                Phase::Greeting(_) => self.greet(id, body, keeper, now)?,
                _ => self.take_request(id, body, keeper, now)?,
            }
        }
        self.connections[id].has_frames = !may_go_on(self, keeper) && !rest.is_empty();
        Ok(bytes.len() - rest.len())
    }

    fn refuse_frame(&mut self, id: usize, prefix: &[u8; 4], keeper: &Keeper, now: Now) {
        let (address, limit) = (self.connections[id].address, self.config.max_frame);
        let is_first = matches!(self.connections[id].phase, Phase::Greeting(_));
        match is_first.then(|| words::answer(prefix, self, keeper)).flatten() {
            Some(answer) => self.connections[id].output.tail().extend(answer.bytes()),
            None => {
                let len = u32::from_be_bytes(*prefix);
                let complaint = format_args!(
                    "{address} sent a frame of {len} bytes, over jute.maxbuffer ({limit})"
                );
                self.complain(now.instant, complaint);
            }
        }
        self.finish(id, now.instant);
    }

    #[inline]
    fn take_request(
        &mut self,
        id: usize,
        body: &[u8],
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<()> {
        let Some((xid, request)) = Request::decode(body) else {
            self.finish(id, now.instant);
            return Ok(());
        };
        let (connection, zxid) = (&mut self.connections[id], keeper.tree().zxid());
        match request {
            Ok(Request::Read(read)) if connection.held.is_empty() => {
                let reading = Reading { tree: keeper.tree(), watches: &mut self.watches, id };
                reading.answer(connection, xid, &read);
                self.stats.note_answered(Default::default());
                self.stats.last_read = Some(now.instant);
            }
            Ok(Request::Read(_)) => {
                connection.held_bytes.tail().extend_from_slice(body);
                connection.held.push_back(Held { zxid: None, len: body.len(), since: now.instant });
                connection.held_reads += 1;
            }
            Ok(Request::Write(op)) => self.write(id, xid, &[op], false, keeper, now)?,
            Ok(Request::Multi(ops)) => self.write(id, xid, &ops, true, keeper, now)?,
            Ok(Request::CloseSession) => {
                keeper.close_session(connection.session, now)?;
                let closed = keeper.tree().decided_zxid();
                self.reply_after(id, closed, zxid, now, |out| _ = Reply::new(out, xid, closed));
                self.finish(id, now.instant);
            }
            Ok(Request::Auth { scheme, credentials }) => {
                let added = auth::add(&mut connection.credentials, scheme, credentials);
                self.reply_in_turn(id, xid, Some(0), added, zxid, now);
                if added.is_err() {
                    self.finish(id, now.instant);
                }
            }
            Ok(Request::Unknown(_)) => {
                self.reply_in_turn(id, xid, Some(u64::MAX), Err(Code::Unimplemented), zxid, now);
                self.finish(id, now.instant);
            }
            Err(_) => self.reply_in_turn(id, xid, None, Err(Code::MarshallingError), zxid, now),
        }
        Ok(())
    }
}
