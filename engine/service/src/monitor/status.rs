//! The figures and the files that the status page draws.

use axum::Json;
use axum::extract::State;
use serde_json::{Value, json};
use treering_format::names::FileName;
use treering_store::log::Scanner;
use treering_store::log::disk::Directory;
use treering_store::snapshot;

use super::{Files, Lookout, Unseen, figures, health, metrics};
use crate::Config;
use crate::station::Station;

/// Only the newest are drawn, in case nothing is purged.
const MOST_FILES: usize = 200;

pub(super) async fn summary(State(lookout): State<Lookout>) -> Result<Json<Value>, Unseen> {
    lookout.look(|station| Json(summarise(station))).await
}

fn summarise(station: &Station) -> Value {
    let Station { keeper, clients, .. } = station;
    let spreads = metrics::spreads(station).map(|(name, _, _, histogram)| {
        let counts: Vec<_> = histogram.buckets().map(|(_, count)| count).collect();
        (name, json!({"sum": histogram.sum(), "counts": counts}))
    });
    let members = clients.stats.members().into_iter().map(|known| {
        let role = match (known.is_leader, known.is_voter, known.member.is_observer) {
            (true, ..) => "leader",
            (_, true, _) => "follower",
            (_, _, true) => "observer",
            _ => "joining",
        };
        let name = format!("{} at {}:{}", known.number, known.member.host, known.member.port);
        json!({"name": name, "role": role, "entriesBehind": known.entries_behind, "isSilent": known.is_silent})
    });
    let standbys = clients.stats.standbys.iter().map(|(behind, report)| {
        let role = if report.is_checkpointing { "standby, checkpointing" } else { "standby" };
        json!({"name": report.name, "role": role, "entriesBehind": behind})
    });
    let (config, is_standby) = (&clients.config, clients.stats.lag.is_some());
    let figures = figures(clients, keeper).into_iter().map(|figure| (figure.metric, figure.value));
    json!({
        "version": env!("CARGO_PKG_VERSION"),
        "listen": config.listen.as_ref().or(config.secure_listen.as_ref()).map(ToString::to_string),
        "role": clients.mode(),
        "ailment": health::ailment(station),
        "zxid": format!("{:#x}", keeper.tree().zxid()),
        "io": keeper.engine.log().describe_io(),
        "source": config.standby.of.as_ref().filter(|_| is_standby).map(ToString::to_string),
        "figures": figures.collect::<Value>(),
        "spreads": spreads.into_iter().collect::<Value>(),
        "peers": members.chain(standbys).collect::<Value>(),
    })
}

pub(super) async fn files(State(lookout): State<Lookout>) -> Result<Json<Value>, Unseen> {
    lookout.read_files(|config| Json(list_files(config))).await
}

/// A file that goes while it is being looked at is left out.
fn list_files(config: &Config) -> Value {
    let dirs = config.store.dirs(&config.data_dir);
    let segments =
        newest(Scanner::segments(&dirs.log).unwrap_or_default()).filter_map(|sequence| {
            let header = *Scanner::open_at(&dirs.log, sequence).ok()?.header();
            let name = if header.packed {
                FileName::Packed(sequence)
            } else {
                FileName::Segment(sequence)
            };
            describe(&dirs.log, name, header.first_index)
        });
    let snapshots = newest(snapshot::list(&dirs.snapshots).unwrap_or_default())
        .filter_map(|index| describe(&dirs.snapshots, FileName::Snapshot(index), index));
    let Files { log_bytes, snapshot_bytes, .. } = Files::measure(config);
    json!({
        "segments": segments.collect::<Value>(),
        "snapshots": snapshots.collect::<Value>(),
        "logBytes": log_bytes,
        "snapshotBytes": snapshot_bytes,
    })
}

fn newest(numbers: Vec<u64>) -> impl Iterator<Item = u64> {
    let skipped = numbers.len().saturating_sub(MOST_FILES);
    numbers.into_iter().skip(skipped)
}

fn describe(dir: &Directory, name: FileName, index: u64) -> Option<Value> {
    let metadata = dir.path_of(name).metadata().ok()?;
    let modified = jiff::Timestamp::try_from(metadata.modified().ok()?).ok()?.as_millisecond();
    Some(
        json!({"name": name.to_string(), "index": index, "bytes": metadata.len(), "modified": modified}),
    )
}
