//! The stream of snappy-java, which is not Snappy's own frame format: a header, and then raw
//! blocks, each after its length.

use crate::Malformed;
use crate::foreign::MAX_RECORD;

/// What the stream starts with. Two 32-bit versions follow.
pub const MAGIC: &[u8] = b"\x82SNAPPY\0";
/// The length of the header.
pub const HEADER: usize = 16;

const BAD_BLOCK: Malformed = Malformed::Invalid("a Snappy block does not expand");

/// Expands the block that `bytes` starts with into `out`, and returns how many bytes it took.
pub fn expand_block(bytes: &[u8], out: &mut Vec<u8>) -> Result<usize, Malformed> {
    let (len, rest) = bytes.split_first_chunk().ok_or(Malformed::Truncated)?;
    let block = rest.get(..u32::from_be_bytes(*len) as usize).ok_or(Malformed::Truncated)?;
    let raw_len = snap::raw::decompress_len(block).ok().filter(|&len| len <= MAX_RECORD);
    out.resize(raw_len.ok_or(BAD_BLOCK)?, 0);
    snap::raw::Decoder::new().decompress(block, out).map_err(|_| BAD_BLOCK)?;
    Ok(len.len() + block.len())
}
