//! Nodes, sessions and leases for the status page, a page at a time. The token outranks every ACL.
//!
//! Each answer has `next`: what to give as `from` for the next page, if there is one.

use std::collections::{BinaryHeap, HashMap};

use axum::Json;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use treering_format::tree::Selection;
use treering_store::tree::Node;
use treering_tree::Credentials;

use super::{Lookout, Unseen};
use crate::station::Station;

const PAGE: usize = 100;
/// How much of a node's data is shown.
const SHOWN_BYTES: usize = 16 << 10;
/// Counting stops here.
const MOST_EPHEMERALS: usize = 10_000;

type Parameters = Query<HashMap<String, String>>;

pub(super) async fn node(
    State(lookout): State<Lookout>,
    Query(mut asked): Parameters,
) -> Result<Response, Unseen> {
    let (path, from) =
        (asked.remove("path").unwrap_or("/".into()), asked.remove("from").unwrap_or_default());
    let found = lookout
        .look(move |station| Some(describe(station.keeper.tree().node(path.as_bytes())?, &from)));
    let missing = (StatusCode::NOT_FOUND, "there is no such node\n");
    Ok(found.await?.map(Json).ok_or(missing).into_response())
}

fn describe(node: &Node, from: &str) -> Value {
    let (data, stat) = node.read();
    let shown = data.map(|data| &data[..data.len().min(SHOWN_BYTES)]).unwrap_or_default();
    let is_text = str::from_utf8(data.unwrap_or_default()).is_ok();
    let mut children = node.children_from(from.as_bytes());
    let page = children.by_ref().take(PAGE).map(|child| {
        let stat = child.stat();
        json!({
            "name": text(child.name()),
            "bytes": stat.data_length,
            "children": stat.num_children,
            "isEphemeral": stat.ephemeral_owner != 0,
        })
    });
    let page: Value = page.collect();
    let mut acl = Vec::new();
    node.acl().spell(false, &mut acl);
    json!({
        "data": if is_text { text(shown) } else { shown.escape_ascii().to_string() },
        "isText": is_text,
        "isCut": shown.len() < stat.data_length as usize,
        "bytes": stat.data_length,
        "version": stat.version,
        "czxid": hex(stat.czxid),
        "mzxid": hex(stat.mzxid),
        "ctime": stat.ctime,
        "mtime": stat.mtime,
        "owner": (stat.ephemeral_owner != 0).then(|| hex(stat.ephemeral_owner)),
        "acl": text(&acl),
        "childCount": stat.num_children,
        "children": page,
        "next": children.next().map(|child| text(child.name())),
    })
}

pub(super) async fn sessions(
    State(lookout): State<Lookout>,
    Query(asked): Parameters,
) -> Result<Json<Value>, Unseen> {
    let from =
        asked.get("from").and_then(|id| u64::from_str_radix(id.trim_start_matches("0x"), 16).ok());
    lookout.look(move |station| Json(list_sessions(station, from.unwrap_or(0)))).await
}

fn list_sessions(Station { keeper, clients, .. }: &Station, from: u64) -> Value {
    let (tree, mut lowest) = (keeper.tree(), BinaryHeap::new());
    for session in tree.sessions().filter(|session| session.id >= from) {
        lowest.push((session.id, session.timeout_ms));
        if lowest.len() > PAGE + 1 {
            lowest.pop();
        }
    }
    let next = (lowest.len() > PAGE).then(|| lowest.pop()).flatten().map(|(id, _)| hex(id));
    let page = lowest.into_sorted_vec().into_iter().map(|(id, timeout_ms)| {
        json!({
            "id": hex(id),
            "timeoutMs": timeout_ms,
            "peer": clients.connection_of(id).map(|connection| connection.peer.to_string()),
            "ephemerals": tree.ephemerals(id).take(MOST_EPHEMERALS).count(),
        })
    });
    json!({"sessions": page.collect::<Value>(), "mostEphemerals": MOST_EPHEMERALS, "next": next})
}

pub(super) async fn leases(
    State(lookout): State<Lookout>,
    Query(mut asked): Parameters,
) -> Result<Json<Value>, Unseen> {
    let after = asked.remove("from").unwrap_or_default();
    lookout.look(move |station| Json(list_leases(station, &after))).await
}

fn list_leases(Station { keeper, .. }: &Station, after: &str) -> Value {
    let reader = keeper.tree().leases_for(0, Credentials::SUPER);
    let found = reader.page(Selection::ALL, after.as_bytes()).unwrap_or_default();
    let next = if found.leases.len() > PAGE {
        Some(found.leases[PAGE - 1].path)
    } else {
        found.more_after
    };
    let page = found.leases.iter().take(PAGE).map(|lease| {
        json!({
            "path": text(lease.path),
            "holder": text(lease.holder),
            "token": lease.token.to_string(),
            "isOverdue": keeper.is_overdue(lease.holder),
        })
    });
    json!({"leases": page.collect::<Value>(), "next": next.map(text)})
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

/// A script's numbers have only 53 bits.
fn hex(number: u64) -> String {
    format!("{number:#x}")
}
