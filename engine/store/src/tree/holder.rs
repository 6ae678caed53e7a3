//! Leases inside a program.

use treering_format::tree::{self, ANY_HOLDER, Acl, Limits, Selection, Stat, path};
use treering_format::wire::lease::Address;
use treering_format::wire::{self, opcode};
use treering_tree::Credentials;

use super::embedded::text;
use super::{Done, Op, TreeStore};
use crate::Pending;

/// The sole right to write to one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// The path, which need not have a node.
    pub path: String,
    /// The holder's name.
    pub holder: String,
    /// The fencing token. A later grant has a greater one.
    pub token: u64,
}

impl From<tree::Lease<'_>> for Lease {
    fn from(lease: tree::Lease<'_>) -> Self {
        Self { path: text(lease.path), holder: text(lease.holder), token: lease.token }
    }
}

/// Acts as one holder of leases. All others' writes to its paths fail with `Code::NoAuth`, and so
/// do those that are made through the [`TreeStore`] itself.
///
/// ```
/// use treering_store::tree::{Code, Create, Limits, TreeStore};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # let scratch = tempfile::tempdir()?;
/// let tree = TreeStore::open(scratch.path())?;
/// tree.create("/report", b"", Create::PERSISTENT).wait()?;
///
/// let ann = tree.holder("ann");
/// ann.open(Limits { soft_ms: 60_000, hard_ms: 600_000 }).wait()?;
/// let token = ann.acquire("/report").wait()?;
/// ann.set("/report", b"draft", None).wait()?;
/// let refusal = tree.set("/report", b"scribble", None).wait().unwrap_err();
/// assert_eq!(refusal.code(), Some(Code::NoAuth));
/// ann.renew().wait()?; // All of its leases, and well within each minute.
///
/// tree.holder("bob").open(Limits::default()).wait()?;
/// assert!(ann.reassign("/report", "bob").wait()? > token);
/// assert_eq!(tree.leases("/")[0].holder, "bob");
/// # Ok(())
/// # }
/// ```
pub struct Holder<'a> {
    store: &'a TreeStore,
    name: String,
    credentials: Credentials,
}

impl TreeStore {
    /// The holder called `name`, which need not be [open](Holder::open). A name is up to 128 ASCII
    /// letters, digits and `.-_@`, and starts with a letter or a digit.
    ///
    /// Within the program, and in its next run, the name is all that it takes. No client of a
    /// server on these files can act as the program's holders, nor the program as theirs.
    pub fn holder(&self, name: &str) -> Holder<'_> {
        // No password has this hash, since it is not base64.
        let identities = vec![("digest", format!("{name}:-").into_bytes())];
        let credentials = Credentials { identities, ..Credentials::SUPER.clone() };
        Holder { store: self, name: name.into(), credentials }
    }

    /// The lease on `path`.
    pub fn lease(&self, path: &str) -> Option<Lease> {
        self.read(|tree| tree.leases().get(path.as_bytes()).map(Lease::from))
    }

    /// The leases at and below `prefix`, in the byte order of their paths.
    pub fn leases(&self, prefix: &str) -> Vec<Lease> {
        self.select(Selection { holder: ANY_HOLDER, prefix: prefix.as_bytes() })
    }

    /// Releases the lease on `path`, whoever has it.
    pub fn break_lease(&self, path: &str) -> Pending<()> {
        let lease = Address::Path { holder: ANY_HOLDER, path: path.as_bytes() };
        self.write_virtual(Credentials::SUPER, (lease, path), delete, None, drop)
    }

    /// Releases all the leases at and below `prefix` at once, whoever has them.
    pub fn break_leases(&self, prefix: &str) -> Pending<()> {
        let leases = Address::Prefix(Selection { holder: ANY_HOLDER, prefix: prefix.as_bytes() });
        self.write_virtual(Credentials::SUPER, (leases, prefix), delete, None, drop)
    }

    fn select(&self, selection: Selection<'_>) -> Vec<Lease> {
        match path::is_valid(selection.prefix) {
            true => self.read(|tree| tree.leases().select(selection).map(Lease::from).collect()),
            false => Vec::new(),
        }
    }

    /// Makes one write to a virtual node. A refusal names `subject`.
    fn write_virtual<T: Send + Sync + 'static>(
        &self,
        credentials: &Credentials,
        (address, subject): (Address<'_>, &str),
        op: Make,
        data: Option<&[u8]>,
        result: impl FnOnce(Vec<Done>) -> T,
    ) -> Pending<T> {
        self.write_as(credentials, vec![(op(&spell(address), data), subject)], &[], result)
    }
}

