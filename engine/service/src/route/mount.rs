//! One line of a mount table, and the paths on either side of it.
//!
//! Invariant: [`Mount::inward`] gives a path at or below the root, or one that no node can have.
//! Relies on: a store giving `.`, `..` and an empty name no meaning.

use std::fmt;

use treering_format::tree::path;

use crate::Listen;

/// Why a mount is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs)]
pub enum Flaw {
    #[error("it must have the form /PATH=HOST:PORT[,HOST:PORT][/CHROOT]")]
    Form,
    #[error("{0:?} is a relative path; it must start with a slash")]
    Relative(String),
    #[error("no node can have the path {0:?}")]
    Path(String),
    #[error("{0:?} is not HOST:PORT")]
    Member(String),
    #[error("that is a duplicate: the path is already mounted by {0}")]
    Duplicate(String),
    #[error("it reaches into {RECORDS}, which the routers keep for themselves")]
    Reserved,
    #[error("a table has at most {0} mounts")]
    TooMany(usize),
    #[error("{0} is this router's own address, so that is a loop")]
    Loop(Listen),
    #[error("{0} is a router, and that could make a loop; mount its stores instead")]
    Router(Listen),
}

/// Why a table is refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs)]
pub enum MountError {
    #[error("{origin}: {text:?}: {flaw}")]
    Line { origin: String, text: String, flaw: Flaw },
    #[error("the table has no mounts")]
    Empty,
}

/// Where a store keeps what routers note of their clients' sessions.
pub(super) const RECORDS: &str = "/zookeeper/routed";

/// A subtree of the clients' namespace, and the subtree of a store that it stands for.
#[derive(Clone, Debug)]
pub struct Mount {
    /// These two have no slash at the end, so the root's is empty.
    pub(super) point: Vec<u8>,
    pub(super) root: Vec<u8>,
    /// Sorted.
    pub(super) members: Vec<Listen>,
    /// The number of its store in the table.
    pub(super) store: usize,
    pub(super) origin: String,
    text: String,
}

impl Mount {
    /// Reads `/PATH=HOST:PORT[,HOST:PORT][/CHROOT]`. Errors will name `origin`, such as a line.
    pub fn parse(text: &str, origin: String) -> Result<Self, MountError> {
        let (text, no_path) = (text.trim().to_owned(), Vec::new);
        let mut mount =
            Self { point: no_path(), root: no_path(), members: Vec::new(), store: 0, origin, text };
        mount.read_text().map_err(|flaw| mount.refuse(flaw))?;
        Ok(mount)
    }

    fn read_text(&mut self) -> Result<(), Flaw> {
        let (point, target) = self.text.split_once('=').ok_or(Flaw::Form)?;
        let (members, root) = target.find('/').map_or((target, "/"), |at| target.split_at(at));
        self.point = stem(point)?;
        self.members = members.split(',').map(member).collect::<Result<_, _>>()?;
        self.members.sort_by(|one, other| (&one.host, one.port).cmp(&(&other.host, other.port)));
        self.members.dedup();
        self.root = stem(root)?;
        below(&self.root, RECORDS.as_bytes()).map_or(Ok(()), |_| Err(Flaw::Reserved))
    }

    pub(super) fn refuse(&self, flaw: Flaw) -> MountError {
        MountError::Line { origin: self.origin.clone(), text: self.text.clone(), flaw }
    }

    /// The mount point.
    pub(super) fn path(&self) -> &[u8] {
        if self.point.is_empty() { b"/" } else { &self.point }
    }

    /// Whether its store's paths are the clients' as they stand.
    #[inline]
    pub(super) fn keeps_paths(&self) -> bool {
        self.point == self.root
    }

