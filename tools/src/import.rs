//! `treering import`

use std::path::PathBuf;

use serde_json::json;
use treering_store::offline::Source;

use crate::error::Result;
use crate::input::{Common, quote};
use crate::output::{self, Rows, count, file};

/// Make a new data directory from ZooKeeper's, which is left as it is
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering import /var/lib/zookeeper --out data
  treering import /var/lib/zookeeper --data-log-dir /fast/zookeeper --out data

Stop ZooKeeper first. Its clients can then resume their sessions on treering.

Exit status: 0 success, 1 the data is damaged, 2 could not run.")]
pub struct Args {
    /// ZooKeeper's dataDir, or one snapshot
    zookeeper_dir: PathBuf,
    /// The new data directory
    #[arg(long, value_name = "NEW_DIR")]
    out: PathBuf,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: &Args) -> Result {
    let source = args
        .common
        .open_by(|dir, options| Source::open_zookeeper(dir, options), &args.zookeeper_dir)?;
    let state = source.import(&args.out)?;
    output::warn_about(&state);
    let mut rows = Rows::default();
    let snapshot = state.snapshot.as_deref().map_or("no snapshot".into(), file);
    rows.add("read", format_args!("{snapshot} and {}", count(state.replayed, "transaction")));
    rows.add("imported", format_args!("{} into {}", output::describe(&state), args.out.display()));
    rows.add("next", format_args!("treering serve --data-dir {}", quote(&args.out)));
    args.common
        .format
        .print(&rows.0, &output::state_json(&state, json!({"out": file(&args.out)})))?;
    output::abandon(state);
    Ok(())
}
