//! The mount table: which store a path belongs to.
//!
//! Invariant: the mounts of one [`Store`] do not overlap, so each of its paths has at most one name
//! for clients. Mounts that overlap on the same servers count as two stores.

use std::collections::BTreeMap;

use treering_format::tree::path;

use super::mount::{Flaw, Mount, MountError, RECORDS, below};
use crate::Listen;

const MAX_MOUNTS: usize = 1000;
/// The store whose session, password and zxids the clients see.
pub(super) const HOME: usize = 0;

/// Where each path goes.
pub struct Table {
    pub(super) mounts: Vec<Mount>,
    pub(super) stores: Vec<Store>,
    /// The root's is the first.
    landmarks: Vec<Landmark>,
}

/// Servers on which each client has one session.
pub(super) struct Store {
    mounts: Vec<usize>,
    /// Whether its paths are the clients' as they stand.
    pub keeps_paths: bool,
    /// Whether the operator says that the router's address gives no rights there.
    pub has_no_ip_acls: bool,
}

/// A path that the table names, or one above that.
#[derive(Default)]
pub(super) struct Landmark {
    pub path: Vec<u8>,
    mount: Option<usize>,
    children: BTreeMap<Vec<u8>, usize>,
    pub is_mount_point: bool,
    /// Whether there is a mount below it.
    pub is_junction: bool,
    /// Whether one of its children is the routers' own.
    pub hides: bool,
}

impl Landmark {
    /// Whether it is in its parent's list, whatever the stores have.
    pub fn is_listed(&self) -> bool {
        self.is_mount_point || self.is_junction
    }

    pub fn has_children(&self) -> bool {
        !self.children.is_empty()
    }
}

/// What the table says of one path.
#[derive(Clone, Copy)]
pub(super) struct Place<'t> {
    pub mount: Option<&'t Mount>,
    /// The nearest at or above it, and how many names further down the path is.
    nearest: &'t Landmark,
    depth: Depth,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Depth {
    There,
    Child,
    Further,
}

impl<'t> Place<'t> {
    #[inline]
    pub fn landmark(&self) -> Option<&'t Landmark> {
        (self.depth == Depth::There).then_some(self.nearest)
    }

    #[inline]
    pub fn is_junction(&self) -> bool {
        self.landmark().is_some_and(|landmark| landmark.is_junction)
    }

    /// Its parent, if that is a junction and it is no landmark itself.
    #[inline]
    pub fn junction_above(&self) -> Option<&'t Landmark> {
        (self.depth == Depth::Child && self.nearest.is_junction).then_some(self.nearest)
    }
}

impl Table {
    /// The home store is that of the mount on `/`, or else that of the first.
    pub fn new(mut mounts: Vec<Mount>) -> Result<Self, MountError> {
        mounts.first().ok_or(MountError::Empty)?;
        if let Some(extra) = mounts.get(MAX_MOUNTS) {
            return Err(extra.refuse(Flaw::TooMany(MAX_MOUNTS)));
        }
        mounts.sort_by_key(|mount| !mount.point.is_empty());
        let root = Landmark { path: b"/".into(), ..Landmark::default() };
        let mut table = Self { mounts, stores: Vec::new(), landmarks: vec![root] };
        for number in 0..table.mounts.len() {
            table.add(number)?;
        }
        // A parent comes before its children.
        for parent in 0..table.landmarks.len() {
            let Landmark { mount, children, .. } = &table.landmarks[parent];
            let (mount, children) = (*mount, children.values().copied().collect::<Vec<_>>());
            table.landmarks[parent].is_junction = !children.is_empty();
            for child in children {
                table.landmarks[child].mount = table.landmarks[child].mount.or(mount);
            }
        }
        (0..table.mounts.len()).try_for_each(|number| table.hide_records(number))?;
        Ok(table)
    }

    fn add(&mut self, number: usize) -> Result<(), MountError> {
        let point = self.mounts[number].path().to_vec();
        let at = self.mark(&point);
        let (mounts, mount) = (&self.mounts, &self.mounts[number]);
        if let Some(first) = self.landmarks[at].mount.replace(number) {
            return Err(mount.refuse(Flaw::Duplicate(mounts[first].origin.clone())));
        }
        self.landmarks[at].is_mount_point = true;
        let goes_with = |&other: &usize| {
            mounts[other].members == mount.members && !mounts[other].overlaps(mount)
        };
        let known = self.stores.iter().position(|store| store.mounts.iter().all(goes_with));
        let store = known.unwrap_or_else(|| {
            self.stores.push(Store {
                mounts: Vec::new(),
                keeps_paths: true,
                has_no_ip_acls: false,
            });
            self.stores.len() - 1
        });
        self.stores[store].mounts.push(number);
        self.stores[store].keeps_paths &= mount.keeps_paths();
        self.mounts[number].store = store;
        Ok(())
    }

    /// Adds landmarks down to `path`. New ones belong to their parent's mount.
    fn mark(&mut self, path: &[u8]) -> usize {
        path::components(path).fold(0, |parent, name| {
            let (new, above) = (self.landmarks.len(), &mut self.landmarks[parent]);
            let child = *above.children.entry(name.into()).or_insert(new);
            if child == new {
                let mut path = above.path.clone();
                path::push(&mut path, name);
                self.landmarks.push(Landmark { path, ..Landmark::default() });
            }
            child
        })
    }