impl Holder<'_> {
    /// Makes the holder, or fails with `Code::NodeExists`. It lasts, across restarts too, until
    /// it is closed or passes its hard limit. Without one, all else fails with `Code::NoNode`.
    pub fn open(&self, limits: Limits) -> Pending<()> {
        self.write(self.itself(), Some(limits.to_text().as_bytes()), create, drop)
    }

    /// Renews all its leases. None of them can be taken over within the soft limit from when this
    /// was called. It succeeds even if some have been taken over already.
    pub fn renew(&self) -> Pending<()> {
        self.write(self.itself(), None, set, drop)
    }

    /// Takes the lease on `path` and returns its token, which is the old one if it has the lease
    /// already. That renews the holder too. While another holder has the lease and is within its
    /// soft limit, this fails with `Code::NodeExists`.
    pub fn acquire(&self, path: &str) -> Pending<u64> {
        self.write(self.lease_on(path), None, create, token)
    }

    /// Like [`acquire`](Self::acquire), for all of `paths` or none.
    pub fn acquire_all(&self, paths: &[&str]) -> Pending<Vec<u64>> {
        let tokens = |done: Vec<Done>| done.iter().map(|done| done.stat.czxid).collect();
        self.write_each(paths, create, &[], tokens)
    }

    /// Gives its lease on `path` to the open holder `heir`, and returns the new token.
    pub fn reassign(&self, path: &str, heir: &str) -> Pending<u64> {
        self.write(self.lease_on(path), Some(heir.as_bytes()), set, token)
    }

    /// Releases its lease on `path`.
    pub fn release(&self, path: &str) -> Pending<()> {
        self.write(self.lease_on(path), None, delete, drop)
    }

    /// Releases all its leases at and below `prefix` at once, however many there are.
    pub fn release_below(&self, prefix: &str) -> Pending<()> {
        self.write((Address::Prefix(self.below(prefix)), prefix), None, delete, drop)
    }

    /// Ends the holder, and releases all its leases at once.
    pub fn close(&self) -> Pending<()> {
        self.write(self.itself(), None, delete, drop)
    }

    /// Its leases, in the byte order of their paths.
    pub fn leases(&self) -> Vec<Lease> {
        self.store.select(self.below("/"))
    }

    /// Like [`TreeStore::set`], but fails with `Code::NoNode` if it has lost the lease on `path`.
    pub fn set(&self, path: &str, data: &[u8], version: Option<i32>) -> Pending<Stat> {
        self.write_each(&[path], check, &[Op::Set { path, data, version }], |done| done[1].stat)
    }

    /// Like [`TreeStore::multi`], but fails with `Code::NoNode` unless it has the lease on each
    /// path in `held`. A refusal counts those before `ops`.
    pub fn multi(&self, held: &[&str], ops: &[Op<'_>]) -> Pending<Vec<Done>> {
        self.write_each(held, check, ops, |mut done| done.split_off(held.len()))
    }

    /// One that is called `*` must not stand for all the others.
    fn name(&self) -> &[u8] {
        Some(self.name.as_bytes()).filter(|&name| name != ANY_HOLDER).unwrap_or_default()
    }

    fn itself(&self) -> (Address<'_>, &str) {
        (Address::Holder(self.name()), &self.name)
    }

    fn lease_on<'a>(&'a self, path: &'a str) -> (Address<'a>, &'a str) {
        (Address::Path { holder: self.name(), path: path.as_bytes() }, path)
    }

    fn below<'a>(&'a self, prefix: &'a str) -> Selection<'a> {
        Selection { holder: self.name(), prefix: prefix.as_bytes() }
    }

    fn write<T: Send + Sync + 'static>(
        &self,
        target: (Address<'_>, &str),
        data: Option<&[u8]>,
        op: Make,
        result: impl FnOnce(Vec<Done>) -> T,
    ) -> Pending<T> {
        self.store.write_virtual(&self.credentials, target, op, data, result)
    }

    /// Makes one transaction of `op` on its lease on each of `paths`, and then `ops`.
    fn write_each<T: Send + Sync + 'static>(
        &self,
        paths: &[&str],
        op: Make,
        ops: &[Op<'_>],
        result: impl FnOnce(Vec<Done>) -> T,
    ) -> Pending<T> {
        let leases: Vec<_> = paths.iter().map(|path| spell(self.lease_on(path).0)).collect();
        let first = leases.iter().zip(paths).map(|(lease, &path)| (op(lease, None), path));
        self.store.write_as(&self.credentials, first.collect(), ops, result)
    }
}

/// Makes a request from a virtual path and its data.
type Make = for<'a> fn(&'a [u8], Option<&'a [u8]>) -> wire::Op<'a>;

fn create<'a>(path: &'a [u8], data: Option<&'a [u8]>) -> wire::Op<'a> {
    wire::Op::Create { path, data, acl: Acl::OPEN, flags: 0, ttl_ms: -1, opcode: opcode::CREATE2 }
}

fn set<'a>(path: &'a [u8], data: Option<&'a [u8]>) -> wire::Op<'a> {
    wire::Op::SetData { path, data, version: -1 }
}

fn delete<'a>(path: &'a [u8], _: Option<&'a [u8]>) -> wire::Op<'a> {
    wire::Op::Delete { path, version: -1 }
}

fn check<'a>(path: &'a [u8], _: Option<&'a [u8]>) -> wire::Op<'a> {
    wire::Op::Check { path, version: -1 }
}

fn token(done: Vec<Done>) -> u64 {
    done[0].stat.czxid
}

/// The virtual path. A bad name or path could run into its neighbour and spell another address, so
/// it gives the empty path, which every write refuses.
fn spell(address: Address<'_>) -> Vec<u8> {
    let path = address.to_path();
    if Address::parse(&path) == Some(address) { path } else { Vec::new() }
}
