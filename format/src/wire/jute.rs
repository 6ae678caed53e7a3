//! Jute, the encoding under the client protocol: big-endian numbers and length-prefixed bytes.

use crate::Malformed;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.0
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (bytes, rest) = self.0.split_first_chunk().ok_or(Malformed::Truncated)?;
        self.0 = rest;
        Ok(*bytes)
    }

    #[inline]
    pub fn flag(&mut self) -> Result<bool, Malformed> {
        Ok(self.array()? != [0])
    }

    #[inline]
    pub fn int(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn long(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_be_bytes)
    }

    /// A length of -1 stands for null.
    #[inline]
    pub fn data(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match self.int()? {
            -1 => Ok(None),
            len => self.0.split_off(..len as u32 as usize).map(Some).ok_or(Malformed::Truncated),
        }
    }

    /// Some clients send the empty string as null.
    #[inline]
    pub fn text(&mut self) -> Result<&'a [u8], Malformed> {
        self.data().map(Option::unwrap_or_default)
    }
}

pub(crate) trait Writer {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self;

    #[inline]
    fn flag(&mut self, flag: bool) -> &mut Self {
        self.raw(&[flag.into()])
    }

    #[inline]
    fn int(&mut self, int: i32) -> &mut Self {
        self.raw(&int.to_be_bytes())
    }

    #[inline]
    fn long(&mut self, long: u64) -> &mut Self {
        self.raw(&long.to_be_bytes())
    }

    #[inline]
    fn text(&mut self, text: &[u8]) -> &mut Self {
        self.int(text.len() as i32).raw(text)
    }

    /// One string, from two pieces.
    #[inline]
    fn joined(&mut self, [start, end]: [&[u8]; 2]) -> &mut Self {
        self.int((start.len() + end.len()) as i32).raw(start).raw(end)
    }

    #[inline]
    fn data(&mut self, data: Option<&[u8]>) -> &mut Self {
        match data {
            Some(data) => self.text(data),
            None => self.int(-1),
        }
    }
}

/// Appends what `fill` does, behind its length.
#[inline]
pub(super) fn frame(out: &mut Vec<u8>, fill: impl FnOnce(&mut Vec<u8>)) {
    let start = out.len();
    fill(out.int(0));
    close_frame(out, start);
}

#[inline]
pub(super) fn close_frame(out: &mut [u8], start: usize) {
    let len = (out.len() - start - 4) as u32;
    out[start..start + 4].copy_from_slice(&len.to_be_bytes());
}

impl Writer for Vec<u8> {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}
