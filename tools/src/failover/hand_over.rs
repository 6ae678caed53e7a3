//! `treering failover hand-over`
//!
//! The request is an ephemeral node, so the others hold back no longer than this command lives.

use std::time::Duration;

use tokio::time::timeout;
use zookeeper_client::Client;

use super::group::{self, Group, View};
use super::{Error, record, status};
use crate::error::Result;
use crate::output::Format;
use crate::remote::{self, Remote};

/// Have the active step down, and a backup take over while the others hold back
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 it is active, 1 it is not, 2 could not run.")]
pub struct Args {
    /// The node under which the controllers meet
    #[arg(value_parser = remote::path)]
    group: String,
    /// The backup's name
    #[arg(long, value_name = "NAME", value_parser = record::name)]
    to: String,
    /// How long to wait for it to become active
    #[arg(long, default_value = "2m", value_name = "DURATION", value_parser = remote::duration)]
    timeout: Duration,
    /// How to print the group afterwards
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(args: &Args) -> Result {
    args.remote.run(async |client| {
        let outcome = timeout(args.timeout, hand_over(client, &args.group, &args.to)).await;
        let outcome = outcome.map_err(|_| Error::Late(args.to.clone()))?;
        status::print(&outcome.map_err(remote::Error::at(&args.group))??, args.format)
    })
}

async fn hand_over(client: &Client, path: &str, to: &str) -> group::Result<Result<View, Error>> {
    let group = Group::open(client, path).await?;
    let mut changes = group.changes().await?;
    loop {
        let view = group.view().await?;
        let state = view.state_of(to);
        match &view.hand_over {
            Some((asker, other)) if *asker != group.session() => {
                return Ok(Err(Error::Busy(other.clone())));
            }
            _ if view.active().is_some_and(|active| active.name == to) => return Ok(Ok(view)),
            _ if !state.is_some_and(record::State::can_take_over) => {
                let state = state.map_or("not in the group".into(), |state| state.to_string());
                return Ok(Err(Error::Unfit { name: to.into(), state }));
            }
            Some(_) => {}
            None => group.ask_for_hand_over(to).await?,
        }
        changes.next().await?;
    }
}
