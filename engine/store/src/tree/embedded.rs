//! The tree inside a program.

use std::path::Path;
use std::time::{Duration, Instant};

use treering_format::tree::{Session, Stat, path};
use treering_format::wire::{self, Code};
use treering_log::{Position, Tailer};
use treering_tree::{Caller, Credentials, Node, Refusal, Rules, Tree, WatchKind};

use super::watch::Watchers;
use super::{Create, Done, Keeper, Now, Op, Timing, Watch};
use crate::driver::{Core, Driver};
use crate::{Engine, Error, Options, Pending, Result};

/// ZooKeeper's tree in a data directory that `treering serve` can also use, though not at the same
/// time. Share it by reference or in an `Arc`; dropping it closes it.
///
/// Writes are pipelined, and take effect in the order in which they are made. Reads show only what
/// is durable. ACLs do not apply to the program that owns the files; the nodes that it creates are
/// open to all. Leases do apply: see [`Holder`](super::Holder).
pub struct TreeStore(Driver<Embedded>);

struct Embedded {
    keeper: Keeper,
    watchers: Watchers,
}

impl Core for Embedded {
    type Machine = Tree;

    fn engine(&mut self) -> &mut Engine<Tree> {
        &mut self.keeper.engine
    }

    fn step(&mut self, mut on_applied: impl FnMut(())) -> Result<Option<Instant>> {
        let now = Now::read();
        let chores = self.keeper.do_chores(now, drop)?;
        let work = self.keeper.engine.step(now.instant, |tree, ()| {
            self.watchers.notify(tree);
            on_applied(());
        })?;
        Ok(chores.into_iter().chain(work).min())
    }

    fn drain(&mut self, mut on_applied: impl FnMut(())) -> Result<()> {
        self.keeper.engine.drain(Instant::now(), |tree, ()| {
            self.watchers.notify(tree);
            on_applied(());
        })
    }

    fn end(&mut self) {
        self.watchers = Watchers::default();
    }
}

