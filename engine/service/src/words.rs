//! The four-letter words, which monitors send in place of a first frame.

use treering_store::tree::{Keeper, Tree};

use crate::client::Clients;

const VERSION: &str = concat!("3.8.0-treering-", env!("CARGO_PKG_VERSION"));

/// The answer to `word`, or `None` if these four bytes are not a word.
pub(crate) fn answer(word: &[u8; 4], clients: &Clients, keeper: &Keeper) -> Option<String> {
    // As a frame's length, four letters would be far past any limit.
    let word = str::from_utf8(word)
        .ok()
        .filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))?;
    let is_allowed = clients.config.words.iter().any(|allowed| allowed == word || allowed == "*");
    Some(match word {
        "srvr" => srvr(clients, keeper.tree()),
        _ if !is_allowed => format!("{word} is not executed because it is not in the whitelist.\n"),
        "ruok" => "imok".into(),
        "isro" => if keeper.engine.check_room().is_ok() { "rw" } else { "ro" }.into(),
        "envi" => format!("Environment:\nzookeeper.version={VERSION}\n"),
        "mntr" => mntr(clients, keeper),
        _ => format!("{word} is not a command that this server knows.\n"),
    })
}

fn mntr(clients: &Clients, keeper: &Keeper) -> String {
    let (tree, checkpoint) = (keeper.tree(), keeper.engine.checkpoint());
    let figures = [
        ("zk_num_alive_connections", clients.len() as u64),
        ("zk_outstanding_requests", tree.decided_zxid() - tree.zxid()),
        ("zk_znode_count", tree.node_count() as u64),
        ("treering_checkpoint_age_ms", checkpoint.since.elapsed().as_millis() as u64),
        ("treering_unmerged_log_bytes", checkpoint.unmerged_bytes),
    ];
    let lines = figures.map(|(name, figure)| format!("{name}\t{figure}\n")).concat();
    format!("zk_version\t{VERSION}\nzk_server_state\tstandalone\n{lines}")
}

fn srvr(clients: &Clients, tree: &Tree) -> String {
    let stats = &clients.stats;
    format!(
        "Zookeeper version: {VERSION}\n\
         Latency min/avg/max: {shortest}/{mean:.4}/{longest}\n\
         Received: {received}\n\
         Sent: {sent}\n\
         Connections: {connections}\n\
         Outstanding: {outstanding}\n\
         Zxid: {zxid:#x}\n\
         Mode: standalone\n\
         Node count: {nodes}\n",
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
