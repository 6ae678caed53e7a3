//! `treering reconfig`

use treering_format::quorum::Change;

use crate::error::{Error, Result};
use crate::output::Format;
use crate::status::{self, Member};

/// Add, change or remove members of a running cluster
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering reconfig --config zoo.cfg --add server.4=zk4:2888:3888
  treering reconfig --config zoo.cfg --add server.4=zk4:2888:3888:observer --remove 2

Start a new member first. It gets its vote once it has caught up. The leader needs reconfigEnabled=true.")]
pub struct Args {
    #[command(flatten)]
    member: Member,
    /// A member to add, or to give another address or role
    #[arg(long, value_name = "server.N=HOST:PORT:PORT")]
    add: Vec<String>,
    /// The number of a member to remove
    #[arg(long, value_name = "N", required_unless_present = "add")]
    remove: Vec<String>,
    /// How to print the members afterwards
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
}

pub fn run(args: &Args) -> Result {
    let change = Change::parse(&args.add.join(","), &args.remove.join(","), "");
    let change = change.map_err(|expected| Error::Usage(format!("expected {expected}")))?;
    let cluster = args.member.cluster()?;
    cluster.reconfigure(change).map_err(Error::Reconfig)?;
    status::print(&cluster.status(), args.format)
}
