//! Takes requests off the sockets, a fair share from each.

use std::time::Duration;

use treering_format::quorum::Ask;
use treering_format::wire::{Code, Header, Read, Reply, Request, split_frame};
use treering_store::Foresight;
use treering_store::tree::{Keeper, Now};
use treering_tree::Caller;

use super::connection::{Held, Phase};
use super::pressure::Want;
use super::read::Reading;
use super::transport::End;
use super::write::{decide_close, decide_write, refuse};
use super::{Clients, Service, weight};
use crate::{Result, words};

/// The most that is read from one connection in one turn.
pub(super) const TURN_BYTES: usize = 256 << 10;
/// This much is worth a write of its own while other connections are still being served.
const EARLY_FLUSH_BYTES: usize = 32 << 10;
/// Looking ahead is no part of a turn, so it is kept well below one.
const FORESEEN_BYTES: usize = TURN_BYTES / 16;

/// What became of a request.
pub(super) enum Intake {
    /// It was taken, and used this much of the turn.
    Taken(usize),
    Waits(Want),
}

impl Clients {
    /// Gives each connection that has requests one turn.
    pub fn serve_ready(&mut self, keeper: &mut Keeper, now: Now) -> Result<()> {
        for _ in 0..self.readable.len() {
            let Some(id) = self.readable.pop_front() else { break };
            let Some(connection) = self.connections.get_mut(id) else { continue };
            connection.is_queued_for_reading = false;
            if connection.can_take_requests() {
                self.serve(id, keeper, now)?;
                if !self.drop_if_excessive(id, now.instant) {
                    self.send(id, keeper, now);
                }
                self.limit_watches(now.instant);
            }
            if keeper.engine.unflushed_bytes() >= EARLY_FLUSH_BYTES {
                keeper.engine.flush(now.instant)?;
            }
        }
        Ok(())
    }

    fn serve(&mut self, id: usize, keeper: &mut Keeper, now: Now) -> Result<()> {
        let Some(received) = self.receive(id, now) else { return Ok(()) };
        // Most reads hold only whole frames, and those are used where they are.
        let (inbox, mut input) =
            (std::mem::take(&mut self.inbox), std::mem::take(&mut self.connections[id].input));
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
        if used > 0 || connection.is_further_with(received) {
            connection.progressed = now.instant;
        }
        if !connection.has_frames && connection.is_taking_requests() {
            self.pressure.make_room(id, connection);
        }
        Ok(())
    }

    /// Reads into the inbox, unless there are frames to take first. `None` ends the turn.
    #[inline]
    fn receive(&mut self, id: usize, now: Now) -> Option<usize> {
        let connection = &mut self.connections[id];
        if connection.has_frames {
            return Some(0);
        }
        let limit = self.pressure.make_room(id, connection)?.min(TURN_BYTES);
        let received = connection.transport.receive(&mut self.inbox, limit);
        if let Err(End::Tls(error)) = &received {
            let peer = connection.peer;
            self.door.complain_of(
                peer,
                now.instant,
                format_args!("is refused: TLS failed: {error}"),
            );
            self.stats.failed_handshakes += 1;
        }
        received.inspect_err(|_| self.finish(id, now.instant)).ok()
    }

