//! `treering serve`

use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use treering_service::{Listen, Place, Server};

use crate::error::{Error, Result};
use crate::launch::{announce, descriptors_for_clients, stop_on_signals};
use crate::site::Site;
use crate::standby::Access;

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

fn greet(server: &Server, data_dir: &Path, contents: &str) -> Result {
    let data = format!("data     {} ({contents})", std::path::absolute(data_dir)?.display());
    let source = server.source().map(|source| format!("standby  of {source}"));
    let admin = server.admin_address().map(|address| format!("admin    http://{address}"));
    let details: Vec<_> = [Some(data), source, admin].into_iter().flatten().collect();
    Ok(announce("serving", &server.addresses()?, &details)?)
}
