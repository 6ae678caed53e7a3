//! The writes that a program can ask of its tree.

use std::time::Duration;

use treering_format::tree::{Acl, Session, Stat};
use treering_format::wire::{self, CreateMode, opcode};

/// What kind of node to create.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Create {
    mode: CreateMode,
    ttl_ms: i64,
    owner: u64,
}

impl Create {
    /// One that stays until it is deleted.
    pub const PERSISTENT: Self = Self { mode: CreateMode::Persistent, ttl_ms: -1, owner: 0 };
    /// One that goes some time after its last child does.
    pub const CONTAINER: Self = Self { mode: CreateMode::Container, ..Self::PERSISTENT };

    /// One that goes with `session`, and cannot have children.
    pub fn ephemeral(session: &Session) -> Self {
        Self { mode: CreateMode::Ephemeral, owner: session.id, ..Self::PERSISTENT }
    }

    /// One that goes once it has been childless and unchanged for `ttl`.
    pub fn with_ttl(ttl: Duration) -> Self {
        Self {
            mode: CreateMode::Ttl,
            ttl_ms: ttl.as_millis().try_into().unwrap_or(i64::MAX),
            owner: 0,
        }
    }

    /// The same, with the parent's counter appended to its name in ten digits.
    ///
    /// # Panics
    /// For a container, which cannot be sequential.
    pub const fn sequential(self) -> Self {
        let mode = match self.mode {
            CreateMode::Persistent | CreateMode::PersistentSequential => {
                CreateMode::PersistentSequential
            }
            CreateMode::Ephemeral | CreateMode::EphemeralSequential => {
                CreateMode::EphemeralSequential
            }
            CreateMode::Ttl | CreateMode::TtlSequential => CreateMode::TtlSequential,
            CreateMode::Container => panic!("a container cannot be sequential"),
        };
        Self { mode, ..self }
    }
}

/// One operation of a [`multi`](super::TreeStore::multi). A `version` of `None` matches any.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs)]
pub enum Op<'a> {
    Create {
        path: &'a str,
        data: &'a [u8],
        kind: Create,
    },
    Delete {
        path: &'a str,
        version: Option<i32>,
    },
    Set {
        path: &'a str,
        data: &'a [u8],
        version: Option<i32>,
    },
    /// Changes nothing, but fails the multi unless the node exists and has this version.
    Check {
        path: &'a str,
        version: Option<i32>,
    },
}

impl<'a> Op<'a> {
    pub(super) fn path(&self) -> &'a str {
        let (Self::Create { path, .. }
        | Self::Delete { path, .. }
        | Self::Set { path, .. }
        | Self::Check { path, .. }) = self;
        path
    }

    /// The session that is to own what this creates.
    pub(super) fn owner(&self) -> Option<u64> {
        if let Self::Create { kind, .. } = self {
            Some(kind.owner).filter(|&owner| owner != 0)
        } else {
            None
        }
    }

    pub(super) fn to_wire(self) -> wire::Op<'a> {
        let path = self.path().as_bytes();
        match self {
            Self::Create { data, kind: Create { mode, ttl_ms, .. }, .. } => {
                let (data, flags) = (Some(data), mode as i32);
                wire::Op::Create {
                    path,
                    data,
                    acl: Acl::OPEN,
                    flags,
                    ttl_ms,
                    opcode: opcode::CREATE2,
                }
            }
            Self::Delete { version, .. } => {
                wire::Op::Delete { path, version: version.unwrap_or(-1) }
            }
            Self::Set { data, version, .. } => {
                wire::Op::SetData { path, data: Some(data), version: version.unwrap_or(-1) }
            }
            Self::Check { version, .. } => wire::Op::Check { path, version: version.unwrap_or(-1) },
        }
    }
}

/// The result of one operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Done {
    /// The node's path, with any sequential suffix.
    pub path: String,
    /// Its Stat after the operation; for a delete, before.
    pub stat: Stat,
}
