//! One session for the client, made of one on each store that it uses.
//!
//! Invariant: a session on another store is [recorded](super::record) before the first write is
//! sent on it, and a connection is served only once every recorded session has been resumed. So
//! the client loses no ephemeral without losing its session, and no write from an earlier connection
//! can take effect after one from this. A session that has only read is left to expire.
//!
//! Invariant: the home session is resumed last, since that renews it. The records are first read by
//! a *scout*, which is a session of its own on the home store. So a client that is turned away for
//! another store's sake renews nothing at home, and the home store times it as it would any other.

use std::time::Duration;

use treering_format::tree::{Acl, Grant, Permissions, Session};
use treering_format::wire::{
    Code, Connect, CreateMode, Fields, Introduction, Listener, Op, Query, Read, Reply, Request,
    opcode,
};

use super::Context;
use super::compose::NO_NODE;
use super::dial::Dial;
use super::link::{Chore, Link, State, Trouble};
use super::mount::RECORDS;
use super::record::{Record, Slot};
use super::relay::Relay;
use super::table::HOME;
use crate::client::Phase;

/// A store that could not be had is not called again for this long.
const REFUSAL_HOLDS: Duration = Duration::from_millis(100);

/// What the client waits for, beside the replies to its requests. Each step ends when no link is busy.
#[derive(Clone, Copy)]
pub(super) enum Step {
    Idle,
    /// The home store is being called.
    Calling(Hello),
    /// The next record is being read, and the session in the last is being resumed.
    Recalling(Hello),
    /// The scout is reading whether the client was stranded.
    Inquiring(Hello),
    /// The store that it was stranded by, if any, is being called.
    Probing(Hello),
    /// It is being noted as stranded, and will then be disconnected.
    Stranding,
    /// One of its sessions has ended, and the others are being closed.
    Expiring(Hello),
    /// The last link is being opened.
    Joining,
    /// The session of this link is being recorded.
    Recording(usize),
    /// Its next request has been put to the stores as questions.
    Composing,
}

impl Step {
    /// Whether the first link is a scout's.
    pub fn is_scouting(&self) -> bool {
        match self {
            Self::Calling(hello) | Self::Recalling(hello) => hello.is_scouting,
            Self::Inquiring(_) | Self::Probing(_) => true,
            _ => false,
        }
    }
}

/// What is kept of the client's first frame, and how far that has been dealt with.
#[derive(Clone, Copy)]
pub(super) struct Hello {
    session: Session,
    last_zxid: u64,
    read_only: Option<bool>,
    is_scouting: bool,
    was_stranded: bool,
}

impl<'t> Relay<'t> {
    pub fn greet(&mut self, body: &[u8], cx: &mut Context<'t>) -> Result<(), Trouble> {
        let connect = Connect::decode(body).or(Err("its first frame is malformed"))?;
        if Introduction::decode(body).is_some() {
            Listener::Router.encode(self.connection.output.tail());
            return Err("it is a router, and that could make a loop".into());
        }
        self.connection.identify(&cx.config.auth);
        let Connect { last_zxid, timeout_ms, session: id, password, read_only } = connect;
        self.zxid = last_zxid;
        let is_scouting = id != 0 && cx.table.stores.len() > 1;
        let scout = Connect { session: 0, password: &[0; 16], ..connect };
        let link = self.call(HOME, if is_scouting { &scout } else { &connect }, cx);
        self.links.push(link);
        let password = password.try_into().unwrap_or_default();
        let session = Session { id, password, timeout_ms: timeout_ms as u32 };
        self.step = Step::Calling(Hello {
            session,
            last_zxid,
            read_only,
            is_scouting,
            was_stranded: false,
        });
        Ok(())
    }

    fn call(&self, store: usize, connect: &Connect<'_>, cx: &mut Context<'t>) -> Link {
        Link::new(store, Dial::new((self.id, &self.connection), store, connect, cx), cx)
    }

    fn call_other(&mut self, store: usize, session: u64, password: &[u8], cx: &mut Context<'t>) {
        // A scout that has been let in has the timeout that the client will.
        let timeout_ms = self.links[0].session.timeout_ms as i32;
        let connect = Connect { last_zxid: 0, timeout_ms, session, password, read_only: None };
        let link = self.call(store, &connect, cx);
        self.links.push(link);
    }

    /// Puts the client's own session in the scout's place.
    fn call_home(&mut self, hello: Hello, cx: &mut Context<'t>) -> Step {
        let Hello {
            session: Session { id, ref password, timeout_ms }, last_zxid, read_only, ..
        } = hello;
        let timeout_ms = timeout_ms as i32;
        self.links[0].end_session();
        self.links[0].transport = None;
        let connect = Connect { last_zxid, timeout_ms, session: id, password, read_only };
        self.links[0] = self.call(HOME, &connect, cx);
        Step::Calling(Hello { is_scouting: false, ..hello })
    }

