//! `treering ensemble`

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use treering_format::quorum::Report;
use treering_log::Error as LogError;

use crate::error::{Error, Result};
use crate::input::quote;
use crate::site::read_cluster;

/// The members' links are this far above their client ports.
const LINK_OFFSET: u16 = 700;
const FORMING: Duration = Duration::from_secs(10);

/// Run a cluster on this machine, to try it out, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
pub struct Args {
    /// Where each member gets a directory, with its zoo.cfg
    #[arg(long, value_name = "DIR", default_value = "ensemble")]
    dir: PathBuf,
    /// How many members
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u16).range(2..=9))]
    members: u16,
    /// The first member's client port. The others follow it, and the links are 700 above
    #[arg(long, default_value = "2181", value_parser = clap::value_parser!(u16).range(1..=64_000))]
    port: u16,
}

/// Is stopped when it is dropped.
struct Member(Child);

impl Drop for Member {
    fn drop(&mut self) {
        if let Ok(None) = self.0.try_wait() {
            let _ = kill_process(Pid::from_child(&self.0), Signal::TERM);
            let _ = self.0.wait();
        }
    }
}

pub fn run(args: &Args) -> Result {
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP, SIGCHLD]).map_err(Error::Signals)?;
    let (mut members, mut greeting, mut addresses) = (Vec::new(), String::new(), Vec::new());
    for number in 1..=args.members {
        let home = args.dir.join(number.to_string());
        let (member, address) =
            args.start(number, &home).map_err(LogError::io("run a member in", &home))?;
        greeting += &format!("  member {number}  {address}, process {}\n", member.0.id());
        members.push(member);
        addresses.push(address);
    }
    await_service(&args.dir.join("1/zoo.cfg"))?;
    let _ = write!(
        io::stdout(),
        "{greeting}  connect   zkCli.sh -server {}\n  status    treering status --config {}\n",
        addresses.join(","),
        quote(&args.dir.join("1/zoo.cfg"))
    );
    // A member may be killed to see what happens, and the rest go on.
    for signal in signals.forever() {
        members.retain_mut(|member| matches!(member.0.try_wait(), Ok(None)));
        if signal != SIGCHLD || members.is_empty() {
            break;
        }
    }
    Ok(())
}

/// Gives the members a few seconds to form, so that whoever reads the greeting can connect. If they
/// need longer, they say why themselves.
fn await_service(config: &Path) -> Result {
    let (cluster, began) = (read_cluster(config)?, Instant::now());
    let serves = |report: Result<Report, _>| report.is_ok_and(|report| report.mode.is_some());
    while !cluster.status().into_values().all(serves) && began.elapsed() < FORMING {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

impl Args {
    /// With its address for clients. A `zoo.cfg` that is there already is used as it is.
    fn start(&self, number: u16, home: &Path) -> io::Result<(Member, String)> {
        let config = home.join("zoo.cfg");
        if !config.exists() {
            fs::create_dir_all(home)?;
            fs::write(home.join("myid"), format!("{number}\n"))?;
            fs::write(&config, self.zoo_cfg(&std::path::absolute(home)?))?;
        }
        let mut serve = Command::new(std::env::current_exe()?);
        serve.envs(crate::logging::environment());
        let mut member =
            Member(serve.arg("serve").arg("--config").arg(config).stdout(Stdio::piped()).spawn()?);
        let first_line =
            member.0.stdout.take().and_then(|output| BufReader::new(output).lines().next());
        let first_line = first_line.unwrap_or(Err(io::Error::other("it did not start")))?;
        Ok((member, first_line.rsplit(' ').next().unwrap_or_default().into()))
    }

    fn zoo_cfg(&self, home: &Path) -> String {
        let line = |number| {
            let (client, link) = (self.port + number - 1, self.port + number - 1 + LINK_OFFSET);
            format!("server.{number}=127.0.0.1:{link}:0;127.0.0.1:{client}\n")
        };
        let home = home.display().to_string().replace('\\', "\\\\").replace('\n', "\\n");
        let members: String = (1..=self.members).map(line).collect();
        let settings = "reconfigEnabled=true\n4lw.commands.whitelist=*\nadmin.serverPort=0";
        format!("dataDir={home}\n{settings}\n{members}")
    }
}
