//! Requests as a client sends them. A router passes them on under other paths.

use super::jute::{Writer, frame};
use super::opcode::*;
use super::{Connect, CreateMode, Op, Query, Read, Request};

/// Gives the path to send, in two pieces. It is told whether a counter will be appended.
pub trait Rename<'a>: Fn(&'a [u8], bool) -> [&'a [u8]; 2] {}

impl<'a, F: Fn(&'a [u8], bool) -> [&'a [u8]; 2]> Rename<'a> for F {}

impl Connect<'_> {
    /// Appends it as a frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        frame(out, |out| self.put(out));
    }

    pub(super) fn put(&self, out: &mut Vec<u8>) {
        out.int(0).long(self.last_zxid).int(self.timeout_ms).long(self.session);
        out.text(self.password).flag(self.read_only == Some(true));
    }
}

impl Query {
    /// The operation that asks it.
    pub fn opcode(self) -> i32 {
        match self {
            Self::Exists => EXISTS,
            Self::Data => GET_DATA,
            Self::Children => GET_CHILDREN,
            Self::ChildrenAndStat => GET_CHILDREN2,
            Self::Acl => GET_ACL,
            Self::Descendants => GET_ALL_CHILDREN_NUMBER,
        }
    }
}

impl<'a> Op<'a> {
    /// The path that it names, and whether a counter will be appended to that.
    #[inline]
    pub fn target(&self) -> (&'a [u8], bool) {
        match *self {
            Self::Create { path, flags, .. } => {
                (path, CreateMode::from_flags(flags).is_some_and(CreateMode::is_sequential))
            }
            _ => (self.path(), false),
        }
    }

    fn opcode(&self) -> i32 {
        match *self {
            Self::Create { opcode, .. } => opcode,
            Self::Delete { .. } => DELETE,
            Self::SetData { .. } => SET_DATA,
            Self::SetAcl { .. } => SET_ACL,
            Self::Check { .. } => CHECK,
        }
    }

    #[inline]
    fn encode(&self, out: &mut Vec<u8>, rename: &impl Rename<'a>) {
        let (path, is_sequential) = self.target();
        out.joined(rename(path, is_sequential));
        match *self {
            Self::Create { data, acl, flags, ttl_ms, opcode, .. } => {
                out.data(data).raw(acl.in_full()).int(flags);
                if opcode == CREATE_TTL { out.long(ttl_ms as u64) } else { out }
            }
            Self::SetData { data, version, .. } => out.data(data).int(version),
            Self::SetAcl { acl, version, .. } => out.raw(acl.in_full()).int(version),
            Self::Delete { version, .. } | Self::Check { version, .. } => out.int(version),
        };
    }
}

impl<'a> Read<'a> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>, rename: &impl Rename<'a>) {
        let named = |path| rename(path, false);
        match *self {
            Self::Node { query: query @ (Query::Acl | Query::Descendants), path, .. } => {
                out.int(query.opcode()).joined(named(path))
            }
            Self::Node { query, path, watch } => {
                out.int(query.opcode()).joined(named(path)).flag(watch)
            }
            Self::Multi(ref queries) => {
                out.int(MULTI_READ);
                for &(query, path) in queries {
                    out.int(query.opcode()).flag(false).int(-1).joined(named(path)).flag(false);
                }
                out.int(-1).flag(true).int(-1)
            }
            Self::Ephemerals { prefix } => out.int(GET_EPHEMERALS).joined(named(prefix)),
            Self::Sync { path } => out.int(SYNC).joined(named(path)),
            Self::Ping => out.int(PING),
            Self::WhoAmI => out.int(WHO_AM_I),
            Self::AddWatch { path, mode } => out.int(ADD_WATCH).joined(named(path)).int(mode),
            Self::CheckWatches { path, kind, remove } => {
                let opcode = if remove { REMOVE_WATCHES } else { CHECK_WATCHES };
                out.int(opcode).joined(named(path)).int(kind)
            }
            Self::SetWatches(ref had) => {
                let lists =
                    [&had.data, &had.exists, &had.children, &had.persistent, &had.recursive];
                // Servers before 3.6 know only the first form.
                let is_old = had.persistent.is_empty() && had.recursive.is_empty();
                let (opcode, count) = if is_old { (SET_WATCHES, 3) } else { (SET_WATCHES2, 5) };
                out.int(opcode).long(had.since);
                for paths in &lists[..count] {
                    out.int(paths.len() as i32);
                    paths.iter().for_each(|&path| _ = out.joined(named(path)));
                }
                out
            }
        };
    }
}

impl<'a> Request<'a> {
    /// Appends it as a frame, with every path renamed.
    #[inline]
    pub fn encode(&self, xid: i32, out: &mut Vec<u8>, rename: impl Rename<'a>) {
        frame(out, |out| match (out.int(xid), self) {
            (out, Self::Read(read)) => read.encode(out, &rename),
            (out, Self::Write(op)) => op.encode(out.int(op.opcode()), &rename),
            (out, Self::Multi(ops)) => {
                out.int(MULTI);
                for op in ops {
                    op.encode(out.int(op.opcode()).flag(false).int(-1), &rename);
                }
                out.int(-1).flag(true).int(-1);
            }
            (out, Self::Auth { scheme, credentials }) => {
                out.int(AUTH).int(0).text(scheme).text(credentials);
            }
            (out, Self::Sasl(token)) => _ = out.int(SASL).text(token),
            (out, &Self::Reconfig { joining, leaving, whole, version }) => {
                out.int(RECONFIG).text(joining).text(leaving).text(whole).long(version as u64);
            }
            (out, Self::CloseSession) => _ = out.int(CLOSE_SESSION),
            (out, &Self::Unknown(opcode)) => _ = out.int(opcode),
        });
    }
}
