//! The checksummed, versioned wrapper around file headers, seals and manifests.
//!
//! Its layout is the same in every format version, so a newer file is told from a damaged one.

use bincode::{BorrowDecode, Encode};

use crate::{Malformed, VERSION, codec};

/// The magic, the version and the body's length.
const PREFIX: usize = 16;

/// One kind of envelope.
pub(crate) struct Envelope {
    pub magic: [u8; 8],
    pub name: &'static str,
}

impl Envelope {
    pub fn wrap(&self, body: &impl Encode) -> Vec<u8> {
        let mut bytes = [&self.magic[..], &VERSION.to_le_bytes(), &[0; 4]].concat();
        codec::put(body, &mut bytes);
        let len = (bytes.len() - PREFIX) as u32;
        bytes[12..PREFIX].copy_from_slice(&len.to_le_bytes());
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Opens the envelope that `bytes` starts with.
    pub fn open<'a, T: BorrowDecode<'a, ()>>(&self, bytes: &'a [u8]) -> Result<T, Malformed> {
        let word = |at: usize| match bytes.get(at..).and_then(<[u8]>::first_chunk) {
            Some(word) => Ok(u32::from_le_bytes(*word)),
            None => Err(Malformed::Truncated),
        };
        if !bytes.starts_with(&self.magic) {
            return Err(Malformed::Absent(self.name));
        }
        let end = PREFIX.saturating_add(word(12)? as usize);
        if word(end)? != crc32fast::hash(&bytes[..end]) {
            return Err(Malformed::Checksum);
        }
        match word(8)? {
            VERSION => codec::take(&mut &bytes[PREFIX..end]),
            other => Err(Malformed::Version(other)),
        }
    }
}

/// Gives each type, which is stored or sent as one envelope, its `encode` and `decode`.
macro_rules! enveloped {
    ($($type:ident $(<$bytes:lifetime>)?: $magic:literal, $name:literal;)*) => {$(
        impl $(<$bytes>)? $type $(<$bytes>)? {
            const ENVELOPE: $crate::envelope::Envelope =
                $crate::envelope::Envelope { magic: *$magic, name: $name };

            /// The whole file or message.
            pub fn encode(&self) -> Vec<u8> {
                Self::ENVELOPE.wrap(self)
            }

            /// Decodes the one that `bytes` starts with.
            pub fn decode(bytes: &$($bytes)? [u8]) -> Result<Self, $crate::Malformed> {
                Self::ENVELOPE.open(bytes)
            }
        }
    )*};
}

pub(crate) use enveloped;
