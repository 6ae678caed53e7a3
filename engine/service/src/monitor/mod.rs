//! What the admin port shows an operator.
//!
//! Figures are open to anyone who reaches the port. Whatever names a node or a session, or changes
//! anything, needs the token. What is open costs the loop little, and no disk access.

mod browse;
mod commands;
mod figures;
mod health;
mod metrics;
mod page;
mod status;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::Config;
use crate::intercom::Intercom;
use crate::station::Station;
pub(crate) use figures::{Files, figures};

/// A loop that takes longer than this to answer is stuck, most likely on its disk.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub(crate) struct Lookout {
    config: Arc<Config>,
    intercom: Intercom,
}

/// Why there is nothing to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum Unseen {
    #[error("it has no data yet")]
    NoStore,
    #[error("it is stuck or stopping")]
    Stuck,
}

impl Lookout {
    pub fn new(config: &Config, intercom: Intercom) -> Self {
        Self { config: config.clone().into(), intercom }
    }

    /// The routes for anyone. Some `/commands` look for the token themselves.
    pub fn open_routes(&self) -> Router {
        Router::new()
            .route("/metrics", get(metrics::answer))
            .route("/health/live", get(health::live))
            .route("/health/ready", get(health::ready))
            .route("/health/writable", get(health::writable))
            .route("/commands", get(commands::list))
            .route("/commands/{name}", get(commands::answer).post(commands::answer))
            .route("/api/status", get(status::summary))
            .route("/api/files", get(status::files))
            .with_state(self.clone())
            .merge(page::routes())
    }

    /// The routes for those who have the token.
    pub fn guarded_routes(&self) -> Router {
        Router::new()
            .route("/api/node", get(browse::node))
            .route("/api/sessions", get(browse::sessions))
            .route("/api/leases", get(browse::leases))
            .with_state(self.clone())
    }

    async fn look<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Station) -> T + Send + 'static,
    ) -> Result<T, Unseen> {
        let answer = self.intercom.send(job).map_err(|_| Unseen::Stuck)?;
        let answer = tokio::time::timeout(PATIENCE, answer).await.map_err(|_| Unseen::Stuck)?;
        answer.map_err(|_| Unseen::NoStore)
    }

    /// Runs `read` where a slow disk holds up nothing else.
    async fn read_files<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Config) -> T + Send + 'static,
    ) -> Result<T, Unseen> {
        let config = self.config.clone();
        tokio::task::spawn_blocking(move || read(&config)).await.map_err(|_| Unseen::Stuck)
    }
}

impl IntoResponse for Unseen {
    fn into_response(self) -> Response {
        (StatusCode::SERVICE_UNAVAILABLE, format!("{self}\n")).into_response()
    }
}
