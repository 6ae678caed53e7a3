//! `treering failover status`

use std::fmt::Write;

use serde_json::json;

use super::Error;
use super::group::{Group, View};
use super::record::State;
use crate::error::Result;
use crate::output::Format;
use crate::remote::{self, Remote};

/// Show the active and the backups
#[derive(clap::Args)]
#[command(after_help = "Exit status: 0 a service is active, 1 none is, 2 could not run.")]
pub struct Args {
    /// The node under which the controllers meet
    #[arg(value_parser = remote::path)]
    group: String,
    /// How to print it
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    remote: Remote,
}

pub fn run(args: &Args) -> Result {
    let view = args.remote.run(async |client| {
        let view = async { Group::open(client, &args.group).await?.view().await };
        view.await.map_err(remote::Error::at(&args.group))
    })?;
    print(&view, args.format)?;
    Ok(view.active().map(drop).ok_or(Error::NoActive)?)
}

pub fn print(view: &View, format: Format) -> Result {
    let members = view.members.values().filter_map(|node| Some((node, node.record.as_ref()?)));
    let mut rows = Vec::new();
    for (node, member) in members {
        let holds = view.lock.as_ref().is_some_and(|lock| lock.session() == node.session());
        // A holder does not rewrite its state: it steps down when that changes.
        let (role, state) = match (holds, view.active()) {
            (true, Some(_)) => ("active", State::Ready),
            (true, None) => ("elected", State::Ready),
            (false, _) => ("backup", member.state.unwrap_or(State::Initializing)),
        };
        rows.push((member, role, state));
    }
    rows.sort_by_key(|&(_, role, _)| role == "backup");

    let names = rows.iter().map(|(member, ..)| member.name.chars().count()).fold(4, usize::max);
    let places = rows.iter().map(|(member, ..)| member.address.chars().count()).fold(7, usize::max);
    let mut text = format!("{:names$}  {:places$}  role     state\n", "name", "address");
    let mut members = Vec::new();
    for (member, role, state) in rows {
        let (name, address) = (&member.name, &member.address);
        let _ = writeln!(text, "{name:names$}  {address:places$}  {role:7}  {state}");
        members.push(json!({"name": name, "address": address, "role": role, "state": state}));
    }
    let breadcrumb = view.breadcrumb.as_ref().and_then(|node| node.record.as_ref());
    let _ = match (view.active(), breadcrumb) {
        (Some(active), _) => writeln!(text, "The token is {}.", active.token.unwrap_or_default()),
        (None, Some(last)) => writeln!(text, "The breadcrumb names {}.", last.name),
        (None, None) => Ok(()),
    };
    let json = json!({
        "active": view.active().map(|active| &active.name),
        "token": view.active().and_then(|active| active.token),
        "breadcrumb": breadcrumb.map(|last| &last.name),
        "members": members,
    });
    Ok(format.print(&text, &json)?)
}
