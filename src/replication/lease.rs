//! The time during which a leader knows that there is no other.
//!
//! A follower grants no vote for one election timeout after it hears from its leader. So once a
//! majority has answered a request, nobody else can be elected until that long after it was sent.
//!
//! openraft keeps such a time too, but it credits an answer to a later, empty request in the same
//! pipeline, which the follower may never get. So the answers are counted here as well.

use std::collections::{BTreeMap, BTreeSet};

use super::types::NodeId;
use crate::base::time::MonotonicMs;

#[derive(Debug, Default)]
pub struct Lease {
    term: u64,
    until: MonotonicMs,
    /// No lease is held again in this term or an earlier one.
    revoked_term: u64,
    /// The term and the sending time of the last request that each node has accepted.
    accepted: BTreeMap<NodeId, (u64, MonotonicMs)>,
}

impl Lease {
    /// `None` if there has been none in this term, or it has been given up.
    pub fn end(&self, term: u64) -> Option<MonotonicMs> {
        (self.term == term && term > self.revoked_term).then_some(self.until)
    }

    pub fn holds(&self, term: u64, now: MonotonicMs) -> bool {
        self.end(term).is_some_and(|end| now < end)
    }

    /// Call before doing anything that lets another node be elected sooner.
    pub fn revoke(&mut self, term: u64) {
        self.revoked_term = self.revoked_term.max(term);
    }

    pub fn note_accepted(&mut self, node: NodeId, term: u64, sent_at: MonotonicMs) {
        let last = self.accepted.entry(node).or_default();
        *last = (term, sent_at).max(*last);
    }

    /// When the last request that `node` has accepted in this term was sent.
    pub fn accepted_at(&self, node: NodeId, term: u64) -> Option<MonotonicMs> {
        self.accepted.get(&node).filter(|(of, _)| *of == term).map(|&(_, at)| at)
    }

    /// The latest time since which a majority of each set of voters has accepted a request.
    pub fn quorum_time(
        &self,
        voter_sets: &[BTreeSet<NodeId>],
        (leader, term): (NodeId, u64),
        now: MonotonicMs,
    ) -> Option<MonotonicMs> {
        let of_set = |voters: &BTreeSet<NodeId>| {
            let time =
                |&node| if node == leader { Some(now) } else { self.accepted_at(node, term) };
            let mut times: Vec<_> = voters.iter().map(time).collect();
            times.sort_unstable_by(|a, b| b.cmp(a));
            times.get(voters.len() / 2).copied().flatten()
        };
        voter_sets.iter().map(of_set).min().flatten()
    }

    pub fn extend(&mut self, term: u64, until: MonotonicMs) {
        (self.term, self.until) = (term, until).max((self.term, self.until));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quorum_needs_a_majority_of_both_sets_in_this_term() {
        let mut lease = Lease::default();
        let (old, new) = (BTreeSet::from([1, 2, 3]), BTreeSet::from([1, 3, 4]));
        lease.note_accepted(2, 7, 50);
        lease.note_accepted(3, 6, 90);
        assert_eq!(lease.quorum_time(std::slice::from_ref(&old), (1, 7), 100), Some(50));
        let joint = [old, new];
        assert_eq!(lease.quorum_time(&joint, (1, 7), 100), None);
        lease.note_accepted(4, 7, 40);
        assert_eq!(lease.quorum_time(&joint, (1, 7), 100), Some(40));
    }

    #[test]
    fn a_lease_that_is_given_up_cannot_be_extended_in_its_term() {
        let mut lease = Lease::default();
        lease.extend(3, 100);
        assert!(lease.holds(3, 99) && !lease.holds(3, 100) && !lease.holds(2, 99));
        lease.revoke(3);
        lease.extend(3, 200);
        assert!(!lease.holds(3, 99));
        lease.extend(4, 150);
        assert!(lease.holds(4, 149));
    }
}
