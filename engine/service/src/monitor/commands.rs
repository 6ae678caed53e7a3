//! `/commands/*`, with the names and the fields of ZooKeeper's admin server.

use std::collections::BTreeMap;

use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use serde_json::{Map, Value, json};
use treering_store::tree::Now;

use super::{Files, Lookout, figures};
use crate::admin::{HasToken, refusal};
use crate::client::{Connection, Phase, Service};
use crate::station::Station;
use crate::words::{self, VERSION};

#[derive(Clone, Copy)]
enum Who {
    Anyone,
    /// Anyone if its four-letter word is on the whitelist, and otherwise as `Token`.
    Whitelist,
    Token,
}

/// Its name, its four-letter word, who may give it, and what it does.
type Command = (&'static str, &'static str, Who, fn(&mut Station, Files) -> Value);

const COMMANDS: [Command; 18] = [
    ("configuration", "conf", Who::Whitelist, configuration),
    ("connection_stat_reset", "crst", Who::Token, |station, _| {
        station.clients.reset_connection_traffic();
        json!({})
    }),
    ("connections", "cons", Who::Whitelist, |station, _| connections(station, true)),
    ("dirs", "dirs", Who::Anyone, dirs),
    ("dump", "dump", Who::Token, dump),
    ("environment", "envi", Who::Whitelist, |_, _| words::environment().into_iter().collect()),
    ("is_read_only", "isro", Who::Anyone, |station, _| json!({"read_only": is_read_only(station)})),
    ("leader", "lead", Who::Anyone, leader),
    ("monitor", "mntr", Who::Anyone, monitor),
    ("ruok", "ruok", Who::Anyone, |_, _| json!({})),
    ("server_stats", "srvr", Who::Anyone, server_stats),
    ("stat_reset", "srst", Who::Token, |station, _| {
        station.clients.reset_traffic();
        json!({})
    }),
    ("stats", "stat", Who::Whitelist, |station, files| {
        merged(server_stats(station, files), connections(station, false))
    }),
    ("take_snapshot", "take_snapshot", Who::Token, |station, _| {
        station.keeper.engine.request_snapshot();
        json!({})
    }),
    ("voting_view", "voting_view", Who::Anyone, voting_view),
    ("watch_summary", "wchs", Who::Anyone, watch_summary),
    ("watches", "wchc", Who::Token, watches),
    ("watches_by_path", "wchp", Who::Token, watches_by_path),
];

pub(super) async fn list() -> Json<Value> {
    Json(json!({"commands": COMMANDS.map(|(name, ..)| name)}))
}

/// As in ZooKeeper 3.8, a command that fails says so in the body alone.
pub(super) async fn answer(
    State(lookout): State<Lookout>,
    Extension(HasToken(has_token)): Extension<HasToken>,
    Path(asked): Path<String>,
) -> Response {
    let asked = asked.to_lowercase();
    let Some(&(name, word, who, run)) =
        COMMANDS.iter().find(|(name, word, ..)| [name, word].contains(&&&*asked))
    else {
        return Json(json!({"command": asked, "error": format!("Unknown command: {asked}")}))
            .into_response();
    };
    match who {
        Who::Anyone => {}
        Who::Whitelist if words::unless_allowed(word, &lookout.config).is_none() => {}
        _ if has_token => {}
        _ => return refusal(),
    }
    let ran = async {
        let files = lookout.read_files(Files::measure).await?;
        lookout.look(move |station| station.clients.mode().map(|_| run(station, files))).await
    };
    let answer = match ran.await.ok().flatten() {
        Some(fields) => merged(fields, json!({"command": name, "error": null})),
        None => json!({"command": name, "error": words::NOT_SERVING.trim_end()}),
    };
    Json(answer).into_response()
}

fn merged(first: Value, second: Value) -> Value {
    let fields = |value| if let Value::Object(fields) = value { fields } else { Map::new() };
    fields(first).into_iter().chain(fields(second)).collect()
}

fn is_read_only(Station { keeper, clients, .. }: &Station) -> bool {
    clients.is_read_only(keeper)
}

fn configuration(station: &mut Station, _: Files) -> Value {
    let config = &station.clients.config;
    let timeouts = &config.timing.session_timeout;
    json!({
        "client_port": config.listen.as_ref().map_or(-1, |listen| listen.port.into()),
        "data_dir": config.data_dir.to_string_lossy(),
        "data_log_dir": config.store.log_home.as_ref().unwrap_or(&config.data_dir).to_string_lossy(),
        "tick_time": config.timing.tick.as_millis() as u64,
        "max_client_cnxns": u32::try_from(config.max_connections_per_address).unwrap_or(0),
        "min_session_timeout": timeouts.start().as_millis() as u64,
        "max_session_timeout": timeouts.end().as_millis() as u64,
        "server_id": config.member_number().unwrap_or(0),
    })
}

