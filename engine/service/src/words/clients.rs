//! The words about connections, sessions and watches. They name only the paths that the asker
//! could have found by listing the tree from its root.

use std::collections::BTreeMap;
use std::fmt::{self, Write};

use jiff::Timestamp;
use treering_format::tree::{Permissions, path};
use treering_format::wire::opcode;
use treering_store::tree::Now;

use super::Answer;
use crate::client::{Connection, Phase};

impl Answer<'_> {
    pub(super) fn connections(&mut self, in_full: bool) -> fmt::Result {
        for (_, connection) in &self.clients.connections {
            let Connection { peer, traffic, activity, .. } = connection;
            let is_read = u8::from(connection.session != 0 && connection.is_taking_requests());
            let (queued, received, sent) =
                (connection.outstanding(), traffic.received, traffic.sent());
            write!(self.out, " /{peer}[{is_read}](queued={queued},recved={received},sent={sent}")?;
            if let (Phase::Serving(session), true) = (&connection.phase, in_full) {
                let (least, mean, most) = traffic.latencies_ms();
                write!(self.out, ",sid={:#x},lop={}", session.id, abbreviate(activity.opcode))?;
                write!(self.out, ",est={},to={}", activity.established_ms, session.timeout_ms)?;
                write!(self.out, ",lcxid={:#x},lzxid={:#x}", activity.xid, activity.zxid)?;
                write!(
                    self.out,
                    ",lresp={},llat={}",
                    activity.replied_ms,
                    traffic.latest_latency_ms()
                )?;
                write!(self.out, ",minlat={least},avglat={mean:.0},maxlat={most}")?;
            }
            writeln!(self.out, ")")?;
        }
        writeln!(self.out)
    }

    pub(super) fn dump(&mut self) -> fmt::Result {
        let (tree, now) = (self.keeper.tree(), Now::read());
        let mut sets = BTreeMap::<_, Vec<_>>::new();
        self.keeper
            .time_left()
            .for_each(|(session, left)| sets.entry(left).or_default().push(session));
        writeln!(self.out, "SessionTracker dump:")?;
        writeln!(self.out, "Session Sets ({})/({}):", sets.len(), tree.sessions().len())?;
        for (left, sessions) in sets {
            let end = Timestamp::from_millisecond(now.unix_ms as i64 + left.as_millis() as i64);
            let end = end.unwrap_or_default().strftime("%a %b %d %T UTC %Y");
            writeln!(self.out, "{} expire at {end}:", sessions.len())?;
            sessions.iter().try_for_each(|session| writeln!(self.out, "\t{session:#x}"))?;
        }

        let sessions = tree.sessions().map(|session| session.id);
        let owners: Vec<_> = sessions.filter(|&id| tree.ephemerals(id).next().is_some()).collect();
        writeln!(self.out, "ephemeral nodes dump:\nSessions with Ephemerals ({}):", owners.len())?;
        for owner in owners {
            writeln!(self.out, "{owner:#x}:")?;
            self.list(tree.ephemerals(owner))?;
        }

        let connections = &self.clients.connections;
        writeln!(self.out, "Connections dump:\nConnections Sets (1)/({}):", connections.len())?;
        connections.iter().try_for_each(|(_, Connection { peer, session, .. })| {
            writeln!(self.out, "\tip: /{peer} sessionId: {session:#x}")
        })
    }

    pub(super) fn watch_summary(&mut self) -> fmt::Result {
        let (watchers, watches) = (self.clients.watchers().count(), &self.clients.watches);
        writeln!(self.out, "{watchers} connections watching {} paths", watches.path_count())?;
        writeln!(self.out, "Total watches:{}", watches.len())
    }

    pub(super) fn watches_by_session(&mut self) -> fmt::Result {
        let clients = self.clients;
        for (watcher, session) in clients.watchers() {
            writeln!(self.out, "{session:#x}")?;
            self.list(self.clients.watches.paths_of(watcher))?;
        }
        writeln!(self.out)
    }

    pub(super) fn watches_by_path(&mut self) -> fmt::Result {
        let clients = self.clients;
        for (path, sessions) in clients.sessions_by_watched_path() {
            let Some(path) = self.visible(path) else { continue };
            writeln!(self.out, "{path}")?;
            sessions.iter().try_for_each(|session| writeln!(self.out, "\t{session:#x}"))?;
        }
        writeln!(self.out)
    }

    fn list<'p>(&mut self, mut paths: impl Iterator<Item = &'p [u8]>) -> fmt::Result {
        paths.try_for_each(|path| {
            self.visible(path).map_or(Ok(()), |path| writeln!(self.out, "\t{path}"))
        })
    }

    /// A path that is not valid is left out too: it could hold anything, such as a line of its own.
    fn visible<'p>(&self, path: &'p [u8]) -> Option<&'p str> {
        let (who, tree) = (&self.clients.connections[self.asker].credentials, self.keeper.tree());
        let is_visible = self.clients.config.auth.admits(who)
            && path::is_valid(path)
            && tree.nodes_towards(path).all(|node| who.may(Permissions::READ, node.acl()));
        str::from_utf8(path).ok().filter(|_| is_visible)
    }
}

pub(crate) fn abbreviate(opcode: Option<i32>) -> &'static str {
    use opcode::*;
    match opcode {
        None => "SESS",
        Some(CREATE | CREATE2 | CREATE_CONTAINER | CREATE_TTL) => "CREA",
        Some(DELETE) => "DELE",
        Some(EXISTS) => "EXIS",
        Some(GET_DATA) => "GETD",
        Some(SET_DATA) => "SETD",
        Some(GET_ACL) => "GETA",
        Some(SET_ACL) => "SETA",
        Some(GET_CHILDREN | GET_CHILDREN2) => "GETC",
        Some(SYNC) => "SYNC",
        Some(PING) => "PING",
        Some(MULTI) => "MULT",
        Some(MULTI_READ) => "MLTR",
        Some(SET_WATCHES | SET_WATCHES2) => "SETW",
        Some(ADD_WATCH) => "ADDW",
        Some(_) => "NA",
    }
}
