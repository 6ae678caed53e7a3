//! What clients send. Requests borrow from their frames.

use super::jute::Reader;
use super::opcode::*;
use crate::Malformed;
use crate::tree::Acl;

/// The first frame of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Connect<'a> {
    /// The newest state that the client has seen.
    pub last_zxid: u64,
    /// The session timeout that it would like.
    pub timeout_ms: i32,
    /// The session to resume, or 0 for a new one.
    pub session: u64,
    /// That session's password.
    pub password: &'a [u8],
    /// Whether it would take a read-only server. The oldest clients do not say.
    pub read_only: Option<bool>,
}

impl<'a> Connect<'a> {
    /// The session timeout that it would like.
    pub fn timeout(&self) -> std::time::Duration {
        std::time::Duration::from_millis(self.timeout_ms.max(0) as u64)
    }

    /// Decodes a frame's body.
    pub fn decode(body: &'a [u8]) -> Result<Self, Malformed> {
        Self::read(&mut Reader::new(body))
    }

    pub(super) fn read(reader: &mut Reader<'a>) -> Result<Self, Malformed> {
        let _protocol_version = reader.int()?;
        Ok(Self {
            last_zxid: reader.long()?.max(0) as u64,
            timeout_ms: reader.int()?,
            session: reader.long()? as u64,
            password: reader.text()?,
            read_only: reader.flag().ok(),
        })
    }
}

/// An operation that is decided and logged. A `version` of -1 matches any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Op<'a> {
    /// `flags` is a [`CreateMode`](super::CreateMode); `ttl_ms` is negative unless that has a TTL.
    /// `opcode` says which of the four creates was used, and so what the reply holds.
    Create {
        path: &'a [u8],
        data: Option<&'a [u8]>,
        acl: Acl<'a>,
        flags: i32,
        ttl_ms: i64,
        opcode: i32,
    },
    Delete {
        path: &'a [u8],
        version: i32,
    },
    SetData {
        path: &'a [u8],
        data: Option<&'a [u8]>,
        version: i32,
    },
    SetAcl {
        path: &'a [u8],
        acl: Acl<'a>,
        version: i32,
    },
    Check {
        path: &'a [u8],
        version: i32,
    },
}

impl<'a> Op<'a> {
    /// The path that it names.
    #[inline]
    pub fn path(&self) -> &'a [u8] {
        let (Self::Create { path, .. }
        | Self::Delete { path, .. }
        | Self::SetData { path, .. }
        | Self::SetAcl { path, .. }
        | Self::Check { path, .. }) = self;
        path
    }
}

/// What is asked about one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Query {
    /// Its Stat.
    Exists,
    /// Its data and Stat.
    Data,
    /// Its children's names.
    Children,
    /// Its children's names and its Stat.
    ChildrenAndStat,
    /// Its ACL and Stat.
    Acl,
    /// How many nodes are below it.
    Descendants,
}

/// A request that is answered from the committed state.
#[derive(Clone, Debug)]
#[expect(missing_docs)]
pub enum Read<'a> {
    Node {
        query: Query,
        path: &'a [u8],
        watch: bool,
    },
    Multi(Vec<(Query, &'a [u8])>),
    Ephemerals {
        prefix: &'a [u8],
    },
    Sync {
        path: &'a [u8],
    },
    Ping,
    WhoAmI,
    /// `mode` is 0 for a persistent watch and 1 for a recursive one.
    AddWatch {
        path: &'a [u8],
        mode: i32,
    },
    /// `kind` is 1 for children, 2 for data, 3 for any, 4 for persistent and 5 for recursive.
    CheckWatches {
        path: &'a [u8],
        kind: i32,
        remove: bool,
    },
    SetWatches(Box<Rewatch<'a>>),
}

/// The watches that a client had before it reconnected.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs)]
pub struct Rewatch<'a> {
    /// The newest state that it has seen.
    pub since: u64,
    pub data: Paths<'a>,
    pub exists: Paths<'a>,
    pub children: Paths<'a>,
    pub persistent: Paths<'a>,
    pub recursive: Paths<'a>,
}

/// A list of paths.
pub type Paths<'a> = Vec<&'a [u8]>;

/// What every frame after the first starts with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The client's number for the request, which the reply repeats.
    pub xid: i32,
    /// One of [`opcode`](super::opcode).
    pub opcode: i32,
}