    /// Leaves the routers' records in this mount's store without a mount.
    fn hide_records(&mut self, number: usize) -> Result<(), MountError> {
        let Some(records) = self.visible(&self.mounts[number], RECORDS.as_bytes()) else {
            return Ok(());
        };
        if let Some(mount) = self.mounts.iter().find(|it| below(&it.point, &records).is_some()) {
            return Err(mount.refuse(Flaw::Reserved));
        }
        let parent = path::split(&records).map_or(0, |(parent, _)| self.mark(parent));
        (self.landmarks[parent].mount, self.landmarks[parent].hides) = (Some(number), true);
        self.mark(&records);
        Ok(())
    }

    /// Lets clients use the store that has this member, although it cannot tell them from the
    /// router. `false` if there is no such store.
    pub fn vouch_for(&mut self, member: &Listen) -> bool {
        let member = Listen { host: member.host.as_deref().map(str::to_lowercase), ..*member };
        let mounts = self.mounts.iter().filter(|mount| mount.members.contains(&member));
        mounts.map(|mount| self.stores[mount.store].has_no_ip_acls = true).count() > 0
    }

    /// The mounts, with the home store's first.
    pub fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    /// Says where `path` goes, or `None` if no node can have it.
    pub fn explain(&self, path: &str) -> Option<String> {
        let place = path::is_valid(path.as_bytes()).then(|| self.locate(path.as_bytes(), false))?;
        let mut text = match place.mount {
            Some(mount) => {
                let inside =
                    String::from_utf8_lossy(&mount.inward(path.as_bytes(), false).concat())
                        .into_owned();
                format!(
                    "{path} is {inside} on {}\n  by {mount} ({})\n",
                    mount.hosts(),
                    mount.origin
                )
            }
            None if place.is_junction() => {
                format!("{path} is a read-only directory above mounts\n")
            }
            None if !place.nearest.is_junction && self.landmarks.len() > 1 => {
                format!("{path} is kept for the routers themselves\n")
            }
            None => format!("{path} is under no mount, so it cannot exist\n"),
        };
        let children = place.landmark().into_iter().flat_map(|above| self.children(above));
        for (name, _) in children.filter(|(_, child)| child.is_listed()) {
            text += &format!("  lists {}\n", String::from_utf8_lossy(name));
        }
        Some(text)
    }

    /// A sequential name is its parent's business, whatever it starts with.
    #[inline]
    pub(super) fn locate(&self, path: &[u8], is_sequential: bool) -> Place<'_> {
        let (mut nearest, mut depth) = (&self.landmarks[0], Depth::There);
        let known = path::split(path).filter(|_| is_sequential).map_or(path, |(parent, _)| parent);
        if path.first().is_some_and(|&first| first != b'/') {
            depth = Depth::Further;
        } else {
            let mut names = path::components(known);
            while let Some(name) = names.next() {
                let Some(&child) = nearest.children.get(name) else {
                    let is_last = !is_sequential && names.next().is_none();
                    depth = if is_last { Depth::Child } else { Depth::Further };
                    break;
                };
                nearest = &self.landmarks[child];
            }
        }
        if is_sequential && depth == Depth::There {
            depth = Depth::Child;
        }
        Place { mount: self.mount_of(nearest), nearest, depth }
    }

    /// The path in whichever store has it.
    #[inline]
    pub(super) fn inward<'a>(&'a self, path: &'a [u8], is_sequential: bool) -> [&'a [u8]; 2] {
        let mount = self.locate(path, is_sequential).mount;
        mount.map_or([b"?", b""], |mount| mount.inward(path, is_sequential))
    }

    /// The clients' name for a store's path, unless it is outside the roots or a mount covers it.
    pub(super) fn outward(&self, store: usize, path: &[u8]) -> Option<Vec<u8>> {
        self.mounts_of(store).find_map(|mount| self.visible(mount, path))
    }

    fn visible(&self, mount: &Mount, path: &[u8]) -> Option<Vec<u8>> {
        let outside = mount.outward(path)?.concat();
        std::ptr::eq(self.locate(&outside, false).mount?, mount).then_some(outside)
    }

    pub(super) fn mounts_of(&self, store: usize) -> impl Iterator<Item = &Mount> {
        self.stores[store].mounts.iter().map(|&number| &self.mounts[number])
    }

    pub(super) fn first_mount_of(&self, store: usize) -> &Mount {
        &self.mounts[self.stores[store].mounts[0]]
    }

    /// The mounts at and below `path`.
    pub(super) fn mounts_from<'t>(&'t self, path: &'t [u8]) -> impl Iterator<Item = &'t Mount> {
        let stem = path.strip_suffix(b"/").unwrap_or(path);
        self.mounts.iter().filter(move |mount| below(&mount.point, stem).is_some())
    }

    #[inline]
    pub(super) fn mount_of(&self, landmark: &Landmark) -> Option<&Mount> {
        landmark.mount.map(|number| &self.mounts[number])
    }

    pub(super) fn children<'t>(
        &'t self,
        parent: &'t Landmark,
    ) -> impl Iterator<Item = (&'t [u8], &'t Landmark)> {
        parent.children.iter().map(|(name, &child)| (&name[..], &self.landmarks[child]))
    }
}