impl TreeStore {
    /// Opens the tree in `dir` with the default settings, making it if there is none.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(dir, Options::default(), Timing::default())
    }

    /// Opens the tree in `dir`, making it if there is none.
    pub fn open_with(dir: impl AsRef<Path>, options: Options, timing: Timing) -> Result<Self> {
        let keeper = Keeper::open(dir, options, timing)?;
        Driver::start(Embedded { keeper, watchers: Watchers::default() }).map(Self)
    }

    /// Creates a node under a parent that exists.
    pub fn create(&self, path: &str, data: &[u8], kind: Create) -> Pending<Done> {
        self.write(&[Op::Create { path, data, kind }], |mut done| done.remove(0))
    }

    /// Sets a node's data, if it has `version` or that is `None`.
    pub fn set(&self, path: &str, data: &[u8], version: Option<i32>) -> Pending<Stat> {
        self.write(&[Op::Set { path, data, version }], |done| done[0].stat)
    }

    /// Deletes a childless node, if it has `version` or that is `None`.
    pub fn delete(&self, path: &str, version: Option<i32>) -> Pending<()> {
        self.write(&[Op::Delete { path, version }], drop)
    }

    /// Performs all of `ops` or none. Each sees the effects of those before it. The ephemeral nodes
    /// of one multi must belong to one session.
    pub fn multi(&self, ops: &[Op<'_>]) -> Pending<Vec<Done>> {
        self.write(ops, |done| done)
    }

    /// A node's data and Stat.
    pub fn get(&self, path: &str) -> Result<(Vec<u8>, Stat)> {
        self.read_node(path, |node| {
            let (data, stat) = node.read();
            (data.unwrap_or_default().to_vec(), stat)
        })
    }

    /// A node's Stat, if it exists.
    pub fn exists(&self, path: &str) -> Option<Stat> {
        self.read_node(path, Node::stat).ok()
    }

    /// The names of a node's children, in byte order.
    pub fn children(&self, path: &str) -> Result<Vec<String>> {
        self.read_node(path, |node| node.children().map(|child| text(child.name())).collect())
    }

    /// Looks at one state of the whole tree without copying anything. Writes wait meanwhile, so
    /// `read` must not make one.
    pub fn read<R>(&self, read: impl FnOnce(&Tree) -> R) -> R {
        self.0.read(|core| read(core.keeper.tree()))
    }

    /// Watches `path`, which need not exist. To miss no change, watch first and read afterwards.
    pub fn watch(&self, path: &str, kind: WatchKind) -> Result<Watch> {
        path::is_valid(path.as_bytes())
            .then_some(())
            .ok_or_else(|| refused(Code::BadArguments, path, 0))?;
        self.0.modify(|core| core.watchers.add(path, kind))
    }

    /// Opens a session with the allowed timeout that is closest to `timeout`. It lives for as long
    /// as it is [pinged](Self::ping) that often, across restarts too if its `Session` was saved.
    pub fn open_session(&self, timeout: Duration) -> Pending<Session> {
        self.0
            .write(|core| core.keeper.open_session(timeout, Now::read()), |session, ()| Ok(session))
    }

    /// Keeps a session alive, or fails with [`Code::SessionExpired`].
    pub fn ping(&self, session: &Session) -> Result<()> {
        self.0.modify(|core| {
            let live = live(&core.keeper, session)?;
            core.keeper.touch(&live, Now::read());
            Ok(())
        })?
    }

    /// Ends a session and removes its ephemeral nodes.
    pub fn close_session(&self, session: &Session) -> Pending<()> {
        let close = |core: &mut Embedded| {
            core.keeper.close_session(live(&core.keeper, session)?.id, Now::read())
        };
        self.0.write(close, |_, ()| Ok(()))
    }

    /// See [`Store::snapshot`](crate::Store::snapshot).
    pub fn snapshot(&self) -> Result<u64> {
        self.0.snapshot()
    }

    /// See [`Store::tail`](crate::Store::tail).
    pub fn tail(&self, from: Option<Position>) -> Result<Tailer> {
        Ok(self.0.read(|core| core.keeper.engine.log().tail(from))?)
    }

    /// Makes every write durable and releases the directory. Unlike dropping, this reports a failure.
    pub fn close(mut self) -> Result<()> {
        self.0.stop()
    }

    fn read_node<R>(&self, path: &str, read: impl FnOnce(&Node) -> R) -> Result<R> {
        self.read(|tree| tree.node(path.as_bytes()).map(read))
            .ok_or_else(|| refused(Code::NoNode, path, 0))
    }

    fn write<T: Send + Sync + 'static>(
        &self,
        ops: &[Op<'_>],
        result: fn(Vec<Done>) -> T,
    ) -> Pending<T> {
        self.write_as(Credentials::SUPER, Vec::new(), ops, result)
    }

    /// Makes one transaction of `first` and then `ops`. Each of `first` comes with what to call it
    /// in a refusal.
    pub(super) fn write_as<T: Send + Sync + 'static>(
        &self,
        credentials: &Credentials,
        first: Vec<(wire::Op<'_>, &str)>,
        ops: &[Op<'_>],
        result: impl FnOnce(Vec<Done>) -> T,
    ) -> Pending<T> {
        let refusal = |code, op: usize| {
            let path = first.get(op).map_or_else(|| ops[op - first.len()].path(), |first| first.1);
            refused(code, path, op)
        };
        let session = ops.iter().find_map(Op::owner).unwrap_or(0);
        if let Some(op) = ops.iter().position(|op| op.owner().is_some_and(|owner| owner != session))
        {
            return Pending::ready(Err(refusal(Code::BadArguments, first.len() + op)));
        }
        let caller = Caller { session, credentials, rules: Rules::default() };
        let wire_ops = first.iter().map(|first| first.0).chain(ops.iter().map(|op| op.to_wire()));
        let (wire_ops, now): (Vec<_>, _) = (wire_ops.collect(), Now::read());
        let decide = |core: &mut Embedded| {
            let mut done = Vec::with_capacity(wire_ops.len());
            let decided = core.keeper.write(&caller, &wire_ops, now, |_, outcome| {
                done.push(Done { path: text(outcome.path), stat: outcome.stat });
            })?;
            Ok(decided.map(|()| result(done)).map_err(|Refusal { op, code }| refusal(code, op)))
        };
        self.0.write(decide, |decided, ()| decided)
    }
}

fn live(keeper: &Keeper, session: &Session) -> Result<Session> {
    let known =
        keeper.tree().session(session.id).filter(|known| known.password == session.password);
    known
        .copied()
        .ok_or_else(|| refused(Code::SessionExpired, &format!("session {:#x}", session.id), 0))
}

fn refused(code: Code, path: &str, op: usize) -> Error {
    Error::Refused { code, path: path.into(), op }
}

pub(super) fn text(valid_path: &[u8]) -> String {
    String::from_utf8_lossy(valid_path).into()
}
