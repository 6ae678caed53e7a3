//! Paths of nodes, by ZooKeeper's rules.

/// The longest path, in bytes.
pub const MAX_LEN: usize = 64 << 10;
/// The most components in a path.
pub const MAX_DEPTH: usize = 1000;

/// Whether a node may have this path.
pub fn is_valid(path: &[u8]) -> bool {
    path.starts_with(b"/")
        && path.len() <= MAX_LEN
        && components(path)
            .enumerate()
            .all(|(depth, name)| depth < MAX_DEPTH && is_valid_name(name))
}

/// Whether this may be one component of a path.
#[inline]
pub fn is_valid_name(name: &[u8]) -> bool {
    let allowed =
        |c| matches!(c, ' '..='.' | '0'..='~' | '\u{a0}'..='\u{d7ff}' | '\u{f900}'..='\u{ffef}');
    let is_plain =
        name.iter().fold(true, |all, &byte| all & byte.is_ascii() & allowed(byte.into()));
    !matches!(name, b"" | b"." | b"..")
        && (is_plain || str::from_utf8(name).is_ok_and(|text| text.chars().all(allowed)))
}

/// The names below the root, outermost first, in a path that starts with a slash.
#[inline]
pub fn components(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = path.get(1..).filter(|rest| !rest.is_empty());
    std::iter::from_fn(move || {
        let text = rest?;
        // Below one vector's length, memchr is this same loop behind three calls.
        let slash = match text.len() {
            ..16 => text.iter().position(|&byte| byte == b'/'),
            _ => memchr::memchr(b'/', text),
        };
        rest = slash.map(|at| &text[at + 1..]);
        Some(&text[..slash.unwrap_or(text.len())])
    })
}

/// The parent's path and the last name, or `None` if there is no slash.
#[inline]
pub fn split(path: &[u8]) -> Option<(&[u8], &[u8])> {
    let slash = memchr::memrchr(b'/', path)?;
    Some((&path[..slash.max(1)], &path[slash + 1..]))
}

/// `path` itself, then each path above it, up to the root's.
#[inline]
pub fn lineage(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(Some(path), |&path| Some(split(path).filter(|_| path != b"/")?.0))
}

/// Whether `path` is `top` or below it. A slash at the end of `top` makes no difference.
#[inline]
pub fn is_within(path: &[u8], top: &[u8]) -> bool {
    matches!(path.strip_prefix(top.strip_suffix(b"/").unwrap_or(top)), Some([] | [b'/', ..]))
}

/// Extends `path` to its child `name`.
pub fn push(path: &mut Vec<u8>, name: &[u8]) {
    if path != b"/" {
        path.push(b'/');
    }
    path.extend_from_slice(name);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_paths_are_valid() {
        for path in ["/", "/a", "/a/b.c", "/é b/...", "/锁"] {
            assert!(is_valid(path.as_bytes()), "{path}");
        }
    }

    #[test]
    fn what_zookeeper_refuses_is_refused() {
        for path in
            ["", "a", "/a/", "//", "/a//b", "/.", "/a/..", "/\0", "/\x7f", "/\u{e000}", "/😀"]
        {
            assert!(!is_valid(path.as_bytes()), "{path:?}");
        }
        assert!(!is_valid(b"/\xff"));
    }

    #[test]
    fn depth_is_limited() {
        assert!(is_valid("/a".repeat(MAX_DEPTH).as_bytes()));
        assert!(!is_valid("/a".repeat(MAX_DEPTH + 1).as_bytes()));
    }
}
