//! What sets the edit logs of HDFS apart.

use std::path::Path;

use treering_format::Malformed;
use treering_format::foreign::hdfs::{Edit, Edits};

use super::foreign::Dialect;
use super::{Error, Step, Unit};

pub(super) struct Hdfs;

impl Dialect for Hdfs {
    type Framing = Edits;
    const UNIT: Unit = Unit::Txid;

    fn unsupported(file: &Path, layout: i32) -> Error {
        Error::OldLayout { file: file.into(), layout }
    }

    fn excuses_gap_before(&self, _: u64) -> bool {
        false
    }

    #[inline]
    fn report<E>(
        record: &[u8],
        layout: i32,
        decodes: bool,
        visit: &mut impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<Result<Option<u64>, Malformed>, E> {
        if !decodes {
            return Ok(Ok(None));
        }
        // Decoding it here first means that no visitor meets an error halfway through a line.
        match Edit::decode(record, layout).and_then(|edit| Ok((edit, edit.time()?))) {
            Ok((edit, time)) => visit(Step::Edit(edit, time)).map(|()| Ok(time)),
            Err(cause) => Ok(Err(cause)),
        }
    }
}
