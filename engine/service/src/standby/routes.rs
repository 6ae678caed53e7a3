//! What a server answers over HTTP. To a standby it is its own [`SharedDirectory`], seen from afar.

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use tokio::runtime::Handle;
use treering_format::standby::Report;

use super::directory::SharedDirectory;
use super::source::{Extent, PATIENCE, Pieces, Source};
use super::{Result, StandbyError};
use crate::Config;
use crate::admin::{CallError, read_pieces, send_pieces};
use crate::intercom::{Intercom, Order, Outcome};

#[derive(Clone)]
pub(super) struct Host {
    pub own: SharedDirectory,
    pub intercom: Intercom,
}

type Number = Path<u64>;

/// What any server answers on its admin port: all that only reads its files.
pub(crate) fn for_readers(config: &Config) -> Router {
    let entries = |extent| {
        get(move |State(own): State<SharedDirectory>, Path(from): Number| {
            in_pieces(move || own.entries(from, extent))
        })
    };
    Router::new()
        .route("/store", get(describe))
        .route("/store/entries/{index}", get(look_up))
        .route("/store/committed/{from}", entries(Extent::Committed))
        .route("/store/recovered/{from}", entries(Extent::Recovered))
        .route("/store/snapshots/{index}", get(snapshot))
        .with_state(SharedDirectory::new(&config.data_dir, &config.store))
}

/// What one that is not a cluster's member answers there besides.
pub(super) fn for_standbys(host: Host) -> Router {
    Router::new()
        .route("/store/reports/{standby}", post(report))
        .route("/store/roll", post(roll))
        .route("/store/checkpoints/{len}", post(hand_in))
        .route("/store/claims/{claim}", post(claim))
        .route("/store/claims/{claim}/cut/{cut}", post(cut))
        .with_state(host)
}

/// For the control socket.
pub(super) fn for_commands(host: Host) -> Router {
    let route = |make: fn(Outcome) -> Order| {
        post(move |State(host): State<Host>| blocking(move || host.order(make)))
    };
    Router::new()
        .route("/promote", route(|outcome| Order::Promote { is_forced: false, outcome }))
        .route("/promote/force", route(|outcome| Order::Promote { is_forced: true, outcome }))
        .route("/demote", route(Order::Demote))
        .with_state(host)
}

async fn describe(State(own): State<SharedDirectory>) -> Result<Vec<u8>> {
    blocking(move || Ok(own.describe()?.encode())).await
}

async fn look_up(State(own): State<SharedDirectory>, Path(index): Number) -> Result<Vec<u8>> {
    blocking(move || Ok(own.look_up(index)?.encode())).await
}

async fn snapshot(State(own): State<SharedDirectory>, Path(index): Number) -> Result<Body> {
    in_pieces(move || own.snapshot(index)).await
}

async fn report(State(host): State<Host>, Path(standby): Number, body: Bytes) -> Result<()> {
    blocking(move || host.own.report(standby, &Report::decode(&body)?)).await
}

async fn roll(State(host): State<Host>) -> Result<()> {
    blocking(move || host.own.roll()).await
}

async fn hand_in(State(host): State<Host>, Path(len): Number, body: Body) -> Result<()> {
    let runtime = Handle::current();
    let file = read_pieces(body, PATIENCE, move |wait| runtime.block_on(wait));
    let file = Box::new(file.map(|piece| Ok(piece?)));
    // An earlier try may still be writing, so each has a file of its own.
    blocking(move || host.own.hand_in(host.own.draw_number(), file, len)).await
}

/// The fence alone would be safe, but would cut off the writes that have begun.
async fn claim(State(host): State<Host>, Path(claim): Number) -> Result<()> {
    blocking(move || {
        if host.own.fence()?.is_none() {
            host.order(Order::Demote)?;
        }
        host.own.claim(claim)
    })
    .await
}

async fn cut(State(host): State<Host>, Path((claim, cut)): Path<(u64, u64)>) -> Result<()> {
    blocking(move || host.own.cut(claim, cut)).await
}

impl Host {
    fn order(&self, make: fn(Outcome) -> Order) -> Result<String> {
        Ok(self.intercom.order(make)?.map_err(CallError::Refused)?)
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|_| StandbyError::Stopping)?
}

async fn in_pieces(open: impl FnOnce() -> Result<Pieces> + Send + 'static) -> Result<Body> {
    blocking(open).await.map(send_pieces)
}

impl IntoResponse for StandbyError {
    fn into_response(self) -> Response {
        (StatusCode::CONFLICT, self.to_string()).into_response()
    }
}
