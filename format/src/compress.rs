//! zstd, where it pays.

use crate::Malformed;

/// Packs and unpacks chunks, keeping zstd's contexts and one buffer between them.
#[derive(Default)]
pub struct Zstd {
    compressor: Option<zstd::bulk::Compressor<'static>>,
    decompressor: Option<zstd::bulk::Decompressor<'static>>,
    buffer: Vec<u8>,
}

impl Zstd {
    const LEVEL: i32 = 1;
    const SAMPLE: usize = 16 << 10;

    /// The bytes to store, and the length to unpack them to. If zstd would not save two fifths, they
    /// are `raw` itself and that length is 0.
    pub fn pack<'a>(&'a mut self, raw: &'a [u8]) -> (&'a [u8], u32) {
        // Trying a sample first keeps ciphertext and the like nearly free.
        let sample = raw.get(raw.len() / 2..).and_then(|half| half.get(..Self::SAMPLE));
        let pays = sample.is_none_or(|sample| self.shrinks(sample)) && self.shrinks(raw);
        if pays { (&self.buffer, raw.len() as u32) } else { (raw, 0) }
    }

    fn shrinks(&mut self, raw: &[u8]) -> bool {
        let compressor = self.compressor.get_or_insert_with(|| {
            zstd::bulk::Compressor::new(Self::LEVEL).expect("the level is valid")
        });
        self.buffer.clear();
        self.buffer.reserve(zstd::zstd_safe::compress_bound(raw.len()));
        let packed = compressor.compress_to_buffer(raw, &mut self.buffer);
        packed.is_ok_and(|len| len < raw.len() / 5 * 3)
    }

    /// Expands a frame to exactly `raw_len` bytes, which the caller has checked against its limit.
    /// The sizes that the frame claims for itself allocate nothing.
    pub fn unpack(&mut self, packed: &[u8], raw_len: usize) -> Result<&[u8], Malformed> {
        self.buffer.clear();
        self.buffer.reserve(raw_len);
        match self
            .decompressor
            .get_or_insert_default()
            .decompress_to_buffer(packed, &mut self.buffer)
        {
            Ok(len) if len == raw_len => Ok(&self.buffer),
            _ => Err(Malformed::Invalid("a zstd frame does not expand to its stated length")),
        }
    }

    /// What the last successful [`unpack`](Self::unpack) returned.
    pub fn unpacked(&self) -> &[u8] {
        &self.buffer
    }
}
