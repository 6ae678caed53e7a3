//! `/metrics`, for Prometheus.

use std::fmt;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use treering_store::log::Histogram;

use super::figures::{Figure, Files, figures};
use super::{Lookout, Unseen};
use crate::station::Station;

const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const ROLES: [&str; 7] =
    ["standalone", "standby", "leader", "follower", "observer", "read-only", "none"];

/// A histogram with its name, its help, and how many of its units make one of Prometheus's.
type Spread = (&'static str, &'static str, f64, Histogram);

pub(super) fn spreads(Station { keeper, clients, .. }: &Station) -> [Spread; 4] {
    let meters = keeper.engine.log().meters();
    [
        (
            "commit_seconds",
            "From taking a write to releasing its reply",
            1e6,
            clients.stats.commit_micros,
        ),
        (
            "sync_seconds",
            "From starting a write to the log until it is durable",
            1e6,
            meters.sync_micros,
        ),
        ("batch_bytes", "The records in one write to the log", 1.0, meters.batch_bytes),
        (
            "batch_transactions",
            "The transactions in one entry of the log",
            1.0,
            *keeper.engine.entry_transactions(),
        ),
    ]
}

struct Scrape {
    role: &'static str,
    figures: Vec<Figure>,
    spreads: Vec<Spread>,
}

pub(super) async fn answer(State(lookout): State<Lookout>) -> Result<impl IntoResponse, Unseen> {
    let seen = lookout.look(|station| Scrape {
        role: station.clients.mode().unwrap_or("none"),
        figures: figures(&station.clients, &station.keeper),
        spreads: spreads(station).into(),
    });
    let mut scrape = match seen.await {
        Err(Unseen::NoStore) => Scrape { role: "none", figures: Vec::new(), spreads: Vec::new() },
        seen => seen?,
    };
    scrape.figures.extend(lookout.read_files(Files::measure).await?.figures());

    let (mut registry, mut body) = (Registry::with_prefix("treering"), String::new());
    registry.register_collector(Box::new(scrape));
    text::encode(&mut body, &registry).expect("memory accepts every write");
    Ok(([(header::CONTENT_TYPE, CONTENT_TYPE)], body))
}

impl Collector for Scrape {
    fn encode(&self, mut out: DescriptorEncoder<'_>) -> fmt::Result {
        let mut roles =
            out.encode_descriptor("role", "1 for the role that it has", None, MetricType::Gauge)?;
        for role in ROLES {
            roles.encode_family(&[("role", role)])?.encode_gauge(&i64::from(role == self.role))?;
        }
        for &Figure { metric, help, value, .. } in &self.figures {
            let value = value as f64 / if metric.ends_with("_seconds") { 1e3 } else { 1.0 };
            match metric.strip_suffix("_total") {
                Some(name) => out
                    .encode_descriptor(name, help, None, MetricType::Counter)?
                    .encode_counter::<NoLabelSet, _, f64>(&value, None)?,
                None => out
                    .encode_descriptor(metric, help, None, MetricType::Gauge)?
                    .encode_gauge(&value)?,
            }
        }
        self.spreads.iter().try_for_each(|(name, help, scale, histogram)| {
            // The library writes the greatest number as `+Inf`.
            let bound = |bound: Option<u64>| bound.map_or(f64::MAX, |bound| bound as f64 / scale);
            let buckets: Vec<_> =
                histogram.buckets().map(|(most, count)| (bound(most), count)).collect();
            out.encode_descriptor(name, help, None, MetricType::Histogram)?
                .encode_histogram::<NoLabelSet>(
                    histogram.sum() as f64 / scale,
                    histogram.count(),
                    &buckets,
                    None,
                )
        })
    }
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}
