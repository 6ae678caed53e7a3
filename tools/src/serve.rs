//! `treering serve`

use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use treering_log::Error as LogError;
use treering_service::{Config, Listen, Remark, Server, Stopper};

use crate::error::{Error, Result};

/// Descriptors that are kept from clients, so that the log can always open its files.
const RESERVED_FILES: u64 = 64;
/// A member keeps more, for its links.
const RESERVED_BY_A_MEMBER: u64 = 256;

/// Serve ZooKeeper's clients, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    /// A ZooKeeper configuration file
    #[arg(long, value_name = "zoo.cfg")]
    config: Option<PathBuf>,
    /// Where to keep the data [default: ./data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Where to take clients [default: 127.0.0.1:2181]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Listen>,
    /// Read the configuration and the files that it names, say what is wrong, and do not start
    #[arg(long)]
    check: bool,
}

pub fn run(args: Args) -> Result {
    crate::report_from(tracing::Level::INFO);
    let mut config = match &args.config {
        Some(file) => {
            let (config, remarks) = read_config(file, args.data_dir)?;
            remarks.iter().for_each(|remark| tracing::warn!("{}: {remark}", file.display()));
            config?
        }
        None => {
            let mut config = Config::default();
            config.data_dir = args.data_dir.unwrap_or(config.data_dir);
            config
        }
    };
    config.listen = args.listen.or(config.listen);
    if args.check {
        return Ok(write!(io::stdout(), "{config}")?);
    }
    let member = config.member_number();
    let reserved = member.map_or(RESERVED_FILES, |_| RESERVED_BY_A_MEMBER);
    config.max_connections = config.max_connections.min(descriptors_for_clients(reserved));

    let (began, data_dir) = (Instant::now(), config.data_dir.clone());
    let stopper = stop_on_signals().map_err(Error::Signals)?;
    let server = Server::start(config)?;
    stopper.get_or_init(|| server.stopper());
    // A server does not stop because nobody reads its greeting.
    let contents = match server.tree() {
        Some(tree) => {
            let (nodes, sessions, zxid) = (tree.node_count(), tree.sessions().len(), tree.zxid());
            let took = began.elapsed().as_millis();
            format!("{nodes} nodes, {sessions} sessions, zxid {zxid:#x}, opened in {took} ms")
        }
        None => {
            format!("member {}, which takes clients once there is a leader", member.unwrap_or(0))
        }
    };
    let _ = greet(&server.addresses()?, &data_dir, &contents);
    server.run()?;
    tracing::info!("stopped cleanly");
    Ok(())
}

/// The first signal stops a running server cleanly. During recovery there is nothing to finish, and
/// a second signal does not wait: ending at any moment loses nothing.
pub fn stop_on_signals() -> io::Result<Arc<OnceLock<Stopper>>> {
    let (mut signals, stopper) =
        (Signals::new([SIGTERM, SIGINT])?, Arc::<OnceLock<Stopper>>::default());
    let running = stopper.clone();
    std::thread::Builder::new().name("treering-signals".into()).spawn(move || {
        for (count, _) in signals.forever().enumerate() {
            match running.get().filter(|_| count == 0) {
                Some(server) => server.stop(),
                None => std::process::exit(0),
            }
        }
    })?;
    Ok(stopper)
}

/// There are remarks even on a file that cannot be used.
pub fn read_config(
    file: &Path,
    data_dir: Option<PathBuf>,
) -> Result<(Result<Config>, Vec<Remark>)> {
    let contents = std::fs::read(file).map_err(LogError::io("read", file))?;
    let (config, remarks) = Config::from_zoo_cfg(&contents, data_dir);
    Ok((config.map_err(|causes| Error::Config { file: file.into(), causes }), remarks))
}

/// Raises the limit on open files as far as it goes.
pub fn descriptors_for_clients(reserved: u64) -> usize {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    getrlimit(Resource::Nofile)
        .current
        .map_or(usize::MAX, |files| files.saturating_sub(reserved).max(1) as usize)
}

fn greet(addresses: &[(SocketAddr, bool)], data_dir: &Path, contents: &str) -> io::Result<()> {
    let data_dir = std::path::absolute(data_dir)?;
    announce("serving", addresses, &format!("data     {} ({contents})", data_dir.display()))
}

pub fn announce(doing: &str, addresses: &[(SocketAddr, bool)], details: &str) -> io::Result<()> {
    let Some(&(mut reachable, _)) = addresses.first() else { return Ok(()) };
    if reachable.ip().is_unspecified() {
        reachable.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let name = |&(address, is_secure): &_| {
        format!("{address}{}", if is_secure { " with TLS" } else { "" })
    };
    writeln!(
        io::stdout(),
        "treering {version} is {doing} on {addresses}\n  \
         {details}\n  \
         connect  zkCli.sh -server {reachable}",
        addresses = addresses.iter().map(name).collect::<Vec<_>>().join(" and on "),
        version = env!("CARGO_PKG_VERSION"),
    )
}
