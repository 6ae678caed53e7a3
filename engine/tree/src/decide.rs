//! Turns requests into transactions.
//!
//! The checks come in ZooKeeper's order, since that decides which error a client sees.

use std::io::Write as _;

use treering_format::snapshot::Framed;
use treering_format::tree::{Acl, Effect, Family, Lifetime, Meta, Permissions, Stat, Txn, path};
use treering_format::wire::{Code, CreateMode, Op, lease};

use crate::acls::SharedAcl;
use crate::leases::Undo;
use crate::node::Summary;
use crate::overlay::Facts;
use crate::tree::BUILT_IN;
use crate::{Credentials, Monitor, Tree, Usage};

const MAX_TTL_MS: i64 = (1 << 40) - 1;
/// Clients keep versions and sequence numbers in 32 bits. From here on, they are warned of the end.
const NEARLY_SPENT: u64 = (1 << 31) - (1 << 27);

/// On whose behalf a request is decided.
#[derive(Clone, Copy, Debug)]
pub struct Caller<'a> {
    /// The session that will own its ephemeral nodes, or 0.
    pub session: u64,
    /// Who it is.
    pub credentials: &'a Credentials,
    /// What the store's settings let it do.
    pub rules: Rules,
}

/// The rules that ZooKeeper leaves to its settings. By default TTLs are allowed, and quotas ignored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    /// Whether creating a node with a TTL is refused.
    pub forbids_ttl: bool,
    /// Whether quotas are checked.
    pub enforces_quotas: bool,
}

/// The result of one operation.
#[derive(Clone, Copy, Debug)]
pub struct Outcome<'a> {
    /// The node's path, with any sequential suffix.
    pub path: &'a [u8],
    /// Its Stat after the operation; for a delete, before.
    pub stat: Stat,
}

/// Why a request changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    /// Which of its operations failed.
    pub op: usize,
    /// How.
    pub code: Code,
}

/// A transaction that is being decided.
pub(crate) struct Draft<'a> {
    pub tree: &'a mut Tree,
    header: Txn,
    out: &'a mut Vec<u8>,
    /// The overlay entries to put back if a later operation fails. `None` if none can.
    pub undo: Option<Vec<(u32, Option<Facts>)>>,
    pub lease_undo: Vec<Undo>,
    pub monitor: Option<&'a mut Monitor>,
}

