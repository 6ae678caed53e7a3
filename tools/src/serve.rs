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
use treering_service::{Config, Listen, Place, Remark, Server, Stopper};

use crate::error::{Error, Result};
use crate::standby::Access;

/// Descriptors that are kept from clients, so that the log can always open its files, whatever
/// other members, standbys and operators are using.
const RESERVED_FILES: u64 = 256;

/// Serve ZooKeeper's clients, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    site: Site,
    /// Where to take clients [default: 127.0.0.1:2181]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Listen>,
    /// Be a standby of the server that has this data directory, or this admin port
    #[arg(long, value_name = "DIR|URL")]
    standby_of: Option<Place>,
    #[command(flatten)]
    access: Access,
    /// As a standby, send clients on to their next host unless they ask for a read-only server
    #[arg(long)]
    turn_away_writers: bool,
    /// Read the configuration and the files that it names, say what is wrong, and do not start
    #[arg(long)]
    check: bool,
}

/// Which server is meant.
#[derive(clap::Args)]
pub struct Site {
    /// A ZooKeeper configuration file
    #[arg(long, value_name = "zoo.cfg")]
    config: Option<PathBuf>,
    /// Where the data is kept [default: ./data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl Site {
    pub fn config(self) -> Result<Config> {
        let Some(file) = &self.config else {
            let mut config = Config::default();
            config.data_dir = self.data_dir.unwrap_or(config.data_dir);
            return Ok(config);
        };
        let (config, remarks) = read_config(file, self.data_dir)?;
        remarks.iter().for_each(|remark| tracing::warn!("{}: {remark}", file.display()));
        config
    }
}

pub fn run(args: Args) -> Result {
    let mut config = args.site.config()?;
    config.listen = args.listen.or(config.listen);
    config.standby.of = args.standby_of.or(config.standby.of);
    config.standby.turns_away_writers |= args.turn_away_writers;
    args.access.apply(&mut config.standby)?;
    if args.check {
        return Ok(write!(io::stdout(), "{config}")?);
    }
    let member = config.member_number();
    config.max_connections = config.max_connections.min(descriptors_for_clients());

    let (began, data_dir) = (Instant::now(), config.data_dir.clone());
    let stopper = stop_on_signals().map_err(Error::Signals)?;
    let server = Server::start(config)?;
    stopper.get_or_init(|| server.stopper());
    // A server does not stop because nobody reads its greeting.
    let contents = match (server.tree(), member) {
        (Some(tree), _) => {
            let (nodes, sessions, zxid) = (tree.node_count(), tree.sessions().len(), tree.zxid());
            let took = began.elapsed().as_millis();
            format!("{nodes} nodes, {sessions} sessions, zxid {zxid:#x}, opened in {took} ms")
        }
        (None, Some(member)) => {
            format!("member {member}, which takes clients once there is a leader")
        }
        (None, None) => "empty, and takes clients once it has a snapshot".into(),
    };
    let zxid = server.tree().map(|tree| tree.zxid());
    tracing::info!(version = env!("CARGO_PKG_VERSION"), member, zxid, "started");
    let _ = greet(&server, &data_dir, &contents);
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
pub fn descriptors_for_clients() -> usize {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    getrlimit(Resource::Nofile)
        .current
        .map_or(usize::MAX, |files| (files - RESERVED_FILES.min(files * 2 / 3)) as usize)
}

fn greet(server: &Server, data_dir: &Path, contents: &str) -> Result {
    let data = format!("data     {} ({contents})", std::path::absolute(data_dir)?.display());
    let source = server.source().map(|source| format!("standby  of {source}"));
    let admin = server.admin_address().map(|address| format!("admin    http://{address}"));
    let details: Vec<_> = [Some(data), source, admin].into_iter().flatten().collect();
    Ok(announce("serving", &server.addresses()?, &details.join("\n  "))?)
}

pub fn announce(doing: &str, addresses: &[(SocketAddr, bool)], details: &str) -> io::Result<()> {
    let Some(&(mut reachable, _)) = addresses.first() else { return Ok(()) };
    if reachable.ip().is_unspecified() {
        reachable.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    let name = |&(address, is_secure): &(SocketAddr, bool)| {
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
