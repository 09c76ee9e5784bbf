//! Keeps the engine and Raft's thread told of each other.

use std::rc::Rc;

use super::{Executor, digests};
use crate::context::raft::RaftStatus;
use crate::replication::raft::is_clock_astray;
use crate::storage::StateMachine;

pub(super) async fn run(executor: Rc<Executor>) {
    let (node, shared) = (&executor.node, &executor.shared);
    let mut statuses = node.status.subscribe();
    loop {
        tell_raft(&executor);
        let status = match node.raft.get() {
            Some(_) => statuses.borrow_and_update().clone(),
            None => {
                let problem = node.report().waiting_for.clone();
                let problem = problem.or_else(|| Some("this node is starting".into()));
                RaftStatus { node: node.id, problem, ..RaftStatus::default() }
            }
        };
        trust_clock_if_agreed(&executor, &status);
        shared.engine().set_raft_status(status);
        shared.react();
        digests::compare(&executor).await;
        let _ = tokio::time::timeout(node.options.timeout(), statuses.changed()).await;
    }
}

pub(super) fn tell_raft(executor: &Executor) {
    let (engine, mut report) = (executor.shared.engine(), executor.node.report());
    (report.announced, report.settings_digest) = (engine.announced(), engine.settings_digest());
    if !engine.is_mid_script() {
        report.alive_at = executor.node.now();
    }
}

/// The offsets are worked out for the very reading that is trusted, since the clock may step.
fn trust_clock_if_agreed(executor: &Executor, status: &RaftStatus) {
    let (now, peers) = (executor.node.platform.now(), executor.node.peers());
    let voters = status.members.iter().filter(|member| member.is_voter);
    let offsets = voters.map(|voter| {
        let peer = peers.of(voter.node, &voter.address).filter(|_| voter.node != status.node);
        peer.map_or(0, |peer| peer.clock_offset_ms(now))
    });
    if !is_clock_astray(0, &offsets.collect::<Vec<_>>()) {
        executor.shared.engine().trust_clock(now);
    }
}
