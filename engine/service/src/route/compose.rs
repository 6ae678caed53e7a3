//! The requests whose reply the router makes itself, from what any number of stores answer.
//!
//! Each is written once, as plain code that asks and then uses the answer, and is run twice. The
//! first run only notes the questions. The second is given their answers.
//! Invariant: what is asked never depends on an answer.

use std::collections::BTreeSet;

use treering_format::Malformed;
use treering_format::wire::{Code, Fields, Read, Reply, Request, xid};

use super::link::{Answer, Link, unchanged};
use super::mount::Mount;
use super::relay::Relay;
use super::replies::View;
use super::table::{HOME, Table};

const MAX_QUESTIONS: usize = 16 << 10;

/// The number of an error, which may be one that only a store knows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Failure(pub i32);

pub(super) const NO_NODE: i32 = Code::NoNode as i32;

impl From<i32> for Failure {
    fn from(error: i32) -> Self {
        Self(error)
    }
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        Self(code as i32)
    }
}

impl From<Malformed> for Failure {
    fn from(_: Malformed) -> Self {
        Code::MarshallingError.into()
    }
}

/// One run.
pub(super) struct Canvass<'a, 't> {
    pub table: &'t Table,
    links: &'a mut [Link],
    pub recursive: &'a mut BTreeSet<&'t [u8]>,
    /// In the first run, the frames so far, each with its store.
    questions: Option<Vec<(usize, Vec<u8>)>>,
}

impl<'t> Canvass<'_, 't> {
    pub fn questions(
        relay: &mut Relay<'t>,
        table: &'t Table,
        request: &Request<'_>,
    ) -> Result<Vec<(usize, Vec<u8>)>, Code> {
        let (links, recursive) = (&mut relay.links, &mut relay.recursive.clone());
        let mut canvass = Canvass { table, links, recursive, questions: Some(Vec::new()) };
        let _ = canvass.run(request, &mut Reply::new(&mut Vec::new(), 0, 0));
        if canvass.is_too_large() {
            Err(Code::BadArguments)
        } else {
            Ok(canvass.questions.unwrap_or_default())
        }
    }

    pub fn reply(
        relay: &mut Relay<'t>,
        table: &'t Table,
        xid: i32,
        request: &Request<'_>,
    ) -> Result<(), i32> {
        let zxid =
            if matches!(request, Request::Auth { .. } | Request::Sasl(_)) { 0 } else { relay.zxid };
        let mut reply = Reply::new(relay.connection.output.tail(), xid, zxid);
        let (links, recursive) = (&mut relay.links, &mut relay.recursive);
        let result = Canvass { table, links, recursive, questions: None }.run(request, &mut reply);
        if let Err(Failure(error)) = result {
            reply.fail_with(error);
            if matches!(request, Request::Sasl(_)) {
                reply.data(None);
            }
        }
        result.map_err(|Failure(error)| error)
    }

    fn run(&mut self, request: &Request<'_>, reply: &mut Reply<'_>) -> Result<(), Failure> {
        let read = match request {
            Request::Read(read) => read,
            // Only one store can take part in an exchange that the router cannot check.
            Request::Sasl(_) => {
                reply.raw(&self.ask_store(HOME, request)?);
                return Ok(());
            }
            _ => return self.ask_all(request),
        };
        match *read {
            Read::Node { query, path, watch } => self.read_node(query, path, watch, reply),
            Read::Multi(ref queries) => self.read_nodes(queries, reply),
            Read::Ephemerals { prefix } => self.list_ephemerals(prefix, reply),
            Read::Sync { path } => self.sync(path, reply),
            Read::Ping | Read::WhoAmI => self.ask_all(request),
            Read::AddWatch { path, mode } => self.add_watch(path, mode, reply),
            Read::CheckWatches { path, kind, .. } => self.remove_watches(path, kind),
            Read::SetWatches(ref had) => self.set_watches(had),
        }
    }

    pub fn has_answers(&self) -> bool {
        self.questions.is_none()
    }

    pub fn is_too_large(&self) -> bool {
        self.questions.as_ref().is_some_and(|questions| questions.len() > MAX_QUESTIONS)
    }

    /// Asks a mount's store, about paths that are given as the clients'.
    pub fn ask(&mut self, mount: &Mount, read: Read<'_>) -> Answer {
        self.put(mount.store, |out| {
            Request::Read(read).encode(0, out, |path, _| mount.inward(path, false))
        })
    }

    fn ask_store(&mut self, store: usize, request: &Request<'_>) -> Answer {
        // ZooKeeper answers a ping with this xid, whatever it had.
        let xid = if matches!(request, Request::Read(Read::Ping)) { xid::PING } else { 0 };
        self.put(store, |out| request.encode(xid, out, unchanged))
    }

    pub fn put(&mut self, store: usize, encode: impl FnOnce(&mut Vec<u8>)) -> Answer {
        let Some(questions) = &mut self.questions else {
            let link = self.links.iter_mut().find(|link| link.store == store);
            return link.map_or(Err(Code::ConnectionLoss as i32), Link::take_answer);
        };
        let mut frame = Vec::new();
        encode(&mut frame);
        questions.push((store, frame));
        Err(NO_NODE)
    }

    fn stores(&self) -> Vec<usize> {
        self.links.iter().map(|link| link.store).collect()
    }

    fn ask_all(&mut self, request: &Request<'_>) -> Result<(), Failure> {
        all(self.stores().into_iter().map(|store| self.ask_store(store, request)))
    }

    pub fn view(&self, store: usize) -> View<'t> {
        let session =
            self.links.iter().find(|link| link.store == store).map_or(0, |link| link.session.id);
        View { table: self.table, store, owners: (session, self.links[0].session.id) }
    }

    /// A store that the client has not used yet is caught up when it first is.
    fn sync(&mut self, path: &[u8], reply: &mut Reply<'_>) -> Result<(), Failure> {
        let mut stores = BTreeSet::from_iter(self.stores());
        stores.extend(self.table.locate(path, false).mount.map(|mount| mount.store));
        let sync = Request::Read(Read::Sync { path: b"/" });
        all(stores.into_iter().map(|store| self.ask_store(store, &sync)))?;
        reply.text(path);
        Ok(())
    }

    fn list_ephemerals(&mut self, prefix: &[u8], reply: &mut Reply<'_>) -> Result<(), Failure> {
        let prefix = if prefix.trim_ascii().is_empty() { b"/" } else { prefix };
        let request = Request::Read(Read::Ephemerals { prefix: b"/" });
        let lists: Vec<_> = self
            .stores()
            .into_iter()
            .map(|store| (store, self.ask_store(store, &request)))
            .collect();
        let mut paths = BTreeSet::new();
        for (store, list) in lists {
            let list = list?;
            paths.extend(
                Fields::new(&list)
                    .texts()?
                    .into_iter()
                    .filter_map(|it| self.table.outward(store, it)),
            );
        }
        reply.texts(paths.iter().map(Vec::as_slice).filter(|path| path.starts_with(prefix)));
        Ok(())
    }
}

/// Asks every question, and returns the first error.
pub(super) fn all(answers: impl Iterator<Item = Answer>) -> Result<(), Failure> {
    let errors: Vec<_> = answers.filter_map(Result::err).collect();
    errors.first().map_or(Ok(()), |&error| Err(Failure(error)))
}