impl Tree {
    /// Decides `ops` as one transaction, written to the empty `txn`, and reports each outcome.
    ///
    /// The transaction must be logged and applied even after a refusal. It has no effects then,
    /// but as in ZooKeeper it has used a zxid, and the refusal may rest on uncommitted changes.
    #[inline]
    pub fn decide(
        &mut self,
        caller: &Caller<'_>,
        ops: &[Op<'_>],
        time: u64,
        txn: &mut Vec<u8>,
        report: impl FnMut(&Op<'_>, Outcome<'_>),
    ) -> Result<(), Refusal> {
        self.decide_under(None, caller, ops, time, txn, report)
    }

    /// Like [`decide`](Self::decide), with the monitor that times the leases. It is told of
    /// renewals, and says whose paths may be taken over. Without one, nobody's may.
    #[inline]
    pub fn decide_under(
        &mut self,
        monitor: Option<&mut Monitor>,
        caller: &Caller<'_>,
        ops: &[Op<'_>],
        time: u64,
        txn: &mut Vec<u8>,
        mut report: impl FnMut(&Op<'_>, Outcome<'_>),
    ) -> Result<(), Refusal> {
        let mut draft = Draft::begin(self, caller.session, time, txn);
        draft.monitor = monitor;
        draft.undo = (ops.len() > 1).then(|| Vec::with_capacity(ops.len()));
        let empty = draft.out.len();
        let decided = ops.iter().enumerate().try_for_each(|(index, op)| {
            let performed = draft.perform(caller, op, |outcome| report(op, outcome));
            performed.map_err(|code| Refusal { op: index, code })
        });
        if decided.is_err() {
            draft.out.truncate(empty);
            for (entry, facts) in draft.undo.into_iter().flatten().rev() {
                let (path, undone, restored) = draft.tree.overlay.reset_node(entry, facts);
                draft.tree.meters.note(path, undone.as_ref(), restored);
            }
            draft.lease_undo.into_iter().rev().for_each(|undo| draft.tree.undo_lease(undo));
        }
        decided
    }

    /// Whether the node at `path` is an emptied container or has outlived its TTL, and is not leased.
    pub fn is_due_for_reaping(&self, path: &[u8], time: u64) -> bool {
        self.facts(path).is_ok_and(|Facts { summary: node, .. }| match node.meta.lifetime {
            _ if node.children > 0 || self.decided_lease(path).is_some() => false,
            Lifetime::Container => node.family.created > 0,
            Lifetime::Ttl(ttl) => time.saturating_sub(node.meta.mtime) > ttl,
            Lifetime::Persistent | Lifetime::Ephemeral(_) => false,
        })
    }

    /// The node at `path` once all that has been decided is applied.
    #[inline]
    pub(crate) fn facts(&self, path: &[u8]) -> Result<Facts, Code> {
        let facts = match self.overlay.node(path) {
            Some(decided) => decided.cloned(),
            None => {
                self.node(path).map(|node| Facts { summary: node.summary(), acl: node.acl.clone() })
            }
        };
        facts.ok_or(Code::NoNode)
    }

    /// Like `facts`, but a malformed path is a bad argument. A path that is found is well formed.
    #[inline]
    fn facts_of_valid(&self, path: &[u8]) -> Result<Facts, Code> {
        match self.facts(path) {
            Ok(facts) if !path.is_empty() => Ok(facts),
            Err(code) if path::is_valid(path) => Err(code),
            _ => Err(Code::BadArguments),
        }
    }
}

impl<'a> Draft<'a> {
    #[inline]
    pub fn begin(tree: &'a mut Tree, session: u64, time: u64, out: &'a mut Vec<u8>) -> Self {
        let header = Txn { zxid: tree.overlay.begin(tree.zxid), time, session };
        header.encode(out);
        Self { tree, header, out, undo: None, lease_undo: Vec::new(), monitor: None }
    }

    pub fn zxid(&self) -> u64 {
        self.header.zxid
    }

    pub fn len(&self) -> usize {
        self.out.len()
    }

    /// Adds an effect, unless the transaction would be too large to log.
    #[inline]
    pub fn emit(&mut self, effect: &Effect<'_>) -> Result<(), Code> {
        effect.encode(self.out);
        if self.out.len() <= Framed::MAX_LEN { Ok(()) } else { Err(Code::BadArguments) }
    }

    #[inline]
    fn change(&mut self, path: &[u8], before: Option<Facts>, after: Option<Facts>) -> u32 {
        self.tree.meters.note(path, before.as_ref(), after.as_ref());
        let entry = self.tree.overlay.put_node(path, after);
        if let Some(undo) = &mut self.undo {
            undo.push((entry, before));
        }
        entry
    }

    #[inline]
    fn check_quotas(
        &mut self,
        caller: &Caller<'_>,
        path: &[u8],
        growth: Usage,
    ) -> Result<(), Code> {
        if caller.rules.enforces_quotas { self.tree.check_quotas(path, growth) } else { Ok(()) }
    }

    /// Changes the overlay only after the last check that can fail.
    #[inline]
    fn perform(
        &mut self,
        caller: &Caller<'_>,
        op: &Op<'_>,
        report: impl FnOnce(Outcome<'_>),
    ) -> Result<(), Code> {
        if lease::is_virtual(op.path()) {
            let stat = self.perform_virtual(caller, op)?;
            report(Outcome { path: op.path(), stat });
            return Ok(());
        }
        let who = caller.credentials;
        let (path, summary) = match *op {
            Op::Create { path, data, acl, flags, ttl_ms, .. } => {
                let (lifetime, is_sequential) = mode(caller, flags, ttl_ms)?;
                return self.create(caller, path, is_sequential, lifetime, acl, data, report);
            }
            Op::Delete { path, version } => {
                self.tree.check_lease(caller, path)?;
                (path, self.delete(who, path, version)?)
            }
            Op::SetData { path, data, version } => {
                self.tree.check_lease(caller, path)?;
                (path, self.set_data(caller, path, data, version)?)
            }
            Op::SetAcl { path, acl, version } => {
                self.tree.check_lease(caller, path)?;
                (path, self.set_acl(who, path, acl, version)?)
            }
            Op::Check { path, version } => {
                let node = self.tree.facts_of_valid(path)?;
                who.require(Permissions::READ, node.acl.get())?;
                expect_version(version, node.summary.meta.version)?;
                (path, node.summary)
            }
        };
        report(Outcome { path, stat: summary.stat() });
        Ok(())
    }

    #[expect(clippy::too_many_arguments)]
    fn create(
        &mut self,
        caller: &Caller<'_>,
        path: &[u8],
        is_sequential: bool,
        lifetime: Lifetime,
        acl: Acl<'_>,
        data: Option<&[u8]>,
        report: impl FnOnce(Outcome<'_>),
    ) -> Result<(), Code> {
        if let Lifetime::Ephemeral(owner) = lifetime {
            self.tree.session(owner).ok_or(Code::SessionExpired)?;
        }
        let parent_path = parent_of(path)?;
        let mut resolved = Vec::new();
        let acl = caller.credentials.resolve(acl, &mut resolved)?;
        let parent = self.tree.facts(parent_path)?;
        caller.credentials.require(Permissions::CREATE, parent.acl.get())?;

        let mut numbered = Vec::new();
        let sequence = parent.summary.family.created;
        if is_sequential {
            numbered.reserve_exact(path.len() + 10);
            numbered.extend_from_slice(path);
            write!(numbered, "{sequence:010}").expect("memory accepts every write");
            warn_if_nearly_spent("sequence counter", parent_path, sequence);
        }
        let path = if is_sequential { &numbered } else { path };
        path::is_valid(path).then_some(()).ok_or(Code::BadArguments)?;
        if self.tree.facts(path).is_ok() {
            return Err(Code::NodeExists);
        }
        self.tree.check_lease(caller, path)?;
        if matches!(parent.summary.meta.lifetime, Lifetime::Ephemeral(_)) {
            return Err(Code::NoChildrenForEphemerals);
        }
        self.check_quotas(caller, path, Usage { count: 1, bytes: length(data).into() })?;

        let created = sequence.wrapping_add(1);
        self.emit(&Effect::Create { path, created, lifetime, acl, data })?;
        let meta = Meta::new(self.header.zxid, self.header.time, lifetime);
        let summary = Summary {
            meta,
            family: Family::childless(&meta),
            data_length: length(data),
            children: 0,
        };
        let entry = self.change(path, None, Some(Facts { summary, acl: SharedAcl::new(acl) }));
        if let Lifetime::Ephemeral(owner) = lifetime {
            self.tree.overlay.note_ephemeral(owner, entry);
        }
        self.change_family(parent_path, parent, created, 1);
        report(Outcome { path, stat: summary.stat() });
        Ok(())
    }

    pub fn delete(
        &mut self,
        who: &Credentials,
        path: &[u8],
        version: i32,
    ) -> Result<Summary, Code> {
        let parent_path = parent_of(path)?;
        if BUILT_IN.contains(&path) {
            return Err(Code::BadArguments);
        }
        let parent = self.tree.facts(parent_path)?;
        who.require(Permissions::DELETE, parent.acl.get())?;
        let node = self.tree.facts(path)?;
        let summary = node.summary;
        expect_version(version, summary.meta.version)?;
        if summary.children > 0 {
            return Err(Code::NotEmpty);
        }
        let created = parent.summary.family.created;
        self.emit(&Effect::Delete { path, created })?;
        self.change(path, Some(node), None);
        self.change_family(parent_path, parent, created, -1);
        Ok(summary)
    }

    #[inline]
    fn change_family(&mut self, path: &[u8], before: Facts, created: u64, gained: i32) {
        let mut after = before.clone();
        after.summary.family = Family { created, pzxid: self.header.zxid };
        after.summary.children = after.summary.children.wrapping_add_signed(gained);
        self.change(path, Some(before), Some(after));
    }

    #[inline]
    fn set_data(
        &mut self,
        caller: &Caller<'_>,
        path: &[u8],
        data: Option<&[u8]>,
        version: i32,
    ) -> Result<Summary, Code> {
        let before = self.tree.facts_of_valid(path)?;
        caller.credentials.require(Permissions::WRITE, before.acl.get())?;
        let Facts { mut summary, acl } = before.clone();
        let version = next_version(version, summary.meta.version)?;
        let bytes = i64::from(length(data)) - i64::from(summary.data_length);
        self.check_quotas(caller, path, Usage { count: 0, bytes })?;
        self.emit(&Effect::SetData { path, version, data })?;
        warn_if_nearly_spent("data version", path, version.max(0) as u64);
        summary.meta =
            Meta { mzxid: self.header.zxid, mtime: self.header.time, version, ..summary.meta };
        summary.data_length = length(data);
        self.change(path, Some(before), Some(Facts { summary, acl }));
        Ok(summary)
    }

    fn set_acl(
        &mut self,
        who: &Credentials,
        path: &[u8],
        acl: Acl<'_>,
        version: i32,
    ) -> Result<Summary, Code> {
        path::is_valid(path).then_some(()).ok_or(Code::BadArguments)?;
        let mut resolved = Vec::new();
        let acl = who.resolve(acl, &mut resolved)?;
        let before = self.tree.facts(path)?;
        who.require(Permissions::ADMIN, before.acl.get())?;
        let mut summary = before.summary;
        summary.meta.aversion = next_version(version, summary.meta.aversion)?;
        self.emit(&Effect::SetAcl { path, aversion: summary.meta.aversion, acl })?;
        self.change(path, Some(before), Some(Facts { summary, acl: SharedAcl::new(acl) }));
        Ok(summary)
    }
}

/// The lifetime that a create asks for, and whether its name is sequential.
fn mode(caller: &Caller<'_>, flags: i32, ttl_ms: i64) -> Result<(Lifetime, bool), Code> {
    use CreateMode::*;
    let mode = CreateMode::from_flags(flags).ok_or(Code::BadArguments)?;
    let lifetime = match (mode, ttl_ms) {
        (Ttl | TtlSequential, _) if caller.rules.forbids_ttl => return Err(Code::Unimplemented),
        (Ttl | TtlSequential, 1..=MAX_TTL_MS) => Lifetime::Ttl(ttl_ms as u64),
        (Ttl | TtlSequential, _) | (_, 0..) => return Err(Code::BadArguments),
        (Persistent | PersistentSequential, _) => Lifetime::Persistent,
        (Ephemeral | EphemeralSequential, _) => Lifetime::Ephemeral(caller.session),
        (Container, _) => Lifetime::Container,
    };
    Ok((lifetime, mode.is_sequential()))
}

#[inline]
fn parent_of(path: &[u8]) -> Result<&[u8], Code> {
    let split = path::split(path).filter(|_| memchr::memchr(0, path).is_none());
    split.map(|(parent, _)| parent).ok_or(Code::BadArguments)
}

fn length(data: Option<&[u8]>) -> u32 {
    data.map_or(0, <[u8]>::len) as u32
}

pub(crate) fn expect_version(expected: i32, actual: i32) -> Result<(), Code> {
    if expected == -1 || expected == actual { Ok(()) } else { Err(Code::BadVersion) }
}

/// Versions wrap around, and skip -1, which matches any.
fn next_version(expected: i32, actual: i32) -> Result<i32, Code> {
    expect_version(expected, actual)?;
    Ok(if actual == -2 { 0 } else { actual.wrapping_add(1) })
}

#[inline]
fn warn_if_nearly_spent(counter: &str, path: &[u8], value: u64) {
    if (NEARLY_SPENT..1 << 31).contains(&value) && (value + 1).is_multiple_of(1 << 20) {
        let path = path.escape_ascii();
        tracing::warn!(
            "the {counter} of {path} is {value}, and clients may mishandle it past {}",
            i32::MAX
        );
    }
}
