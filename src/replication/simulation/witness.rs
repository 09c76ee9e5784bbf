//! Sees each entry that any node applies, and so knows what is committed.

use std::cell::RefCell;
use std::collections::BTreeMap;

use openraft::EntryPayload;

use super::network::{Host, host_at};
use super::scheduler::{self, Thread};
use super::tally::{count, note};
use crate::replication::types::{Entry, LogId, NodeId, Proposal};

thread_local! {
    static WITNESS: RefCell<Witness> = RefCell::default();
}

#[derive(Default)]
struct Witness {
    log: BTreeMap<u64, LogId>,
    members: Option<Members>,
    /// The last index that each process has applied.
    applied: BTreeMap<Thread, u64>,
}

/// Each member's host, and whether it votes.
pub type Members = BTreeMap<NodeId, (Host, bool)>;

pub fn begin() {
    WITNESS.take();
}

/// `None` while a change is half done.
pub fn members() -> Option<Members> {
    WITNESS.with_borrow(|witness| witness.members.clone())
}

pub fn see_applied(entry: &Entry) {
    if !scheduler::is_running() {
        return;
    }
    WITNESS.with_borrow_mut(|witness| {
        let id = entry.log_id;
        match witness.applied.insert(Thread::current(), id.index) {
            Some(last) if last >= id.index => count("reloads by a deposed leader"),
            Some(last) if last + 1 < id.index => count("copies after a purge"),
            _ => {}
        }
        if let Some(first) = witness.log.insert(id.index, id) {
            return assert_eq!(first, id, "lost: two entries were applied at one index");
        }
        match &entry.payload {
            EntryPayload::Membership(next) => {
                note("changes of membership", next);
                let votes = |node| next.voter_ids().any(|voter| voter == node);
                let members =
                    next.nodes().map(|(&id, node)| (id, (host_at(&node.addr), votes(id))));
                witness.members = (next.get_joint_config().len() == 1).then(|| members.collect());
            }
            EntryPayload::Normal(Proposal::Start { .. }) => note("leaders that served", id),
            EntryPayload::Normal(Proposal::Record(part)) if part.is_last => {
                count(if part.offset > 0 { "records in several parts" } else { "whole records" });
                if part.checks_digest {
                    count("records that ask for a digest");
                }
            }
            _ => {}
        }
    });
}
