//! How far a state has followed the log, and which entries it takes.
//!
//! Records are positional, so one applied to the wrong state would corrupt it silently. Raft can
//! refuse one proposal and accept the next, so a record counts only if it is the next in sequence.

use std::collections::BTreeSet;

use bytes::Bytes;
use openraft::EntryPayload;
use serde::{Deserialize, Serialize};

use super::types::{Entry, GroupId, LogId, Membership, NodeId, Proposal, RecordPart, SnapshotMeta};
use crate::base::time::UnixMs;

/// What the manifest of a member's folder says beside its list of files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MemberNote {
    pub group: GroupId,
    pub node: NodeId,
    pub address: String,
    /// Its digest differed from a majority's, or a frame was found damaged.
    pub has_diverged: bool,
    /// The position of the folder's snapshot.
    pub applied: Applied,
}

/// A position in the log that lies between two records.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Applied {
    pub log_id: Option<LogId>,
    pub membership: Membership,
    /// The nodes that have been removed or replaced. They never come back.
    pub retired: BTreeSet<NodeId>,
    /// The last record.
    pub sequence: u64,
    /// The latest time that a leader has logged. 0 until the group first serves.
    pub time: UnixMs,
    /// The term of the last [`Proposal::Start`].
    pub started_term: u64,
}

impl MemberNote {
    pub fn encode(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("it has only plain data")
    }

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl Applied {
    pub fn index(&self) -> u64 {
        self.log_id.map_or(0, |id| id.index)
    }

    pub fn snapshot_meta(&self) -> SnapshotMeta {
        SnapshotMeta { last_log_id: self.log_id, last_membership: self.membership.clone() }
    }
}

/// What an entry asks of the state.
pub enum Step {
    Nothing,
    Start { token: u64 },
    Record { bytes: Bytes, checks_digest: bool },
}

/// Follows the log entry by entry, and puts the parts of records together.
pub struct Sequencer {
    /// After the last entry that was read.
    read: Applied,
    /// The parts of the next record so far, and the position before the first of them.
    partial: Option<(Vec<u8>, Applied)>,
}

impl Sequencer {
    pub fn new(applied: Applied) -> Self {
        Self { read: applied, partial: None }
    }

    /// Where a snapshot of the state would lie.
    pub fn applied(&self) -> &Applied {
        self.partial.as_ref().map_or(&self.read, |(_, before)| before)
    }

    /// The last entry that was read.
    pub fn log_id(&self) -> Option<LogId> {
        self.read.log_id
    }

    pub fn next_index(&self) -> u64 {
        self.read.log_id.map_or(0, |id| id.index + 1)
    }

    pub fn advance(&mut self, entry: Entry) -> Step {
        #[cfg(test)]
        super::simulation::see_applied(&entry);
        let term = entry.log_id.leader_id.term;
        let step = match entry.payload {
            EntryPayload::Blank => Step::Nothing,
            EntryPayload::Membership(next) => {
                let before = self.read.membership.nodes().map(|(&node, _)| node);
                self.read.retired.extend(before.filter(|node| next.get_node(node).is_none()));
                self.read.membership = Membership::new(Some(entry.log_id), next);
                Step::Nothing
            }
            EntryPayload::Normal(Proposal::Start { token, time }) => {
                self.partial = None;
                (self.read.time, self.read.started_term) = (self.read.time.max(time), term);
                Step::Start { token }
            }
            EntryPayload::Normal(Proposal::Record(part)) if self.is_next(&part, term) => {
                self.add_part(part)
            }
            EntryPayload::Normal(Proposal::Record(_)) => Step::Nothing,
        };
        self.read.log_id = Some(entry.log_id);
        step
    }

    fn is_next(&self, part: &RecordPart, term: u64) -> bool {
        let offset = self.partial.as_ref().map_or(0, |(bytes, _)| bytes.len() as u64);
        (part.term, part.sequence, part.offset) == (term, self.read.sequence + 1, offset)
            && term == self.read.started_term
    }

    fn add_part(&mut self, part: RecordPart) -> Step {
        if self.partial.is_some() || !part.is_last {
            let (bytes, _) = self.partial.get_or_insert_with(|| (Vec::new(), self.read.clone()));
            bytes.extend_from_slice(&part.bytes);
        }
        if !part.is_last {
            return Step::Nothing;
        }
        (self.read.sequence, self.read.time) = (part.sequence, self.read.time.max(part.time));
        let bytes = self.partial.take().map_or(part.bytes, |(bytes, _)| bytes.into());
        Step::Record { bytes, checks_digest: part.checks_digest }
    }
}
