//! A link to a member. Each frame has a 32-bit big-endian length. Both sides begin with a
//! [`Hello`]. Then the one that dialled sends requests, and each gets one response, in order.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use super::{Audit, Charter, Entry, Member, MemberId, Roster, Seed};
use crate::envelope::enveloped;
use crate::log::{LogId, Vote};
use crate::wire::Code;
use crate::{Malformed, codec};

/// Who is at one end of a link. It bears the format version.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Hello {
    /// `None` for a command-line tool.
    pub from: Option<MemberId>,
    /// Its cluster, if it has one.
    pub charter: Option<Charter>,
    /// Until then, the standalone state that it holds.
    pub seed: Option<Seed>,
    /// The numbers in its configuration, each with whether that is an observer.
    pub configured: BTreeMap<u64, bool>,
    /// Whether it leads, with a majority behind it.
    pub is_leading: bool,
}

/// The default [`LogId`] stands for none.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[expect(missing_docs)]
pub enum Request {
    Append {
        vote: Vote,
        previous: LogId,
        committed: LogId,
        entries: Vec<Entry>,
    },
    /// A trial only asks whether the vote would be granted.
    Vote {
        vote: Vote,
        last: LogId,
        is_trial: bool,
        handed_over_by: Option<Vote>,
    },
    HandOver {
        vote: Vote,
        to: MemberId,
        last: LogId,
    },
    /// The next bytes of a snapshot file.
    Snapshot(Vec<u8>),
    /// The snapshot that came on this link is whole.
    Install(Vote),
    /// The sender would like its place in the roster.
    Join,
    /// Asks the leader for a zxid that covers every write acknowledged so far.
    Barrier,
    /// [`Ask`](super::Ask)s for the reign that opened at this zxid, and the sender's last audits.
    Forward {
        reign: u64,
        asks: Vec<u8>,
        audits: Vec<Audit>,
    },
    Reconfigure(Change),
    Status,
}

/// See [`Request`].
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
#[expect(missing_docs)]
pub enum Response {
    Appended(LogId),
    Conflict {
        at: LogId,
        hint: Option<Vec<LogId>>,
    },
    HigherVote(Vote),
    Voted {
        vote: Vote,
        last: LogId,
        is_granted: bool,
    },
    Installed(Vote),
    Done,
    Reached {
        reign: u64,
        zxid: u64,
    },
    /// [`Answer`](super::Answer)s, the leader's zxid, and whether an audit has differed from its own.
    Decided {
        answers: Vec<u8>,
        zxid: u64,
        has_diverged: bool,
    },
    Status(Box<Report>),
    Refused(Refusal),
}

/// ZooKeeper's `reconfig`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Change {
    /// Those that join, or get another address or role.
    pub joining: BTreeMap<u64, Member>,
    /// Those that leave. `None` for all that are not joining.
    pub leaving: Option<Vec<u64>>,
    /// The version of `/zookeeper/config` that it is meant for, if that matters.
    pub version: Option<u64>,
}

/// How a member is.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Report {
    /// As `srvr` says it, or `None` while it takes no clients.
    pub mode: Option<String>,
    /// The last entry that it has applied.
    pub applied: LogId,
    /// The last transaction.
    pub zxid: u64,
    /// The members, as far as it knows.
    pub roster: Roster,
    /// Whether its tree has been found to differ from the leader's.
    pub has_diverged: bool,
}

/// Why a request was not done.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, thiserror::Error)]
#[expect(missing_docs)]
pub enum Refusal {
    #[error("it is not the leader")]
    NotLeading,
    #[error("no member leads at present")]
    NoLeader,
    #[error("it does not list this member; add it with `treering reconfig`")]
    NotAMember,
    #[error("its disk is full")]
    Full,
    #[error("it cannot use the snapshot: {0}")]
    Snapshot(String),
    #[error("it is stopping")]
    Stopping,
    #[error("reconfigEnabled is not set on the leader")]
    ReconfigDisabled,
    #[error("another change of members is under way")]
    InProgress,
    #[error("the members have changed since that version")]
    BadVersion,
    #[error("member {0} is not running, or has not caught up within initLimit")]
    NotReady(u64),
    #[error("{0}")]
    Invalid(String),
}

impl Refusal {
    /// What a client is told.
    pub fn code(&self) -> Code {
        match self {
            Self::ReconfigDisabled => Code::ReconfigDisabled,
            Self::InProgress => Code::ReconfigInProgress,
            Self::BadVersion => Code::BadVersion,
            Self::NotReady(_) => Code::NewConfigNoQuorum,
            Self::Invalid(_) => Code::BadArguments,
            _ => Code::ConnectionLoss,
        }
    }
}

enveloped! { Hello: b"TRNGHELO", "greeting of a member"; }

impl Request {
    /// A frame's body.
    pub fn encode(&self) -> Vec<u8> {
        codec::to_vec(self)
    }

    /// Decodes a frame's body.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, Malformed> {
        codec::take(&mut bytes)
    }
}

impl Response {
    /// A frame's body.
    pub fn encode(&self) -> Vec<u8> {
        codec::to_vec(self)
    }

    /// Decodes a frame's body.
    pub fn decode(mut bytes: &[u8]) -> Result<Self, Malformed> {
        codec::take(&mut bytes)
    }
}

impl Change {
    /// Reads the arguments of `reconfig`: lists with commas, of `server.N=...` lines and of numbers.
    /// `whole` replaces all the members, and excludes the other two.
    pub fn parse(joining: &str, leaving: &str, whole: &str) -> Result<Self, Malformed> {
        fn items(list: &str) -> impl Iterator<Item = &str> {
            list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
        }
        let number = |text: &str| {
            let text = text.trim().to_lowercase();
            let number = text.trim_start_matches("server.").parse();
            number.map_err(|_| Malformed::Invalid("a member's number"))
        };
        let line = |line: &str| {
            let (key, member) = line.split_once('=').ok_or(Malformed::Invalid("server.N=..."))?;
            Ok((number(key)?, member.parse()?))
        };
        let is_stepwise = items(joining).chain(items(leaving)).next().is_some();
        if is_stepwise == items(whole).next().is_some() {
            return Err(Malformed::Invalid("members to add or remove, or else the whole list"));
        }
        Ok(Self {
            joining: items(joining).chain(items(whole)).map(line).collect::<Result<_, _>>()?,
            leaving: is_stepwise.then(|| items(leaving).map(number).collect()).transpose()?,
            version: None,
        })
    }
}