    /// Starts to open a session on `store`, or says why that has just failed.
    pub fn join(&mut self, store: usize, cx: &mut Context<'t>) -> Result<(), Code> {
        self.refusals.retain(|&(_, _, until)| cx.now.instant < until);
        if let Some(&(_, code, _)) = self.refusals.iter().find(|refusal| refusal.0 == store) {
            return Err(code);
        }
        self.call_other(store, 0, &[0; 16], cx);
        self.step = Step::Joining;
        Ok(())
    }

    /// Starts to record the session of link number `at`.
    pub fn record(&mut self, at: usize, cx: &Context<'t>) {
        let Link { store, session: Session { id, password, .. }, .. } = self.links[at];
        let slot = self.next_slot(&self.links[0].session);
        let (sealed, mut buffer) = (seal(&slot, store, id, password, cx), Vec::new());
        let acl = Acl::encode(&[Grant::to_anyone(Permissions::READ)], &mut buffer);
        self.make_directory();
        self.links[0].ask(&create(&slot.path, &sealed, acl, CreateMode::Ephemeral));
        self.step = Step::Recording(at);
    }

    /// Starts to note that the client cannot go on without `store`, where it has watches. It would
    /// otherwise be let in each time, which renews its session, only to fail at those again.
    pub fn strand(&mut self, store: usize, cx: &Context<'t>) {
        let slot = Slot::for_stranding(&self.links[0].session);
        let (sealed, mut buffer) = (seal(&slot, store, 0, [0; 16], cx), Vec::new());
        let grants = [Permissions::READ, Permissions::WRITE].map(Grant::to_anyone);
        let acl = Acl::encode(&grants, &mut buffer);
        self.make_directory();
        self.links[0]
            .do_chore(Chore::Attempt, &create(&slot.path, b"", acl, CreateMode::Ephemeral));
        self.links[0].ask(&set(&slot.path, &sealed));
        self.step = Step::Stranding;
    }

    fn make_directory(&mut self) {
        let mut buffer = Vec::new();
        let acl = Acl::encode(&[Grant::to_anyone(Permissions::CREATE)], &mut buffer);
        let request = create(RECORDS.as_bytes(), b"", acl, CreateMode::Persistent);
        self.links[0].do_chore(Chore::Attempt, &request);
    }

    fn next_slot(&self, home: &Session) -> Slot {
        Slot::new(home, self.links[1..].iter().filter(|link| link.is_recorded).count())
    }

    /// Is called when no link is busy. Says whether it did anything.
    pub fn take_step(&mut self, cx: &mut Context<'t>) -> Result<bool, Trouble> {
        let called = match self.step {
            Step::Calling(_) => self.links.first(),
            _ => self.links.last(),
        };
        self.step = match (self.step, called.map(|link| &link.state)) {
            (Step::Idle | Step::Composing, _) => return Ok(false),
            // A store that opens no new session may still resume an old one.
            (Step::Calling(hello), Some(State::Refused(_))) if hello.is_scouting => {
                self.call_home(hello, cx)
            }
            (Step::Calling(_) | Step::Recalling(_), Some(State::Refused(_))) => {
                return Err("a store of its session cannot be used".into());
            }
            (Step::Probing(_), Some(State::Refused(_))) | (Step::Stranding, _) => {
                return Err("a store on which it has watches cannot be used".into());
            }
            (Step::Calling(hello), Some(State::Expired)) => self.close_all(hello),
            (Step::Calling(hello), _) if hello.session.id != 0 && cx.table.stores.len() > 1 => {
                // A follower may not have the last record yet, and one may have come since the scout.
                self.links[0].is_current = false;
                self.links[0].catch_up();
                self.ask_for_record(hello)
            }
            (Step::Calling(hello), _) => self.welcome(hello, cx),
            (Step::Recalling(hello), _) => self.recall(hello, cx)?,
            (Step::Inquiring(hello), _) => self.probe(hello, cx),
            (Step::Probing(hello), _) => self.call_home(hello, cx),
            (Step::Expiring(hello), _) => {
                let read_only = hello.read_only.map(|_| false);
                Reply::connected(self.connection.output.tail(), None, read_only);
                cx.stats.expired_sessions += 1;
                self.abandon(cx.now.instant);
                Step::Idle
            }
            (Step::Joining, Some(&State::Refused(code))) => {
                let until = cx.now.instant + REFUSAL_HOLDS;
                self.refusals.extend(self.links.pop().map(|link| (link.store, code, until)));
                Step::Idle
            }
            (Step::Joining, _) => Step::Idle,
            (Step::Recording(at), _) => {
                let recorded = self.links[0].take_answer();
                recorded.map_err(|error| {
                    format!("the home store refuses a node in {RECORDS} ({error})")
                })?;
                self.links[at].is_recorded = true;
                Step::Idle
            }
        };
        if matches!(self.step, Step::Idle) {
            self.tick_soon(cx.now.instant);
        }
        Ok(true)
    }

