//! The four-letter words, which monitors send in place of a first frame.

use treering_store::tree::Tree;

use crate::client::Clients;

/// The answer to `word`, or `None` if these four bytes are not a word.
pub(crate) fn answer(word: &[u8; 4], clients: &Clients, tree: &Tree) -> Option<String> {
    // As a frame's length, four letters would be far past any limit.
    let word = str::from_utf8(word)
        .ok()
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))?;
    let is_allowed = clients.config.words.iter().any(|allowed| allowed == word || allowed == "*");
    Some(match word {
        "srvr" => srvr(clients, tree),
        "ruok" if is_allowed => "imok".into(),
        "ruok" => format!("{word} is not executed because it is not in the whitelist.\n"),
        _ => format!("{word} is not a command that this server knows.\n"),
    })
}

fn srvr(clients: &Clients, tree: &Tree) -> String {
    let stats = &clients.stats;
    format!(
        "Zookeeper version: 3.8.0-treering-{version}\n\
         Latency min/avg/max: {shortest}/{mean:.4}/{longest}\n\
         Received: {received}\n\
         Sent: {sent}\n\
         Connections: {connections}\n\
         Outstanding: {outstanding}\n\
         Zxid: {zxid:#x}\n\
         Mode: standalone\n\
         Node count: {nodes}\n",
        version = env!("CARGO_PKG_VERSION"),
        shortest = stats.shortest_wait.unwrap_or_default().as_millis(),
        mean = 1000.0 * stats.waited.as_secs_f64() / stats.answered.max(1) as f64,
        longest = stats.longest_wait.as_millis(),
        received = stats.received,
        sent = stats.answered + stats.events,
        connections = clients.len(),
        outstanding = tree.decided_zxid() - tree.zxid(),
        zxid = tree.zxid(),
        nodes = tree.node_count(),
    )
}
