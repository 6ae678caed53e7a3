//! A connection's first frame, which opens or resumes a session.

use std::time::Duration;

use treering_format::wire::{Connect, Reply};
use treering_store::tree::{Keeper, Now};

use super::Clients;
use super::connection::Phase;
use crate::Result;

impl Clients {
    pub(super) fn greet(
        &mut self,
        id: usize,
        body: &[u8],
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<()> {
        let (peer, zxid) = (self.connections[id].peer, keeper.tree().zxid());
        let connect = match Connect::decode(body) {
            Ok(connect) if connect.last_zxid <= zxid => connect,
            refused => {
                let why = refused.map_or(
                    "its first frame is malformed".into(),
                    |Connect { last_zxid, .. }| {
                        format!("it has seen zxid {last_zxid:#x}, and this server is at {zxid:#x}")
                    },
                );
                self.complain(now.instant, format_args!("{peer} is refused: {why}"));
                self.finish(id, now.instant);
                return Ok(());
            }
        };
        let timeout = Duration::from_millis(connect.timeout_ms.max(0) as u64);
        let session = match connect.session {
            0 => Some(keeper.open_session(timeout, now)?),
            known => keeper.resume_session(known, connect.password, timeout, now)?,
        };
        // Waiting for all that is decided lets a client see the writes from its last connection.
        let read_only = connect.read_only.map(|_| false);
        self.reply_after(id, keeper.awaited(), now, |out| {
            Reply::connected(out, session.as_ref(), read_only);
        });
        match session {
            Some(session) => {
                self.drop_session(session.id);
                self.by_session.insert(session.id, id);
                let connection = &mut self.connections[id];
                (connection.phase, connection.session) = (Phase::Serving(session), session.id);
            }
            None => self.finish(id, now.instant),
        }
        Ok(())
    }
}
