//! Reads of the directories above mounts. Each is its store's node, or an empty one if there is
//! none, with the mounts below it in place of whatever they hide.

use std::collections::BTreeSet;

use treering_format::tree::{Acl, Grant, Permissions, Stat};
use treering_format::wire::{Code, Fields, Query, Read, Reply};

use super::compose::{Canvass, Failure, NO_NODE};
use super::link::Answer;
use super::mount::Mount;
use super::table::Landmark;
use crate::client::MAX_MULTI_REPLY;

/// What the stores have said of one path.
struct Findings<'t> {
    mount: Option<&'t Mount>,
    landmark: Option<&'t Landmark>,
    own: Answer,
    /// How many more children or descendants it has for clients than in its store.
    extra: Result<i32, Failure>,
}

impl<'t> Canvass<'_, 't> {
    pub fn read_node(
        &mut self,
        query: Query,
        path: &[u8],
        watch: bool,
        reply: &mut Reply<'_>,
    ) -> Result<(), Failure> {
        let findings = self.look_up(query, path, watch);
        self.describe(query, findings, reply)
    }

    pub fn read_nodes(
        &mut self,
        queries: &[(Query, &[u8])],
        reply: &mut Reply<'_>,
    ) -> Result<(), Failure> {
        for &(query, path) in queries {
            if self.is_too_large() {
                break;
            }
            let (findings, mut frame) = (self.look_up(query, path, false), Vec::new());
            // Past the limit, the answers are still taken, or they would pass for the next request's.
            if !self.has_answers() || reply.body_len() > MAX_MULTI_REPLY {
                continue;
            }
            let described = self.describe(query, findings, &mut Reply::new(&mut frame, 0, 0));
            match described {
                Ok(()) => _ = reply.multi_result(query.opcode()).raw(&frame[Reply::HEADER..]),
                Err(Failure(error)) => reply.multi_error_with(error),
            }
        }
        if reply.body_len() > MAX_MULTI_REPLY {
            return Err(Code::BadArguments.into());
        }
        reply.multi_end();
        Ok(())
    }

    /// The question that may set a watch is the last, so that no event comes before the reply.
    fn look_up(&mut self, query: Query, path: &[u8], watch: bool) -> Findings<'t> {
        let place = self.table.locate(path, false);
        let (mount, landmark) = (place.mount, place.landmark());
        let extra = match (query, landmark) {
            (Query::Children | Query::ChildrenAndStat, _) | (_, None) => Ok(0),
            (Query::Descendants, Some(landmark)) => self.extra_descendants(landmark),
            (_, Some(landmark)) => self.extra_children(landmark),
        };
        let own = mount.map_or(Err(NO_NODE), |mount| {
            // Only `exists` leaves a watch where the store has no node.
            if watch && query != Query::Exists && place.is_junction() {
                let _ = self.ask(mount, Read::Node { query: Query::Exists, path, watch });
            }
            self.ask(mount, Read::Node { query, path, watch })
        });
        Findings { mount, landmark, own, extra }
    }

    /// The Stat of whatever is at `path` in this mount's store.
    fn probe(&mut self, mount: Option<&Mount>, path: &[u8]) -> Option<Stat> {
        let answer = self.ask(mount?, Read::Node { query: Query::Exists, path, watch: false });
        Fields::new(&answer.ok()?).stat().ok()
    }

    fn extra_children(&mut self, parent: &'t Landmark) -> Result<i32, Failure> {
        let (table, mut extra) = (self.table, 0);
        for (_, child) in
            table.children(parent).filter(|(_, child)| child.is_listed() || !child.hides)
        {
            let is_stored = self.probe(table.mount_of(parent), &child.path).is_some();
            extra += i32::from(child.is_listed()) - i32::from(is_stored);
        }
        Ok(extra)
    }

    fn extra_descendants(&mut self, top: &'t Landmark) -> Result<i32, Failure> {
        let (table, mut terms, mut pending) = (self.table, Vec::new(), vec![top]);
        while let Some(parent) = pending.pop() {
            for (_, child) in table.children(parent) {
                let stored = self.probe(table.mount_of(parent), &child.path);
                let count = i32::from(child.is_listed()) - i32::from(stored.is_some());
                if child.is_mount_point {
                    let hidden = self.count_below(table.mount_of(parent), &child.path);
                    let mounted = self.count_below(table.mount_of(child), &child.path);
                    terms.extend([Ok(count), mounted, hidden.map(i32::wrapping_neg)]);
                } else if child.is_listed() {
                    terms.push(Ok(count));
                } else if !child.hides {
                    // The routers' records, which nobody may count.
                    terms.push(Ok(count - stored.map_or(0, |stat| stat.num_children as i32)));
                }
                pending.push(child);
            }
        }
        terms.into_iter().try_fold(0, |sum: i32, term| Ok(sum.wrapping_add(term?)))
    }

    fn count_below(&mut self, mount: Option<&Mount>, path: &[u8]) -> Result<i32, Failure> {
        let read = Read::Node { query: Query::Descendants, path, watch: false };
        match mount.map_or(Err(NO_NODE), |mount| self.ask(mount, read)) {
            Err(NO_NODE) => Ok(0),
            answer => Ok(Fields::new(&answer?).int()?),
        }
    }

    fn describe(
        &self,
        query: Query,
        findings: Findings<'t>,
        reply: &mut Reply<'_>,
    ) -> Result<(), Failure> {
        let Findings { mount, landmark, own, extra } = findings;
        let own = match own {
            Err(NO_NODE) if landmark.is_some_and(|it| it.is_junction) => {
                empty_node(query, mount.is_some())
            }
            own => own?,
        };
        let (mut fields, mut extra) = (Fields::new(&own), extra?);
        match query {
            Query::Exists => {}
            Query::Data => _ = reply.data(fields.data()?),
            Query::Acl => _ = reply.acl(fields.acl()?),
            Query::Descendants => {
                reply.int(fields.int()?.wrapping_add(extra));
                return Ok(());
            }
            Query::Children | Query::ChildrenAndStat => {
                let mut names = BTreeSet::from_iter(fields.texts()?);
                for (name, child) in
                    landmark.into_iter().flat_map(|parent| self.table.children(parent))
                {
                    extra += match child {
                        _ if child.is_listed() => i32::from(names.insert(name)),
                        _ if child.hides => 0,
                        _ => -i32::from(names.remove(name)),
                    };
                }
                reply.texts(names.into_iter());
            }
        }
        if query != Query::Children {
            let stat =
                mount.map_or(Ok(Stat::default()), |it| self.view(it.store).stat(&mut fields))?;
            reply.stat(&Stat {
                num_children: stat.num_children.saturating_add_signed(extra),
                ..stat
            });
        }
        Ok(())
    }
}

/// What a store would answer for a node that nothing has ever happened to.
fn empty_node(query: Query, is_open: bool) -> Vec<u8> {
    let (mut frame, mut buffer) = (Vec::new(), Vec::new());
    let read_only = Acl::encode(&[Grant::to_anyone(Permissions::READ)], &mut buffer);
    let mut reply = Reply::new(&mut frame, 0, 0);
    match query {
        Query::Exists => &mut reply,
        Query::Acl => reply.acl(if is_open { Acl::OPEN } else { read_only }),
        // No bytes, no names or no nodes.
        _ => reply.int(0),
    }
    .stat(&Stat::default());
    drop(reply);
    frame.split_off(Reply::HEADER)
}
