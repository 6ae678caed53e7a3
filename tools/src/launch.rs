//! What a server and a router both do around their start.

use std::io::{self, Write};
use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use treering_service::{Stopper, reachable};

/// Descriptors that are kept from clients, so that the log can always open its files, whatever
/// other members, standbys and operators are using.
const RESERVED_FILES: u64 = 256;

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

/// Raises the limit on open files as far as it goes.
pub fn descriptors_for_clients() -> usize {
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    getrlimit(Resource::Nofile)
        .current
        .map_or(usize::MAX, |files| (files - RESERVED_FILES.min(files * 2 / 3)) as usize)
}

/// Prints the greeting, with a line for each of `details`.
pub fn announce(
    doing: &str,
    addresses: &[(SocketAddr, bool)],
    details: &[String],
) -> io::Result<()> {
    let Some(&(first, _)) = addresses.first() else { return Ok(()) };
    let name = |&(address, is_secure): &(SocketAddr, bool)| {
        format!("{address}{}", if is_secure { " with TLS" } else { "" })
    };
    writeln!(
        io::stdout(),
        "treering {version} is {doing} on {addresses}\n  \
         {details}\n  \
         connect  zkCli.sh -server {reachable}",
        addresses = addresses.iter().map(name).collect::<Vec<_>>().join(" and on "),
        details = details.join("\n  "),
        reachable = reachable(first),
        version = env!("CARGO_PKG_VERSION"),
    )
}
