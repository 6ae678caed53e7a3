//! A connection's first frame, which opens or resumes a session.

use treering_format::quorum::{Answer, Ask, Then};
use treering_format::tree::Session;
use treering_format::wire::{Connect, Reply};
use treering_store::tree::{Keeper, Now};

use super::intake::Intake;
use super::pressure::Want;
use super::write::decide_greeting;
use super::{Clients, Service};
use crate::Result;

/// The bits that are set in the id of a standby's session. ZooKeeper reserves this top byte.
const VISITOR: u64 = 0xff << 56;

impl Clients {
    pub(super) fn greet(
        &mut self,
        id: usize,
        body: &[u8],
        keeper: &mut Keeper,
        now: Now,
    ) -> Result<Intake> {
        let Ok(connect) = Connect::decode(body) else {
            return Ok(self.refuse_greeting(id, "its first frame is malformed", now));
        };
        let (seen, zxid, mut reply) = (connect.last_zxid, keeper.tree().zxid(), Vec::new());
        let then = match self.service() {
            Service::Electing => return Ok(Intake::Waits(Want::Service)),
            // Only the leader can tell a client from the future from a follower that is behind.
            Service::Following { .. } => {
                self.forward(id, &Ask::Greeting(body), 0, now);
                self.connections[id].wants = Some(Want::Answers);
                return Ok(Intake::Taken(0));
            }
            _ if seen > keeper.tree().decided_zxid() => {
                let why = format!("it has seen zxid {seen:#x}, and this server is at {zxid:#x}");
                return Ok(self.refuse_greeting(id, &why, now));
            }
            Service::Standalone | Service::Leading { .. } => {
                decide_greeting(keeper, &connect, now, &mut reply)?
            }
            Service::ReadOnly if connect.read_only == Some(true) => {
                let session = self.read_only_session(&connect, keeper);
                session.inspect(|session| Reply::connected(&mut reply, Some(session), Some(true)));
                session.map_or(Then::Close, Then::Serve)
            }
            Service::Standby => {
                // It tries its next host, where the active may be.
                let Some(session) = self.visitor_session(&connect, keeper) else {
                    self.finish(id, now.instant);
                    return Ok(Intake::Taken(0));
                };
                Reply::connected(&mut reply, Some(&session), connect.read_only);
                Then::Serve(session)
            }
            Service::ReadOnly | Service::Closed => {
                return Ok(self.refuse_greeting(id, "this server has no leader to follow", now));
            }
        };
        let answer = Answer { reply: &reply, awaited: keeper.tree().decided_zxid(), then };
        self.conclude(id, answer, 0, keeper.tree(), now.instant);
        Ok(Intake::Taken(0))
    }

    /// A new session is not logged, and lasts as long as its connection. An unknown one is not
    /// called expired, since the majority may know it.
    fn read_only_session(&self, connect: &Connect<'_>, keeper: &Keeper) -> Option<Session> {
        match connect.session {
            0 => Some(keeper.draw_session(connect.timeout())),
            known => keeper.session_for(known, connect.password),
        }
    }

    /// A standby's sessions own nothing and are not kept, so they need no secret. Their ids tell them
    /// from the active's, which would expire there while they seemed alive here.
    fn visitor_session(&self, connect: &Connect<'_>, keeper: &Keeper) -> Option<Session> {
        let drawn = keeper.draw_session(connect.timeout());
        let id = if connect.session == 0 { drawn.id | VISITOR } else { connect.session };
        let is_visitor = id & VISITOR == VISITOR && keeper.tree().is_free_session_id(id);
        let is_welcome = connect.read_only == Some(true) || !self.config.standby.turns_away_writers;
        (is_visitor && is_welcome).then_some(Session { id, ..drawn })
    }

    fn refuse_greeting(&mut self, id: usize, why: &str, now: Now) -> Intake {
        let peer = self.connections[id].peer;
        self.door.complain_of(peer, now.instant, format_args!("is refused: {why}"));
        self.finish(id, now.instant);
        Intake::Taken(0)
    }
}
