//! A client's session on another store, noted in an ephemeral node on its home store, where any
//! router can find it again.
//!
//! The node's name and the key that seals it are derived from the home session's password. So only
//! that client's routers can find, read or forge it, and they need no identity of their own to.
//! Nobody may list the directory, or delete what is in it, or change a session's record.

use std::fmt::Display;

use aws_lc_rs::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use aws_lc_rs::hmac;
use treering_format::tree::Session;

use super::mount::RECORDS;

const VERSION: u8 = 1;

pub(super) struct Record {
    pub session: u64,
    pub password: [u8; 16],
    /// Names the store by one of its mounts, since its members may change.
    pub mount_point: Vec<u8>,
}

/// The place of one of a session's records. They are numbered from 0, without gaps.
pub(super) struct Slot {
    pub path: Vec<u8>,
    key: LessSafeKey,
}

impl Slot {
    pub fn new(home: &Session, number: usize) -> Self {
        Self::labelled(home, number)
    }

    /// The place of the note that names a store on which the client could not set its watches again.
    /// That is a record without a session, and is emptied once the store is back.
    pub fn for_stranding(home: &Session) -> Self {
        Self::labelled(home, "stranded")
    }

    fn labelled(home: &Session, label: impl Display) -> Self {
        let secret = hmac::Key::new(hmac::HMAC_SHA256, &home.password);
        let derive =
            |what| hmac::sign(&secret, format!("treering {what} {:x} {label}", home.id).as_bytes());
        let name: String =
            derive("name").as_ref()[..16].iter().map(|it| format!("{it:02x}")).collect();
        let key = UnboundKey::new(&AES_256_GCM, derive("key").as_ref()).expect("it has 256 bits");
        Self { path: format!("{RECORDS}/{name}").into(), key: LessSafeKey::new(key) }
    }

    pub fn seal(&self, record: &Record, random: u128) -> Vec<u8> {
        let nonce = std::array::from_fn(|at| random.to_le_bytes()[at]);
        let mut text =
            [&record.session.to_be_bytes()[..], &record.password, &record.mount_point].concat();
        self.key
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::from([VERSION]),
                &mut text,
            )
            .expect("a record is far shorter than GCM allows");
        [&[VERSION][..], &nonce, &text].concat()
    }

    pub fn open(&self, sealed: &[u8]) -> Option<Record> {
        let (nonce, text) = sealed.strip_prefix(&[VERSION])?.split_first_chunk::<NONCE_LEN>()?;
        let (nonce, mut text) = (Nonce::assume_unique_for_key(*nonce), text.to_vec());
        let text = self.key.open_in_place(nonce, Aad::from([VERSION]), &mut text).ok()?;
        let (session, rest) = text.split_first_chunk()?;
        let (&password, mount_point) = rest.split_first_chunk()?;
        Some(Record {
            session: u64::from_be_bytes(*session),
            password,
            mount_point: mount_point.into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_opens_only_with_its_own_sessions_password_and_in_its_own_slot() {
        let home = Session { id: 7, password: [1; 16], timeout_ms: 1 };
        let record = Record { session: 9, password: [2; 16], mount_point: b"/b".into() };
        let sealed = Slot::new(&home, 0).seal(&record, 3);

        let opened = Slot::new(&home, 0).open(&sealed).unwrap();
        assert_eq!(
            (opened.session, opened.password, &opened.mount_point[..]),
            (9, [2; 16], &b"/b"[..])
        );
        assert!(!sealed.windows(16).any(|bytes| bytes == record.password));
        for other in [Slot::new(&home, 1), Slot::new(&Session { password: [0; 16], ..home }, 0)] {
            assert!(other.open(&sealed).is_none() && other.path != Slot::new(&home, 0).path);
        }
    }
}
