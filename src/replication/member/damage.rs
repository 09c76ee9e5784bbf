//! Stops a node whose data is wrong, so that it is replaced by a good copy.

use std::sync::Arc;

use super::Executor;
use crate::replication::applied::MemberNote;
use crate::storage::StateMachine;

/// While another voter is down, a node that has most of its data is better than none.
pub(super) async fn check_frames(executor: &Executor) {
    let has_damage = executor.shared.engine().frames().has_met_damage();
    let can_be_spared = || {
        let status = executor.node.status.borrow();
        let voters: Vec<_> = status.members.iter().filter(|member| member.is_voter).collect();
        voters.len() >= 3 && voters.iter().all(|voter| voter.is_reachable)
    };
    if has_damage && can_be_spared() {
        stop(executor, "some of this node's history is damaged").await;
    }
}

/// Marks the folder so that it does not start again, and ends the process. It never returns.
pub(super) async fn stop(executor: &Executor, cause: &str) {
    let node = &executor.node;
    node.revoke_lease(u64::MAX);
    let mut folder = Arc::clone(&executor.folder).lock_owned().await;
    let path = folder.disk().path().display().to_string();
    let note =
        folder.note().and_then(MemberNote::decode).expect("this process has read or written it");
    let bytes = MemberNote { has_diverged: true, ..note }.encode();
    // The folder stays locked, so that no snapshot replaces the note.
    let (marked, _folder) =
        node.platform.blocking(move || (folder.rewrite_note(bytes), folder)).await;
    if let Err(error) = marked {
        tracing::error!("Cannot mark the folder, which must not be started as it is: {error}");
    }
    node.fail(format!(
        "{cause}. Run `xrill check {path} --repair`, which keeps a copy and lets the node rejoin empty"
    ));
    std::future::pending().await
}