    /// Takes the whole frames in `bytes` until the turn is used up. Returns their length.
    fn take_frames(
        &mut self,
        id: usize,
        bytes: &[u8],
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<usize> {
        let (mut rest, mut used) = (bytes, 0);
        let connection = &mut self.connections[id];
        (connection.has_frames, connection.wants) = (false, None);
        while let Some((prefix, after)) = rest.split_first_chunk() {
            if used >= weight::FULL || !self.connections[id].is_taking_requests() {
                self.connections[id].has_frames = true;
                break;
            }
            let len = u32::from_be_bytes(*prefix) as usize;
            let is_first = matches!(self.connections[id].phase, Phase::Greeting(_));
            if is_first {
                self.connections[id].identify(&self.config.auth);
            }
            if len > self.config.max_frame {
                self.refuse_frame(id, prefix, is_first, keeper, now);
                break;
            }
            let Some((body, after)) = after.split_at_checked(len) else { break };
            if bytes.len() - len >= Foresight::WORTH_IT {
                self.foresight.before_item(|| keeper.tree().foresee(paths_ahead(rest)));
            }
            let intake = match is_first {
                true if self.take_introduction(id, body, now) => {
                    self.greet(id, body, keeper, now)?
                }
                true => Intake::Taken(0),
                false => self.take_request(id, body, keeper, now)?,
            };
            let connection = &mut self.connections[id];
            match intake {
                Intake::Taken(weight) => {
                    (rest, used) = (after, used + weight);
                    connection.traffic.received += 1;
                    self.stats.traffic.received += 1;
                }
                Intake::Waits(want) => self.pressure.defer(id, connection, want),
            }
        }
        self.foresight.pause();
        Ok(bytes.len() - rest.len())
    }

    fn refuse_frame(
        &mut self,
        id: usize,
        prefix: &[u8; 4],
        is_first: bool,
        keeper: &Keeper,
        now: Now,
    ) {
        match is_first.then(|| words::answer(prefix, id, self, keeper)).flatten() {
            Some(answer) => self.connections[id].output.tail().extend(answer.bytes()),
            None => self.door.complain_of_frame(
                &self.connections[id],
                *prefix,
                &self.config,
                now.instant,
            ),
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
    ) -> Result<Intake> {
        let Some((header, request)) = Request::decode(body) else {
            self.finish(id, now.instant);
            return Ok(Intake::Taken(0));
        };
        let (connection, xid) = (&mut self.connections[id], header.xid);
        let latest = keeper.tree().zxid().max(connection.last_awaited);
        connection.activity.note(header);
        match request {
            Ok(ref change @ (Request::Write(_) | Request::Multi(_) | Request::CloseSession))
                if self.config.auth.admits(&connection.credentials) =>
            {
                return self.take_change(id, header, change, body, keeper, now);
            }
            _ if connection.unanswered > 0 => return Ok(Intake::Waits(Want::Answers)),
            // The reads that are held must not be answered by an identity that came after them.
            Ok(Request::Auth { .. } | Request::Sasl(_)) if !connection.held.is_empty() => {
                return Ok(Intake::Waits(Want::OwnReplies));
            }
            Ok(Request::Auth { scheme, credentials }) => {
                self.add_auth(id, xid, scheme, credentials, now)
            }
            Ok(Request::Sasl(token)) => self.step_sasl(id, xid, token, now),
            _ if !self.config.auth.admits(&connection.credentials) => {
                let why = "it has not authenticated, and enforce.auth or the like is set";
                self.turn_away(id, xid, Code::AuthRequired, why, now);
            }
            Ok(Request::Read(Read::Sync { .. }) | Request::Reconfig { .. })
                if self.service.is_read_only() =>
            {
                self.reply_in_turn(id, xid, latest, Err(Code::NotReadOnly), now)
            }
            Ok(Request::Read(Read::Sync { path })) if self.service != Service::Standalone => {
                self.ask_for_sync(id, xid, path, now)
            }
            Ok(Request::Read(read)) => {
                if let Read::Sync { .. } = read {
                    // A successor may have acknowledged writes that are not here.
                    keeper.engine.heed_fence(true, now.instant)?;
                }
                return Ok(self.take_read(id, xid, &read, body, keeper, now));
            }
            Ok(Request::Reconfig { joining, leaving, whole, version }) => {
                let asked = self.ask_for_reconfig(
                    id,
                    xid,
                    ([joining, leaving, whole], version),
                    keeper,
                    now,
                );
                asked.unwrap_or_else(|code| self.reply_in_turn(id, xid, latest, Err(code), now));
            }
            Ok(_) => {
                self.reply_in_turn(id, xid, u64::MAX, Err(Code::Unimplemented), now);
                self.finish(id, now.instant);
            }
            Err(_) => self.reply_in_turn(id, xid, latest, Err(Code::MarshallingError), now),
        }
        Ok(Intake::Taken(0))
    }

    /// Takes a write or a closeSession.
    #[inline]
    fn take_change(
        &mut self,
        id: usize,
        header: Header,
        change: &Request<'_>,
        body: &[u8],
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<Intake> {
        if self.pressure.lacks(Want::Disk, keeper) {
            return Ok(Intake::Waits(Want::Disk));
        }
        let connection = &mut self.connections[id];
        let (session, start) = (connection.session, connection.held_bytes.len());
        let caller =
            Caller { session, credentials: &connection.credentials, rules: self.config.rules };
        let is_last = connection.has_moved || matches!(change, Request::CloseSession);
        let out = connection.held_bytes.tail();
        let awaited = match (self.service, change) {
            (Service::Following { .. }, _) => None,
            (Service::ReadOnly | Service::Standby, Request::CloseSession) => {
                Reply::new(out, header.xid, 0);
                Some(0)
            }
            (Service::ReadOnly | Service::Standby, _) => {
                Some(refuse(header.xid, Code::NotReadOnly, out))
            }
            _ if connection.has_moved => Some(refuse(header.xid, Code::SessionMoved, out)),
            (_, &Request::Write(op)) => {
                Some(decide_write(keeper, &caller, header, &[op], now, out)?)
            }
            (_, Request::Multi(ops)) => Some(decide_write(keeper, &caller, header, ops, now, out)?),
            _ => Some(decide_close(keeper, session, header.xid, now, out)?),
        };
        match awaited {
            Some(awaited) => self.hold_reply(id, start, body.len(), awaited, now.instant),
            None => self.forward(id, &Ask::Request(body), body.len(), now),
        }
        if is_last {
            self.finish(id, now.instant);
        }
        Ok(Intake::Taken(0))
    }

    #[inline]
    fn take_read(
        &mut self,
        id: usize,
        xid: i32,
        read: &Read<'_>,
        body: &[u8],
        keeper: &Keeper,
        now: Now,
    ) -> Intake {
        let (connection, tree) = (&mut self.connections[id], keeper.tree());
        let is_short = self.pressure.lacks(Want::ReplyMemory, keeper);
        let weight = if weight::is_simple(read) && !is_short { 0 } else { weight::of(read, tree) };
        if is_short && self.pressure.delays_reply(connection.output.len() + weight) {
            return Intake::Waits(Want::ReplyMemory);
        }
        if connection.held.is_empty() {
            let guards_exists = self.config.auth.guards_exists;
            Reading { tree, watches: &mut self.watches, id, guards_exists }
                .answer(connection, xid, read);
            self.stats.note_answered(connection, Duration::ZERO);
            self.stats.last_read = Some(now.instant);
        } else {
            connection.held_bytes.tail().extend_from_slice(body);
            let weight = weight.max(weight::HELD_READ);
            connection.hold(Held { zxid: None, len: body.len(), weight, since: now.instant });
        }
        Intake::Taken(weight)
    }
}

/// The paths in the first stride of the requests that `bytes` start with.
fn paths_ahead(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut bytes = &bytes[..bytes.len().min(FORESEEN_BYTES)];
    let bodies = std::iter::from_fn(move || {
        let body;
        (body, bytes) = split_frame(bytes)?;
        Some(body)
    });
    let requests = bodies.take(Foresight::STRIDE).filter_map(|body| Request::decode(body)?.1.ok());
    requests.flat_map(Request::into_paths)
}