    /// The store's path for a client's that this mount covers, in two pieces.
    #[inline]
    pub(super) fn inward<'a>(&'a self, path: &'a [u8], is_sequential: bool) -> [&'a [u8]; 2] {
        match path.get(self.point.len()..).unwrap_or_default() {
            _ if self.keeps_paths() || path.first().is_some_and(|&first| first != b'/') => {
                [path, b""]
            }
            b"/" if is_sequential => [&self.root, b"/"],
            // A slash at the end is as malformed in the store as it was here.
            b"/" if !self.point.is_empty() => {
                [&self.root, if self.root.is_empty() { b"//" } else { b"/" }]
            }
            b"" | b"/" => whole([&self.root, b""]),
            rest => [&self.root, rest],
        }
    }

    /// The client's path for a store's, unless that is outside the root.
    #[inline]
    pub(super) fn outward<'a>(&'a self, path: &'a [u8]) -> Option<[&'a [u8]; 2]> {
        below(path, &self.root).map(|rest| whole([&self.point, rest]))
    }

    /// Whether one node could be reached through both.
    pub(super) fn overlaps(&self, other: &Self) -> bool {
        below(&self.root, &other.root).or(below(&other.root, &self.root)).is_some()
    }

    /// The store, as its clients would name it.
    pub(super) fn hosts(&self) -> String {
        self.members.iter().map(Listen::to_string).collect::<Vec<_>>().join(",")
    }
}

impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [point, root] = [self.path(), &self.root].map(String::from_utf8_lossy);
        write!(f, "{point}={}{root}", self.hosts())
    }
}

#[inline]
fn whole(pieces: [&[u8]; 2]) -> [&[u8]; 2] {
    if pieces == [b"", b""] { [b"/", b""] } else { pieces }
}

/// What `path` has after `stem`, if it is that node or one below it.
#[inline]
pub(super) fn below<'a>(path: &'a [u8], stem: &[u8]) -> Option<&'a [u8]> {
    let rest = if path == b"/" { &b""[..] } else { path }.strip_prefix(stem)?;
    rest.first().is_none_or(|&first| first == b'/').then_some(rest)
}

fn stem(text: &str) -> Result<Vec<u8>, Flaw> {
    let text = text.trim();
    let stem = text.strip_suffix('/').unwrap_or(text);
    match stem {
        _ if !text.starts_with('/') => Err(Flaw::Relative(text.into())),
        "" => Ok(Vec::new()),
        _ if stem != "/" && path::is_valid(stem.as_bytes()) => Ok(stem.into()),
        _ => Err(Flaw::Path(text.into())),
    }
}

fn member(text: &str) -> Result<Listen, Flaw> {
    let is_host = |host: &String| {
        host.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-_:%".contains(letter))
    };
    let member = text.to_ascii_lowercase().parse::<Listen>().ok();
    let member =
        member.filter(|member| member.port > 0 && member.host.as_ref().is_some_and(is_host));
    member.ok_or_else(|| Flaw::Member(text.trim().into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inward(mount: &str, path: &str, is_sequential: bool) -> String {
        let mount = Mount::parse(mount, String::new()).unwrap();
        String::from_utf8(mount.inward(path.as_bytes(), is_sequential).concat()).unwrap()
    }

    #[test]
    fn a_mount_point_is_the_root_and_a_counter_goes_below_it() {
        for (mount, point, root, numbered) in [
            ("/a=h:1/r", "/a", "/r", "/r/"),
            ("/a=h:1", "/a", "/", "/"),
            ("/=h:1/r", "/", "/r", "/r/"),
        ] {
            assert_eq!(inward(mount, point, false), root);
            assert_eq!(inward(mount, &format!("{}/", point.trim_end_matches('/')), true), numbered);
        }
    }

    #[test]
    fn a_malformed_path_does_not_become_a_sound_one() {
        for (mount, path) in [("/=h:1/r", "x"), ("/a=h:1", "/a/"), ("/a=h:1/r", "/a/../s")] {
            assert!(!path::is_valid(inward(mount, path, false).as_bytes()), "{path}");
        }
    }

    #[test]
    fn a_neighbour_of_the_root_has_no_path_for_clients() {
        let mount = Mount::parse("/=h:1/r", String::new()).unwrap();
        assert_eq!(mount.outward(b"/r").unwrap().concat(), b"/");
        assert_eq!([&b"/rs"[..], b"/"].map(|path| mount.outward(path)), [None, None]);
    }
}
