//! The edit logs of HDFS. Layouts are negative, and fall as they get newer.
//!
//! From layout -56 on, a record is an opcode, a length, a txid, a body and a CRC-32. Before that
//! it has no length, and only decoding every kind of body would find its end.

mod body;
mod ops;
mod proto;

pub use body::{Field, Value};

use crate::Malformed;
use crate::foreign::{Framing, MAX_RECORD};
use crate::wire::jute::Reader;

/// The oldest layout that can be read, which is that of Hadoop 2.4.
pub const OLDEST_LAYOUT: i32 = -56;
/// The subdirectory of a storage directory that holds the files.
pub const SUBDIRECTORY: &str = "current";
/// What an image starts with from Hadoop 2.4 on. Older ones start with their layout.
const IMAGE_MAGIC: &[u8] = b"HDFSIMG1";
const START_LOG_SEGMENT: u8 = 24;

/// A file of a NameNode.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// An edit log.
    Edits,
    /// An image of the namespace.
    Image,
}

impl FileKind {
    /// Goes by the file's first 16 bytes and, where those leave it open, by its name.
    pub fn recognise(start: &[u8], name: &str) -> Option<Self> {
        if start.starts_with(IMAGE_MAGIC) {
            return Some(Self::Image);
        }
        let layout = layout(start).ok()?;
        let first_opcode = start.get(if layout <= -50 { Edits::HEADER } else { 4 });
        let is_edits = layout <= OLDEST_LAYOUT
            || name.contains("edits")
            || (first_opcode == Some(&START_LOG_SEGMENT) && !name.contains("fsimage"));
        Some(if is_edits { Self::Edits } else { Self::Image })
    }
}

/// The first txid in a segment's name, and the last if it is finished.
pub fn parse_name(name: &str) -> Option<(u64, Option<u64>)> {
    let txid = |digits: &str| digits.parse::<i64>().ok().and_then(|txid| u64::try_from(txid).ok());
    let txids = name.strip_prefix("edits_")?;
    match txids.strip_prefix("inprogress_") {
        Some(first) => Some((txid(first)?, None)),
        None => txids.split_once('-').and_then(|(a, b)| Some((txid(a)?, Some(txid(b)?)))),
    }
}

/// -1 is what the padding of a file with no header reads as.
fn layout(start: &[u8]) -> Result<i32, Malformed> {
    match Reader::new(start).int()? {
        layout @ -127..=-2 => Ok(layout),
        _ => Err(Malformed::Absent("HDFS edit log header")),
    }
}

/// The framing of `edits_*`.
pub struct Edits;

impl Framing for Edits {
    const HEADER: usize = 8;
    const PREFIX: usize = 17;

    fn version(bytes: &[u8]) -> Result<i32, Malformed> {
        match layout(bytes)? {
            ..=OLDEST_LAYOUT if Reader::new(&bytes[4..]).int()? != 0 => {
                Err(Malformed::Invalid("the header has layout flags, which no release defines"))
            }
            layout => Ok(layout),
        }
    }

    fn is_supported(layout: i32) -> bool {
        layout <= OLDEST_LAYOUT
    }

    #[inline]
    fn peek(bytes: &[u8]) -> Option<(usize, u64)> {
        let mut reader = Reader::new(bytes.get(1..Self::PREFIX)?);
        // The length counts itself, the txid and the body.
        let len = usize::try_from(reader.int().ok()?).ok()? + 5;
        let txid = u64::try_from(reader.long().ok()?).ok()?;
        (Self::PREFIX..MAX_RECORD).contains(&len).then_some((len, txid))
    }

    #[inline]
    fn is_intact(record: &[u8]) -> bool {
        (record.split_last_chunk())
            .is_some_and(|(covered, crc)| crc32fast::hash(covered) == u32::from_be_bytes(*crc))
    }

    #[inline]
    fn is_padding(byte: u8) -> bool {
        matches!(byte, 0 | 0xff)
    }

    #[inline]
    fn follows(before: u64, next: u64) -> bool {
        next == before + 1
    }
}

/// One operation.
#[derive(Clone, Copy, Debug)]
pub struct Edit<'a> {
    /// Its number.
    pub txid: u64,
    /// The length of its whole record.
    pub size: usize,
    opcode: u8,
    layout: i32,
    body: &'a [u8],
}

impl<'a> Edit<'a> {
    /// Takes a whole record from a file of this `layout`.
    #[inline]
    pub fn decode(record: &'a [u8], layout: i32) -> Result<Self, Malformed> {
        let (size, txid) = Edits::peek(record).ok_or(Malformed::Truncated)?;
        let body = record.get(13..size - 4).ok_or(Malformed::Truncated)?;
        Ok(Self { txid, opcode: record[0], size, layout, body })
    }

    /// Its name, as `oev` gives it.
    pub fn name(&self) -> &'static str {
        ops::lookup(self.opcode).0
    }

    /// Whether it is one of the operations on the namespace, whose fields are decoded.
    pub fn has_fields(&self) -> bool {
        !ops::lookup(self.opcode).1.is_empty()
    }

    /// When it happened, if it says. This decodes every field.
    #[inline]
    pub fn time(&self) -> Result<Option<u64>, Malformed> {
        let mut time = None;
        self.fields(|field| {
            if let Field::Value(_, Value::When(millis)) = field {
                time = u64::try_from(millis).ok();
            }
        })?;
        Ok(time)
    }

    /// Reports its fields, under `oev`'s names in lower case.
    #[inline]
    pub fn fields(&self, report: impl FnMut(Field<'_>)) -> Result<(), Malformed> {
        body::decode(ops::lookup(self.opcode).1, self.body, self.layout, report)
    }
}

/// The names of all the operations.
pub fn op_names() -> impl Iterator<Item = &'static str> {
    ops::OPS.iter().map(|(name, _)| *name)
}
