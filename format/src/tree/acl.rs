//! Access control lists, kept in the encoding that clients send.

use std::borrow::Cow;

use bincode::de::BorrowDecoder;
use bincode::error::DecodeError;
use bincode::{BorrowDecode, Encode};

use crate::Malformed;
use crate::wire::jute::{Reader, Writer};

/// A set of things that may be done to a node, with ZooKeeper's bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Permissions(pub i32);

impl Permissions {
    /// Read the data and list the children.
    pub const READ: Self = Self(1);
    /// Set the data.
    pub const WRITE: Self = Self(2);
    /// Create a child.
    pub const CREATE: Self = Self(4);
    /// Delete a child.
    pub const DELETE: Self = Self(8);
    /// Set the ACL.
    pub const ADMIN: Self = Self(16);
    /// All of these.
    pub const ALL: Self = Self(31);
}

/// One line of an ACL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Grant<'a> {
    /// What is allowed.
    pub permissions: Permissions,
    /// How `id` is to be understood, such as `world` or `digest`.
    pub scheme: &'a [u8],
    /// To whom it is allowed.
    pub id: &'a [u8],
}

impl<'a> Grant<'a> {
    /// Grants `permissions` to everybody.
    pub const fn to_anyone(permissions: Permissions) -> Self {
        Self { permissions, scheme: b"world", id: b"anyone" }
    }

    /// The id, with a digest's password hash replaced by `x`.
    pub fn public_id(&self) -> Cow<'a, [u8]> {
        match memchr::memchr(b':', self.id) {
            Some(colon) if self.scheme == b"digest" => [&self.id[..=colon], b"x"].concat().into(),
            _ => self.id.into(),
        }
    }

    fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        Ok(Self {
            permissions: Permissions(reader.int()?),
            scheme: reader.text()?,
            id: reader.text()?,
        })
    }
}

/// A well-formed list of grants. [`Acl::OPEN`], which most nodes have, takes no bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode)]
pub struct Acl<'a>(&'a [u8]);

impl<'a> Acl<'a> {
    /// Anyone may do anything.
    pub const OPEN: Acl<'static> = Acl(&[]);
    const OPEN_IN_FULL: &'static [u8] = b"\0\0\0\x01\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone";

    /// Encodes `grants` into `buffer`.
    pub fn encode(grants: &[Grant<'_>], buffer: &'a mut Vec<u8>) -> Self {
        buffer.clear();
        buffer.int(grants.len() as i32);
        for grant in grants {
            buffer.int(grant.permissions.0).text(grant.scheme).text(grant.id);
        }
        Self::shortened(buffer)
    }

    fn shortened(list: &'a [u8]) -> Self {
        if list == Self::OPEN_IN_FULL { Acl::OPEN } else { Self(list) }
    }

    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let start = reader.rest();
        for _ in 0..reader.int()? {
            Grant::read(reader)?;
        }
        Ok(Self::shortened(&start[..start.len() - reader.rest().len()]))
    }

    /// The list whose [`as_bytes`](Self::as_bytes) gave `bytes`.
    pub fn from_stored(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    /// The stored form.
    pub fn as_bytes(&self) -> &'a [u8] {
        self.0
    }

    /// Whether this is [`Acl::OPEN`].
    #[inline]
    pub fn is_open(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn in_full(&self) -> &'a [u8] {
        if self.is_open() { Self::OPEN_IN_FULL } else { self.0 }
    }

    /// The grants, in order.
    pub fn grants(&self) -> impl Iterator<Item = Grant<'a>> + use<'a> {
        let mut reader = Reader::new(self.in_full());
        (0..reader.int().unwrap_or(0)).map_while(move |_| Grant::read(&mut reader).ok())
    }

    /// Appends it as ZooKeeper's shell takes it, such as `world:anyone:r,digest:user:x:cdrwa`.
    pub fn spell(&self, shows_secrets: bool, text: &mut Vec<u8>) {
        for (place, grant) in self.grants().enumerate() {
            let id = if shows_secrets { grant.id.into() } else { grant.public_id() };
            text.extend((place > 0).then_some(b','));
            text.extend([grant.scheme, b":", &id, b":"].into_iter().flatten());
            let letters = [(4, b'c'), (8, b'd'), (1, b'r'), (2, b'w'), (16, b'a')].into_iter();
            text.extend(letters.filter(|(bit, _)| grant.permissions.0 & bit != 0).map(|(_, c)| c));
        }
    }
}

impl<'de: 'a, 'a, Context> BorrowDecode<'de, Context> for Acl<'a> {
    #[inline]
    fn borrow_decode<D: BorrowDecoder<'de, Context = Context>>(
        decoder: &mut D,
    ) -> Result<Self, DecodeError> {
        let acl = Self(BorrowDecode::borrow_decode(decoder)?);
        if acl.is_open() || Acl::read(&mut Reader::new(acl.0)) == Ok(acl) {
            return Ok(acl);
        }
        Err(DecodeError::Other("malformed ACL"))
    }
}
