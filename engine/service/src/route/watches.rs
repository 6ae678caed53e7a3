//! The watches that concern more than one store. The stores keep all watches; the router only
//! remembers on which landmarks a client has recursive ones.
//!
//! Invariant: a recursive watch above a mount is also one on that mount's root, and that stays
//! for as long as any of the client's watches needs it.

use std::collections::BTreeMap;

use treering_format::tree::path;
use treering_format::wire::{Code, Paths, Read, Reply, Request, Rewatch};

use super::compose::{Canvass, Failure, all};
use super::mount::Mount;
use super::table::HOME;

const PERSISTENT_MODE: i32 = 0;
pub(super) const RECURSIVE_MODE: i32 = 1;
const ANY_KIND: i32 = 3;
const RECURSIVE_KIND: i32 = 5;
/// A setWatches is sent in pieces of about this size, as Java's client does, since paths can grow.
const PIECE_BYTES: usize = 128 << 10;

impl<'t> Canvass<'_, 't> {
    /// The mounts that a recursive watch on `path` reaches, each with the path to watch in it.
    fn reach<'p>(&mut self, path: &'p [u8]) -> Vec<(&'t Mount, &'p [u8])>
    where
        't: 'p,
    {
        let (table, place) = (self.table, self.table.locate(path, false));
        let own = place.mount.map(|mount| (mount, path));
        // Above what it reaches, each landmark is expanded once, however often it is named.
        let landmark = place.landmark().filter(|landmark| self.recursive.insert(&landmark.path));
        let below = landmark.into_iter().flat_map(|landmark| table.mounts_from(&landmark.path));
        let below = below.filter(|mount| mount.path() != path).map(|mount| (mount, mount.path()));
        own.into_iter().chain(below).collect()
    }

    /// What no store has never changes, so a watch on it needs no keeping.
    pub fn add_watch(
        &mut self,
        path: &[u8],
        mode: i32,
        reply: &mut Reply<'_>,
    ) -> Result<(), Failure> {
        match mode {
            PERSISTENT_MODE => {}
            RECURSIVE_MODE => {
                self.recursive.remove(path);
                let reached = self.reach(path).into_iter();
                all(reached.map(|(mount, path)| self.ask(mount, Read::AddWatch { path, mode })))?
            }
            _ => return Err(Code::BadArguments.into()),
        }
        reply.int(0);
        Ok(())
    }

    pub fn remove_watches(&mut self, path: &[u8], kind: i32) -> Result<(), Failure> {
        let (table, place) = (self.table, self.table.locate(path, false));
        let is_recursive_too = kind == ANY_KIND || kind == RECURSIVE_KIND;
        let was_recursive = is_recursive_too && self.recursive.remove(path);
        for mount in table.mounts_from(path).filter(|mount| was_recursive && mount.path() != path) {
            if !self.is_reached(mount) {
                // ZooKeeper before 3.9 does not know this kind, and goes on sending the events.
                let path = mount.path();
                let _ = self
                    .ask(mount, Read::CheckWatches { path, kind: RECURSIVE_KIND, remove: true });
            }
        }
        let Some(mount) = place.mount else { return Ok(()) };
        let remove = !(is_recursive_too && mount.path() == path && self.is_reached(mount));
        self.ask(mount, Read::CheckWatches { path, kind, remove })?;
        Ok(())
    }

    fn is_reached(&self, mount: &Mount) -> bool {
        path::lineage(mount.path()).any(|above| self.recursive.contains(above))
    }

    /// The client's zxid is the home store's. Any other store is told that it has seen nothing, and
    /// so reports every node that it cannot rule out.
    pub fn set_watches(&mut self, had: &Rewatch<'_>) -> Result<(), Failure> {
        let (table, mut pieces) = (self.table, BTreeMap::<usize, Vec<(usize, Rewatch<'_>)>>::new());
        // The reply comes from the home store even if it has none of the watches.
        pieces.entry(HOME).or_default().push(Default::default());
        let mut add = |mount: &Mount, list: List, path| {
            let pieces = pieces.entry(mount.store).or_default();
            if pieces.last().is_none_or(|(bytes, _)| *bytes >= PIECE_BYTES) {
                pieces.push(Default::default());
            }
            if let Some((bytes, piece)) = pieces.last_mut() {
                *bytes += 4 + mount.root.len() + <[u8]>::len(path);
                list(piece).push(path);
            }
        };
        let plain: [(_, List); 4] = [
            (&had.data, |it| &mut it.data),
            (&had.exists, |it| &mut it.exists),
            (&had.children, |it| &mut it.children),
            (&had.persistent, |it| &mut it.persistent),
        ];
        for (paths, list) in plain {
            for &path in paths {
                table.locate(path, false).mount.inspect(|mount| add(mount, list, path));
            }
        }
        for (mount, path) in had.recursive.iter().flat_map(|path| self.reach(path)) {
            add(mount, |it| &mut it.recursive, path);
        }
        let pieces = pieces
            .into_iter()
            .flat_map(|(store, all)| all.into_iter().map(move |it| (store, it.1)));
        all(pieces.map(|(store, piece)| {
            let since = if store == HOME { had.since } else { 0 };
            let request = Request::Read(Read::SetWatches(Rewatch { since, ..piece }.into()));
            self.put(store, |out| request.encode(0, out, |path, _| table.inward(path, false)))
        }))
    }
}

type List = for<'r, 'p> fn(&'r mut Rewatch<'p>) -> &'r mut Paths<'p>;
