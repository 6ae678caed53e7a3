//! `treering export`

use std::path::PathBuf;

use serde_json::json;
use treering_format::wire::DEFAULT_MAX_FRAME;
use treering_store::offline::Exported;

use crate::error::Result;
use crate::input::Common;
use crate::output::{self, Rows, count, file};

/// Make a data directory that ZooKeeper starts from
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering export data --out /var/lib/zookeeper

Stop treering first, or its later writes are left behind. For an ensemble, give every member a
copy and its own myid. ZooKeeper cannot hold leases, so they are left out.

Exit status: 0 success, 1 the data is damaged, 2 could not run.")]
pub struct Args {
    /// The data directory, or one snapshot
    dir: PathBuf,
    /// ZooKeeper's new dataDir
    #[arg(long, value_name = "NEW_ZOOKEEPER_DIR")]
    out: PathBuf,
    #[command(flatten)]
    common: Common,
}

pub fn run(args: &Args) -> Result {
    let Exported { state, snapshot, ttls, largest_data } =
        args.common.open(&args.dir)?.export(&args.out)?;
    output::warn_about(&state);
    let mut rows = Rows::default();
    rows.add("exported", format_args!("{} to {}", output::describe(&state), snapshot.display()));
    let (leases, holders) = (state.tree.leases().count(), state.tree.leases().holders().len());
    if holders > 0 {
        let (leases, holders) = (count(leases, "lease"), count(holders, "holder"));
        rows.add(
            "left out",
            format_args!("{leases} of {holders}: ZooKeeper cannot hold leases, and will not guard those paths"),
        );
    }
    if ttls > 0 {
        let nodes = count(ttls, "node");
        rows.add("needs", format_args!("extendedTypesEnabled=true, for {nodes} with a TTL"));
    }
    if largest_data > DEFAULT_MAX_FRAME {
        rows.add(
            "needs",
            format_args!("jute.maxbuffer above {largest_data}, for the largest node"),
        );
    }
    rows.add(
        "next",
        format_args!("start ZooKeeper with dataDir={}", std::path::absolute(&args.out)?.display()),
    );
    let json = json!({"out": file(&args.out), "snapshot": file(&snapshot), "ttlNodes": ttls, "largestData": largest_data, "leasesLeftOut": leases});
    args.common.format.print(&rows.0, &output::state_json(&state, json))?;
    output::abandon(state);
    Ok(())
}
