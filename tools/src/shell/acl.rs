//! ACLs as ZooKeeper's shell spells them, such as `world:anyone:r,digest:user:hash:cdrwa`.

use treering_format::tree::{Grant, Permissions};
use zookeeper_client::{Acl, AuthId, Permission};

const LETTERS: [(char, Permission, Permissions); 5] = [
    ('c', Permission::CREATE, Permissions::CREATE),
    ('d', Permission::DELETE, Permissions::DELETE),
    ('r', Permission::READ, Permissions::READ),
    ('w', Permission::WRITE, Permissions::WRITE),
    ('a', Permission::ADMIN, Permissions::ADMIN),
];

#[derive(Clone)]
pub struct Entries(pub Vec<Acl>);

pub fn parse(text: &str) -> Result<Entries, String> {
    // A certificate's subject has commas of its own, so it must come alone.
    let most = if text.trim_start().starts_with("x509:") { 1 } else { usize::MAX };
    let entries = text.splitn(most, ',').map(|text| {
        entry(text.trim()).ok_or(format!("{text:?} is not SCHEME:ID: and letters of cdrwa"))
    });
    entries.collect::<Result<_, _>>().map(Entries)
}

fn entry(text: &str) -> Option<Acl> {
    let (scheme, rest) = text.split_once(':')?;
    let (id, letters) = rest.rsplit_once(':')?;
    let permission = letters.chars().try_fold(Permission::NONE, |all, letter| {
        Some(all | LETTERS.iter().find(|known| known.0 == letter.to_ascii_lowercase())?.1)
    })?;
    Some(Acl::new(permission, AuthId::new(&scheme.to_ascii_lowercase(), id)))
}

/// In the form that the offline commands print from.
pub fn grant(entry: &Acl) -> Grant<'_> {
    let granted = LETTERS.iter().filter(|known| entry.permission().has(known.1));
    Grant {
        permissions: Permissions(granted.map(|known| known.2.0).sum()),
        scheme: entry.scheme().as_bytes(),
        id: entry.id().as_bytes(),
    }
}
