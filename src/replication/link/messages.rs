//! What nodes say to each other. The order of variants and fields is part of the link's version.

use std::collections::BTreeSet;

use bytes::Bytes;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, TransferLeaderRequest, TransferLeaderResponse,
    VoteRequest, VoteResponse,
};
use serde::{Deserialize, Serialize};

use crate::base::time::UnixMs;
use crate::context::raft::Announced;
use crate::replication::applied::Applied;
use crate::replication::types::{GroupId, NodeId, Types, Vote};

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    /// Only a probe may leave out either of these.
    pub group: Option<GroupId>,
    pub to: Option<NodeId>,
    pub body: Body,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Body {
    /// With the sender's own address, so that a leader hears of a node that wants to join.
    Probe(String),
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<Types>),
    PreVote(VoteRequest<Types>),
    Transfer(TransferLeaderRequest<Types>),
    Admin(Admin),
    /// After [`Response::Done`], the link carries [`CopyPart`]s.
    Copy(Vote),
    /// After [`Response::Done`], the link carries a client's own bytes.
    Client {
        term: u64,
        address: String,
        is_local: bool,
    },
}

/// An operator's request, on its way to the leader.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Admin {
    Transfer(Option<String>),
    Remove(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Response {
    Refused(String),
    Done,
    Info(Box<NodeInfo>),
    Append(AppendEntriesResponse<Types>),
    Vote(VoteResponse<Types>),
    Transfer(TransferLeaderResponse<Types>),
    Installed(Vote),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum CopyPart {
    /// A piece of one of a snapshot's payloads.
    Bytes {
        bytes: Bytes,
        is_last: bool,
    },
    End(Box<Applied>),
}

/// A node's answer to a probe.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeInfo {
    pub node: NodeId,
    pub group: Option<GroupId>,
    pub address: String,
    /// Its `raft-peers`.
    pub peers: BTreeSet<String>,
    /// Whether its folder held data when it started.
    pub has_data: bool,
    /// Whether it has applied all but the latest commits, and so could serve at once.
    pub is_caught_up: bool,
    /// Whether it has found some of its history damaged.
    pub has_damage: bool,
    pub announced: Announced,
    pub unix_ms: UnixMs,
    pub settings_digest: u64,
    pub leader_address: Option<String>,
    pub retired: BTreeSet<NodeId>,
    /// Its latest digests, each after the record that it was taken at.
    pub digests: Vec<(u64, u64)>,
}
