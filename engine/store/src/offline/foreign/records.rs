//! The records of one foreign log file, and the judgement of where it ends.
//!
//! These formats do not say how far they were synced. Where no whole record stands:
//!
//! | what is found from there on | meaning |
//! |---|---|
//! | only padding | the end |
//! | a whole record with a later number | damage |
//! | a record that is all there, but has a wrong checksum or length | damage |
//! | the start of a record, and then only padding | a torn tail |

use std::io;
use std::marker::PhantomData;

use treering_format::Malformed;
use treering_format::foreign::Framing;
use treering_log::disk::Handle;

use super::{Sequential, Window};

/// A search past damage takes no record whose number is further ahead than this.
const MAX_LEAP: u64 = 1 << 40;
const PADDING_STRIDE: usize = 512;

pub(super) struct Records<F> {
    window: Window<Sequential>,
    /// The number of the last record, or a guess at the one before the first.
    last: Option<u64>,
    framing: PhantomData<F>,
}

pub(super) enum Ending {
    /// The file has been written to since; there is a record after all.
    NotYet,
    Clean,
    Torn,
    /// Reading goes on at the record `next`, if there is one.
    Damaged {
        cause: Malformed,
        next: Option<u64>,
    },
}

impl<F: Framing> Records<F> {
    pub fn new(file: Handle, last: Option<u64>) -> Self {
        Self { window: Window::new(Sequential(file, 0)), last, framing: PhantomData }
    }

    /// Reads the header, and gives its version. `None` means that it has not been written yet.
    pub fn header(&mut self) -> io::Result<Result<Option<i32>, Malformed>> {
        self.window.seek(0);
        let bytes = self.window.peek(F::HEADER)?;
        Ok(match (F::version(bytes), bytes.len() < F::HEADER) {
            (_, true) => Ok(None),
            (Ok(version), _) => {
                self.window.take(F::HEADER);
                Ok(Some(version))
            }
            (Err(cause), _) if self.skip_padding()? => Err(cause),
            _ => Ok(None),
        })
    }

    pub fn offset(&self) -> u64 {
        self.window.offset()
    }

    /// The next record's number and bytes, if a whole one stands here.
    #[inline]
    pub fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        let Some((len, number)) = self.whole_record(|_| true)? else { return Ok(None) };
        self.last = Some(number);
        Ok(Some((number, self.window.take(len))))
    }

    /// Has the next read come from the file.
    pub fn forget(&mut self) {
        self.window.seek(self.offset());
    }

    /// Judges a place where [`next`](Self::next) found no record.
    pub fn ending(&mut self) -> io::Result<Ending> {
        let (start, last) = (self.offset(), self.last);
        let is_later =
            |number: u64| last.is_none_or(|last| number.wrapping_sub(last + 1) < MAX_LEAP);
        let (mut written_to, mut next) = (start, None);
        while next.is_none() && self.skip_padding()? {
            // A record may start with bytes that look like padding.
            let byte = self.offset();
            let earliest = byte.saturating_sub(F::PREFIX as u64).max(written_to);
            if earliest < byte {
                self.window.back_to(earliest);
            }
            while next.is_none() && self.offset() <= byte && !self.window.peek(1)?.is_empty() {
                next = self.whole_record(is_later)?.map(|(_, number)| (self.offset(), number));
                self.window.take(1);
            }
            written_to = byte + 1;
        }

        self.window.seek(start);
        if self.whole_record(|_| true)?.is_some() {
            return Ok(Ending::NotYet);
        }
        let written = (written_to - start) as usize;
        let claimed = F::peek(self.window.peek(F::PREFIX)?).map(|(len, _)| len);
        let bad_length = Malformed::Invalid("a record's length is wrong");
        let cause = match claimed {
            _ if written == 0 => return Ok(Ending::Clean),
            None if next.is_none() && written < F::PREFIX => return Ok(Ending::Torn),
            None => Malformed::Absent("record"),
            Some(len) if len <= written || next.is_some() => Malformed::Checksum,
            Some(_) => match self.window.peek(written)?.get(..written).is_some_and(F::is_intact) {
                true => bad_length,
                false => return Ok(Ending::Torn),
            },
        };
        self.window.seek(next.map_or(written_to, |(offset, _)| offset));
        Ok(Ending::Damaged { cause, next: next.map(|(_, number)| number) })
    }

    /// The length and the number of the record that stands here, if it is whole and `wanted`.
    #[inline]
    fn whole_record(&mut self, wanted: impl Fn(u64) -> bool) -> io::Result<Option<(usize, u64)>> {
        let found = F::peek(self.window.peek(F::PREFIX)?).filter(|&(_, number)| wanted(number));
        let Some((len, _)) = found else { return Ok(None) };
        let is_intact = self.window.peek(len)?.get(..len).is_some_and(F::is_intact);
        Ok(found.filter(|_| is_intact))
    }

    /// Moves to the next byte that is not padding, and says whether there is one.
    fn skip_padding(&mut self) -> io::Result<bool> {
        let is_blank =
            |bytes: &&[u8]| bytes.iter().fold(true, |all, &byte| all & F::is_padding(byte));
        loop {
            let bytes = self.window.peek(1)?;
            let strides = match bytes.first() {
                None => return Ok(false),
                Some(&byte) if !F::is_padding(byte) => return Ok(true),
                Some(_) => bytes.chunks_exact(PADDING_STRIDE).take_while(is_blank).count(),
            };
            let rest = &bytes[strides * PADDING_STRIDE..];
            let blank = rest.iter().take_while(|&&byte| F::is_padding(byte)).count();
            self.window.take(strides * PADDING_STRIDE + blank);
        }
    }
}
