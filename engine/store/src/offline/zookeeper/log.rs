//! Walks ZooKeeper's logs.

use std::path::Path;

use treering_format::Malformed;
use treering_format::foreign::Framing;
use treering_format::foreign::zookeeper::{Log, Logged, epoch};

use super::Home;
use crate::offline::foreign::{self, Dialect};
use crate::offline::{Change, Error, Step, Unit, Walk, Walked};

impl Home {
    pub(in crate::offline) fn walk<E: From<Error>>(
        &self,
        walk: &Walk,
        visit: impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<Walked, E> {
        foreign::walk(self, &self.logs, walk, visit)
    }
}

impl Dialect for Home {
    type Framing = Log;
    const UNIT: Unit = Unit::Zxid;

    fn unsupported(file: &Path, version: i32) -> Error {
        Error::OtherVersion { file: file.into(), version }
    }

    /// A member that has fallen far behind is sent a snapshot, and logs only what follows it.
    fn excuses_gap_before(&self, next: u64) -> bool {
        let leads_to_it = |zxid| epoch(zxid) > 0 && Log::follows(zxid, next);
        self.snapshots.files.iter().any(|snapshot| leads_to_it(snapshot.first))
    }

    #[inline]
    fn report<E>(
        record: &[u8],
        _: i32,
        decodes: bool,
        visit: &mut impl FnMut(Step<'_>) -> Result<(), E>,
    ) -> Result<Result<Option<u64>, Malformed>, E> {
        let logged @ Logged { txn, cxid, .. } = match Logged::decode(record) {
            Ok(logged) => logged,
            Err(cause) => return Ok(Err(cause)),
        };
        visit(Step::Transaction { txn, stored: None })?;
        if decodes {
            let (request, mut visited) = (Some((cxid, logged.kind())), Ok(()));
            let digest = logged.actions(|action| {
                if visited.is_ok() {
                    visited = visit(Step::Change(Change { txn, index: None, request, action }));
                }
            });
            match visited.map(|()| digest)? {
                Ok(Some(digest)) => visit(Step::Digest(digest))?,
                Ok(None) => {}
                Err(cause) => return Ok(Err(cause)),
            }
        }
        Ok(Ok(Some(txn.time)))
    }
}
