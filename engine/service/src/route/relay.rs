//! One client: its connection, its links, and one turn of the work on them.
//!
//! Invariant: each link's frames are taken in the order in which they came, and a reply only when
//! it is the next that the client is owed. One that is early stays in its link, and so does all that
//! is behind it. So nothing is sorted, an event never overtakes the reply that set its watch, and a
//! client that does not read holds up only its own links.
//!
//! A link is never mended. When one breaks, the client's connection is closed, and the client does
//! what it would with any server: it resumes the session, sets its watches again, and takes its
//! outstanding writes to have an unknown outcome.

use std::collections::{BTreeSet, VecDeque};
use std::time::{Duration, Instant};

use treering_format::wire::{Code, Response, xid};

use super::link::{Link, State, Trouble};
use super::logins::Logins;
use super::session::Step;
use super::table::HOME;
use super::{Context, TURN_BYTES, replies};
use crate::client::{Connection, End, Footprint, PATIENCE, Phase};

/// The links are looked at this often in each session timeout.
const TICKS: u32 = 8;

/// A request that has been passed on as a whole, and whose reply the client is owed.
#[derive(Clone, Copy)]
pub(super) struct Ticket {
    pub xid: i32,
    pub opcode: i32,
    pub store: usize,
    pub is_write: bool,
    /// Whether it is about a directory that exists for clients even if the store lacks it.
    pub is_for_junction: bool,
    pub since: Instant,
}

pub(super) struct Relay<'t> {
    pub id: usize,
    pub connection: Connection,
    /// The home store's is the first.
    pub links: Vec<Link>,
    /// Stores that could not be had, each with the code for its requests and until when that holds.
    pub refusals: Vec<(usize, Code, Instant)>,
    pub tickets: VecDeque<Ticket>,
    /// How many of those are for writes.
    pub writes: usize,
    /// Whether the next request waits until there are no tickets.
    pub is_draining: bool,
    pub step: Step,
    /// The home store's, as of the last frame that has been taken from it.
    pub zxid: u64,
    pub logins: Logins,
    /// The landmarks on which it has recursive watches.
    pub recursive: BTreeSet<&'t [u8]>,
    /// The junctions that it has tried to give a node.
    pub made: BTreeSet<&'t [u8]>,
    /// The links' buffers.
    pub footprint: Footprint,
    /// When the client last showed that it is there, and whether that was since the last tick.
    heard: (Instant, bool),
    next_tick: Instant,
    /// When the router is due to come back to it.
    pub alarm: Option<Instant>,
}

impl<'t> Relay<'t> {
    pub fn new(id: usize, connection: Connection, now: Instant) -> Self {
        Self {
            id,
            connection,
            links: Vec::new(),
            refusals: Vec::new(),
            tickets: VecDeque::new(),
            writes: 0,
            is_draining: false,
            step: Step::Idle,
            zxid: 0,
            logins: Logins::default(),
            recursive: BTreeSet::new(),
            made: BTreeSet::new(),
            footprint: Footprint::default(),
            heard: (now, true),
            next_tick: now,
            alarm: None,
        }
    }

    /// Does a bounded share of what there is to do, and says whether there may be more.
    pub fn turn(&mut self, cx: &mut Context<'t>) -> bool {
        let mut has_moved = self.exchange(cx).unwrap_or_else(|trouble| {
            let peer = self.connection.peer;
            cx.complain_of(peer, format_args!("is disconnected: {trouble}"));
            self.abandon(cx.now.instant);
            false
        });
        for link in &mut self.links {
            has_moved |= link.send();
        }
        // A client takes any byte to mean that all of its session is alive.
        if !self.links.iter().any(|link| link.is_in_doubt(cx.now.instant)) {
            has_moved |= self.send(cx);
        }
        self.settle(cx);
        has_moved
    }

    fn send(&mut self, cx: &Context<'t>) -> bool {
        let was_congested = self.connection.is_congested();
        let sent = self.connection.send(self.zxid, cx.now);
        match sent {
            // While we take no requests we hear no pings, so a client that reads is alive.
            Ok(1..) if was_congested => self.heard = (cx.now.instant, true),
            Ok(_) => {}
            Err(_) => self.connection.phase = Phase::Closing(cx.now.instant),
        }
        matches!(sent, Ok(1..))
    }

    fn exchange(&mut self, cx: &mut Context<'t>) -> Result<bool, Trouble> {
        let mut has_moved = self.take_from_links(cx)?;
        if !self.is_waiting() {
            has_moved |= self.take_step(cx)?;
        }
        if self.is_taking_requests(cx) {
            has_moved |= self.receive(cx);
            has_moved |= self.take_requests(cx)?;
        }
        self.check_links(has_moved)?;
        self.tick(cx.now.instant)?;
        Ok(has_moved)
    }

