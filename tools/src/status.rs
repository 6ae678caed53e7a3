//! `treering status`

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::PathBuf;

use serde_json::json;
use treering_format::quorum::Report;
use treering_service::{Cluster, LinkError};

use crate::error::{Error, Result};
use crate::output::Format;
use crate::site::read_cluster;

/// Show each member of a cluster, with its role and how far it is behind
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  treering status --config zoo.cfg

Exit status: 0 every member serves, 1 one does not or its tree differs, 2 could not run.")]
pub struct Args {
    #[command(flatten)]
    member: Member,
    /// How to print it
    #[arg(long, value_enum, default_value = "text", ignore_case = true)]
    format: Format,
}

#[derive(clap::Args)]
pub struct Member {
    /// The configuration of any member, which has the addresses and the secret
    #[arg(long, value_name = "zoo.cfg")]
    config: PathBuf,
}

impl Member {
    pub fn cluster(&self) -> Result<Cluster> {
        read_cluster(&self.config)
    }
}

pub fn run(args: &Args) -> Result {
    let reports = args.member.cluster()?.status();
    print(&reports, args.format)?;
    let serves = |report: &Report| report.mode.as_ref().is_some_and(|mode| mode != "read-only");
    if reports.values().flatten().any(|report| report.has_diverged) {
        Err(Error::Unhealthy("the members' trees differ"))
    } else if reports.values().all(|report| report.as_ref().is_ok_and(serves)) {
        Ok(())
    } else {
        Err(Error::Unhealthy("not every member serves"))
    }
}

pub fn print(reports: &BTreeMap<u64, Result<Report, LinkError>>, format: Format) -> Result {
    let furthest = reports.values().flatten().max_by_key(|report| report.applied.index);
    let address = |number| {
        let (_, member) = furthest?.roster.members.iter().find(|(id, _)| id.number == number)?;
        Some(format!("{}:{}", member.host, member.port))
    };
    let width =
        reports.keys().filter_map(|&number| Some(address(number)?.len())).fold(7, usize::max);
    let mut text =
        format!("member  {:width$}  role        term  zxid                behind\n", "address");
    let mut members = Vec::new();
    for (&number, report) in reports {
        let address = address(number);
        let _ = write!(text, "{number:<6}  {:width$}  ", address.as_deref().unwrap_or("-"));
        let _ = match report {
            Ok(Report { mode, applied, zxid, has_diverged, .. }) => {
                let role = mode.as_deref().unwrap_or("no leader");
                let behind = furthest.map_or(0, |furthest| furthest.applied.index - applied.index);
                members.push(json!({
                    "member": number, "address": address, "role": role, "term": applied.term,
                    "zxid": zxid, "entriesBehind": behind, "diverged": has_diverged,
                }));
                let remark = if *has_diverged { "; the trees differ" } else { "" };
                writeln!(
                    text,
                    "{role:10}  {:<4}  {zxid:<#18x}  {behind} entries{remark}",
                    applied.term
                )
            }
            Err(error) => {
                members.push(json!({"member": number, "address": address, "role": "absent", "error": error.to_string()}));
                writeln!(text, "absent: {error}")
            }
        };
    }
    Ok(format.print(&text, &json!({ "members": members }))?)
}
