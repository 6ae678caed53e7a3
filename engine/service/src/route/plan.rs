//! Decides, from the table alone, whether a request can go to one store as it is.

use treering_format::tree::path;
use treering_format::wire::lease::Address;
use treering_format::wire::{Code, CreateMode, Op, Query, Read, Request};

use super::mount::Mount;
use super::table::{HOME, Landmark, Place, Table};
use super::watches::RECURSIVE_MODE;

/// A sequential name ends in this many digits.
const COUNTER_LEN: usize = 10;

pub(super) enum Plan {
    /// To this store.
    Relay(usize),
    /// The router makes the reply, from the answers to any number of questions.
    Compose,
    /// With the number of the operation that is at fault, if it is a multi.
    Refuse(usize, Code),
}

/// `has_one_link` is whether the client has a session on no store but its home.
#[inline]
pub(super) fn plan(table: &Table, request: &Request<'_>, has_one_link: bool) -> Plan {
    let direct = |place: Place<'_>, is_plain: &dyn Fn(&Landmark) -> bool| match place.mount {
        Some(mount) if place.landmark().is_none_or(is_plain) => Plan::Relay(mount.store),
        _ => Plan::Compose,
    };
    let node = |query, path| {
        direct(table.locate(path, false), &|landmark| match query {
            Query::Descendants => !landmark.has_children(),
            _ => !landmark.is_junction && !landmark.hides,
        })
    };
    let read = match request {
        Request::Write(op) => return for_writes(table, std::slice::from_ref(op)),
        Request::Multi(ops) => return for_writes(table, ops),
        Request::Reconfig { .. } => return Plan::Refuse(0, Code::ReconfigDisabled),
        Request::Read(read) => read,
        _ => return Plan::Compose,
    };
    match *read {
        Read::Node { query, path, .. } => node(query, path),
        Read::Multi(ref queries) => {
            let stores = queries
                .iter()
                .map(|(_, path)| Ok(table.locate(path, false).mount.map(|it| it.store)));
            let is_plain = |&(query, path): &_| matches!(node(query, path), Plan::Relay(_));
            match one_store(stores) {
                Plan::Relay(_) if !queries.iter().all(is_plain) => Plan::Compose,
                other => other,
            }
        }
        Read::AddWatch { path, mode } => {
            direct(table.locate(path, false), &|_| mode != RECURSIVE_MODE)
        }
        Read::CheckWatches { path, remove, .. } => direct(table.locate(path, false), &|_| !remove),
        Read::Sync { path } if has_one_link && table.stores[HOME].keeps_paths => {
            match direct(table.locate(path, false), &|_| true) {
                Plan::Relay(HOME) => Plan::Relay(HOME),
                _ => Plan::Compose,
            }
        }
        Read::WhoAmI => Plan::Relay(HOME),
        Read::Sync { .. } | Read::Ping | Read::Ephemerals { .. } | Read::SetWatches(_) => {
            Plan::Compose
        }
    }
}

#[inline]
fn for_writes(table: &Table, ops: &[Op<'_>]) -> Plan {
    one_store(ops.iter().map(|op| store_for(table, op).map(Some)))
}

#[inline]
fn one_store(stores: impl Iterator<Item = Result<Option<usize>, Code>>) -> Plan {
    let mut first = None;
    for (at, store) in stores.enumerate() {
        match store {
            Err(code) => return Plan::Refuse(at, code),
            Ok(Some(store)) if *first.get_or_insert(store) != store => {
                return Plan::Refuse(at, Code::BadArguments);
            }
            Ok(_) => {}
        }
    }
    Plan::Relay(first.unwrap_or(HOME))
}

/// A refusal is the one that a single tree would give, if it had the mounts as nodes.
#[inline]
fn store_for(table: &Table, op: &Op<'_>) -> Result<usize, Code> {
    let (path, is_sequential) = op.target();
    let place = table.locate(path, is_sequential);
    let is_point = place.landmark().is_some_and(|landmark| landmark.is_mount_point);
    let Some(mount) = place.mount else {
        return Err(match op {
            _ if !is_sequential && !path::is_valid(path) => Code::BadArguments,
            Op::Create { .. } if place.is_junction() => Code::NodeExists,
            Op::Create { .. } if place.junction_above().is_some() => Code::NoAuth,
            _ if place.landmark().is_some() => Code::NoAuth,
            _ => Code::NoNode,
        });
    };
    match *op {
        _ if path.is_empty() => Err(Code::BadArguments),
        Op::Delete { .. } if is_point => Err(Code::BadArguments),
        Op::Delete { .. } if place.is_junction() => Err(Code::NotEmpty),
        Op::Create { .. } if place.is_junction() && !is_point => Err(Code::NodeExists),
        Op::Create { flags, .. } if is_point && flags != CreateMode::Persistent as i32 => {
            Err(Code::BadArguments)
        }
        Op::Create { .. } if is_sequential && could_be_a_landmark(table, place, path) => {
            Err(Code::BadArguments)
        }
        Op::Create { .. } | Op::SetData { .. } if is_idle_lease(table, mount, path) => {
            Err(Code::BadArguments)
        }
        _ => Ok(mount.store),
    }
}

/// Whether `path` names a lease that would guard nothing. The leased path inside it is not
/// translated, so that has to be the same node for clients as for the servers that grant it.
#[inline]
fn is_idle_lease(table: &Table, grantor: &Mount, path: &[u8]) -> bool {
    let Some(Address::Path { path: leased, .. }) = Address::parse(path) else { return false };
    let is_guarded = |mount: &Mount| mount.keeps_paths() && mount.members == grantor.members;
    !(grantor.keeps_paths() && table.locate(leased, false).mount.is_some_and(is_guarded))
}

/// Whether a counter could turn `start` into the name of a mount, which would hide the new node.
fn could_be_a_landmark(table: &Table, place: Place<'_>, start: &[u8]) -> bool {
    let siblings = place.junction_above().into_iter().flat_map(|parent| table.children(parent));
    let mut ends = siblings.filter_map(|(_, sibling)| sibling.path.strip_prefix(start));
    ends.any(|end| end.len() >= COUNTER_LEN && end.iter().all(u8::is_ascii_digit))
}
