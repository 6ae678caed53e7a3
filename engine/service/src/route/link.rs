//! One client's connection to one store.
//!
//! Invariant: a store answers a link's requests in order, and they are sent as chores first, and
//! then either relayed requests or questions. So counting says whose each reply is. Only the link's
//! own pings come in between, and their xid tells them apart.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use treering_format::tree::Session;
use treering_format::wire::{Code, Read, Rename, Request, Response, xid};

use super::Context;
use super::dial::Dial;
use super::logins::Logins;
use super::table::HOME;
use crate::client::{ByteQueue, End, Readiness, Transport};

/// A store's frame, or its answers to one request, may be this large.
const MAX_REPLY: usize = 256 << 20;

/// Why a client's connection cannot go on. The client connects again, and learns where it stands.
pub(super) type Trouble = std::borrow::Cow<'static, str>;

/// The fields of a reply, or its error.
pub(super) type Answer = Result<Vec<u8>, i32>;

/// Leaves a request's paths as they are.
#[inline]
pub(super) fn unchanged(path: &[u8], _is_sequential: bool) -> [&[u8]; 2] {
    [path, b""]
}

pub(super) enum State {
    Dialing(Box<Dial>),
    Open,
    /// The store does not know the session.
    Expired,
    /// It never opened. Requests for the store get this code.
    Refused(Code),
}

/// A request that the router makes for the client, and whose reply ends here.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Chore {
    /// Nothing depends on whether it succeeds.
    Attempt,
    Login,
    Challenge,
}

pub(super) struct Link {
    pub store: usize,
    pub state: State,
    pub session: Session,
    pub is_read_only: bool,
    /// Whether another router would find the session.
    pub is_recorded: bool,
    /// Whether the server is known to have all that the client has seen of the store.
    pub is_current: bool,
    /// `None` once the store has closed it.
    pub transport: Option<Transport>,
    pub input: ByteQueue,
    pub output: ByteQueue,
    pub chores: VecDeque<Chore>,
    pub relayed: usize,
    questions: usize,
    pub answers: VecDeque<Answer>,
    answer_bytes: usize,
    pings: usize,
    /// Whether anything has been sent since the last tick.
    has_spoken: bool,
    pub heard: Instant,
    /// The last tick at which it waited for nothing.
    idle_at: Instant,
}

impl Link {
    /// Opens a session, or resumes the one with this id and password.
    pub fn new(store: usize, dial: Dial, cx: &mut Context<'_>) -> Self {
        let mut link = Self {
            store,
            session: Session { id: 0, password: [0; 16], timeout_ms: 0 },
            is_read_only: false,
            is_recorded: dial.is_resuming || store == HOME,
            is_current: store == HOME,
            state: State::Dialing(dial.into()),
            transport: None,
            input: ByteQueue::default(),
            output: ByteQueue::default(),
            chores: VecDeque::new(),
            relayed: 0,
            questions: 0,
            answers: VecDeque::new(),
            answer_bytes: 0,
            pings: 0,
            has_spoken: true,
            heard: cx.now.instant,
            idle_at: cx.now.instant,
        };
        link.call_next(cx);
        link
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    /// Whether the client's requests have to wait for it.
    #[inline]
    pub fn is_busy(&self) -> bool {
        matches!(self.state, State::Dialing(_))
            || self.questions > 0
            || self.chores.iter().any(|&chore| chore != Chore::Attempt)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.session.timeout_ms.into())
    }

    /// The memory that it has for requests, and for replies.
    pub fn capacity(&self) -> (usize, usize) {
        (self.output.capacity(), self.input.capacity() + self.answer_bytes)
    }

    pub fn do_chore(&mut self, chore: Chore, request: &Request<'_>) {
        request.encode(0, self.output.tail(), unchanged);
        self.chores.push_back(chore);
    }

    /// The client has only the home store's zxid to show, so a sync stands in for the others'.
    #[inline]
    pub fn catch_up(&mut self) {
        if !std::mem::replace(&mut self.is_current, true) {
            self.do_chore(Chore::Attempt, &Request::Read(Read::Sync { path: b"/" }));
        }
    }