fn connections(station: &Station, in_full: bool) -> Value {
    let describe = |connection: &Connection| {
        let Connection { peer, traffic, activity, .. } = connection;
        let brief = json!({
            "remote_socket_address": peer.to_string(),
            "interest_ops": u8::from(connection.is_taking_requests()),
            "outstanding_requests": connection.outstanding(),
            "packets_received": traffic.received,
            "packets_sent": traffic.sent(),
        });
        let (Phase::Serving(session), true) = (&connection.phase, in_full) else { return brief };
        let (least, mean, most) = traffic.latencies_ms();
        let rest = json!({
            "session_id": session.id,
            "last_operation": words::abbreviate(activity.opcode),
            "established": activity.established_ms,
            "session_timeout": session.timeout_ms,
            "last_cxid": activity.xid,
            "last_zxid": activity.zxid,
            "last_response_time": activity.replied_ms,
            "last_latency": traffic.latest_latency_ms(),
            "min_latency": least,
            "avg_latency": mean.round() as u64,
            "max_latency": most,
        });
        merged(brief, rest)
    };
    let all = station.clients.connections.iter().map(|(_, connection)| connection);
    let (secure, plain): (Vec<_>, _) = all.partition(|connection| connection.is_secure());
    let [secure, plain] =
        [secure, plain].map(|some| some.into_iter().map(describe).collect::<Value>());
    json!({"connections": plain, "secure_connections": secure})
}

fn dirs(_: &mut Station, files: Files) -> Value {
    json!({"datadir_size": files.snapshot_bytes, "logdir_size": files.log_bytes})
}

fn dump(Station { keeper, .. }: &mut Station, _: Files) -> Value {
    let (tree, now) = (keeper.tree(), Now::read());
    let mut expiries = BTreeMap::<_, Vec<_>>::new();
    for (session, left) in keeper.time_left() {
        expiries.entry(now.unix_ms + left.as_millis() as u64).or_default().push(session);
    }
    let owned = tree.sessions().map(|session| (session.id, texts(tree.ephemerals(session.id))));
    let owned: BTreeMap<_, _> = owned.filter(|(_, paths)| !paths.is_empty()).collect();
    json!({"expiry_time_to_session_ids": expiries, "session_id_to_ephemeral_paths": owned})
}

fn leader(Station { clients, .. }: &mut Station, _: Files) -> Value {
    let members = clients.stats.members();
    let leader = members.iter().find(|member| member.is_leader);
    json!({
        "is_leader": matches!(clients.service(), Service::Leading { .. }),
        "leader_id": leader.map_or(-1, |leader| leader.number as i64),
        "leader_ip": leader.map_or("", |leader| &leader.member.host),
    })
}

fn monitor(Station { keeper, clients, .. }: &mut Station, files: Files) -> Value {
    let (least, mean, most) = clients.stats.traffic.latencies_ms();
    let texts = json!({
        "version": *VERSION,
        "server_state": clients.mode(),
        "avg_latency": mean,
        "max_latency": most,
        "min_latency": least,
    });
    merged(
        texts,
        figures(clients, keeper)
            .into_iter()
            .chain(files.figures())
            .map(|figure| (figure.name, figure.value))
            .collect(),
    )
}

fn server_stats(station: &mut Station, files: Files) -> Value {
    let Station { keeper, clients, .. } = &*station;
    let (traffic, tree) = (&clients.stats.traffic, keeper.tree());
    let (least, mean, most) = traffic.latencies_ms();
    json!({
        "version": *VERSION,
        "read_only": is_read_only(station),
        "node_count": tree.node_count(),
        "server_stats": {
            "server_state": clients.mode(),
            "uptime": clients.started.elapsed().as_millis() as u64,
            "packets_received": traffic.received,
            "packets_sent": traffic.sent(),
            "min_latency": least,
            "avg_latency": mean,
            "max_latency": most,
            "outstanding_requests": clients.outstanding(),
            "num_alive_client_connections": clients.connections.len(),
            "last_processed_zxid": tree.zxid(),
            "auth_failed_count": clients.stats.failed_logins,
            "data_dir_size": files.snapshot_bytes,
            "log_dir_size": files.log_bytes,
        },
    })
}

fn voting_view(station: &mut Station, _: Files) -> Value {
    let voters = station.clients.stats.members().into_iter().filter(|known| known.is_voter);
    let view = voters.map(|known| {
        let member = &known.member;
        let address = |port| [format!("{}:{port}", member.host)];
        let fields = json!({
            "server_addresses": address(member.port),
            "election_addresses": address(member.election_port),
            "client_address": member.client,
            "learner_type": "participant",
        });
        (known.number.to_string(), fields)
    });
    json!({"current_config": view.collect::<Value>()})
}

fn watch_summary(Station { clients, .. }: &mut Station, _: Files) -> Value {
    json!({
        "num_connections": clients.watchers().count(),
        "num_paths": clients.watches.path_count(),
        "num_total_watches": clients.watches.len(),
    })
}

fn watches(Station { clients, .. }: &mut Station, _: Files) -> Value {
    let paths = clients
        .watchers()
        .map(|(watcher, session)| (session, texts(clients.watches.paths_of(watcher))));
    json!({"session_id_to_watched_paths": paths.collect::<BTreeMap<_, _>>()})
}

fn watches_by_path(Station { clients, .. }: &mut Station, _: Files) -> Value {
    let sessions = clients.sessions_by_watched_path().into_iter();
    let sessions = sessions.map(|(path, sessions)| (String::from_utf8_lossy(path), sessions));
    json!({"path_to_session_ids": sessions.collect::<Value>()})
}

fn texts<'a>(paths: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    paths.map(|path| String::from_utf8_lossy(path).into()).collect()
}
