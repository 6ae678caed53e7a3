//! The four-letter words that a router can answer. The rest are for its stores.

use std::fmt::Display;

use super::Context;
use crate::words::{VERSION, recognise, unless_allowed};

/// `None` if these four bytes are not a word.
pub(super) fn answer(word: &[u8; 4], cx: &Context<'_>) -> Option<String> {
    let (word, version, stats) = (recognise(word)?, &*VERSION, &cx.stats);
    let (traffic, connections) = (&stats.traffic, cx.door.open());
    let (least, mean, most) = traffic.latencies_ms();
    // Clients ask `envi` for the version, and here it says no more than `srvr` does.
    let refusal = unless_allowed(word, cx.config).filter(|_| word != "envi");
    Some(refusal.unwrap_or_else(|| match word {
        "ruok" => "imok".into(),
        "isro" => "rw".into(),
        "envi" => format!("Environment:\nzookeeper.version={version}\n"),
        "srvr" | "stat" => format!(
            "Zookeeper version: {version}\nLatency min/avg/max: {least}/{mean:.4}/{most}\n\
             Received: {}\nSent: {}\nConnections: {connections}\nMode: router\n",
            traffic.received,
            traffic.sent()
        ),
        "mntr" => {
            let figures: [(&str, &dyn Display); 13] = [
                ("version", version),
                ("server_state", &"router"),
                ("avg_latency", &format!("{mean:.4}")),
                ("max_latency", &most),
                ("packets_received", &traffic.received),
                ("packets_sent", &traffic.sent()),
                ("num_alive_connections", &connections),
                ("connection_rejected", &stats.rejected),
                ("connection_drop_count", &stats.dropped),
                ("auth_failed_count", &stats.failed_logins),
                ("unsuccessful_handshake", &stats.failed_handshakes),
                ("stale_sessions_expired", &stats.expired_sessions),
                ("treering_buffered_bytes", &cx.pressure.bytes()),
            ];
            figures.iter().map(|(name, figure)| format!("zk_{name}\t{figure}\n")).collect()
        }
        _ => format!("{word} is not a command that a router knows.\n"),
    }))
}
