//! `treering dump`

mod edits;
mod filter;
mod nodes;
mod transactions;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use treering_store::offline::{Kind, Point, Source, Step, Unit, Walk};
use treering_store::snapshot::Snapshot;

use crate::error::{Error, Result};
use crate::input::Common;
use crate::output::lines::Lines;
use crate::output::tree::Secrets;
use crate::output::{tell, warn_about};
use filter::{Filter, FilterArgs};

/// The zxid, the time, the session and the operation.
const TRANSACTION_WIDTHS: &[usize] = &[11, 24, 18, 14];
/// The txid, the time and the operation.
const EDIT_WIDTHS: &[usize] = &[11, 24, 20];
/// The zxid, the time and the operation.
const NODE_WIDTHS: &[usize] = &[11, 24, 8];

/// Print a log's transactions, or a snapshot's nodes. It is safe beside a running server
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering dump data --op delete --path /locks/leader    Who deleted this node, and when?
  treering dump data --from-time '10 minutes ago' --follow
  treering dump data --nodes --path /config --until-zxid 0x2a
  treering dump /var/lib/zookeeper --session 0x100015e8a90000 --format json
  treering dump dfs/name/current/edits_inprogress_0000000000000000830

Exit status: 0 success, 1 the data is damaged, 2 could not run.")]
pub struct Args {
    /// A directory, a log file or a snapshot of treering or ZooKeeper, or HDFS edit logs
    path: PathBuf,
    #[command(flatten)]
    filter: FilterArgs,
    /// Wait for more at the end of the log
    #[arg(long, short)]
    follow: bool,
    /// Print a directory's nodes, as they are or as they were at --until-zxid or --until-time
    #[arg(long, conflicts_with = "follow")]
    nodes: bool,
    /// Report damage and print what follows it, instead of stopping there
    #[arg(long, conflicts_with_all = ["follow", "nodes"])]
    keep_going: bool,
    #[command(flatten)]
    secrets: Secrets,
    #[command(flatten)]
    common: Common,
}

/// Prints the lines that pass a filter.
struct Dump {
    lines: Lines,
    filter: Filter,
    secrets: Secrets,
    acl_text: Vec<u8>,
}

pub fn run(args: &Args) -> Result {
    let mut source = args.common.open(&args.path)?;
    if args.follow || io::stdout().is_terminal() {
        source = source.reporting(|_, _| ());
    }
    let has_nodes = args.nodes || (source.is_snapshot() && !args.follow);
    let (widths, ops) = match source.unit() {
        _ if has_nodes => (NODE_WIDTHS, nodes::OPS.into()),
        Unit::Zxid => (TRANSACTION_WIDTHS, transactions::OPS.into()),
        Unit::Txid if args.filter.has_session() => return Err(source.is_not("sessions").into()),
        Unit::Txid => (EDIT_WIDTHS, edits::ops()),
    };
    let (lines, filter) = (Lines::new(args.common.format, widths), Filter::new(&args.filter, ops)?);
    let mut dump = Dump { lines, filter, secrets: args.secrets, acl_text: Vec::new() };
    let dumped = if has_nodes { dump.state(&source, args) } else { dump.log(&source, args) };
    let flushed = dump.lines.flush();
    dumped.and(flushed.map_err(Into::into))
}

impl Dump {
    fn log(&mut self, source: &Source, args: &Args) -> Result {
        let walk = Walk::ALL.within(self.filter.numbers.clone()).following(args.follow);
        let mut is_damaged = false;
        source.walk(&walk, |step| -> Result {
            match step {
                Step::Change(change) => self.change(&change)?,
                Step::Record(scanned) => self.record(&scanned)?,
                Step::Edit(edit, time) => self.edit(&edit, time)?,
                Step::Fault(fault) if fault.lost.is_some() && !args.keep_going => {
                    return Err(Error::Offline((*fault).into()));
                }
                Step::Fault(fault) => {
                    is_damaged = true;
                    self.lines.flush().map(|()| tell(fault))?;
                }
                Step::Overtaken => {
                    tell("the server has purged part of the log before it was printed")
                }
                Step::Idle => self.lines.flush()?,
                Step::Entry(_) | Step::Transaction { .. } | Step::Digest(_) => {}
            }
            Ok(())
        })?;
        if is_damaged { Err(Error::Unsound(source.path.clone())) } else { Ok(()) }
    }

    fn state(&mut self, source: &Source, args: &Args) -> Result {
        if let Some(listing) = source.listing(&self.filter.top())? {
            return self.listing(&listing);
        }
        if let Kind::Snapshot(file) = &source.kind {
            return self.slices(&Snapshot::open_file(file.clone())?);
        }
        let point = if source.is_snapshot() { Point::End } else { args.filter.until.point() };
        let state = source.state_at(point)?;
        warn_about(&state);
        self.tree(&state.tree)
    }
}
