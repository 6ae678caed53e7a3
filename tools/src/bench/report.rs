//! What a run has measured.

use std::io;
use std::time::Duration;

use clap::ValueEnum;
use hdrhistogram::Histogram;
use serde_json::json;

use super::{Args, Load};
use crate::output::{self, Rows};

const PERCENTILES: [(&str, f64); 5] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("max", 1.0)];

pub struct Report {
    micros: Histogram<u64>,
    pub took: Duration,
}

impl Default for Report {
    fn default() -> Self {
        Self {
            micros: Histogram::new(3).expect("up to 5 digits are allowed"),
            took: Duration::ZERO,
        }
    }
}

impl Report {
    #[inline]
    pub fn note(&mut self, latency: Duration) {
        self.micros.record(latency.as_micros() as u64).expect("it grows to take any value");
    }

    pub fn print(&self, args: &Args) -> io::Result<()> {
        let (count, seconds) = (self.micros.len(), self.took.as_secs_f64());
        let rate = count as f64 / seconds;
        let load = args.load.to_possible_value().expect("none is skipped");
        let latencies =
            PERCENTILES.map(|(name, share)| (name, self.micros.value_at_quantile(share)));
        let (thing, outstanding) = match args.load {
            Load::Watch => ("event", String::new()),
            Load::Session => ("session", String::new()),
            _ => ("request", format!(" with up to {} outstanding", args.depth)),
        };

        let mut rows = Rows::default();
        let clients = output::count(args.clients.get(), "client");
        let (nodes, bytes) =
            (output::count(args.nodes.get(), "node"), output::count(args.bytes, "byte"));
        rows.add(
            "load",
            format!("{}: {clients}{outstanding}, {nodes} of {bytes}", load.get_name()),
        );
        rows.add("done", format!("{} in {seconds:.2} s", output::count(count, thing)));
        match args.rate.filter(|wanted| rate < 0.95 * wanted.get() as f64) {
            Some(wanted) => {
                rows.add("rate", format!("{rate:.0} a second, short of the {wanted} asked for"))
            }
            None => rows.add("rate", format!("{rate:.0} a second")),
        }
        for (name, micros) in latencies {
            rows.add(name, format!("{:.3} ms", micros as f64 / 1000.0));
        }
        let latencies = serde_json::Map::from_iter(
            latencies.map(|(name, micros)| (name.into(), micros.into())),
        );
        let json = json!({
            "load": load.get_name(),
            "count": count,
            "seconds": seconds,
            "perSecond": rate,
            "latencyMicros": latencies,
        });
        args.format.print(&rows.0, &json)
    }
}
