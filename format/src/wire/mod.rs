//! ZooKeeper's client protocol. Each message is a frame: a 32-bit big-endian length, then a body.

mod encode;
mod introduction;
pub(crate) mod jute;
pub mod lease;
mod reply;
mod request;
mod response;

pub use encode::Rename;
pub use introduction::{Introduction, Listener};
pub use reply::Reply;
pub use request::{Connect, Header, Op, Paths, Query, Read, Request, Rewatch};
pub use response::{Fields, Response};

/// The largest request that ZooKeeper takes unless `jute.maxbuffer` says otherwise.
pub const DEFAULT_MAX_FRAME: usize = (1 << 20) - 1;

/// The body of the frame that `bytes` start with, and what follows it, if all of it is there.
#[inline]
pub fn split_frame(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (len, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u32::from_be_bytes(*len) as usize)
}

/// The xids that do not number a request.
#[expect(missing_docs)]
pub mod xid {
    pub const EVENT: i32 = -1;
    pub const PING: i32 = -2;
    pub const AUTH: i32 = -4;
}

/// The numbers of the operations.
#[expect(missing_docs)]
pub mod opcode {
    pub const CREATE: i32 = 1;
    pub const DELETE: i32 = 2;
    pub const EXISTS: i32 = 3;
    pub const GET_DATA: i32 = 4;
    pub const SET_DATA: i32 = 5;
    pub const GET_ACL: i32 = 6;
    pub const SET_ACL: i32 = 7;
    pub const GET_CHILDREN: i32 = 8;
    pub const SYNC: i32 = 9;
    pub const PING: i32 = 11;
    pub const GET_CHILDREN2: i32 = 12;
    pub const CHECK: i32 = 13;
    pub const MULTI: i32 = 14;
    pub const CREATE2: i32 = 15;
    pub const RECONFIG: i32 = 16;
    pub const CHECK_WATCHES: i32 = 17;
    pub const REMOVE_WATCHES: i32 = 18;
    pub const CREATE_CONTAINER: i32 = 19;
    pub const CREATE_TTL: i32 = 21;
    pub const MULTI_READ: i32 = 22;
    pub const AUTH: i32 = 100;
    pub const SET_WATCHES: i32 = 101;
    pub const SASL: i32 = 102;
    pub const GET_EPHEMERALS: i32 = 103;
    pub const GET_ALL_CHILDREN_NUMBER: i32 = 104;
    pub const SET_WATCHES2: i32 = 105;
    pub const ADD_WATCH: i32 = 106;
    pub const WHO_AM_I: i32 = 107;
    pub const CLOSE_SESSION: i32 = -11;
    /// The type of a failed result in a multi.
    pub const ERROR: i32 = -1;
}

/// Why a request was refused, with ZooKeeper's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs)]
pub enum Code {
    #[error("an earlier operation of the multi failed")]
    RuntimeInconsistency = -2,
    #[error("the outcome is not known")]
    ConnectionLoss = -4,
    #[error("the request is malformed")]
    MarshallingError = -5,
    #[error("the operation is not supported or not enabled")]
    Unimplemented = -6,
    #[error("a path, flag or size is not allowed")]
    BadArguments = -8,
    #[error("a new member is not ready")]
    NewConfigNoQuorum = -13,
    #[error("another change of members is under way")]
    ReconfigInProgress = -14,
    #[error("there is no such node")]
    NoNode = -101,
    #[error("an ACL or a lease does not allow it")]
    NoAuth = -102,
    #[error("the node has another version")]
    BadVersion = -103,
    #[error("an ephemeral node cannot have children")]
    NoChildrenForEphemerals = -108,
    #[error("the node exists")]
    NodeExists = -110,
    #[error("the node has children")]
    NotEmpty = -111,
    #[error("the session has ended")]
    SessionExpired = -112,
    #[error("the ACL is not valid")]
    InvalidAcl = -114,
    #[error("authentication failed")]
    AuthFailed = -115,
    #[error("the session has moved to another connection")]
    SessionMoved = -118,
    #[error("the server takes no writes at present")]
    NotReadOnly = -119,
    #[error("there is no such watch")]
    NoWatcher = -121,
    #[error("the ensemble's members cannot be changed")]
    ReconfigDisabled = -123,
    #[error("the server requires authentication")]
    AuthRequired = -124,
    #[error("a quota's hard limit does not allow it")]
    QuotaExceeded = -125,
}

/// What a watch reports, with ZooKeeper's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EventKind {
    /// The node was created.
    Created = 1,
    /// It was deleted.
    Deleted = 2,
    /// Its data was set.
    DataChanged = 3,
    /// A child was created or deleted.
    ChildrenChanged = 4,
}

/// The kinds of node that can be created, with ZooKeeper's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum CreateMode {
    Persistent = 0,
    Ephemeral = 1,
    PersistentSequential = 2,
    EphemeralSequential = 3,
    Container = 4,
    Ttl = 5,
    TtlSequential = 6,
}

impl CreateMode {
    /// The mode with this number.
    pub fn from_flags(flags: i32) -> Option<Self> {
        use CreateMode::*;
        let all = [
            Persistent,
            Ephemeral,
            PersistentSequential,
            EphemeralSequential,
            Container,
            Ttl,
            TtlSequential,
        ];
        all.get(usize::try_from(flags).ok()?).copied()
    }

    /// Whether the parent's counter is appended to the name.
    pub fn is_sequential(self) -> bool {
        matches!(self, Self::PersistentSequential | Self::EphemeralSequential | Self::TtlSequential)
    }
}
