//! Takes a client's requests, and holds each back until it is safe to send.
//!
//! Invariant: while a write is outstanding, all outstanding requests are on its store. So a write
//! takes effect after all that the client sent before it, and before all that it sent after.
//! A request that waits stays in the input, and is looked at again.

use std::time::Duration;

use treering_format::tree::{Acl, path};
use treering_format::wire::{Code, CreateMode, Header, Op, Read, Reply, Request};

use super::compose::Canvass;
use super::link::{Chore, Trouble, unchanged};
use super::plan::{Plan, plan};
use super::relay::{Relay, Ticket, is_congested};
use super::session::{Step, create};
use super::{Context, words};
use crate::client::Phase;

/// No more requests are taken while this many are outstanding, or this much is unsent on a link.
const MAX_TICKETS: usize = 4096;
const MAX_UNSENT: usize = 1 << 20;

#[derive(PartialEq, Eq)]
enum Intake {
    Taken,
    Waits,
}

impl<'t> Relay<'t> {
    #[inline]
    pub fn is_taking_requests(&self, cx: &Context<'t>) -> bool {
        let most_unsent = if cx.pressure.is_short_for_requests() { 0 } else { MAX_UNSENT };
        let has_room = || {
            let mut links = self.links.iter();
            links.all(|link| link.output.len() <= most_unsent && link.transport.is_some())
                && self.tickets.len() < MAX_TICKETS
                && !is_congested(&self.connection, cx)
        };
        match self.step {
            _ if self.is_draining || matches!(self.connection.phase, Phase::Closing(_)) => false,
            Step::Idle => !self.is_waiting() && has_room(),
            Step::Composing => !self.is_waiting(),
            _ => false,
        }
    }

    /// Says whether it took any, or began something for one.
    pub fn take_requests(&mut self, cx: &mut Context<'t>) -> Result<bool, Trouble> {
        let (mut input, mut has_moved) = (std::mem::take(&mut self.connection.input), false);
        while let Some(len) = input.next_frame_len() {
            let is_first = matches!(self.connection.phase, Phase::Greeting(_));
            if len > cx.config.max_frame {
                return self.refuse_frame(len, is_first, cx);
            }
            let Some(body) = input.next_frame() else { break };
            has_moved = true;
            if is_first {
                self.greet(body, cx)?;
            } else if self.take_request(body, cx)? == Intake::Waits {
                break;
            }
            input.consume(4 + len);
            self.connection.progressed = cx.now.instant;
            cx.stats.traffic.received += 1;
            if !self.is_taking_requests(cx) {
                break;
            }
        }
        self.connection.input = input;
        Ok(has_moved)
    }

    fn refuse_frame(
        &mut self,
        len: usize,
        is_first: bool,
        cx: &mut Context<'t>,
    ) -> Result<bool, Trouble> {
        let prefix = (len as u32).to_be_bytes();
        match is_first.then(|| words::answer(&prefix, cx)).flatten() {
            Some(answer) => self.connection.output.tail().extend(answer.bytes()),
            None => cx.door.complain_of_frame(&self.connection, prefix, cx.config, cx.now.instant),
        }
        self.finish(cx.now.instant);
        Ok(true)
    }

    #[inline]
    fn take_request(&mut self, body: &[u8], cx: &mut Context<'t>) -> Result<Intake, Trouble> {
        let (header, request) =
            Request::decode(body).ok_or("it has sent a frame without a header")?;
        let is_admitted = cx.config.auth.admits(&self.connection.credentials);
        let plan = match &request {
            Ok(Request::Auth { .. } | Request::Sasl(_)) => Plan::Compose,
            _ if !is_admitted => Plan::Refuse(0, Code::AuthRequired),
            Ok(Request::Unknown(_)) => Plan::Refuse(0, Code::Unimplemented),
            Ok(_) if matches!(self.step, Step::Composing) => Plan::Compose,
            Ok(request) => plan(cx.table, request, self.links.len() == 1),
            Err(_) => Plan::Refuse(0, Code::MarshallingError),
        };
        let request = request.as_ref().unwrap_or(&Request::Unknown(0));
        match plan {
            Plan::Relay(store) => self.relay(store, header, request, cx),
            _ if !self.tickets.is_empty() => Ok(self.drain()),
            Plan::Compose => self.compose(header, request, cx),
            Plan::Refuse(at, code) => Ok(self.refuse(header, request, at, code, cx)),
        }
    }

    fn drain(&mut self) -> Intake {
        self.is_draining = true;
        Intake::Waits
    }

    #[inline]
    fn relay(
        &mut self,
        store: usize,
        header: Header,
        request: &Request<'_>,
        cx: &mut Context<'t>,
    ) -> Result<Intake, Trouble> {
        let ops = match request {
            Request::Write(op) => std::slice::from_ref(op),
            Request::Multi(ops) => ops,
            _ => &[],
        };
        let (is_write, table) = (!matches!(request, Request::Read(_)), cx.table);
        let at = self.links.iter().position(|link| link.store == store);
        let here = at.map_or(0, |at| self.links[at].relayed);
        if self.tickets.len() > here && (is_write || self.writes > 0 || at.is_none()) {
            return Ok(self.drain());
        }
        let Some(at) = at else { return self.wait_for(store, header, request, cx) };
        if is_write && !self.links[at].is_recorded {
            if !self.tickets.is_empty() {
                return Ok(self.drain());
            }
            self.record(at, cx);
            return Ok(Intake::Waits);
        }
        if !ops.iter().all(|op| self.make_parent(at, op, cx)) {
            return Ok(self.drain());
        }
        let is_for_junction = matches!(request, Request::Write(Op::SetData { path, .. } | Op::SetAcl { path, .. })
            if table.locate(path, false).is_junction());
        match table.stores[store].keeps_paths {
            true => self.links[at].relay(header.xid, request, unchanged),
            false => self.links[at].relay(header.xid, request, |path, is_sequential| {
                table.inward(path, is_sequential)
            }),
        }
        let (Header { xid, opcode }, since) = (header, cx.now.instant);
        self.tickets.push_back(Ticket { xid, opcode, store, is_write, is_for_junction, since });
        self.writes += usize::from(is_write);
        Ok(Intake::Taken)
    }

