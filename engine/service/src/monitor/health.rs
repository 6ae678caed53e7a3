//! `/health/*`, for supervisors and load balancers. Each answers 200, or 503 with the reason.

use std::time::Instant;

use axum::extract::State;
use axum::http::StatusCode;

use super::{Lookout, Unseen};
use crate::station::Station;

type Verdict = Result<(StatusCode, String), Unseen>;

/// Whether restarting it would not help.
pub(super) async fn live(State(lookout): State<Lookout>) -> Verdict {
    match lookout.look(|_| ()).await {
        Ok(()) | Err(Unseen::NoStore) => Ok(verdict(None)),
        Err(stuck) => Err(stuck),
    }
}

pub(super) async fn ready(State(lookout): State<Lookout>) -> Verdict {
    lookout.look(|station| verdict(ailment(station))).await
}

pub(super) async fn writable(State(lookout): State<Lookout>) -> Verdict {
    let read_only = |station: &Station| {
        station.clients.service().is_read_only().then_some("it takes no writes")
    };
    lookout.look(move |station| verdict(ailment(station).or(read_only(station)))).await
}

/// What keeps it from doing all that its role should.
pub(super) fn ailment(Station { keeper, clients, .. }: &Station) -> Option<&'static str> {
    let ailments = [
        (clients.mode().is_none(), "it takes no clients"),
        (clients.mode() == Some("read-only"), "it has no leader"),
        (keeper.engine.check_room().is_err(), "its disk is full"),
        (
            clients.stats.lag.is_some_and(|lag| !lag.is_in_touch(Instant::now())),
            "it does not hear from an active",
        ),
    ];
    ailments.into_iter().find_map(|(has_it, ailment)| has_it.then_some(ailment))
}

fn verdict(ailment: Option<&str>) -> (StatusCode, String) {
    let status = ailment.map_or(StatusCode::OK, |_| StatusCode::SERVICE_UNAVAILABLE);
    (status, format!("{}\n", ailment.unwrap_or("ok")))
}
