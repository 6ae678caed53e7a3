//! On what footing clients are served.
//!
//! Every session's connection belongs to one footing, and is closed when that ends, as in
//! ZooKeeper. So within a reign the leader has seen each session arrive, and knows where it is.

use treering_store::tree::Tree;

use super::connection::Phase;
use super::{Clients, Downlink, Uplink};

/// A reign is named by the zxid that opened it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Service {
    Standalone,
    Leading {
        reign: u64,
    },
    Following {
        reign: u64,
    },
    /// A leader is expected soon, so new connections wait.
    Electing,
    /// There is none, and those who ask for it are served what there is.
    ReadOnly,
    Closed,
    /// The state is a copy of another server's, which has the sessions and takes the writes.
    Standby,
}

impl Service {
    #[inline]
    pub fn is_read_only(self) -> bool {
        matches!(self, Self::ReadOnly | Self::Standby)
    }
}

impl Clients {
    #[inline]
    pub fn service(&self) -> Service {
        self.service
    }

    /// As `srvr` says it, or `None` while no client is taken.
    pub fn mode(&self) -> Option<&'static str> {
        match self.service {
            Service::Standalone => Some("standalone"),
            Service::Leading { .. } => Some("leader"),
            Service::Following { .. } if self.is_voter => Some("follower"),
            Service::Following { .. } => Some("observer"),
            Service::ReadOnly => Some("read-only"),
            Service::Standby => Some("standby"),
            Service::Electing | Service::Closed => None,
        }
    }

    pub fn set_service(&mut self, service: Service) {
        if std::mem::replace(&mut self.service, service) == service {
            return;
        }
        let begun = self.connections.iter().filter(|(_, connection)| {
            matches!(connection.phase, Phase::Serving(_)) || connection.outstanding() > 0
        });
        for id in begun.map(|(id, _)| id).collect::<Vec<_>>() {
            // What has been released is true whatever comes next.
            let connection = &mut self.connections[id];
            let _ = connection.transport.send(&connection.output);
            self.disconnect(id);
        }
        self.awaiting.clear();
        (self.uplink, self.downlink) = (Uplink::default(), Downlink::default());
        (self.pressure.is_electing, self.pressure.is_uplink_full) =
            (service == Service::Electing, false);
    }

    /// Is called when the state has not come from the last by one transaction: a reign has opened,
    /// or a snapshot has been installed. The zxids that are awaited now mean something else.
    #[cold]
    pub fn note_leap(&mut self, tree: &Tree) {
        (self.last_zxid, self.last_leap) = (tree.zxid(), tree.zxid());
        self.set_service(Service::Electing);
    }

    /// Whether the state has been through `zxid`, and come from there within one reign.
    pub fn has_passed(&self, zxid: u64) -> bool {
        (self.last_leap..=self.last_zxid).contains(&zxid)
    }

    #[inline]
    pub(super) fn keep_in_step(&mut self, tree: &Tree) {
        if std::mem::replace(&mut self.last_zxid, tree.zxid()) + 1 != tree.zxid() {
            self.note_leap(tree);
        }
        if let Some(session) = tree.ended_session() {
            self.downlink.forget(session);
            self.drop_session(session);
        }
    }
}
