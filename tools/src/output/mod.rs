//! What the offline commands print: results on standard output, and messages on standard error.

pub mod escape;
pub mod findings;
pub mod lines;
pub mod progress;
pub mod tree;

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use jiff::Timestamp;
use tracing::Level;
use treering_store::offline::State;

use crate::logging;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// For people
    Text,
    /// For programs: one object a line
    #[value(alias = "jsonl")]
    Json,
}

impl Format {
    /// Prints a command's one result. The exit status does not depend on anybody reading it.
    pub fn print(self, text: &str, json: &serde_json::Value) -> io::Result<()> {
        progress::clear();
        let printed = match self {
            Self::Text => io::stdout().write_all(escape::controls(text).as_bytes()),
            Self::Json => writeln!(io::stdout(), "{}", escape::controls(&json.to_string())),
        };
        printed.or_else(
            |error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
        )
    }
}

/// Text in two columns: a label, and what it says.
#[derive(Default)]
pub struct Rows(pub String);

impl Rows {
    pub fn add(&mut self, label: &str, text: impl Display) {
        writeln!(self.0, "{label:10}{text}").expect("memory accepts every write");
    }
}

/// Gives the user a message.
pub fn tell(message: impl Display) {
    logging::say(Level::INFO, &message.to_string());
}

/// Gives the user a warning.
pub fn warn(message: impl Display) {
    logging::say(Level::WARN, &message.to_string());
}

/// Tells the user what a rebuilding had to get around.
pub fn warn_about(state: &State) {
    state.faults.iter().for_each(|fault| warn(format_args!("went on despite {fault}")));
    state.notes.iter().for_each(warn);
}

/// Milliseconds since 1970, in UTC.
pub fn time(millis: u64) -> String {
    let time =
        i64::try_from(millis).ok().and_then(|millis| Timestamp::from_millisecond(millis).ok());
    time.map_or_else(|| millis.to_string(), |time| format!("{time:.3}"))
}

/// Such as "1 node" or "2 nodes".
pub fn count(count: impl TryInto<u64>, thing: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// A file's name for JSON, which takes nothing but UTF-8.
pub fn file(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// Such as "12 nodes and 1 session at zxid 0x2a".
pub fn describe(state: &State) -> String {
    let (nodes, sessions) = (state.tree.node_count(), state.tree.sessions().len());
    let zxid = state.tree.zxid();
    let (nodes, sessions) = (count(nodes, "node"), count(sessions, "session"));
    match state.tree.leases().count() {
        0 => format!("{nodes} and {sessions} at zxid {zxid:#x}"),
        leases => format!("{nodes}, {sessions} and {} at zxid {zxid:#x}", count(leases, "lease")),
    }
}

/// The same for JSON, with the fields of `more`.
pub fn state_json(state: &State, more: serde_json::Value) -> serde_json::Value {
    let mut json = more;
    json["zxid"] = state.tree.zxid().into();
    json["nodes"] = state.tree.node_count().into();
    json["sessions"] = state.tree.sessions().len().into();
    json["leases"] = state.tree.leases().count().into();
    json["fromSnapshot"] = state.snapshot.as_deref().map(file).into();
    json["transactions"] = state.replayed.into();
    json
}

/// Leaves a tree to the end of the process. Freeing it node by node takes as long as loading it.
pub fn abandon<T>(holds_a_tree: T) {
    std::mem::forget(holds_a_tree);
}
