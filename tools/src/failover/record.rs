//! What a controller says of itself, in each node that it writes.

use std::{fmt, fs};

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
const MAX_TEXT_BYTES: usize = 255;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    format: u32,
    pub name: String,
    pub address: String,
    /// In a member's node.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<State>,
    /// In the breadcrumb and in `active`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<u64>,
    pub session_timeout_ms: u32,
    process: Option<Process>,
}

impl Record {
    pub fn new(name: &str, address: &str, session_timeout_ms: u32) -> Self {
        Self {
            format: FORMAT,
            name: name.into(),
            address: address.into(),
            state: None,
            token: None,
            session_timeout_ms,
            process: Process::this(),
        }
    }

    pub fn with_state(&self, state: State) -> Self {
        Self { state: Some(state), ..self.clone() }
    }

    pub fn with_token(&self, token: u64) -> Self {
        Self { token: Some(token), ..self.clone() }
    }

    pub fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("it holds only text and numbers")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok().filter(|record: &Self| {
            record.format == FORMAT
                && name(&record.name).is_ok()
                && address(&record.address).is_ok()
        })
    }

    pub fn is_same_service(&self, other: &Self) -> bool {
        (&self.name, &self.address) == (&other.name, &other.address)
    }

    /// Whether `earlier`, from another session, is by a namesake that will surely act on it no
    /// more. The name alone would not tell a restart from a twin that is alive.
    pub fn succeeds(&self, earlier: &Self) -> bool {
        let (Some(this), Some(that)) = (&self.process, &earlier.process) else { return false };
        self.name == earlier.name && this.space == that.space && (this == that || that.has_ended())
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    Initializing,
    Unhealthy,
    NotResponding,
    BackingOff,
    /// Healthy, but started as backup-only in a group that has had no active since.
    Waiting,
    Ready,
    /// Has accepted a hand-over.
    TakingOver,
}

impl State {
    pub fn can_take_over(self) -> bool {
        matches!(self, Self::Waiting | Self::Ready | Self::TakingOver)
    }
}

impl fmt::Display for State {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(out)
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Process {
    /// Where `id` has a meaning: one boot of one kernel, and one namespace in it.
    space: String,
    id: u32,
}

impl Process {
    fn this() -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let namespace = fs::read_link("/proc/self/ns/pid").ok()?;
        let space = format!("{} {}", boot.trim(), namespace.display());
        Some(Self { space, id: std::process::id() })
    }

    fn has_ended(&self) -> bool {
        let id = i32::try_from(self.id).ok().and_then(Pid::from_raw);
        id.is_some_and(|id| test_kill_process(id) == Err(Errno::SRCH))
    }
}

pub fn name(text: &str) -> Result<String, &'static str> {
    let name = address(text)?;
    match treering_format::tree::path::is_valid_name(name.as_bytes()) {
        true => Ok(name),
        false => Err("it must be fit to name a node, so it has no /"),
    }
}

pub fn address(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        text if text.is_empty() || text.len() > MAX_TEXT_BYTES => Err("give from 1 to 255 bytes"),
        text if text.contains(char::is_control) => Err("it has a control character"),
        // A command that it is passed to would take it for an option.
        text if text.starts_with('-') => Err("it starts with -"),
        text => Ok(text.into()),
    }
}
