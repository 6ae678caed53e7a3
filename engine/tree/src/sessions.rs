//! Decides the opening and closing of sessions.

use treering_format::tree::{Effect, Lifetime, Session};

use crate::decide::Draft;
use crate::{Credentials, Tree};

/// A closing session's deletes are split into transactions of about this size, and so are sweeps.
pub(crate) const CHUNK_BYTES: usize = 256 << 10;

/// A session whose end is being decided, and the ephemeral nodes that are left to go with it.
pub struct Closing {
    session: Session,
    paths: Vec<Box<[u8]>>,
}

impl Tree {
    /// The live session `id`, once all that has been decided is applied.
    pub fn session(&self, id: u64) -> Option<&Session> {
        self.any_session(id).filter(|session| !session.is_closing())
    }

    /// Whether `id` may be given to a new session.
    pub fn is_free_session_id(&self, id: u64) -> bool {
        id != 0 && self.any_session(id).is_none()
    }

    fn any_session(&self, id: u64) -> Option<&Session> {
        self.overlay.session(id).unwrap_or_else(|| self.sessions.get(&id))
    }

    /// Decides that `session` is open, with its timeout.
    pub fn decide_session(&mut self, session: Session, time: u64, txn: &mut Vec<u8>) {
        Draft::begin(self, session.id, time, txn).put_session(session);
    }

    /// Prepares to close the session `id`, if it exists. Nothing else may be decided until
    /// [`decide_close`](Self::decide_close) has finished with it.
    pub fn begin_close(&self, id: u64) -> Option<Closing> {
        let session = *self.any_session(id)?;
        let is_its = |path: &&[u8]| match self.overlay.node(path) {
            Some(decided) => {
                decided.is_some_and(|facts| facts.summary.meta.lifetime == Lifetime::Ephemeral(id))
            }
            // Only the ledger can have named it then, and the ledger is exact.
            None => true,
        };
        let candidates = self.ephemerals(id).chain(self.overlay.ephemerals(id));
        let mut paths: Vec<Box<[u8]>> = candidates.filter(is_its).map(Box::from).collect();
        paths.sort_by(|a, b| b.cmp(a));
        paths.dedup();
        Some(Closing { session, paths })
    }

    /// Decides the next transaction of a close, and returns what is left to do.
    pub fn decide_close(
        &mut self,
        mut closing: Closing,
        time: u64,
        txn: &mut Vec<u8>,
    ) -> Option<Closing> {
        let id = closing.session.id;
        let mut draft = Draft::begin(self, id, time, txn);
        while draft.len() < CHUNK_BYTES
            && let Some(path) = closing.paths.pop()
        {
            // A delete can be refused only for having children, which no ephemeral node has.
            let _ = draft.delete(Credentials::SUPER, &path, -1);
        }
        if closing.paths.is_empty() {
            draft.emit(&Effect::CloseSession(id)).expect("a chunk is small");
            self.overlay.put_session(id, None);
            return None;
        }
        // After a crash here, its client must not resume a session that has lost some of its locks.
        draft.put_session(Session { timeout_ms: 0, ..closing.session });
        Some(closing)
    }
}

impl Draft<'_> {
    fn put_session(&mut self, session: Session) {
        self.emit(&Effect::PutSession(session)).expect("a session is small");
        self.tree.overlay.put_session(session.id, Some(session));
    }
}
