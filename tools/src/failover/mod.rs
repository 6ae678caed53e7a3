//! `treering failover`: keeps one of several copies of any service active.
//!
//! Three things stand between a group and two actives, and each covers the last one's gap. The
//! lock's holder demotes its service before the lock can pass on ([`hold`]). If it cannot, being
//! dead or paused, its breadcrumb has the next holder fence that service ([`reign`]). And a command
//! that arrives later still bears a lower token than the service has seen.

mod command;
mod controller;
mod group;
mod hand_over;
mod hold;
mod record;
mod reign;
mod service;
mod status;

use std::time::Duration;

use crate::error::Result;
use crate::remote::{self, Remote};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "another controller, of the service at {address}, goes on using the name {name}. Give \
         each its own"
    )]
    NameTaken { name: String, address: String },
    #[error("cannot take part in the group: {0}")]
    Barred(remote::Error),
    #[error("the health monitor failed, so nothing is known of the service any more")]
    MonitorFailed,
    #[error("the service may still be active, so the next active will fence it")]
    NotDemoted,
    #[error("no service is active")]
    NoActive,
    #[error("{name} cannot take over: its controller is {state}")]
    Unfit { name: String, state: String },
    #[error("a hand-over to {0} is under way")]
    Busy(String),
    #[error("{0} has not become active in time, and the request is withdrawn")]
    Late(String),
}

impl Error {
    /// Whether it tells of the group or the service, and not of how the command was set up.
    pub fn is_finding(&self) -> bool {
        !matches!(self, Self::NameTaken { .. } | Self::Barred(_) | Self::MonitorFailed)
    }
}

/// Keep one of several copies of any service active
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    Run(Box<Settings>),
    Status(status::Args),
    #[command(alias = "handover")]
    HandOver(hand_over::Args),
}

/// Control one copy of the service, until SIGTERM or Ctrl-C
#[derive(clap::Args)]
#[command(after_help = r#"Example:
  treering failover run /services/db --name db1 --address db1.example.org:5000 \
      --health 'dbctl ping' --become-standby 'dbctl follow' \
      --become-active 'dbctl lead --epoch "$FAILOVER_TOKEN"' \
      --fence 'power-off "$FAILOVER_TARGET_NAME"'

The commands are run by /bin/sh, and may be run again when they have nothing to do. They get:
  FAILOVER_GROUP, FAILOVER_NAME, FAILOVER_ADDRESS   all of them
  FAILOVER_ROLE                                     health: active, standby or unknown
  FAILOVER_TOKEN                                    become-active, fence: a number that only rises
  FAILOVER_TARGET_NAME, _ADDRESS, _TOKEN            fence: the copy to stop

Exit status: 0 stopped cleanly, 1 the service could not be demoted, 2 could not run."#)]
struct Settings {
    /// The node under which this service's controllers meet. It is made if need be
    #[arg(value_parser = remote::path)]
    group: String,
    /// This copy's name, which no other in the group has
    #[arg(long, value_parser = record::name)]
    name: String,
    /// Where this copy is, for its clients and for the others' fence commands
    #[arg(long, value_parser = record::address)]
    address: String,
    /// Succeeds if this copy is fit to be active
    #[arg(long, value_name = "COMMAND", value_parser = command::text)]
    health: String,
    /// Succeeds once this copy is active
    #[arg(long, value_name = "COMMAND", value_parser = command::text)]
    become_active: String,
    /// Succeeds once this copy is not active
    #[arg(long, value_name = "COMMAND", value_parser = command::text)]
    become_standby: String,
    /// Succeeds once the target can no longer act as the active
    #[arg(long, value_name = "COMMAND", value_parser = command::text)]
    fence: String,
    /// Do not stand for election until there has been an active
    #[arg(long)]
    backup_only: bool,
    /// The pause between health checks
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = remote::duration)]
    health_interval: Duration,
    /// A service whose check takes longer is not responding
    #[arg(long, default_value = "5s", value_name = "DURATION", value_parser = remote::duration)]
    health_timeout: Duration,
    /// Any other command that takes longer is killed, and has failed
    #[arg(long, default_value = "60s", value_name = "DURATION", value_parser = remote::duration)]
    command_timeout: Duration,
    /// How long to stay out after a command fails. It doubles with each failure, five times at most
    #[arg(long, default_value = "1s", value_name = "DURATION", value_parser = remote::duration)]
    backoff: Duration,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(args: &Args) -> Result {
    match &args.action {
        Action::Run(settings) => controller::run(settings),
        Action::Status(args) => status::run(args),
        Action::HandOver(args) => hand_over::run(args),
    }
}
