//! Keeps the engine and Raft's thread told of each other.

use std::rc::Rc;

use super::{Executor, damage, digests};
use crate::context::raft::RaftStatus;
use crate::replication::raft::Clocks;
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
        damage::check_frames(&executor).await;
        let _ = tokio::time::timeout(node.options.timeout(), statuses.changed()).await;
    }
}

pub(super) fn tell_raft(executor: &Executor) {
    let (engine, mut report) = (executor.shared.engine(), executor.node.report());
    (report.announced, report.settings_digest) = (engine.announced(), engine.settings_digest());
    report.has_damage = engine.frames().has_met_damage();
    if !engine.is_mid_script() {
        report.alive_at = executor.node.now();
    }
}

/// The offsets are worked out for the very reading that is trusted, since the clock may step.
fn trust_clock_if_agreed(executor: &Executor, status: &RaftStatus) {
    let (node, now) = (&executor.node, executor.node.platform.now());
    let voters = status.members.iter().filter(|member| member.is_voter);
    let voters = voters.map(|voter| (voter.node, &*voter.address));
    if Clocks::read(node, voters, now).is_confirmed(node.id) {
        executor.shared.engine().trust_clock(now);
    }
}
