//! What openraft takes for the state machine. It only says how far the log is committed.
//!
//! The executor reads the entries from the log at its own pace, so that a slow one cannot hold up
//! Raft. It also takes the snapshots, of which openraft is told afterwards.

use std::io;
use std::sync::Arc;

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::SnapshotOf;
use openraft::{EntryPayload, LogIdOptionExt, RaftSnapshotBuilder, Snapshot};

use crate::keyspace::Keyspace;
use crate::replication::applied::Applied;
use crate::replication::node::{Install, Job, Node, publish};
use crate::replication::types::{LogId, Membership, SnapshotMeta, Types};

/// A copy that has been received. A sender has none, and asks the executor for a fresh view.
pub type SnapshotData = Option<Box<(Applied, Keyspace)>>;

#[derive(Clone)]
pub struct CommitTracker {
    node: Arc<Node>,
    position: SnapshotMeta,
}

impl CommitTracker {
    pub fn new(node: &Arc<Node>) -> Self {
        let position = node.report().snapshot.clone();
        Self { node: Arc::clone(node), position }
    }

    fn publish(&self) {
        publish(&self.node.committed, self.position.last_log_id.next_index());
    }

    fn snapshot_on_disk(&self) -> SnapshotOf<Types, SnapshotData> {
        Snapshot { meta: self.node.report().snapshot.clone(), snapshot: None }
    }
}

impl RaftStateMachine<Types> for CommitTracker {
    type SnapshotData = SnapshotData;
    type SnapshotBuilder = Self;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, Membership)> {
        Ok((self.position.last_log_id, self.position.last_membership.clone()))
    }

    async fn apply<Entries>(&mut self, mut entries: Entries) -> io::Result<()>
    where
        Entries: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        while let Some((entry, responder)) = entries.try_next().await? {
            self.position.last_log_id = Some(entry.log_id);
            if let EntryPayload::Membership(membership) = entry.payload {
                self.position.last_membership = Membership::new(Some(entry.log_id), membership);
            }
            self.publish();
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn get_snapshot_builder(&mut self) -> Self {
        self.clone()
    }

    async fn install_snapshot(
        &mut self,
        meta: &SnapshotMeta,
        data: SnapshotData,
    ) -> io::Result<()> {
        let (applied, keyspace) = *data.ok_or_else(|| io::Error::other("a copy has no data"))?;
        self.node.ask(|done| Job::Install(Box::new(Install { applied, keyspace, done }))).await?;
        self.position = meta.clone();
        self.publish();
        Ok(())
    }

    async fn get_current_snapshot(
        &mut self,
    ) -> io::Result<Option<SnapshotOf<Types, SnapshotData>>> {
        Ok(Some(self.snapshot_on_disk()).filter(|snapshot| snapshot.meta.last_log_id.is_some()))
    }
}

impl RaftSnapshotBuilder<Types> for CommitTracker {
    type SnapshotData = SnapshotData;

    async fn build_snapshot(&mut self) -> io::Result<SnapshotOf<Types, SnapshotData>> {
        Ok(self.snapshot_on_disk())
    }
}
