//! What the Raft log holds, and the types that openraft is given.

use bytes::Bytes;

use openraft::BasicNode;
use openraft::impls::leader_id_std;
use openraft::type_config::alias;
use openraft_rt::deterministic_rng::DeterministicRng;
use serde::{Deserialize, Serialize};

use crate::base::time::UnixMs;

/// Each of its tasks must be spawned through [`Types`], under a seed.
#[cfg(not(test))]
pub type Runtime = DeterministicRng<openraft::TokioRuntime>;
#[cfg(test)]
pub type Runtime = DeterministicRng<super::simulation::TestRuntime>;

// With the standard leader ID a term has one leader, so a transfer's late vote request cannot end
// the lease of another node in the same term.
openraft::declare_raft_types!(
    pub Types:
        D = Proposal,
        R = (),
        Node = BasicNode,
        LeaderId = leader_id_std::LeaderId<u64, u64>,
        AsyncRuntime = Runtime,
);

/// Random, and never used again once its folder is lost or its node removed.
pub type NodeId = u64;
pub type GroupId = u64;

pub type Entry = alias::EntryOf<Types>;
pub type LogId = alias::LogIdOf<Types>;
pub type Vote = alias::VoteOf<Types>;
pub type Membership = alias::StoredMembershipOf<Types>;
pub type SnapshotMeta = alias::SnapshotMetaOf<Types>;

/// The order of the variants and of their fields is part of the format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Proposal {
    /// A leader runs commands once it has applied this, and so all that came before.
    Start {
        token: u64,
        time: UnixMs,
    },
    Record(RecordPart),
}

/// A record of effects, or part of a large one.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordPart {
    /// The term in which its commands ran.
    pub term: u64,
    pub sequence: u64,
    pub time: UnixMs,
    /// Where in the record these bytes begin.
    pub offset: u64,
    pub is_last: bool,
    /// Every node takes a digest of its state after this record.
    pub checks_digest: bool,
    pub bytes: Bytes,
}

impl std::fmt::Display for Proposal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Start { .. } => out.write_str("start"),
            Self::Record(part) => write!(out, "record {} from {}", part.sequence, part.offset),
        }
    }
}

/// About what an entry takes in memory, on disk and on the wire.
pub fn entry_bytes(entry: &Entry) -> u64 {
    const OVERHEAD: u64 = 96;
    match &entry.payload {
        openraft::EntryPayload::Normal(Proposal::Record(part)) => {
            OVERHEAD + part.bytes.len() as u64
        }
        _ => OVERHEAD,
    }
}
