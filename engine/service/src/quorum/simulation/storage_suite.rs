//! openraft's own tests of a log store, on ours.
//!
//! They apply entries that no log holds, which a member's engine will not do. So here the log is
//! paired with a state machine that only remembers.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::testing::log::{StoreBuilder, Suite};
use openraft::type_config::alias::{LogIdOf, SnapshotMetaOf, SnapshotOf, StoredMembershipOf};
use openraft::{EntryPayload, RaftSnapshotBuilder, Snapshot, StorageError};
use tokio::task::{AbortHandle, LocalSet, spawn_local};
use treering_format::log::Identity;
use treering_format::tree::CONTENTS;
use treering_store::tree::Keeper;

use super::host::Host;
use crate::client::Service;
use crate::quorum::log_store::LogStore;
use crate::quorum::shared::Shared;
use crate::quorum::types::{Runtime, Types};
use crate::station::Station;

#[derive(Clone, Default)]
struct Memory {
    applied: SnapshotMetaOf<Types>,
    snapshot: Rc<RefCell<Option<SnapshotMetaOf<Types>>>>,
}

impl RaftSnapshotBuilder<Types> for Memory {
    type SnapshotData = ();

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, ()>> {
        self.snapshot.replace(Some(self.applied.clone()));
        Ok(Snapshot { meta: self.applied.clone(), snapshot: () })
    }
}

impl RaftStateMachine<Types> for Memory {
    type SnapshotData = ();
    type SnapshotBuilder = Self;

    async fn applied_state(
        &mut self,
    ) -> io::Result<(Option<LogIdOf<Types>>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.applied.last_log_id = Some(entry.log_id);
            if let EntryPayload::Membership(members) = entry.payload {
                self.applied.last_membership =
                    StoredMembershipOf::<Types>::new(Some(entry.log_id), members);
            }
            responder.into_iter().for_each(|responder| responder.send(()));
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(&mut self, meta: &SnapshotMetaOf<Types>, (): ()) -> io::Result<()> {
        self.applied = meta.clone();
        self.build_snapshot().await.map(drop)
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<SnapshotOf<Types, ()>>> {
        Ok(self.snapshot.borrow().clone().map(|meta| Snapshot { meta, snapshot: () }))
    }
}

struct OnASimulatedDisk;

/// Ends the turns of a store that is no longer used.
struct Turns(AbortHandle);

impl Drop for Turns {
    fn drop(&mut self) {
        self.0.abort();
    }
}

impl StoreBuilder<Types, LogStore, Memory, Turns> for OnASimulatedDisk {
    async fn build(&self) -> Result<(Turns, LogStore, Memory), StorageError<Types>> {
        let host = Host::new(1, 1, 0);
        let ((config, _), identity) = (
            host.config(),
            Identity { store: 1, history: 1, replicated: true, contents: CONTENTS },
        );
        let keeper = Keeper::open_member(
            &config.data_dir,
            config.store.clone(),
            config.timing.clone(),
            identity,
        );
        let shared = Rc::new(Shared::new(Station::new(config, keeper.unwrap(), Service::Closed)));
        let log = LogStore { shared: shared.clone(), founded_at: 0 };
        let turns = spawn_local(async move { host.take_turns(&shared).await.unwrap() });
        Ok((Turns(turns.abort_handle()), log, Memory::default()))
    }
}

#[tokio::test(start_paused = true)]
async fn our_log_passes_openrafts_suite() {
    LocalSet::new().run_until(Runtime::scope(0, Suite::test_all(OnASimulatedDisk))).await.unwrap();
}