    #[inline]
    pub fn relay<'a>(&mut self, xid: i32, request: &Request<'a>, rename: impl Rename<'a>) {
        self.catch_up();
        request.encode(xid.max(0), self.output.tail(), rename);
        self.relayed += 1;
    }

    /// Sends a request whose reply is to join the [`answers`](Self::answers).
    pub fn ask(&mut self, request: &Request<'_>) {
        request.encode(0, self.output.tail(), unchanged);
        self.questions += 1;
    }

    /// The same, for a request that is a frame already.
    pub fn ask_with(&mut self, frame: &[u8]) {
        self.output.tail().extend_from_slice(frame);
        self.questions += 1;
    }

    pub fn take_answer(&mut self) -> Answer {
        let answer = self.answers.pop_front().unwrap_or(Err(Code::ConnectionLoss as i32));
        self.answer_bytes -= answer.as_ref().map_or(0, Vec::len);
        answer
    }

    /// Whether it has answered all its questions, and the answers have yet to be used.
    pub fn has_answered(&self) -> bool {
        self.questions == 0 && !self.answers.is_empty()
    }

    /// For a session that owns nothing, just before the link is dropped. If this is lost, it expires.
    pub fn end_session(&mut self) {
        if self.is_open() {
            self.do_chore(Chore::Attempt, &Request::CloseSession);
            self.send();
        }
    }

    /// Whether a reply is still to come that matters to the client.
    pub fn is_awaited(&self) -> bool {
        self.relayed > 0 || self.is_busy()
    }

    /// Whether a ping has gone unanswered for so long that the session may be lost before a client
    /// who hears from us now would give up.
    #[inline]
    pub fn is_in_doubt(&self, now: Instant) -> bool {
        self.pings > 0 && self.is_recorded && now > self.heard + self.timeout() / 4
    }

    /// Reads from the socket, unless there is a frame to take first. Says whether anything came.
    #[inline]
    pub fn receive(&mut self, cx: &mut Context<'_>) -> Result<bool, Trouble> {
        let Some(transport) = self.transport.as_mut().filter(|it| it.is_readable) else {
            return Ok(false);
        };
        if self.input.next_frame_len().is_some_and(|len| len > MAX_REPLY) {
            return Err("a store's reply is over 256 MiB, or it does not speak the protocol".into());
        }
        // What it has sent is there, whether or not we take it.
        self.heard = cx.now.instant;
        let room = self
            .input
            .next_frame()
            .is_none()
            .then(|| cx.pressure.room_for_replies(&mut self.input));
        let Some(room) = room.flatten() else { return Ok(false) };
        match transport.receive(&mut cx.inbox, room.min(super::TURN_BYTES)) {
            Ok(count) => self.input.tail().extend_from_slice(&cx.inbox[..count]),
            Err(End::Closed | End::Tls(_)) => self.transport = None,
        }
        Ok(true)
    }

    /// Says whether anything went. A failure shows when the socket is read, after the last replies.
    #[inline]
    pub fn send(&mut self) -> bool {
        let Some(transport) = self.transport.as_mut().filter(|_| !self.output.is_empty()) else {
            return false;
        };
        let sent = transport.send(&self.output).unwrap_or_else(|_| {
            transport.note_ready(Readiness::HUNG_UP);
            self.output.len()
        });
        self.output.consume(sent);
        self.has_spoken |= sent > 0;
        sent > 0
    }

    /// Takes a reply, unless it is to a relayed request.
    #[inline]
    pub fn keeps(
        &mut self,
        reply: &Response<'_>,
        logins: &Logins,
        cx: &Context<'_>,
    ) -> Result<bool, Trouble> {
        if reply.xid == xid::PING && self.pings > 0 {
            self.pings -= 1;
        } else if let Some(chore) = self.chores.pop_front() {
            match chore {
                Chore::Login | Chore::Challenge if reply.error != 0 => {
                    return Err("a store does not accept its login".into());
                }
                Chore::Challenge => logins.meet_challenge(self, reply, cx),
                Chore::Login | Chore::Attempt => {}
            }
        } else if self.questions > 0 {
            let fields = if reply.error == 0 { reply.fields.rest() } else { b"" };
            self.questions -= 1;
            self.answer_bytes += fields.len();
            if self.answer_bytes > MAX_REPLY {
                return Err("a store's replies to one request are over 256 MiB".into());
            }
            self.answers.push_back(if reply.error == 0 {
                Ok(fields.into())
            } else {
                Err(reply.error)
            });
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Keeps the session alive if the client is. Gives up on a silent store as early as a client
    /// does, which is before the store could end the session.
    pub fn tick(&mut self, is_client_alive: bool, now: Instant) -> Result<(), Trouble> {
        if !self.is_awaited() && self.pings == 0 {
            self.idle_at = now;
        } else if self.input.next_frame().is_some() {
            self.heard = now;
        } else if now > (self.heard + self.timeout() * 2 / 3).max(self.idle_at + self.timeout() / 3)
        {
            return Err("a store that it uses does not answer".into());
        }
        if !std::mem::take(&mut self.has_spoken) && is_client_alive && self.output.is_empty() {
            Request::Read(Read::Ping).encode(xid::PING, self.output.tail(), unchanged);
            self.pings += 1;
        }
        Ok(())
    }
}
