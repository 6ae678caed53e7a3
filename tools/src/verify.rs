//! `treering verify`

use std::path::{Path, PathBuf};

use serde_json::json;
use treering_store::offline::{Depth, Remedy, Report, Source, Span, Unit, backup};

use crate::error::{Error, Result};
use crate::input::Common;
use crate::output::{Rows, count, file, findings};

/// Check a log and its snapshots, changing nothing. It is safe beside a running server
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering verify data
  treering verify /var/lib/zookeeper --data-log-dir /fast/zookeeper
  treering verify backup --checksums-only --format json

Exit status: 0 sound (a torn tail is sound), 1 damaged, 2 could not run.")]
pub struct Args {
    /// A directory, a log file or a snapshot of treering or ZooKeeper, a backup, or HDFS edit logs
    path: PathBuf,
    /// Check only checksums, gaps and overlaps, which needs no memory for a tree
    #[arg(long, alias = "quick")]
    checksums_only: bool,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: &Args) -> Result {
    let parts = backup::parts(&args.path, &args.common.options())?;
    let outcomes: Vec<_> = parts.iter().map(|part| verify(args, &part.path)).collect();
    outcomes.into_iter().reduce(Result::and).unwrap_or_else(|| verify(args, &args.path))
}

fn verify(args: &Args, path: &Path) -> Result {
    let source = args.common.open(path)?;
    let report =
        source.examine(if args.checksums_only { Depth::Checksums } else { Depth::Full })?;
    let next = (!report.faults.is_empty()).then(|| advice(args, &source, &report));

    let mut rows = Rows::default();
    describe_files(&report, source.unit(), &mut rows);
    findings::damage(&report, &mut rows);
    match &next {
        Some((command, why)) => rows.add("next", format_args!("{command}    # {why}")),
        None => rows.add("sound", path.display()),
    }
    let next = next.map(|(command, _)| command);
    let json = json!({"path": file(path), "compared": report.compared, "next": next});
    args.common.format.print(&rows.0, &findings::json(&report, source.unit(), json))?;
    if report.faults.is_empty() { Ok(()) } else { Err(Error::Unsound(path.into())) }
}

fn describe_files(report: &Report, unit: Unit, rows: &mut Rows) {
    let files = &report.log.files;
    let total: u64 = files.iter().map(|file| file.count).sum();
    let (first, last) = (files.iter().find_map(|file| file.span), report.log.newest());
    let span = Span {
        unit,
        first: first.map(|(first, _)| first.number),
        last: last.map(|last| last.number),
    };
    let holds = match report.log.identity {
        _ if total == 0 => "no transactions".into(),
        Some(identity) if identity.contents != treering_format::tree::CONTENTS => {
            format!("{total} entries of {}", identity.contents)
        }
        _ => format!("{}, {span}", count(total, "transaction")),
    };
    if !files.is_empty() {
        rows.add("log", format_args!("{} with {holds}", count(files.len(), "file")));
    }
    for (file, offset) in files.iter().filter_map(|file| Some((file.path.display(), file.torn_at?)))
    {
        rows.add(
            "tail",
            format_args!("{file}, byte {offset}: a write that never finished, which is no loss"),
        );
    }
    if let Some(end) =
        report.log.end.filter(|_| report.log.identity.is_some_and(|log| log.replicated))
        && end.committed.index < end.last.index
    {
        let (first, last) = (end.committed.index + 1, end.last.index);
        rows.add("tail", format_args!("entries {first} to {last} are not known to be committed"));
    }
    for snapshot in report.snapshots.iter().filter(|snapshot| snapshot.is_sound) {
        let zxid = snapshot.zxid.map_or(String::new(), |zxid| format!(", at zxid {zxid:#x}"));
        rows.add("snapshot", format_args!("{}{zxid}", snapshot.path.display()));
    }
    if report.compared > 0 {
        let compared = count(report.compared, "snapshot");
        rows.add("compared", format_args!("{compared} with the one before and the log between"));
    }
}

/// The command to run next, and what for.
fn advice(args: &Args, source: &Source, report: &Report) -> (String, &'static str) {
    let command = |name, more: &str| args.common.command_line(name, &source.path) + more;

    match report.remedy() {
        _ if source.is_data_directory() && args.checksums_only => {
            (command("verify", ""), "to see what can be recovered")
        }
        Remedy::Hopeless if source.is_snapshot() => {
            ("treering verify DATA_DIR".into(), "to see whether the other files do without it")
        }
        Remedy::Hopeless => {
            (command("dump", " --keep-going"), "shows what is left; restore the rest from a backup")
        }
        _ => (command("repair", ""), "shows its plan, and changes nothing"),
    }
}
