//! `treering route`

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use treering_log::Error as LogError;
use treering_service::{Config, Listen, Mount, Router, Table};

use crate::error::{Error, Result};
use crate::launch::{announce, descriptors_for_clients, stop_on_signals};
use crate::site::read_config;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// Serve one namespace from many stores, by a mount table
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  treering route --listen 127.0.0.1:2181 --mount /=one:2181 --mount /jobs=two:2181,three:2181/prod
  treering route --mounts mounts.txt --explain /jobs/queue

The longest mounted prefix wins, by whole names. A store is treering or ZooKeeper.
Every router of a namespace needs the same mounts, in the same order.")]
pub struct Args {
    /// Where to take clients [default: 127.0.0.1:2181]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Listen>,
    /// A subtree, the servers of its store, and its root there
    #[arg(
        long,
        value_name = "/PATH=HOST:PORT[,HOST:PORT][/CHROOT]",
        required_unless_present = "mounts"
    )]
    mount: Vec<String>,
    /// A file with one mount on each line. They come before those of --mount
    #[arg(long, value_name = "FILE")]
    mounts: Option<PathBuf>,
    /// A ZooKeeper configuration file, for the ports, limits, TLS and authentication
    #[arg(long, value_name = "zoo.cfg")]
    config: Option<PathBuf>,
    /// Vouch that no ip ACL on this ZooKeeper covers the router's address, so that clients on
    /// other machines may use it
    #[arg(long, value_name = "HOST:PORT")]
    no_ip_acls: Vec<Listen>,
    /// Say where this path goes, and do not start
    #[arg(long, value_name = "PATH")]
    explain: Option<String>,
}

pub fn run(args: Args) -> Result {
    let table = read_table(&args)?;
    if let Some(path) = &args.explain {
        let text = table.explain(path);
        let text =
            text.ok_or_else(|| Error::Usage(format!("no node can have the path {path:?}")))?;
        return Ok(io::stdout().write_all(text.as_bytes())?);
    }
    let mut config = match &args.config {
        // A router keeps no files, so it needs no dataDir.
        Some(file) => read_config(file, Some(PathBuf::new()))?,
        None => Config::default(),
    };
    config.listen = args.listen.or(config.listen);
    // A client takes one descriptor, and one more for each store that it uses.
    let most = descriptors_for_clients().div_ceil(2);
    config.max_connections = config.max_connections.min(most);

    let stopper = stop_on_signals().map_err(Error::Signals)?;
    let router = Router::start(config, table)?;
    stopper.get_or_init(|| router.stopper());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    // A router does not stop because nobody reads its greeting.
    let mounts = router.table().mounts().iter().map(|mount| format!("mount    {mount}"));
    let _ = announce("routing", &router.addresses()?, &mounts.collect::<Vec<_>>());
    router.run()?;
    tracing::info!("stopped cleanly");
    Ok(())
}

fn read_table(args: &Args) -> Result<Table> {
    let mut lines = args.mounts.as_deref().map_or(Ok(Vec::new()), read_lines)?;
    let flags = (1..).zip(&args.mount);
    lines.extend(flags.map(|(number, text)| (format!("--mount number {number}"), text.clone())));
    let mounts = lines.into_iter().map(|(origin, text)| Mount::parse(&text, origin));
    let table = mounts.collect::<Result<_, _>>().and_then(Table::new);
    let mut table = table.map_err(treering_service::Error::from)?;
    match args.no_ip_acls.iter().find(|member| !table.vouch_for(member)) {
        Some(unknown) => {
            Err(Error::Usage(format!("--no-ip-acls names {unknown}, but no mount does")))
        }
        None => Ok(table),
    }
}

/// The lines that are not blank or comments, each after where it is.
fn read_lines(file: &Path) -> Result<Vec<(String, String)>> {
    let (name, mut bytes) = (file.display(), Vec::new());
    let read = std::fs::File::open(file)
        .and_then(|it| it.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(LogError::io("read", file))? as u64 > MAX_FILE_BYTES {
        return Err(Error::Usage(format!("{name} is over 1 MiB, so it is no mount table")));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| Error::Usage(format!("{name} must be text in UTF-8")))?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let lines = (1..).zip(text.split(['\n', '\r'])).filter_map(|(number, line)| {
        let is_comment =
            |&(at, _): &(usize, _)| at == 0 || line[..at].ends_with(char::is_whitespace);
        let line = line.match_indices('#').find(is_comment).map_or(line, |(at, _)| &line[..at]);
        (!line.trim().is_empty()).then(|| (format!("{name}, line {number}"), line.into()))
    });
    Ok(lines.collect())
}
