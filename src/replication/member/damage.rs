//! Stops a node whose data is wrong, so that it is replaced by a good copy.

use std::sync::Arc;

use super::Executor;
use crate::base::codec::Damaged;
use crate::replication::applied::MemberNote;
use crate::storage::StateMachine;

/// A node that has most of its data is better than none, so it stops only when the others can do
/// without it. Of two that are damaged, the second waits until the first has been replaced.
pub(super) async fn check_frames(executor: &Executor) {
    let node = &executor.node;
    let can_be_spared = || {
        let (members, peers) = (node.status.borrow().members.clone(), node.peers());
        let mut others = members.iter().filter(|member| member.is_voter && member.node != node.id);
        others.clone().count() >= 2
            && others.all(|other| {
                let info = peers.of(other.node, &other.address).and_then(|peer| peer.fresh_info());
                info.is_some_and(|it| it.is_caught_up && !(it.has_damage && it.node < node.id))
            })
    };
    let has_damage = node.report().has_damage;
    if has_damage && can_be_spared() {
        stop(executor, "some of this node's history is damaged").await;
    }
}

/// A node cannot go on past a record that it has applied only in part. Returns what to tell the operator.
pub(super) async fn refuse_entry(executor: &Executor, index: u64, cause: Damaged) -> String {
    let problem = format!("entry {index} cannot be applied to this node's data, since {cause}");
    let has_damage = executor.shared.engine().frames().has_met_damage();
    if has_damage {
        stop(executor, &problem).await;
    }
    format!("{problem}. Start the node again and, if this comes back, with an empty dir")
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