/// Any frame after the first.
#[derive(Clone)]
#[expect(missing_docs)]
pub enum Request<'a> {
    Read(Read<'a>),
    Write(Op<'a>),
    Multi(Vec<Op<'a>>),
    Auth {
        scheme: &'a [u8],
        credentials: &'a [u8],
    },
    /// The next step of a SASL exchange.
    Sasl(&'a [u8]),
    /// Lists with commas. A `version` of -1 matches any.
    Reconfig {
        joining: &'a [u8],
        leaving: &'a [u8],
        whole: &'a [u8],
        version: i64,
    },
    CloseSession,
    /// An opcode that this release does not know.
    Unknown(i32),
}

impl<'a> Request<'a> {
    /// Decodes a frame's body. Without a header there is nothing to reply to, and it is `None`.
    #[inline]
    pub fn decode(body: &'a [u8]) -> Option<(Header, Result<Self, Malformed>)> {
        let mut reader = Reader::new(body);
        let (xid, opcode) = (reader.int().ok()?, reader.int().ok()?);
        Some((Header { xid, opcode }, Self::read(opcode, &mut reader)))
    }

    /// The paths of the nodes that it reads or changes, if it is one of the common kinds.
    pub fn into_paths(self) -> impl Iterator<Item = &'a [u8]> {
        let (one, many) = match self {
            Self::Read(Read::Node { path, .. }) => (Some(path), Vec::new()),
            Self::Write(op) => (Some(op.path()), Vec::new()),
            Self::Multi(ops) => (None, ops),
            _ => (None, Vec::new()),
        };
        one.into_iter().chain(many.into_iter().map(|op| op.path()))
    }

    #[inline]
    fn read(opcode: i32, r: &mut Reader<'a>) -> Result<Self, Malformed> {
        let mut node = |query, watchable: bool| {
            Ok(Read::Node { query, path: r.text()?, watch: watchable && r.flag()? })
        };
        Ok(Self::Read(match opcode {
            EXISTS => node(Query::Exists, true)?,
            GET_DATA => node(Query::Data, true)?,
            GET_CHILDREN => node(Query::Children, true)?,
            GET_CHILDREN2 => node(Query::ChildrenAndStat, true)?,
            GET_ACL => node(Query::Acl, false)?,
            GET_ALL_CHILDREN_NUMBER => node(Query::Descendants, false)?,
            MULTI_READ => Read::Multi(read_multi(r, read_query)?),
            GET_EPHEMERALS => Read::Ephemerals { prefix: r.text()? },
            SYNC => Read::Sync { path: r.text()? },
            PING => Read::Ping,
            WHO_AM_I => Read::WhoAmI,
            ADD_WATCH => Read::AddWatch { path: r.text()?, mode: r.int()? },
            CHECK_WATCHES | REMOVE_WATCHES => Read::CheckWatches {
                path: r.text()?,
                kind: r.int()?,
                remove: opcode == REMOVE_WATCHES,
            },
            SET_WATCHES | SET_WATCHES2 => Read::SetWatches(read_rewatch(opcode, r)?.into()),
            CREATE | CREATE2 | CREATE_CONTAINER | CREATE_TTL | DELETE | SET_DATA | CHECK => {
                return read_op(opcode, r).map(Self::Write);
            }
            SET_ACL => {
                return Ok(Self::Write(Op::SetAcl {
                    path: r.text()?,
                    acl: Acl::read(r)?,
                    version: r.int()?,
                }));
            }
            MULTI => return read_multi(r, read_op).map(Self::Multi),
            AUTH => {
                let _type = r.int()?;
                return Ok(Self::Auth { scheme: r.text()?, credentials: r.text()? });
            }
            SASL => return r.text().map(Self::Sasl),
            RECONFIG => {
                let (joining, leaving, whole) = (r.text()?, r.text()?, r.text()?);
                return Ok(Self::Reconfig { joining, leaving, whole, version: r.long()? });
            }
            CLOSE_SESSION => return Ok(Self::CloseSession),
            _ => return Ok(Self::Unknown(opcode)),
        }))
    }
}

const NOT_IN_MULTI: Malformed = Malformed::Invalid("the operation cannot be part of this multi");

#[inline]
fn read_op<'a>(opcode: i32, r: &mut Reader<'a>) -> Result<Op<'a>, Malformed> {
    Ok(match opcode {
        CREATE | CREATE2 | CREATE_CONTAINER | CREATE_TTL => Op::Create {
            path: r.text()?,
            data: r.data()?,
            acl: Acl::read(r)?,
            flags: r.int()?,
            ttl_ms: if opcode == CREATE_TTL { r.long()? } else { -1 },
            opcode,
        },
        DELETE => Op::Delete { path: r.text()?, version: r.int()? },
        SET_DATA => Op::SetData { path: r.text()?, data: r.data()?, version: r.int()? },
        CHECK => Op::Check { path: r.text()?, version: r.int()? },
        _ => return Err(NOT_IN_MULTI),
    })
}

fn read_query<'a>(opcode: i32, r: &mut Reader<'a>) -> Result<(Query, &'a [u8]), Malformed> {
    let (path, _ignored_watch) = (r.text()?, r.flag()?);
    match opcode {
        GET_DATA => Ok((Query::Data, path)),
        GET_CHILDREN => Ok((Query::Children, path)),
        _ => Err(NOT_IN_MULTI),
    }
}

fn read_multi<'a, T>(
    r: &mut Reader<'a>,
    read_one: impl Fn(i32, &mut Reader<'a>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let mut all = Vec::with_capacity(8);
    loop {
        let (opcode, done, _error) = (r.int()?, r.flag()?, r.int()?);
        if done {
            return Ok(all);
        }
        all.push(read_one(opcode, r)?);
    }
}

fn read_rewatch<'a>(opcode: i32, r: &mut Reader<'a>) -> Result<Rewatch<'a>, Malformed> {
    let since = r.long()?.max(0) as u64;
    let mut paths = || (0..r.int()?).map(|_| r.text()).collect::<Result<Paths<'a>, _>>();
    let (data, exists, children) = (paths()?, paths()?, paths()?);
    let (persistent, recursive) =
        if opcode == SET_WATCHES2 { (paths()?, paths()?) } else { Default::default() };
    Ok(Rewatch { since, data, exists, children, persistent, recursive })
}
