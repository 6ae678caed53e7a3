//! `treering backup`

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use indicatif::HumanBytes;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};
use treering_service::{BackedUp, Keep, Place};
use treering_store::offline::backup::{self, Moment, Part};

use crate::error::{Error, Result};
use crate::input::quote;
use crate::output::{self, Format, Rows, count, file};
use crate::standby::Access;

/// Copy a running server to a directory from which any recent point in time can be restored
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering backup --from data --out backup                      Fetch what is new, and exit
  treering backup --from https://oak:8080 --token-file oak-token --out backup --follow
  treering restore backup --until-time '10 minutes ago' --out restored

Exit status: 0 success, 1 the source is damaged or writes may be missing, 2 could not run.")]
pub struct Args {
    /// The admin port or the data directory of a server, a standby or a cluster member
    #[arg(long, value_name = "URL|DIR")]
    from: Place,
    /// The backup: a new directory, or the one of an earlier run
    #[arg(long, value_name = "DIR", visible_alias = "to")]
    out: PathBuf,
    #[command(flatten)]
    access: Access,
    /// Go on until SIGTERM or Ctrl-C, and wait for the server whenever it is away
    #[arg(long)]
    pub follow: bool,
    /// How far back every point stays restorable, such as 36h, 30d or forever [default: as last time, or 7d]
    #[arg(long, value_name = "AGE", value_parser = keep, alias = "retention")]
    keep: Option<Keep>,
    /// How to print the result
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,
}

fn keep(text: &str) -> Result<Keep, String> {
    let text = text.trim().to_ascii_lowercase();
    if text.ends_with('m') {
        return Err("m could be minutes or months; write min, or give days".into());
    }
    let length = text.parse::<Span>().ok();
    let length = length.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    match length.filter(SignedDuration::is_positive) {
        Some(length) => Ok(Keep(Some(length.unsigned_abs()))),
        None if text == "forever" => Ok(Keep(None)),
        None => Err("give a number with a unit up to weeks, such as 36h or 30d, or forever".into()),
    }
}

pub fn run(Args { from, out, access, follow, keep, format }: Args) -> Result {
    let config = access.for_copy(&from, out.clone())?;
    let is_stopped = follow.then(flag_for_signals).transpose().map_err(Error::Signals)?;
    let added = treering_service::back_up(&from, &config, keep, is_stopped.as_deref())
        .map_err(|cause| Error::Backup { from: from.to_string(), cause: cause.into() })?;
    summarise(&out, &added, &backup::parts(&out, &config.store)?, format)?;
    match added.left_out {
        Some(_) => Err(Error::Unhealthy(
            "the member's last entries may have been acknowledged; back up a member that is in the quorum",
        )),
        None => Ok(()),
    }
}

/// The first signal sets it. A second does not wait: ending at any moment leaves a sound backup.
fn flag_for_signals() -> std::io::Result<Arc<AtomicBool>> {
    let flag = Arc::<AtomicBool>::default();
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register_conditional_shutdown(signal, 0, flag.clone())?;
        signal_hook::flag::register(signal, flag.clone())?;
    }
    Ok(flag)
}

fn summarise(out: &Path, added: &BackedUp, parts: &[Part], format: Format) -> Result {
    let (BackedUp { transactions, snapshots, bytes, left_out }, mut rows) =
        (added, Rows::default());
    let what = [count(*transactions, "transaction"), count(*snapshots, "snapshot")].join(" and ");
    rows.add("copied", format_args!("{what}, {}", HumanBytes(*bytes)));
    let held = parts.iter().map(Part::bytes).sum::<Result<u64, _>>()?;
    let described =
        parts.iter().enumerate().map(|(place, part)| describe(part, place > 0, &mut rows));
    let described: Vec<_> = described.collect();
    let left_out = left_out.clone().map(|entries| entries.into_inner());
    if let Some((first, last)) = left_out {
        rows.add(
            "left out",
            format_args!("entries {first} to {last}, which are not known to be committed"),
        );
    }
    rows.add("holds", format_args!("{} in {}", HumanBytes(held), out.display()));
    if !parts.is_empty() {
        let command = format!("treering restore {} [--until-time T] --out NEW_DIR", quote(out));
        rows.add("restore", command);
    }
    let json = json!({
        "out": file(out), "bytes": held, "parts": described, "leftOutEntries": left_out,
        "copiedTransactions": transactions, "copiedSnapshots": snapshots, "copiedBytes": bytes,
    });
    Ok(format.print(&rows.0, &json)?)
}

/// Adds the rows of a part, and returns the same as JSON.
fn describe(part: &Part, has_predecessor: bool, rows: &mut Rows) -> Value {
    let gap = part.beginning().ok().and_then(|(_, after)| after).filter(|_| has_predecessor);
    gap.inspect(|cause| rows.add("gap", cause));
    let span = part.first().ok().zip(part.last().ok());
    let show = |moment: Moment| format!("{} (zxid {:#x})", output::time(moment.time), moment.zxid);
    match span {
        Some((first, last)) => {
            rows.add("covers", format_args!("{} to {}", show(first), show(last)))
        }
        None => rows.add("DAMAGED", part.path.display()),
    }
    let (first, last) = span.unzip();
    let moment = |moment: Moment| json!({"zxid": moment.zxid, "time": moment.time});
    json!({
        "path": file(&part.path), "first": first.map(moment), "last": last.map(moment),
        "gapBefore": gap.map(|cause| cause.to_string()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_age_may_be_typed_loosely_but_needs_its_unit() {
        let week = Ok(Keep::USUAL);
        for text in ["7d", " 7 Days ", "1w", "168h", "P7D"] {
            assert_eq!(keep(text), week, "{text}");
        }
        assert_eq!(keep("Forever"), Ok(Keep(None)));
        assert!(["", "7", "0d", "-7d", "1 month", "6M"].map(keep).iter().all(Result::is_err));
    }
}
