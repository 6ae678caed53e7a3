//! `treering merge`

use std::path::{Path, PathBuf};

use serde_json::json;
use treering_format::tree::CONTENTS;
use treering_log::Error as LogError;
use treering_store::offline::{Error as OfflineError, Kind, Point, Restored, Source, backup};
use treering_store::tree::{Tree, with_zxids};
use treering_store::{Error as StoreError, Merged};

use crate::error::{Error, Result};
use crate::input::{Common, Until, quote};
use crate::output::{self, Rows, count, file, progress};

/// Fold a stopped server's log into a new snapshot, or restore a point in time to a new directory
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering merge data                                           So that the next start is quick
  treering merge data --until-zxid 0x2a --out restored          Undo all that came after
  treering merge data --until-time '2027-01-02 08:40' --out restored

A restore is a new history: every session and lease is ended, and no zxid is used twice.

Exit status: 0 success, 1 the data is damaged, 2 could not run.")]
pub struct Args {
    /// The data directory. With --out, a backup, ZooKeeper's or a snapshot will do too
    dir: PathBuf,
    #[command(flatten)]
    until: Until,
    /// Restore to this new directory, and leave the old one as it is. That may be in use
    #[arg(long, value_name = "NEW_DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: &Args) -> Result {
    let (parts, point) = (backup::parts(&args.dir, &args.common.options())?, args.until.point());
    let located = backup::locate(&parts, point)?;
    let (dir, point) = located.map_or((&args.dir, point), |(part, point)| (&part.path, point));
    let source = args.common.open(dir)?;
    match (&args.out, &source.kind) {
        (Some(out), _) => restore(args, &source, point, out),
        _ if args.until.point() != Point::End => Err(Error::Usage(
            "going back in time needs --out NEW_DIR, so that nothing is lost".into(),
        )),
        (None, Kind::Store(_)) => merge(args, &source),
        (None, _) => Err(source.is_not("a treering data directory, or --out").into()),
    }
}

fn merge(args: &Args, source: &Source) -> Result {
    let options = args.common.options();
    progress::show("merging", source.log_bytes());
    let Merged { rebuilt, snapshot } =
        treering_store::merge::<Tree>(&args.dir, &options).map_err(|error| match error {
            StoreError::Log(LogError::OtherContents { found, expected: CONTENTS, .. }) => {
                Error::from(OfflineError::NotATree(args.dir.clone(), found))
            }
            other => with_zxids(other, &options.dirs(&args.dir).log).into(),
        })?;
    let (nodes, zxid, merged) =
        (rebuilt.machine.node_count(), rebuilt.machine.zxid(), rebuilt.transactions);
    let name = snapshot.display();
    let text = match merged {
        0 => format!("nothing to merge: {name} has all {nodes} nodes, at zxid {zxid:#x}\n"),
        _ => format!(
            "merged {} into {name}: {nodes} nodes at zxid {zxid:#x}\n",
            count(merged, "transaction")
        ),
    };
    let json =
        json!({"snapshot": file(&snapshot), "transactions": merged, "nodes": nodes, "zxid": zxid});
    output::abandon(rebuilt);
    Ok(args.common.format.print(&text, &json)?)
}

fn restore(args: &Args, source: &Source, point: Point, out: &Path) -> Result {
    let Restored { state, until, sessions, ephemerals, leases } = source.restore(point, out)?;
    output::warn_about(&state);
    let mut rows = Rows::default();
    let time = state.time.map_or(String::new(), |time| format!(" of {}", output::time(time)));
    let asked =
        args.until.until_time.map(|time| format!(", the last until {}", output::time(time)));
    rows.add(
        "restored",
        format_args!("through zxid {until:#x}{time}{}", asked.unwrap_or_default()),
    );
    rows.add(
        "ended",
        format_args!(
            "{}, with {}",
            count(sessions, "session"),
            count(ephemerals, "ephemeral node")
        ),
    );
    if leases > 0 {
        rows.add("released", count(leases, "lease"));
    }
    rows.add("wrote", format_args!("{}: {}", out.display(), output::describe(&state)));
    rows.add("next", format_args!("treering serve --data-dir {}", quote(out)));
    let json = json!({
        "out": file(out), "untilZxid": until, "untilTime": state.time,
        "endedSessions": sessions, "removedEphemerals": ephemerals, "releasedLeases": leases,
    });
    args.common.format.print(&rows.0, &output::state_json(&state, json))?;
    output::abandon(state);
    Ok(())
}
