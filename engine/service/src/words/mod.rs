//! The four-letter words, which monitors send in place of a first frame. The answers have
//! ZooKeeper's shapes, down to the blank lines, because scripts parse them.

mod clients;
mod server;

use std::fmt::{self, Write};

use treering_store::tree::Keeper;

use crate::Config;
use crate::client::Clients;
pub(crate) use clients::abbreviate;
pub(crate) use server::{VERSION, environment};

pub(crate) const NOT_SERVING: &str = "This ZooKeeper instance is not currently serving requests\n";

/// Those that can be put on the whitelist.
pub(crate) const WORDS: [&str; 15] = [
    "conf", "cons", "crst", "dirs", "dump", "envi", "isro", "mntr", "ruok", "srst", "srvr", "stat",
    "wchc", "wchp", "wchs",
];

/// An answer in the making.
struct Answer<'a> {
    out: &'a mut String,
    clients: &'a Clients,
    keeper: &'a Keeper,
    /// The connection that asks.
    asker: usize,
}

/// The answer to `word`, or `None` if these four bytes are not a word.
pub(crate) fn answer(
    word: &[u8; 4],
    asker: usize,
    clients: &mut Clients,
    keeper: &Keeper,
) -> Option<String> {
    let word = recognise(word)?;
    if let Some(refusal) = unless_allowed(word, &clients.config) {
        return Some(refusal);
    }
    match word {
        "srst" => clients.reset_traffic(),
        "crst" => clients.reset_connection_traffic(),
        _ => {}
    }
    let mut out = String::new();
    Answer { out: &mut out, clients, keeper, asker }.write(word).ok()?;
    Some(out)
}

/// The answer to a word that is not on the whitelist.
pub(crate) fn unless_allowed(word: &str, config: &Config) -> Option<String> {
    let mut allowed = config.words.iter().map(String::as_str).chain(["srvr"]);
    let is_allowed = allowed.any(|allowed| allowed == word || allowed == "*");
    (!is_allowed).then(|| format!("{word} is not executed because it is not in the whitelist.\n"))
}

/// As a frame's length, four letters would be far past any limit.
pub(crate) fn recognise(word: &[u8; 4]) -> Option<&str> {
    str::from_utf8(word).ok().filter(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
}

/// What a member says while it takes no clients.
pub(crate) fn while_not_serving(word: &str) -> &'static str {
    match word {
        "ruok" => "imok",
        "isro" => "null",
        _ => NOT_SERVING,
    }
}

impl Answer<'_> {
    fn write(&mut self, word: &str) -> fmt::Result {
        if self.clients.mode().is_none() {
            return self.out.write_str(while_not_serving(word));
        }
        let is_read_only = self.clients.is_read_only(self.keeper);
        match word {
            "conf" => self.conf(),
            "cons" => self.connections(true),
            "crst" => writeln!(self.out, "Connection stats reset."),
            "dirs" => self.dirs(),
            "dump" => self.dump(),
            "envi" => self.envi(),
            "isro" => self.out.write_str(if is_read_only { "ro" } else { "rw" }),
            "mntr" => self.mntr(),
            "ruok" => write!(self.out, "imok"),
            "srst" => writeln!(self.out, "Server stats reset."),
            "srvr" => self.status(false),
            "stat" => self.status(true),
            "wchc" => self.watches_by_session(),
            "wchp" => self.watches_by_path(),
            "wchs" => self.watch_summary(),
            _ => writeln!(self.out, "{word} is not a command that this server knows."),
        }
    }
}
