//! `treering dump`

mod line;
mod tree;

use std::io::{self, BufWriter, Write};

use treering_format::tree::CONTENTS;
use treering_log::disk::Directory;
use treering_log::{LogId, Record, Scanned, Scanner};
use treering_store::Dirs;
use treering_store::snapshot::Snapshot;
use treering_store::tree::with_zxids;

use crate::error::{Error, Result};
use crate::target::{Target, TargetArgs};
use line::{Format, Printer, Value};

/// Print a log's transactions, or a snapshot's nodes. It is safe beside a running server
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// JSON is one object a line
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(args: &Args) -> Result {
    let mut out = BufWriter::with_capacity(1 << 16, io::stdout().lock());
    let mut printer = Printer::new(args.format, &mut out);
    let dumped = match args.target.recognise()? {
        Target::Store(Dirs { log, .. }) | Target::Log(log) => dump_directory(&log, &mut printer)
            .map_err(|error| match error {
                Error::Store(error) => with_zxids(error, &log).into(),
                other => other,
            }),
        Target::Segment(file) => dump_log(Scanner::open_file(file)?, &mut printer),
        Target::Snapshot(file) => dump_snapshot(&Snapshot::open_file(file)?, &mut printer),
    };
    let flushed = out.flush();
    dumped.and(flushed.map_err(Into::into))
}

fn dump_directory(dir: &Directory, printer: &mut Printer<impl Write>) -> Result {
    match (Scanner::open(dir), Scanner::segments(dir)?.first()) {
        // What comes before the damage is still worth seeing.
        (Err(error), Some(&oldest)) => {
            dump_log(Scanner::open_at(dir, oldest)?, printer).and(Err(error.into()))
        }
        (opened, _) => dump_log(opened?, printer),
    }
}

fn dump_log(mut scanner: Scanner, printer: &mut Printer<impl Write>) -> Result {
    let is_tree = scanner.identity().contents == CONTENTS;
    let mut printed = 0;
    while let Some(Scanned { record, ordinal, index, withdrawn }) = scanner.next_record()? {
        // A writer that restarts beside us moves the last records into its new segment.
        if ordinal < printed {
            continue;
        }
        printed = ordinal + 1;
        let log_id =
            |id: LogId| [("index", Value::Number(id.index)), ("term", Value::Number(id.term))];
        match record {
            Record::Entry { kind: 0, data, .. } if is_tree && !withdrawn => {
                if let Err(cause) = tree::dump_entry(index, data, printer)? {
                    return Err(scanner
                        .damage_in_batch(cause)
                        .affecting(Some(index), Some(index))
                        .into());
                }
            }
            Record::Entry { term, kind, data } => {
                let op = if withdrawn { "withdrawnEntry" } else { "entry" };
                let contents =
                    [("kind", Value::Number(kind.into())), ("data", Value::Bytes(Some(data)))];
                printer.line(&[], op, &[log_id(LogId { term, index }), contents].concat())?;
            }
            Record::Purge(id) => printer.line(&[], "purge", &log_id(id))?,
            Record::TruncateAfter(id) => printer.line(&[], "truncateAfter", &log_id(id))?,
            Record::Commit(id) => printer.line(&[], "commit", &log_id(id))?,
            Record::Vote(vote) => {
                let candidate = format!("{:#x}", vote.candidate);
                let (term, candidate) =
                    (Value::Number(vote.term), Value::Text(candidate.as_bytes()));
                printer.line(
                    &[],
                    "vote",
                    &[
                        ("term", term),
                        ("candidate", candidate),
                        ("granted", Value::Flag(vote.granted)),
                    ],
                )?;
            }
        }
    }
    Ok(scanner.check_reaches_back()?)
}

fn dump_snapshot(snapshot: &Snapshot, printer: &mut Printer<impl Write>) -> Result {
    if snapshot.identity().contents == CONTENTS {
        return Ok(tree::dump_tree(&snapshot.load()?, printer)?);
    }
    snapshot.verify()?;
    for slice in &snapshot.manifest().slices {
        let (from, applied) = (Value::Bytes(Some(&slice.from)), Value::Number(slice.applied));
        let bytes = Value::Number(slice.chunk.stored_len.max(slice.chunk.raw_len).into());
        printer.line(&[], "slice", &[("from", from), ("applied", applied), ("bytes", bytes)])?;
    }
    Ok(())
}
