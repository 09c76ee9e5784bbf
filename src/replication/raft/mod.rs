//! Raft's thread: openraft, the links to other nodes, and the watch over the group.

mod clocks;
mod copy;
mod fitness;
mod membership;
mod network;
mod peers;
mod serve;
mod state_machine;
mod status;
mod supervisor;

use std::sync::Arc;

pub use clocks::Clocks;
pub use membership::{Successor, choose_successor, remove, transfer, unconfirmed};
use openraft::type_config::TypeConfigExt;
use openraft::{SnapshotPolicy, StepDownPolicy};
pub use peers::Peers;
use state_machine::CommitTracker;
use tokio::sync::oneshot;

use super::log::RaftLog;
use super::node::{Node, Options};
use super::types::{Runtime, Types};

pub type Raft = openraft::Raft<Types, CommitTracker>;

/// Answers probes at once, and runs Raft from when it is given the log. It never ends by itself.
pub async fn run(node: Arc<Node>, log: oneshot::Receiver<RaftLog>) {
    Runtime::scope(node.platform.random(), async {
        Types::spawn(serve::listen(Arc::clone(&node)));
        Types::spawn(peers::probe_all(Arc::clone(&node)));
        if let Ok(log) = log.await {
            let Err(reason) = start_and_supervise(&node, log).await;
            node.revoke_lease(u64::MAX);
            node.fail(reason);
        }
        std::future::pending().await
    })
    .await
}

async fn start_and_supervise(
    node: &Arc<Node>,
    log: RaftLog,
) -> Result<std::convert::Infallible, String> {
    let (network, tracker) = (network::Network(Arc::clone(node)), CommitTracker::new(node));
    let raft = Raft::new(node.id, config(&node.options), network, log.clone(), tracker).await;
    let raft = raft.map_err(|error| format!("cannot start Raft: {error}"))?;
    node.raft.get_or_init(|| (raft.clone(), log.clone()));
    Types::spawn(membership::maintain(Arc::clone(node), raft.clone()));
    supervisor::run(node, &raft, &log).await
}

fn config(options: &Options) -> Arc<openraft::Config> {
    let (timeout, heartbeat) = (options.timeout_ms, options.heartbeat().as_millis() as u64);
    let config = openraft::Config {
        heartbeat_interval: heartbeat,
        election_timeout_min: timeout / 2,
        // This is also how long a follower keeps its leader's lease.
        election_timeout_max: timeout,
        enable_pre_vote: Some(true),
        // The supervisor turns it on once any lease from before the start has ended.
        enable_elect: false,
        // A restarted leader could give an entry that it had not synced the ID of one that it had sent.
        enable_leader_restore: Some(false),
        // A leader that can send but not hear must fall silent, or nobody would replace it.
        quorum_loss_probe_interval: Some(3 * timeout),
        // Its own transfer would not give up the lease first.
        removed_leader_step_down: StepDownPolicy::Never,
        // The executor takes snapshots, and the supervisor purges by bytes.
        snapshot_policy: SnapshotPolicy::Never,
        max_in_snapshot_log_to_keep: u64::MAX,
        max_payload_entries: 4096,
        backoff: format!("{heartbeat}ms ...{timeout}ms"),
        ..Default::default()
    };
    Arc::new(config.validate().expect("the timeout's range makes every setting valid"))
}
