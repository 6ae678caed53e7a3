//! `treering ls`, `get`, `set` and the rest: a client of treering or ZooKeeper, for people and for
//! scripts.

mod acl;
mod read;
mod walk;
mod watch;
mod write;

use zookeeper_client::Stat;

use crate::error::Result;
use crate::output::Format;
use crate::output::lines::{Field, Value};
use crate::remote::Remote;

const EXIT_STATUS: &str = "Exit status: 0 done, 1 the server said no, 2 could not run.";

#[derive(clap::Subcommand)]
pub enum Command {
    Ls(read::Ls),
    Tree(read::Tree),
    Get(read::Get),
    Stat(read::Describe),
    Create(write::Create),
    Set(write::Set),
    Rm(write::Remove),
    Watch(watch::Watch),
}

/// The options of every command here that prints.
#[derive(clap::Args)]
struct Common {
    /// How to print the result
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(command: &Command) -> Result {
    match command {
        Command::Ls(args) => args.run(),
        Command::Tree(args) => args.run(),
        Command::Get(args) => args.run(),
        Command::Stat(args) => args.run(),
        Command::Create(args) => args.run(),
        Command::Set(args) => args.run(),
        Command::Rm(args) => args.run(),
        Command::Watch(args) => args.run(),
    }
}

/// Under the names that `dump` gives them.
fn stat_fields(stat: &Stat) -> [Field<'static>; 11] {
    use Value::*;
    let owner = stat.ephemeral_owner as u64;
    [
        ("czxid", Zxid(stat.czxid as u64)),
        ("ctime", Time(stat.ctime as u64)),
        ("mzxid", Zxid(stat.mzxid as u64)),
        ("mtime", Time(stat.mtime as u64)),
        ("pzxid", Zxid(stat.pzxid as u64)),
        ("version", Signed(stat.version.into())),
        ("cversion", Signed(stat.cversion.into())),
        ("aversion", Signed(stat.aversion.into())),
        ("ephemeralOwner", if owner == 0 { Blank } else { Session(owner) }),
        ("dataLength", Signed(stat.data_length.into())),
        ("numChildren", Signed(stat.num_children.into())),
    ]
}
