//! `treering bench`: loads any server that speaks ZooKeeper's protocol, from one thread.
//!
//! It speaks the protocol itself, since a client library would be slower than the server.

mod link;
mod nodes;
mod report;
mod run;
mod schedule;
mod task;

use std::io;
use std::num::{NonZeroU64, NonZeroUsize};
use std::time::Duration;

use treering_format::Malformed;
use treering_format::wire::Code;

use crate::error::Result;
use crate::output::Format;
use crate::remote::{self, Remote};

/// Put a load on a server, treering or ZooKeeper, and print its throughput and latency
///
/// It makes nodes of its own, checks every reply, and removes the nodes when it ends.
#[derive(clap::Args)]
#[command(
    // A load never goes to a server that was not named.
    mut_arg("server", |server| {
        server.long(None).short(None).env(None).default_value(None).required(true).help_heading(None)
    }),
    mut_arg("session_timeout", |timeout| timeout.default_value("30s")),
    mut_arg("sasl", |sasl| sasl.hide(true)),
    after_help = "\
Examples:
  treering bench 127.0.0.1:2181                        How much does it take?
  treering bench 127.0.0.1:2181 --load set --clients 1 --depth 1
  treering bench 127.0.0.1:2181 --rate 20000           How long do requests wait at this rate?

Exit status: 0 success, 1 a reply was an error or was wrong, 2 could not run."
)]
pub struct Args {
    /// What each client does
    #[arg(short, long, default_value = "mixed", ignore_case = true)]
    load: Load,
    /// How many connections there are, each with a session
    #[arg(short, long, default_value = "16", value_name = "N")]
    clients: NonZeroUsize,
    /// The most requests that each has outstanding
    #[arg(short, long, default_value = "64", value_name = "N")]
    depth: NonZeroUsize,
    /// Requests a second from all clients. Latency then counts from when each was due.
    /// Without it, each reply is followed by the next request
    #[arg(short, long, value_name = "N")]
    rate: Option<NonZeroU64>,
    /// How long it runs. The load `create` runs until it has made all the nodes
    #[arg(short = 't', long, default_value = "5s", value_name = "DURATION", value_parser = remote::duration)]
    time: Duration,
    /// How many nodes there are
    #[arg(short, long, default_value = "1000", value_name = "N")]
    nodes: NonZeroU64,
    /// How many of them have the same parent
    #[arg(long, default_value = "1000", value_name = "N")]
    siblings: NonZeroU64,
    /// The size of each value
    #[arg(short = 'b', long, default_value = "100", value_name = "N", value_parser = clap::value_parser!(u32).range(..=16 << 20))]
    bytes: u32,
    /// Use values that compress as JSON does, instead of random bytes
    #[arg(long)]
    compressible: bool,
    /// Make the nodes under this path and leave them there. A later run with the same path,
    /// --nodes, --siblings and --bytes uses them again
    #[arg(long, value_name = "PATH", value_parser = remote::path)]
    keep: Option<String>,
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Load {
    /// Read a node at random
    Get,
    /// Write a node at random
    Set,
    /// Nine gets to one set
    Mixed,
    /// Five sets in one transaction
    Multi,
    /// List a parent's children
    List,
    /// Create all the nodes
    Create,
    /// Create an ephemeral node, then delete it
    Lock,
    /// Watch one node, and read it again after each event. It is set whenever all are watching
    Watch,
    /// Connect, open a session and close it
    Session,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Remote(#[from] remote::Error),
    #[error("{0}")]
    Usage(&'static str),
    #[error("cannot set up TLS: {0}")]
    Tls(Box<dyn std::error::Error + Send + Sync>),
    #[error("cannot connect to {server}: {cause}")]
    Connect { server: String, cause: io::Error },
    #[error(
        "{0} takes connections but gives no session. It may limit them (maxClientCnxns), \
         have no leader, or want TLS"
    )]
    NoSession(String),
    #[error("a connection broke: {0}")]
    Broken(#[from] io::Error),
    #[error("the server has not answered for {0:.0?}")]
    Silent(Duration),
    #[error("{request} was refused: {}", explain(*code))]
    Refused { request: String, code: i32 },
    #[error("the reply to {request} is wrong: {cause}")]
    Wrong { request: String, cause: Malformed },
    #[error("the server broke the protocol: {0}")]
    Protocol(#[from] Malformed),
    #[error("interrupted")]
    Interrupted,
}

impl Error {
    /// Whether the load ran, and the server's answer was bad.
    pub fn is_finding(&self) -> bool {
        matches!(self, Self::Refused { .. } | Self::Wrong { .. } | Self::Protocol(_))
    }
}

fn explain(error: i32) -> String {
    use Code::*;
    let likely = [NoNode, NoAuth, NodeExists, NotEmpty, NotReadOnly, AuthRequired, QuotaExceeded];
    let known = likely.into_iter().find(|&code| code as i32 == error);
    known.map_or_else(|| format!("error {error}"), |code| code.to_string())
}

pub fn run(args: &Args) -> Result {
    if args.rate.is_some() && matches!(args.load, Load::Watch | Load::Session) {
        return Err(Error::Usage("the loads watch and session take no --rate").into());
    }
    let report = remote::block_on(run::Run::new(args)?.perform())?;
    Ok(report.print(args)?)
}
