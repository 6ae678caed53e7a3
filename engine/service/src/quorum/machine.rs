//! Our tree and its snapshots, as openraft's state machine.
//!
//! The engine applies what is committed and takes snapshots on its own schedule, as it does in a
//! standalone server. So this only waits for the one, and reports the other.

use std::io;
use std::rc::Rc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{RaftSnapshotBuilder, Snapshot, SnapshotMeta};
use treering_format::snapshot::Manifest;
use treering_store::log::disk::Handle;
use treering_store::snapshot::Incoming;

use super::shared::Shared;
use super::types::{Types, our_id, raft_id, raft_membership};

#[derive(Clone)]
pub(super) struct Machine(pub Rc<Shared>);

pub(super) enum SnapshotFile {
    Stored(Handle),
    Received(Incoming),
}

pub(super) fn describe(manifest: &Manifest) -> io::Result<SnapshotMetaOf<Types>> {
    let last_membership = raft_membership(&manifest.membership).map_err(io::Error::other)?;
    Ok(SnapshotMeta { last_log_id: raft_id(manifest.last), last_membership })
}

impl RaftSnapshotBuilder<Types> for Machine {
    type SnapshotData = SnapshotFile;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotFile>> {
        let (manifest, file) = self.0.try_change(|state| state.engine().newest_snapshot())?;
        Ok(Snapshot { meta: describe(&manifest)?, snapshot: SnapshotFile::Stored(file) })
    }
}

impl RaftStateMachine<Types> for Machine {
    type SnapshotData = SnapshotFile;
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        self.0.read(|state| {
            let membership =
                raft_membership(state.engine().membership()).map_err(io::Error::other)?;
            Ok((raft_id(state.engine().applied()), membership))
        })
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.0
                .until(|state| state.engine().applied().index >= our_id(entry.log_id).index)
                .await;
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        _: &SnapshotMetaOf<Types>,
        file: SnapshotFile,
    ) -> io::Result<()> {
        let SnapshotFile::Received(incoming) = file else {
            return Err(io::Error::other("the state is never behind its own snapshot"));
        };
        self.0.durable().await;
        self.0.try_change(|state| {
            state.engine_mut().install(incoming)?;
            state.station.clients.note_leap(state.station.keeper.tree());
            tracing::info!(zxid = state.tree().zxid(), "caught up from the leader's snapshot");
            Ok::<_, treering_store::Error>(())
        })?;
        self.0.durable().await;
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotFile>>> {
        match self.0.read(|state| state.engine().snapshot_index()) {
            0 => Ok(None),
            _ => self.build_snapshot().await.map(Some),
        }
    }
}
