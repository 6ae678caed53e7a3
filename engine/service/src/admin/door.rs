//! Takes HTTP connections on the admin port, and decides who may come in.

use std::io;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Router};
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::Token;
use crate::ports::ACCEPT_RETRY;

/// Further connections wait to be accepted. These come out of the descriptors that are kept from clients.
const MAX_CONNECTIONS: usize = 32;
/// How long a connection may take to say what it wants.
const PATIENCE: Duration = Duration::from_secs(5);
/// The first byte of a TLS connection.
const HANDSHAKE: u8 = 0x16;

/// Whether a request came with the token.
#[derive(Clone, Copy)]
pub(crate) struct HasToken(pub bool);

pub(super) async fn serve_port(listener: TcpListener, token: Token, open: Router, guarded: Router) {
    let routes = open.merge(guarded.route_layer(from_fn(require_token)));
    let routes = routes.layer(from_fn_with_state(token.clone(), look_for_token));
    let tls = Arc::new(LazyLock::new(move || TlsAcceptor::from(token.tls().server)));
    let places = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(place) = places.clone().acquire_owned().await {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(ACCEPT_RETRY).await;
            continue;
        };
        let (routes, tls) = (routes.clone(), tls.clone());
        tokio::spawn(async move {
            let (_place, mut first) = (place, [0]);
            socket.set_nodelay(true)?;
            timeout(PATIENCE, socket.peek(&mut first)).await??;
            match first {
                [HANDSHAKE] => {
                    converse(timeout(PATIENCE, tls.accept(socket)).await??, routes).await
                }
                _ => converse(socket, routes).await,
            }
        });
    }
}

pub(super) async fn converse(
    socket: impl AsyncRead + AsyncWrite + Unpin,
    routes: Router,
) -> io::Result<()> {
    let mut http = http1::Builder::new();
    // There are few places, so nobody keeps one between requests.
    http.keep_alive(false).timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let served = http.serve_connection(TokioIo::new(socket), TowerToHyperService::new(routes));
    served.await.map_err(io::Error::other)
}

async fn look_for_token(State(token): State<Token>, mut request: Request, next: Next) -> Response {
    let shown = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let has_token = HasToken(shown.is_some_and(|shown| token.is_in(shown)));
    request.extensions_mut().insert(has_token);
    let headers =
        [(header::X_CONTENT_TYPE_OPTIONS, "nosniff"), (header::CACHE_CONTROL, "no-store")];
    (headers, next.run(request).await).into_response()
}

async fn require_token(
    Extension(HasToken(has_it)): Extension<HasToken>,
    request: Request,
    next: Next,
) -> Response {
    if has_it { next.run(request).await } else { refusal() }
}

/// The answer to a request that lacks the token.
pub(crate) fn refusal() -> Response {
    let why = "this needs the token that is in the server's data directory, in admin-token\n";
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], why).into_response()
}
