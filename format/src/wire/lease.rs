//! Leases as ZooKeeper's clients see them: virtual nodes, and the text in those.

use crate::tree::{ANY_HOLDER, Holder, Lease, Limits, Selection, Stat, path};

/// No real node can be made here, and its parent does not list it.
pub const ROOT: &[u8] = b"/zookeeper/leases";
/// The names in [`ROOT`].
pub const VIEWS: [&[u8]; 4] = [AFTER, HOLDER, PATH, PREFIX];

const AFTER: &[u8] = b"after";
const HOLDER: &[u8] = b"holder";
const PATH: &[u8] = b"path";
const PREFIX: &[u8] = b"prefix";

/// Whether `path` is [`ROOT`] or below it.
#[inline]
pub fn is_virtual(path: &[u8]) -> bool {
    path::is_within(path, ROOT)
}

/// What a virtual path stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Address<'a> {
    Root,
    /// One of the [`VIEWS`] that lists nothing.
    View(&'a [u8]),
    /// `holder`
    Holders,
    /// `after/NAME`: the holders whose names sort after that.
    HoldersAfter(&'a [u8]),
    /// `holder/NAME`
    Holder(&'a [u8]),
    /// `path/NAME/PATH`: the lease on a path, if that holder or [any](ANY_HOLDER) has it.
    Path {
        holder: &'a [u8],
        path: &'a [u8],
    },
    /// `prefix/NAME/PREFIX`
    Prefix(Selection<'a>),
    /// `after/NAME/LENGTH/PATH`: those that sort after a path, which starts with the prefix.
    After(Selection<'a>, &'a [u8]),
}

impl<'a> Address<'a> {
    /// `None` if there is no such virtual path, or a name or a path in it is not valid.
    pub fn parse(virtual_path: &'a [u8]) -> Option<Self> {
        let below = virtual_path.strip_prefix(ROOT)?;
        if below.is_empty() {
            return Some(Self::Root);
        }
        let (view, below) = first_name(below)?;
        let Some((holder, rest)) = first_name(below) else {
            let address = if view == HOLDER { Self::Holders } else { Self::View(view) };
            return VIEWS.contains(&view).then_some(address);
        };
        let valid = |path| Some(path).filter(|&path: &&[u8]| path != b"/" && path::is_valid(path));
        match view {
            _ if holder != ANY_HOLDER && !Holder::is_valid_name(holder) => None,
            HOLDER if rest.is_empty() && holder != ANY_HOLDER => Some(Self::Holder(holder)),
            PATH => Some(Self::Path { holder, path: valid(rest)? }),
            PREFIX if rest.is_empty() => Some(Self::Prefix(Selection { holder, prefix: b"/" })),
            PREFIX => Some(Self::Prefix(Selection { holder, prefix: valid(rest)? })),
            AFTER if rest.is_empty() && holder != ANY_HOLDER => Some(Self::HoldersAfter(holder)),
            AFTER => {
                let (length, last) = first_name(rest)?;
                let prefix = valid(last)?.get(..str::from_utf8(length).ok()?.parse().ok()?)?;
                path::is_valid(prefix).then_some(Self::After(Selection { holder, prefix }, last))
            }
            _ => None,
        }
    }

    /// Its virtual path.
    pub fn to_path(&self) -> Vec<u8> {
        let length;
        let (names, below): (&[&[u8]], &[u8]) = match *self {
            Self::Root => (&[], b""),
            Self::View(view) => (&[view], b""),
            Self::Holders => (&[HOLDER], b""),
            Self::HoldersAfter(name) => (&[AFTER, name], b""),
            Self::Holder(name) => (&[HOLDER, name], b""),
            Self::Path { holder, path } => (&[PATH, holder], path),
            Self::Prefix(Selection { holder, prefix: b"/" }) => (&[PREFIX, holder], b""),
            Self::Prefix(Selection { holder, prefix }) => (&[PREFIX, holder], prefix),
            Self::After(Selection { holder, prefix }, last) => {
                length = prefix.len().to_string();
                (&[AFTER, holder, length.as_bytes()], last)
            }
        };
        let mut whole = ROOT.to_vec();
        names.iter().for_each(|name| path::push(&mut whole, name));
        whole.extend_from_slice(below);
        whole
    }
}

/// Splits `/a/b/c` into `a` and `/b/c`.
fn first_name(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let rest = path.strip_prefix(b"/")?;
    Some(rest.split_at(memchr::memchr(b'/', rest).unwrap_or(rest.len())))
}

impl Limits {
    /// These, as changed by the likes of `soft=500ms,hard=2m`. A limit that is left out moves only
    /// as far as the other forces it to. `None` if the text or the result is not valid.
    pub fn changed_by(self, text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(text).ok()?.trim_start_matches('\u{feff}').to_ascii_lowercase();
        let (mut soft, mut hard) = (None, None);
        let settings = text.split(|c: char| c == ',' || c.is_whitespace());
        for setting in settings.filter(|setting| !setting.is_empty()) {
            match setting.split_once('=')? {
                ("soft", time) => soft = Some(milliseconds(time)?),
                ("hard", time) => hard = Some(milliseconds(time)?),
                _ => return None,
            }
        }
        let soft_ms = soft.unwrap_or(self.soft_ms.min(hard.unwrap_or(u32::MAX)));
        let limits = Self { soft_ms, hard_ms: hard.unwrap_or(self.hard_ms.max(soft_ms)) };
        limits.are_valid().then_some(limits)
    }

    /// The data of a holder's node.
    pub fn to_text(self) -> String {
        format!("soft={}ms,hard={}ms", self.soft_ms, self.hard_ms)
    }
}

fn milliseconds(time: &str) -> Option<u32> {
    let units = [("ms", 1), ("s", 1000), ("m", 60_000), ("h", 3_600_000)];
    let (number, unit) =
        units.iter().find_map(|(name, ms)| Some((time.strip_suffix(name)?, ms)))?;
    number.parse::<u32>().ok()?.checked_mul(*unit)
}

impl Lease<'_> {
    /// The Stat of its virtual node, without the length of the data. The version is the token's low
    /// 31 bits, so that a request can depend on this very grant.
    pub fn stat(&self) -> Stat {
        let (token, version) = (self.token, self.token as i32 & i32::MAX);
        Stat { czxid: token, mzxid: token, pzxid: token, version, ..Stat::default() }
    }
}

/// One name in the listing of a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listed<'a> {
    /// `holder=NAME,token=NUMBER,path=PATH`, which is also the data of the lease's node.
    Lease(Lease<'a>),
    /// `more=PATH`: the virtual path to list for the next page. The holders' listing has it too.
    More(&'a [u8]),
}

impl<'a> Listed<'a> {
    /// Its text.
    pub fn to_text(&self) -> Vec<u8> {
        match *self {
            Self::Lease(Lease { path, holder, token }) => {
                [b"holder=", holder, format!(",token={token},path=").as_bytes(), path].concat()
            }
            Self::More(next) => [b"more=", next].concat(),
        }
    }

    /// Undoes [`to_text`](Self::to_text).
    pub fn parse(text: &'a str) -> Option<Self> {
        if let Some(next) = text.strip_prefix("more=") {
            return Some(Self::More(next.as_bytes()));
        }
        let (holder, rest) = text.strip_prefix("holder=")?.split_once(",token=")?;
        let (token, path) = rest.split_once(",path=")?;
        let (path, holder) = (path.as_bytes(), holder.as_bytes());
        Some(Self::Lease(Lease { path, holder, token: token.parse().ok()? }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_spelt_as_it_is_parsed() {
        for below in [
            "",
            "/path",
            "/holder",
            "/holder/ann",
            "/path/ann/a/b",
            "/path/*/a",
            "/prefix/*",
            "/prefix/ann/a",
            "/after/ann",
            "/after/*/1/a",
            "/after/ann/2/a/b",
        ] {
            let whole = [ROOT, below.as_bytes()].concat();
            assert_eq!(Address::parse(&whole).map(|address| address.to_path()), Some(whole));
        }
    }

    #[test]
    fn nothing_else_is_an_address() {
        for below in [
            "/",
            "x",
            "/other",
            "/holder/",
            "/holder/*",
            "/holder/a:b",
            "/holder/ann/a",
            "/path/ann",
            "/path/ann/",
            "/path/ann/a/..",
            "/prefix/ann/a/",
            "/after/*",
            "/after/*/0/a",
            "/after/*/3/a/b",
            "/after/*/9/a",
        ] {
            assert_eq!(Address::parse(&[ROOT, below.as_bytes()].concat()), None, "{below}");
        }
    }

    #[test]
    fn limits_are_read_as_people_type_them() {
        let read = |text: &str| {
            Limits::default().changed_by(text.as_bytes()).map(|new| (new.soft_ms, new.hard_ms))
        };
        assert_eq!(read(""), Some((60_000, 1_200_000)));
        assert_eq!(read("\u{feff} Soft=500MS, hard=2m\r\n"), Some((500, 120_000)));
        assert_eq!(read("hard=5s"), Some((5_000, 5_000)));
        assert_eq!(read("soft=1h"), Some((3_600_000, 3_600_000)));
        for text in ["soft=10", "soft=0s", "soft=2s,hard=1s", "hard=169h", "hard=9999h", "x=1s"] {
            assert_eq!(read(text), None, "{text}");
        }
    }
}
