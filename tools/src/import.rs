//! `treering import`

use std::path::PathBuf;

use serde_json::json;
use treering_store::offline::Source;

use crate::error::{Error, Result};
use crate::input::{Common, quote};
use crate::output::{self, Format, Rows, count, file};

/// Make a new data directory from ZooKeeper's, which is left as it is
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering import /var/lib/zookeeper --out data
  treering import /var/lib/zookeeper --data-log-dir /fast/zookeeper --out data
  treering import zk1 zk2 zk3 --out seed        The newest of an ensemble, for every member

Stop ZooKeeper first. Its clients can then resume their sessions on treering.

Exit status: 0 success, 1 the data is damaged, 2 could not run.")]
pub struct Args {
    /// ZooKeeper's dataDir or one snapshot, or the dataDir of each member of an ensemble
    #[arg(required = true)]
    zookeeper_dir: Vec<PathBuf>,
    /// The new data directory
    #[arg(long, value_name = "NEW_DIR")]
    out: PathBuf,
    /// ZooKeeper's dataLogDir, if it has one. Give one for each dataDir, in the same order
    #[arg(long, value_name = "DIR")]
    data_log_dir: Vec<PathBuf>,
    /// How to print the result
    #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
    format: Format,
}

pub fn run(args: &Args) -> Result {
    if ![0, args.zookeeper_dir.len()].contains(&args.data_log_dir.len()) {
        return Err(Error::Usage(
            "give --data-log-dir once for each directory, or not at all".into(),
        ));
    }
    let open = |(place, dir): (usize, &PathBuf)| {
        let common =
            Common { data_log_dir: args.data_log_dir.get(place).cloned(), format: args.format };
        common.open_by(|dir, options| Source::open_zookeeper(dir, options), dir)
    };
    let sources: Vec<_> = args.zookeeper_dir.iter().enumerate().map(open).collect::<Result<_>>()?;
    let state = sources[0].import(&sources[1..], &args.out)?;
    output::warn_about(&state);
    let mut rows = Rows::default();
    let snapshot = state.snapshot.as_deref().map_or("no snapshot".into(), file);
    rows.add("read", format_args!("{snapshot} and {}", count(state.replayed, "transaction")));
    rows.add("imported", format_args!("{} into {}", output::describe(&state), args.out.display()));
    let next = match sources.len() {
        1 => format!("treering serve --data-dir {}", quote(&args.out)),
        _ => format!("cp -a {}/. DATA_DIR, on every member", quote(&args.out)),
    };
    rows.add("next", next);
    args.format.print(&rows.0, &output::state_json(&state, json!({"out": file(&args.out)})))?;
    output::abandon(state);
    Ok(())
}