    /// A junction exists for clients, so it has to in the store before a node is created in it.
    /// `false` if that has to wait, since chores come first on a link.
    #[inline]
    fn make_parent(&mut self, at: usize, op: &Op<'_>, cx: &Context<'t>) -> bool {
        let (Op::Create { .. }, (path, is_sequential)) = (op, op.target()) else { return true };
        let place = cx.table.locate(path, is_sequential);
        let Some((parent, mount)) = place.junction_above().zip(place.mount) else { return true };
        if self.made.contains(&parent.path[..]) {
            return true;
        }
        if !self.tickets.is_empty() {
            return false;
        }
        let inside = |path: &&[u8]| path.len() >= mount.path().len();
        for path in path::lineage(&parent.path).filter(inside).collect::<Vec<_>>().into_iter().rev()
        {
            let path = mount.inward(path, false).concat();
            if path != b"/" {
                let request = create(&path, b"", Acl::OPEN, CreateMode::Persistent);
                self.links[at].do_chore(Chore::Attempt, &request);
            }
        }
        self.made.insert(&parent.path)
    }

    /// Opens the link that a request needs. If that fails, a read fails alone. But a client sends
    /// a lost write again, and takes its watches for set, so for those the connection goes too.
    fn wait_for(
        &mut self,
        store: usize,
        header: Header,
        request: &Request<'_>,
        cx: &mut Context<'t>,
    ) -> Result<Intake, Trouble> {
        match (self.join(store, cx), request) {
            (Ok(()), _) => Ok(Intake::Waits),
            (Err(Code::ConnectionLoss), Request::Write(_) | Request::Multi(_)) => {
                Err("a store that it needs cannot be used".into())
            }
            (Err(_), Request::Read(Read::SetWatches(_))) => {
                self.strand(store, cx);
                Ok(Intake::Waits)
            }
            (Err(code), _) => Ok(self.refuse(header, request, 0, code, cx)),
        }
    }

    fn refuse(
        &mut self,
        header: Header,
        request: &Request<'_>,
        at: usize,
        code: Code,
        cx: &mut Context<'t>,
    ) -> Intake {
        let zxid = if code == Code::Unimplemented { u64::MAX } else { self.zxid };
        let mut reply = Reply::new(self.connection.output.tail(), header.xid, zxid);
        match request {
            Request::Multi(ops) if at < ops.len() && code != Code::AuthRequired => {
                reply.multi_failure(ops.len(), at, code);
                reply.multi_end();
            }
            _ => reply.fail(code),
        }
        drop(reply);
        self.note_answered(Err(code as i32), cx)
    }

    /// As a server does, it closes the connection after some errors.
    fn note_answered(&mut self, result: Result<(), i32>, cx: &mut Context<'t>) -> Intake {
        let is = |code: Code| result == Err(code as i32);
        if is(Code::AuthRequired) || is(Code::AuthFailed) {
            let peer = self.connection.peer;
            cx.complain_of(peer, format_args!("is refused: it has not authenticated as it must"));
            cx.stats.failed_logins += 1;
        }
        if is(Code::AuthRequired) || is(Code::AuthFailed) || is(Code::Unimplemented) {
            self.abandon(cx.now.instant);
        }
        cx.stats.note_answered(&mut self.connection, Duration::ZERO);
        Intake::Taken
    }

    /// Sends the questions for a request or, when they have been answered, makes its reply.
    fn compose(
        &mut self,
        header: Header,
        request: &Request<'_>,
        cx: &mut Context<'t>,
    ) -> Result<Intake, Trouble> {
        if !matches!(self.step, Step::Composing) {
            if let Some(result) = self.log_in(header.xid, request, cx.config) {
                return Ok(self.note_answered(result.map_err(|code| code as i32), cx));
            }
            let questions = match Canvass::questions(self, cx.table, request) {
                Ok(questions) => questions,
                Err(code) => return Ok(self.refuse(header, request, 0, code, cx)),
            };
            let is_missing = |store: &usize| self.links.iter().all(|link| link.store != *store);
            if let Some(store) = questions.iter().map(|(store, _)| *store).find(is_missing) {
                return self.wait_for(store, header, request, cx);
            }
            let reads_nodes = matches!(request, Request::Read(read) if !matches!(read, Read::Ping));
            for link in &mut self.links {
                let store = link.store;
                for (_, frame) in questions.iter().filter(|question| question.0 == store) {
                    if reads_nodes {
                        link.catch_up();
                    }
                    link.ask_with(frame);
                }
            }
            if !questions.is_empty() {
                self.step = Step::Composing;
                return Ok(Intake::Waits);
            }
        }
        self.step = Step::Idle;
        let result = Canvass::reply(self, cx.table, header.xid, request);
        match (request, result) {
            (Request::CloseSession, _) => self.abandon(cx.now.instant),
            (Request::Read(Read::SetWatches(_)), Err(_)) => self.abandon(cx.now.instant),
            _ => {}
        }
        Ok(self.note_answered(result, cx))
    }
}
