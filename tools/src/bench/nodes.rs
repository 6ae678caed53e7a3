//! The nodes of a load: where they are, and what they hold.

use std::io::Write as _;

use treering_format::Malformed;
use treering_format::tree::{Acl, Grant, Permissions, path};

use super::Args;

/// Values are cut from this much text, so that those near each other do not repeat.
const STOCK: usize = 8 << 20;
const CHECKSUM: usize = 4;

pub struct Nodes {
    pub root: Vec<u8>,
    /// The length of the part of that which has to exist already.
    chroot_len: usize,
    pub count: u64,
    siblings: u64,
    pub value_len: usize,
    stock: Vec<u8>,
    acl: Vec<u8>,
}

/// One of the nodes that a load makes.
#[derive(Clone, Copy)]
pub enum Place {
    /// The first so many bytes of the root's path.
    Ancestor(usize),
    Parent(u64),
    Node(u64),
    /// The ephemeral node with this number.
    Lock(u64),
}

impl Nodes {
    /// Private nodes admit only the identity that made them.
    pub fn new(args: &Args, is_private: bool) -> Self {
        let own = || format!("/treering-bench-{:016x}", fastrand::u64(..));
        let mut root = args.remote.chroot().as_bytes().to_vec();
        path::components(args.keep.clone().unwrap_or_else(own).as_bytes())
            .for_each(|name| path::push(&mut root, name));
        let value_len = args.bytes as usize;
        let mut acl = Vec::new();
        if is_private {
            Acl::encode(
                &[Grant { permissions: Permissions::ALL, scheme: b"auth", id: b"" }],
                &mut acl,
            );
        }
        let stock = stock(STOCK + value_len, args.compressible);
        Self {
            root,
            chroot_len: args.remote.chroot().len(),
            count: args.nodes.get(),
            siblings: args.siblings.get(),
            value_len,
            stock,
            acl,
        }
    }

    /// What is above the root is not the load's own, so it is open to all.
    pub fn acl(&self, place: Place) -> Acl<'_> {
        match place {
            Place::Ancestor(len) if len < self.root.len() => Acl::OPEN,
            _ => Acl::from_stored(&self.acl),
        }
    }

    /// The root and what is above it, from below the chroot down.
    pub fn ancestors(&self) -> impl DoubleEndedIterator<Item = Place> {
        let ends = self.chroot_len + 1..=self.root.len();
        ends.filter(|&end| matches!(self.root.get(end), None | Some(b'/'))).map(Place::Ancestor)
    }

    pub fn parents(&self) -> u64 {
        self.count.div_ceil(self.siblings)
    }

    pub fn children_of(&self, parent: u64) -> u64 {
        self.siblings.min(self.count - parent * self.siblings)
    }

    /// Appends the path of `place`.
    #[inline]
    pub fn path(&self, place: Place, out: &mut Vec<u8>) {
        let (name, number) = match place {
            Place::Ancestor(len) => return out.extend_from_slice(&self.root[..len]),
            Place::Parent(number) => ("/group-", number),
            Place::Node(number) => ("/node-", number),
            Place::Lock(number) => ("/lock-", number),
        };
        match place {
            Place::Node(_) => self.path(Place::Parent(number / self.siblings), out),
            _ => out.extend_from_slice(self.root.strip_suffix(b"/").unwrap_or(&self.root)),
        }
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    }

    /// Appends a new value for `node`. If there is room, it ends in a checksum that fits no other.
    #[inline]
    pub fn value(&self, node: u64, out: &mut Vec<u8>) {
        let value = &self.stock[fastrand::usize(..STOCK)..][..self.value_len];
        match value.split_last_chunk::<CHECKSUM>() {
            Some((body, _)) => {
                out.extend_from_slice(body);
                out.extend_from_slice(&checksum(node, body));
            }
            None => out.extend_from_slice(value),
        }
    }

    #[inline]
    pub fn check(&self, node: u64, value: &[u8]) -> Result<(), Malformed> {
        match value.split_last_chunk() {
            _ if value.len() != self.value_len => {
                Err(Malformed::Invalid("its length is not --bytes"))
            }
            Some((body, sum)) if *sum != checksum(node, body) => {
                Err(Malformed::Invalid("that value was never written there"))
            }
            _ => Ok(()),
        }
    }
}

#[inline]
fn checksum(node: u64, body: &[u8]) -> [u8; CHECKSUM] {
    let mut hasher = crc32fast::Hasher::new_with_initial(node as u32);
    hasher.update(body);
    hasher.finalize().to_be_bytes()
}

fn stock(len: usize, is_compressible: bool) -> Vec<u8> {
    let mut stock = vec![0; if is_compressible { 0 } else { len }];
    fastrand::fill(&mut stock);
    while stock.len() < len {
        let (id, host, port) = (fastrand::u32(..), fastrand::u8(..), fastrand::u16(..));
        let state = ["active", "starting", "draining"][fastrand::usize(..3)];
        write!(stock, r#"{{"id":{id},"host":"10.0.0.{host}","port":{port},"state":"{state}"}},"#)
            .expect("memory accepts every write");
    }
    stock
}