    fn ask_for(&mut self, Slot { path, .. }: &Slot) {
        self.links[0].ask(&Request::Read(Read::Node { query: Query::Data, path, watch: false }));
    }

    fn ask_for_record(&mut self, hello: Hello) -> Step {
        self.ask_for(&self.next_slot(&hello.session));
        Step::Recalling(hello)
    }

    /// The record that has been read, or `None` after the last.
    fn take_record(&mut self, home: &Session) -> Result<Option<Record>, Trouble> {
        match self.links[0].take_answer() {
            Err(NO_NODE) => Ok(None),
            Err(error) => {
                Err(format!("the home store refuses a read in {RECORDS} ({error})").into())
            }
            Ok(fields) => {
                let record = open(&self.next_slot(home), &fields);
                Ok(Some(record.ok_or("a record of its session cannot be read")?))
            }
        }
    }

    /// After a session that has ended, the later ones are resumed too, so as to be closed.
    fn recall(&mut self, hello: Hello, cx: &mut Context<'t>) -> Result<Step, Trouble> {
        let Some(record) = self.take_record(&hello.session)? else {
            let has_ended = self.links.iter().any(|link| !link.is_open());
            return Ok(match (has_ended, hello.is_scouting) {
                (true, _) => self.expire(hello, cx),
                (false, true) => {
                    self.ask_for(&Slot::for_stranding(&hello.session));
                    Step::Inquiring(hello)
                }
                (false, false) => self.welcome(hello, cx),
            });
        };
        // A probe may have gone to this very store.
        self.links.retain(|link| link.is_recorded);
        match self.unlinked_store(&record, cx) {
            Some(store) => self.call_other(store, record.session, &record.password, cx),
            // The table has changed, and that session is out of reach.
            None => return Ok(self.expire(hello, cx)),
        }
        Ok(self.ask_for_record(hello))
    }

    fn probe(&mut self, hello: Hello, cx: &mut Context<'t>) -> Step {
        let answer = self.links[0].take_answer().ok();
        let note = answer.and_then(|fields| open(&Slot::for_stranding(&hello.session), &fields));
        if let Some(store) = note.as_ref().and_then(|note| self.unlinked_store(note, cx)) {
            self.call_other(store, 0, &[0; 16], cx);
        }
        Step::Probing(Hello { was_stranded: note.is_some(), ..hello })
    }

    fn unlinked_store(&self, record: &Record, cx: &Context<'t>) -> Option<usize> {
        let store = cx.table.locate(&record.mount_point, false).mount?.store;
        self.links.iter().all(|link| link.store != store).then_some(store)
    }

    /// Only the home session can close itself, and it comes to the same end when it reads on.
    fn expire(&mut self, hello: Hello, cx: &mut Context<'t>) -> Step {
        if hello.is_scouting { self.call_home(hello, cx) } else { self.close_all(hello) }
    }

    fn close_all(&mut self, hello: Hello) -> Step {
        let open = self.links.iter_mut().filter(|link| link.is_open());
        open.for_each(|link| link.ask(&Request::CloseSession));
        Step::Expiring(hello)
    }

    fn welcome(&mut self, hello: Hello, cx: &Context<'t>) -> Step {
        if hello.was_stranded {
            let path = &Slot::for_stranding(&hello.session).path;
            self.links[0].do_chore(Chore::Attempt, &set(path, b""));
        }
        let (Link { session, is_read_only, .. }, connection) =
            (&self.links[0], &mut self.connection);
        let read_only = hello.read_only.map(|_| *is_read_only);
        Reply::connected(connection.output.tail(), Some(session), read_only);
        (connection.phase, connection.session) = (Phase::Serving(*session), session.id);
        connection.progressed = cx.now.instant;
        Step::Idle
    }
}

fn seal(slot: &Slot, store: usize, session: u64, password: [u8; 16], cx: &Context<'_>) -> Vec<u8> {
    let mount_point = cx.table.first_mount_of(store).path().into();
    slot.seal(
        &Record { session, password, mount_point },
        cx.config.store.log.platform.random_u128(),
    )
}

/// From the answer to a getData.
fn open(slot: &Slot, fields: &[u8]) -> Option<Record> {
    slot.open(Fields::new(fields).text().ok()?)
}

fn set<'a>(path: &'a [u8], data: &'a [u8]) -> Request<'a> {
    Request::Write(Op::SetData { path, data: Some(data), version: -1 })
}

pub(super) fn create<'a>(
    path: &'a [u8],
    data: &'a [u8],
    acl: Acl<'a>,
    mode: CreateMode,
) -> Request<'a> {
    let (data, flags) = (Some(data), mode as i32);
    Request::Write(Op::Create { path, data, acl, flags, ttl_ms: -1, opcode: opcode::CREATE })
}