    /// Whether some link has to finish something before the client can go on.
    #[inline]
    pub fn is_waiting(&self) -> bool {
        self.links.iter().any(Link::is_busy)
    }

    pub fn is_over(&self, now: Instant) -> bool {
        let is_drained =
            || self.tickets.is_empty() && !self.is_waiting() && !self.connection.has_unsent();
        match self.connection.phase {
            Phase::Serving(_) => false,
            Phase::Greeting(deadline) => deadline <= now && self.links.is_empty(),
            Phase::Closing(deadline) => deadline <= now || is_drained(),
        }
    }

    /// When it needs a turn even if no socket is ready.
    pub fn deadline(&self) -> Instant {
        let own = match self.connection.phase {
            Phase::Serving(_) => self.next_tick,
            Phase::Greeting(_) if !self.links.is_empty() => self.next_tick,
            Phase::Greeting(deadline) | Phase::Closing(deadline) => deadline,
        };
        let dials = self.links.iter().filter_map(|link| match &link.state {
            State::Dialing(dial) => Some(dial.deadline),
            _ => None,
        });
        dials.fold(own, Instant::min)
    }

    /// Takes no more requests, and closes the connection once its replies have gone.
    pub fn finish(&mut self, now: Instant) {
        if !matches!(self.connection.phase, Phase::Closing(_)) {
            self.connection.phase = Phase::Closing(now + PATIENCE);
        }
    }

    /// Closes the connection after the replies that there are so far.
    pub fn abandon(&mut self, now: Instant) {
        if self.step.is_scouting() {
            self.links[0].end_session();
        }
        (self.links, self.tickets, self.step) = (Vec::new(), VecDeque::new(), Step::Idle);
        self.finish(now);
    }

    fn receive(&mut self, cx: &mut Context<'t>) -> bool {
        let connection = &mut self.connection;
        let len = connection.input.next_frame_len();
        let has_frame = connection.input.next_frame().is_some()
            || len.is_some_and(|len| len > cx.config.max_frame);
        if has_frame || !connection.transport.is_readable {
            return false;
        }
        self.heard = (cx.now.instant, true);
        let Some(room) = cx.pressure.room_for_requests(&mut connection.input) else { return false };
        match connection.transport.receive(&mut cx.inbox, room.min(TURN_BYTES)) {
            Ok(count) => {
                connection.input.tail().extend_from_slice(&cx.inbox[..count]);
                if connection.is_further_with(count) {
                    connection.progressed = cx.now.instant;
                }
            }
            Err(end) => {
                if let End::Tls(error) = end {
                    cx.complain_of(
                        connection.peer,
                        format_args!("is refused: TLS failed: {error}"),
                    );
                    cx.stats.failed_handshakes += 1;
                }
                self.finish(cx.now.instant);
            }
        }
        true
    }

    fn take_from_links(&mut self, cx: &mut Context<'t>) -> Result<bool, Trouble> {
        let mut has_moved = false;
        for link in &mut self.links {
            if !is_congested(&self.connection, cx) {
                let has_received = link.receive(cx)?;
                if has_received && link.relayed > 0 && !self.connection.has_unsent() {
                    self.connection.progressed = cx.now.instant;
                }
                has_moved |= has_received;
            } else if link.transport.as_ref().is_some_and(|it| it.is_readable) {
                link.heard = cx.now.instant;
            }
            while link.go_on_dialing(cx) {
                has_moved = true;
                if link.is_open() {
                    self.logins.repeat(link);
                }
            }
        }
        // One link's reply may be what another's has waited for.
        loop {
            let mut has_taken = false;
            for at in 0..self.links.len() {
                if self.links[at].is_open() && !self.links[at].input.is_empty() {
                    has_taken |= self.take_frames(at, cx)?;
                }
            }
            has_moved |= has_taken;
            if !has_taken || self.links.len() == 1 {
                return Ok(has_moved);
            }
        }
    }

    fn take_frames(&mut self, at: usize, cx: &mut Context<'t>) -> Result<bool, Trouble> {
        let mut input = std::mem::take(&mut self.links[at].input);
        let before = input.len();
        while let Some(frame) = input.next_frame()
            && self.take_frame(at, frame, cx)?
        {
            input.consume(4 + frame.len());
        }
        let has_taken = input.len() < before;
        self.links[at].input = input;
        Ok(has_taken)
    }

