//! As much of protobuf as the messages for ACLs and extended attributes need.

use crate::Malformed;

/// The fields of a message, each with its number.
pub(super) struct Message<'a>(pub &'a [u8]);

#[derive(Clone, Copy)]
pub(super) enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

impl<'a> Message<'a> {
    pub fn next(&mut self) -> Result<Option<(u64, Wire<'a>)>, Malformed> {
        if self.0.is_empty() {
            return Ok(None);
        }
        let tag = varint(&mut self.0)?;
        let value = match tag & 7 {
            0 => Wire::Number(varint(&mut self.0)?),
            2 => Wire::Bytes(delimited(&mut self.0)?),
            _ => return Err(Malformed::Invalid("a protobuf field has an unexpected type")),
        };
        Ok(Some((tag >> 3, value)))
    }

    /// The fields numbered 1 to `N` of a message in which none repeats.
    pub fn by_number<const N: usize>(mut self) -> Result<[Option<Wire<'a>>; N], Malformed> {
        let mut fields = [None; N];
        while let Some((number, value)) = self.next()? {
            if let Some(field) = fields.get_mut(number.wrapping_sub(1) as usize) {
                *field = Some(value);
            }
        }
        Ok(fields)
    }
}

/// Takes a varint length and that many bytes.
pub(super) fn delimited<'a>(bytes: &mut &'a [u8]) -> Result<&'a [u8], Malformed> {
    let len = varint(bytes)? as usize;
    bytes.split_off(..len).ok_or(Malformed::Truncated)
}

fn varint(bytes: &mut &[u8]) -> Result<u64, Malformed> {
    let mut value = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first().ok_or(Malformed::Truncated)?;
        value |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Ok(value);
        }
    }
    Err(Malformed::Invalid("a varint is too long"))
}
