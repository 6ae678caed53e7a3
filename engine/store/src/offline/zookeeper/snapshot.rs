//! Reads ZooKeeper's snapshots: plain, gzip or Snappy.

use std::io::{self, ErrorKind, Read};

use flate2::read::MultiGzDecoder;
use treering_format::Malformed;
use treering_format::foreign::MAX_RECORD;
use treering_format::foreign::zookeeper::snappy;
use treering_format::foreign::zookeeper::snapshot::{Decoder, Item};
use treering_log::Error as LogError;
use treering_log::disk::Handle;

use crate::offline::foreign::{Sequential, Window};
use crate::offline::{Error, Fault, Result};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Reports each item of a snapshot. Only the last shows that all of them were sound.
///
/// In a compressed file, the offset of a fault counts the bytes after expansion.
pub(super) fn read(
    file: &Handle,
    mut visit: impl FnMut(Item<'_>) -> Result<(), Malformed>,
) -> Result<()> {
    let (mut window, mut decoder) = (Window::new(expand(file)?), Decoder::default());
    let mut wanted = Decoder::LOOK_AHEAD;
    loop {
        let offset = window.offset();
        let damage = |cause| Error::from(Fault::new(&file.path, Some(offset), cause));
        let bytes = window.peek(wanted).map_err(|error| match error.raw_os_error() {
            Some(_) => LogError::io("read", &file.path)(error).into(),
            None => damage(Malformed::Invalid("the compressed stream is damaged or cut short")),
        })?;
        match decoder.next(bytes) {
            Ok((item @ Item::Trailer(_), _)) => return visit(item).map_err(damage),
            Ok((item, len)) => {
                visit(item).map_err(damage)?;
                window.take(len);
                wanted = Decoder::LOOK_AHEAD;
            }
            Err(Malformed::Truncated) if (wanted..MAX_RECORD).contains(&bytes.len()) => {
                wanted = bytes.len() + 1;
            }
            Err(cause) => return Err(damage(cause)),
        }
    }
}

/// Whether a file starts with `start`, once any compression has been undone.
pub(in crate::offline) fn expands_to<const N: usize>(file: &Handle, start: &[u8; N]) -> bool {
    let mut found = [0; N];
    expand(file).is_ok_and(|mut stream| stream.read_exact(&mut found).is_ok()) && found == *start
}

fn expand(file: &Handle) -> Result<Box<dyn Read>> {
    let mut start = [0; snappy::HEADER];
    file.read(&mut start, 0)?;
    let from = |offset| Sequential(file.clone(), offset);
    Ok(if start.starts_with(GZIP_MAGIC) {
        Box::new(MultiGzDecoder::new(from(0)))
    } else if start.starts_with(snappy::MAGIC) {
        let packed = Window::new(from(snappy::HEADER as u64));
        Box::new(Snappy { packed, block: io::Cursor::default() })
    } else {
        Box::new(from(0))
    })
}

struct Snappy {
    packed: Window<Sequential>,
    block: io::Cursor<Vec<u8>>,
}

impl Read for Snappy {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut wanted = 1;
        while self.block.position() == self.block.get_ref().len() as u64 {
            let bytes = self.packed.peek(wanted)?;
            match snappy::expand_block(bytes, self.block.get_mut()) {
                _ if bytes.is_empty() => break,
                Ok(len) => {
                    self.packed.take(len);
                    self.block.set_position(0);
                    wanted = 1;
                }
                Err(Malformed::Truncated) if (wanted..MAX_RECORD).contains(&bytes.len()) => {
                    wanted = bytes.len() + 1;
                }
                Err(cause) => return Err(io::Error::new(ErrorKind::InvalidData, cause)),
            }
        }
        self.block.read(buffer)
    }
}
