//! Compares this node's state with the others', after the records that the leader marks.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use tokio::sync::oneshot;

use super::{Executor, damage, spawn_local};
use crate::replication::node::View;

/// The digests that are offered to the others, which may be a little behind.
const KEPT: usize = 4;

#[derive(Default)]
pub(super) struct Digests {
    is_computing: Cell<bool>,
    /// The last record whose digest a majority has confirmed.
    confirmed: Cell<u64>,
}

impl Executor {
    /// Returns where to send the state after that record, unless its digest is not wanted.
    pub(super) fn request_digest(self: &Rc<Self>, sequence: u64) -> Option<oneshot::Sender<View>> {
        let is_known = self.node.report().digests.last().is_some_and(|&(last, _)| last >= sequence);
        if is_known || self.digests.is_computing.replace(true) {
            return None;
        }
        let ((request, view), executor) = (oneshot::channel::<View>(), Rc::clone(self));
        spawn_local(async move {
            if let Ok((applied, state)) = view.await {
                let digest = executor.node.platform.blocking(move || state.digest().0).await;
                let digests = &mut executor.node.report().digests;
                digests.push((applied.sequence, digest));
                digests.drain(..digests.len().saturating_sub(KEPT));
            }
            executor.digests.is_computing.set(false);
        });
        Some(request)
    }
}

/// Stops the node if a majority agrees on another digest. With no majority, nobody stops.
pub(super) async fn compare(executor: &Executor) {
    let (node, confirmed) = (&executor.node, &executor.digests.confirmed);
    let own = node.report().digests.clone();
    for (sequence, digest) in own.into_iter().filter(|&(sequence, _)| sequence > confirmed.get()) {
        match majority_digest(executor, sequence, digest) {
            None => {}
            Some(agreed) if agreed == digest => {
                confirmed.set(sequence);
                node.report().digest_checks += 1;
            }
            Some(_) => {
                let cause =
                    format!("this node's data differs from the majority's after record {sequence}");
                damage::stop(executor, &cause).await;
            }
        }
    }
}

fn majority_digest(executor: &Executor, sequence: u64, own: u64) -> Option<u64> {
    let node = &executor.node;
    let members = node.status.borrow().members.clone();
    let voters: Vec<_> = members.iter().filter(|member| member.is_voter).collect();
    let (peers, mut counts) = (node.peers(), BTreeMap::<u64, usize>::new());
    for voter in &voters {
        let theirs = || {
            let digests = &peers.of(voter.node, &voter.address)?.info.as_ref()?.digests;
            digests.iter().find(|&&(at, _)| at == sequence).map(|&(_, digest)| digest)
        };
        if let Some(digest) = if voter.node == node.id { Some(own) } else { theirs() } {
            *counts.entry(digest).or_default() += 1;
        }
    }
    counts.into_iter().find(|&(_, count)| count > voters.len() / 2).map(|(digest, _)| digest)
}