    /// `false` if its turn has not come.
    #[inline]
    fn take_frame(
        &mut self,
        at: usize,
        frame: &[u8],
        cx: &mut Context<'t>,
    ) -> Result<bool, Trouble> {
        const MALFORMED: Trouble = Trouble::Borrowed("a store has sent a malformed reply");
        let (home, link) = (self.links[0].session.id, &mut self.links[at]);
        let reply = Response::decode(frame).or(Err(MALFORMED))?;
        let out = self.connection.output.tail();
        if reply.xid == xid::EVENT {
            // The reply that is being put together may be the one that sets this watch.
            if matches!(self.step, Step::Composing) && link.has_answered() {
                return Ok(false);
            }
            if replies::pass_event(cx.table, link.store, reply, out).or(Err(MALFORMED))? {
                cx.stats.note_event(&mut self.connection);
            }
            return Ok(true);
        }
        if link.store == HOME && (link.relayed == 0 || self.tickets[0].store == HOME) {
            self.zxid = self.zxid.max(reply.zxid.max(0) as u64);
        }
        if link.keeps(&reply, &self.logins, cx)? {
            return Ok(true);
        }
        let ticket = match self.tickets.front() {
            Some(ticket) if ticket.store != link.store && link.relayed > 0 => return Ok(false),
            Some(&ticket) if ticket.store == link.store && ticket.xid.max(0) == reply.xid => ticket,
            _ => return Err("a store has answered out of turn".into()),
        };
        // Only the home store may speak for the whole session.
        let is = |code: Code| reply.error == code as i32;
        if is(Code::ConnectionLoss)
            || (link.store != HOME && (is(Code::SessionExpired) || is(Code::SessionMoved)))
        {
            return Err("a store has lost a request or its session".into());
        }
        let view =
            replies::View { table: cx.table, store: link.store, owners: (link.session.id, home) };
        let start = out.len();
        view.pass_reply(&ticket, self.zxid, reply, out).map_err(|_| {
            out.truncate(start);
            MALFORMED
        })?;
        self.tickets.pop_front();
        link.relayed -= 1;
        self.writes -= usize::from(ticket.is_write);
        self.is_draining &= !self.tickets.is_empty();
        cx.stats.note_answered(&mut self.connection, cx.now.instant - ticket.since);
        Ok(true)
    }

    /// A closed link ends the connection, once all that came on it has been passed on. Stores close
    /// links after some answers, and those are put together first.
    fn check_links(&self, has_moved: bool) -> Result<(), Trouble> {
        let is_broken = |link: &Link| {
            link.is_open()
                && link.transport.is_none()
                && link.input.next_frame().is_none()
                && (link.is_awaited() || (matches!(self.step, Step::Idle) && !has_moved))
        };
        match self.links.iter().any(is_broken) {
            true => Err("a store that it uses has closed the connection".into()),
            false => Ok(()),
        }
    }

    fn tick(&mut self, now: Instant) -> Result<(), Trouble> {
        if now < self.next_tick {
            return Ok(());
        }
        let is_held_up =
            (self.is_waiting() || !self.tickets.is_empty()) && !self.connection.has_unsent();
        let (heard, is_alive) = (self.heard.0, std::mem::take(&mut self.heard.1) || is_held_up);
        let own = self.links.first().map(Link::timeout).unwrap_or_default();
        let mut shortest = PATIENCE;
        for link in self.links.iter_mut().filter(|link| link.is_open()) {
            // The client counts on the home store's timeout, even where a store allows less.
            link.tick(is_alive || now < heard + own.saturating_sub(link.timeout()), now)?;
            shortest = shortest.min(link.timeout());
        }
        self.next_tick = now + (shortest / TICKS).max(Duration::from_millis(1));
        Ok(())
    }

    /// Has the next tick reckon with a link that has opened.
    pub fn tick_soon(&mut self, now: Instant) {
        self.next_tick = now;
    }

    pub fn settle(&mut self, cx: &mut Context<'t>) {
        if cx.pressure.is_tight() {
            self.free_empty_buffers();
        }
        cx.pressure.account(&mut self.connection);
        let (mut requests, mut replies) = (0, 0);
        for link in &self.links {
            (requests, replies) = (requests + link.capacity().0, replies + link.capacity().1);
        }
        cx.pressure.recount(&mut self.footprint, requests, replies);
    }

    pub fn free_empty_buffers(&mut self) {
        self.connection.free_empty_buffers();
        for link in &mut self.links {
            link.input.free_if_empty();
            link.output.free_if_empty();
        }
    }
}

/// While memory is short, nothing is added to what a client has yet to read.
#[inline]
pub(super) fn is_congested(connection: &Connection, cx: &Context<'_>) -> bool {
    connection.is_congested() || (cx.pressure.is_short_for_replies() && connection.has_unsent())
}
