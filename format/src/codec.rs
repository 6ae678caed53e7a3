//! The one bincode configuration behind every stored body.

use std::io::Write;
use std::marker::PhantomData;

use bincode::config::{Config, standard};
use bincode::error::DecodeError;
use bincode::{BorrowDecode, Encode};

use crate::Malformed;

/// No decoded value may claim more memory than this.
const LIMIT: usize = 256 << 20;

fn config() -> impl Config {
    standard().with_little_endian().with_variable_int_encoding().with_limit::<LIMIT>()
}

/// Appends `value` to a buffer in memory.
#[inline]
pub(crate) fn put(value: &impl Encode, out: &mut impl Write) {
    bincode::encode_into_std_write(value, out, config()).expect("memory accepts every write");
}

pub(crate) fn to_vec(value: &impl Encode) -> Vec<u8> {
    let mut bytes = Vec::new();
    put(value, &mut bytes);
    bytes
}

/// Decodes one value from the front of `bytes` and steps past it.
#[inline]
pub(crate) fn take<'a, T: BorrowDecode<'a, ()>>(bytes: &mut &'a [u8]) -> Result<T, Malformed> {
    match bincode::borrow_decode_from_slice(bytes, config()) {
        Ok((value, used)) => {
            *bytes = &bytes[used..];
            Ok(value)
        }
        Err(DecodeError::UnexpectedEnd { .. }) => Err(Malformed::Truncated),
        Err(_) => Err(Malformed::Invalid("a field is out of range")),
    }
}

/// Values that stand one after another until the bytes end. An error is the last item.
#[derive(Clone, Debug)]
pub struct Sequence<'a, T> {
    rest: &'a [u8],
    item: PhantomData<T>,
}

impl<'a, T> Sequence<'a, T> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, item: PhantomData }
    }

    /// The bytes that have not been decoded yet.
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }
}

impl<'a, T: BorrowDecode<'a, ()>> Iterator for Sequence<'a, T> {
    type Item = Result<T, Malformed>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        (!self.rest.is_empty()).then(|| take(&mut self.rest).inspect_err(|_| self.rest = &[]))
    }
}
