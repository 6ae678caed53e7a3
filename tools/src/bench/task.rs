//! The requests of a load, and what makes a reply to each right.

use std::fmt;

use treering_format::Malformed;
use treering_format::tree::Stat;
use treering_format::wire::{Code, CreateMode, Fields, Op, Query, Read, Request, Response, opcode};

use super::Error;
use super::link::Link;
use super::nodes::{Nodes, Place};

pub const SETS_IN_A_MULTI: usize = 5;

#[derive(Clone, Copy)]
pub enum Task {
    Get(u64),
    /// A get that leaves a watch.
    Watch(u64),
    Set(u64),
    /// Sets of nodes at random.
    Multi,
    List(u64),
    Create(Place),
    Delete(Place),
    /// A create, unless the node is there.
    Provide(Place),
    /// A delete, if the node is there.
    Clear(Place),
    /// Has a member of a cluster catch up.
    Sync,
}

impl Task {
    /// `scratch` is any buffer.
    #[inline]
    pub fn send(self, nodes: &Nodes, scratch: &mut Vec<u8>, link: &mut Link) {
        scratch.clear();
        if let Self::Multi = self {
            return send_multi(nodes, scratch, link);
        }
        nodes.path(self.place(), scratch);
        let path_len = scratch.len();
        if let Self::Set(_) | Self::Create(_) | Self::Provide(_) = self
            && let Place::Node(node) | Place::Lock(node) = self.place()
        {
            nodes.value(node, scratch);
        }
        let (path, value) = scratch.split_at(path_len);
        let read = |query, watch| Request::Read(Read::Node { query, path, watch });
        link.ask(&match self {
            Self::Get(_) => read(Query::Data, false),
            Self::Watch(_) => read(Query::Data, true),
            Self::List(_) => read(Query::Children, false),
            Self::Sync => Request::Read(Read::Sync { path }),
            Self::Set(_) | Self::Multi => Request::Write(set(path, value)),
            Self::Delete(_) | Self::Clear(_) => Request::Write(Op::Delete { path, version: -1 }),
            Self::Create(place) | Self::Provide(place) => {
                let is_lock = matches!(place, Place::Lock(_));
                let mode = if is_lock { CreateMode::Ephemeral } else { CreateMode::Persistent };
                let (data, acl, flags) = (Some(value), nodes.acl(place), mode as i32);
                Request::Write(Op::Create {
                    path,
                    data,
                    acl,
                    flags,
                    ttl_ms: -1,
                    opcode: opcode::CREATE,
                })
            }
        });
    }

    #[inline]
    pub fn check(self, nodes: &Nodes, reply: Response<'_>) -> Result<(), Error> {
        let request = || Described(self, nodes).to_string();
        let code = match (self, reply.error) {
            (Self::Multi, 0) => first_refusal(reply.fields)?,
            (Self::Provide(_), code) if code == Code::NodeExists as i32 => return Ok(()),
            // It may be there all the same, under a parent that is not ours to add to.
            (Self::Provide(Place::Ancestor(_)), code) if code == Code::NoAuth as i32 => {
                return Ok(());
            }
            (Self::Clear(_), code) if code == Code::NoNode as i32 => return Ok(()),
            (_, code) => code,
        };
        if code != 0 {
            return Err(Error::Refused { request: request(), code });
        }
        let checked = self.check_fields(nodes, reply.fields);
        checked.map_err(|cause| Error::Wrong { request: request(), cause })
    }

    #[inline]
    fn check_fields(self, nodes: &Nodes, mut fields: Fields<'_>) -> Result<(), Malformed> {
        let require =
            |holds: bool, otherwise| holds.then_some(()).ok_or(Malformed::Invalid(otherwise));
        let fits = |stat: Stat| {
            require(stat.data_length as usize == nodes.value_len, "its Stat has another length")
        };
        match self {
            Self::Get(node) | Self::Watch(node) => {
                nodes.check(node, fields.text()?)?;
                fits(fields.stat()?)
            }
            Self::Set(_) => fits(fields.stat()?),
            Self::Multi => (0..SETS_IN_A_MULTI).try_for_each(|_| {
                require(fields.multi_result()? == Some(opcode::SET_DATA), "a result is missing")?;
                fits(fields.stat()?)
            }),
            Self::List(parent) => {
                let count = fields.int()?;
                require(
                    count as u64 == nodes.children_of(parent),
                    "it has too few or too many names",
                )?;
                (0..count).try_for_each(|_| {
                    require(fields.text()?.starts_with(b"node-"), "a name is strange")
                })
            }
            Self::Create(_) | Self::Provide(_) => {
                require(fields.text()?.starts_with(b"/"), "it has no path")
            }
            Self::Delete(_) | Self::Clear(_) | Self::Sync => Ok(()),
        }
    }

    #[inline]
    fn place(self) -> Place {
        match self {
            Self::Get(node) | Self::Watch(node) | Self::Set(node) => Place::Node(node),
            Self::List(parent) => Place::Parent(parent),
            Self::Create(place)
            | Self::Delete(place)
            | Self::Provide(place)
            | Self::Clear(place) => place,
            Self::Multi | Self::Sync => Place::Parent(0),
        }
    }
}

fn set<'a>(path: &'a [u8], value: &'a [u8]) -> Op<'a> {
    Op::SetData { path, data: Some(value), version: -1 }
}

fn send_multi(nodes: &Nodes, scratch: &mut Vec<u8>, link: &mut Link) {
    let spans = [(); SETS_IN_A_MULTI].map(|()| {
        let (node, start) = (fastrand::u64(..nodes.count), scratch.len());
        nodes.path(Place::Node(node), scratch);
        let middle = scratch.len();
        nodes.value(node, scratch);
        (start..middle, middle..scratch.len())
    });
    link.ask(&Request::Multi(
        spans.map(|(path, value)| set(&scratch[path], &scratch[value])).into(),
    ));
}

/// Why a multi failed, or 0. The operations before the one that failed give 0 as their error.
fn first_refusal(mut results: Fields<'_>) -> Result<i32, Malformed> {
    while results.multi_result()? == Some(opcode::ERROR) {
        if let code @ ..0 = results.int()? {
            return Ok(code);
        }
    }
    Ok(0)
}

struct Described<'a>(Task, &'a Nodes);

impl fmt::Display for Described<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.0 {
            Task::Multi => return f.write_str("a multi"),
            Task::Sync => return f.write_str("a sync"),
            Task::Get(_) | Task::Watch(_) => "get",
            Task::Set(_) => "set",
            Task::List(_) => "listing",
            Task::Create(_) | Task::Provide(_) => "create",
            Task::Delete(_) | Task::Clear(_) => "delete",
        };
        let mut path = Vec::new();
        self.1.path(self.0.place(), &mut path);
        write!(f, "a {verb} of {}", String::from_utf8_lossy(&path))
    }
}
