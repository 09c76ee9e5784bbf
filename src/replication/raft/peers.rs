//! What this node knows of the others, from probing each about once a second.
//!
//! Probes carry all that is not Raft's business: where clients find a node, its clock, its settings
//! and its digests. They are also how a group is founded, and how a new node asks to join.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use openraft::type_config::TypeConfigExt;

use crate::base::limits::MAX_NODES;
use crate::base::time::{Moment, MonotonicMs};
use crate::replication::link::{Body, Channel, NodeInfo, Response};
use crate::replication::node::Node;
use crate::replication::types::{NodeId, Types};

/// The heartbeats between two probes of a node, once both vote.
const SETTLED_PERIOD: u32 = 10;

/// A slower answer, such as one across a pause, says too little about the time.
const MAX_CLOCK_SAMPLE_MS: u64 = 1000;

#[derive(Default)]
pub struct Peers {
    by_address: BTreeMap<String, Peer>,
    /// Probes keep these open for votes, which have no time for a handshake.
    channels: BTreeMap<String, Channel>,
    /// Nodes of this group that have probed this one, and when.
    callers: BTreeMap<String, MonotonicMs>,
    /// The term of the last append that came, and when.
    leader_heard: (u64, MonotonicMs),
    /// The entries before this index are to be purged.
    pub purge_before: u64,
}

#[derive(Default)]
pub struct Peer {
    /// Its last answer, however old.
    pub info: Option<NodeInfo>,
    /// Why the last probe failed, if it did.
    pub error: Option<String>,
    /// When the probe that gave `info` was sent.
    pub asked_at: MonotonicMs,
    /// Its Unix time less this node's monotonic time, which stays true if this node's clock steps.
    clock_base_ms: Option<i64>,
}

impl Peer {
    /// Its answer to the last probe.
    pub fn fresh_info(&self) -> Option<&NodeInfo> {
        self.info.as_ref().filter(|_| self.error.is_none())
    }

    pub fn clock_offset_ms(&self, now: Moment) -> Option<i64> {
        let own_base = (now.unix_micros / 1000) as i64 - now.monotonic as i64;
        self.clock_base_ms.map(|base| base.saturating_sub(own_base))
    }
}

impl Peers {
    pub fn at(&self, address: &str) -> Option<&Peer> {
        self.by_address.get(address)
    }

    /// The peer at this address, if it was this node when it last answered.
    pub fn of(&self, node: NodeId, address: &str) -> Option<&Peer> {
        self.at(address).filter(|peer| peer.info.as_ref().is_some_and(|info| info.node == node))
    }

    pub fn fresh(&self) -> impl Iterator<Item = (&String, &NodeInfo)> {
        self.by_address.iter().filter_map(|(address, peer)| Some((address, peer.fresh_info()?)))
    }

    pub fn note_caller(&mut self, address: String, now: MonotonicMs) {
        if self.callers.len() < 4 * MAX_NODES || self.callers.contains_key(&address) {
            self.callers.insert(address, now);
        }
    }

    pub fn note_leader(&mut self, term: u64, now: MonotonicMs) {
        self.leader_heard = self.leader_heard.max((term, now));
    }

    pub fn has_heard_leader(&self, term: u64, since: MonotonicMs) -> bool {
        self.leader_heard >= (term, since)
    }

    pub fn is_purging(&self, index: u64) -> bool {
        index < self.purge_before
    }
}

/// For small requests, on the link that is kept open to each node.
pub fn call(
    node: &Arc<Node>,
    (to, address): (Option<NodeId>, &str),
    body: Body,
) -> impl Future<Output = std::io::Result<Response>> + use<> {
    node.peers().channels.entry(address.to_owned()).or_default().call(node, (to, address), body)
}

/// Keeps one task for each address that is worth probing.
pub async fn probe_all(node: Arc<Node>) {
    let mut tasks = BTreeMap::<String, tokio::task::JoinHandle<()>>::new();
    loop {
        let wanted = wanted_addresses(&node);
        for (address, task) in tasks.extract_if(.., |address, _| !wanted.contains(address)) {
            task.abort();
            let mut peers = node.peers();
            peers.by_address.remove(&address);
            peers.channels.remove(&address);
        }
        for address in wanted {
            let start = |address: &String| Types::spawn(probe(Arc::clone(&node), address.clone()));
            tasks.entry(address).or_insert_with_key(start);
        }
        tokio::time::sleep(node.options.heartbeat()).await;
    }
}

fn wanted_addresses(node: &Node) -> BTreeSet<String> {
    let (members, is_voter) = {
        let status = node.status.borrow();
        let members = status.members.iter().map(|member| member.address.clone());
        (members.collect::<BTreeSet<_>>(), status.votes(node.id))
    };
    let (mut wanted, mut peers) = (members, node.peers());
    let since = node.now().saturating_sub(10 * node.options.timeout_ms);
    peers.callers.retain(|_, at| *at >= since);
    wanted.extend(peers.callers.keys().cloned());
    wanted.extend(peers.fresh().filter_map(|(_, info)| info.leader_address.clone()));
    if is_voter {
        wanted.remove(&node.options.address);
    } else {
        // Its own address too, to find out whether that leads here.
        wanted.extend(node.options.peers.iter().chain([&node.options.address]).cloned());
    }
    wanted
}

async fn probe(node: Arc<Node>, address: String) {
    loop {
        let sent_at = node.now();
        let outcome =
            match call(&node, (None, &address), Body::Probe(node.options.address.clone())).await {
                Ok(Response::Info(info)) => Ok(*info),
                Ok(other) => Err(other.into_error().to_string()),
                Err(error) => Err(error.to_string()),
            };
        let is_settled = outcome.as_ref().is_ok_and(|info| {
            let status = node.status.borrow();
            status.votes(node.id) && status.votes(info.node)
        });
        record(&node, &address, outcome, sent_at);
        let periods = if is_settled { SETTLED_PERIOD } else { 2 };
        tokio::time::sleep(periods * node.options.heartbeat()).await;
    }
}

fn record(node: &Node, address: &str, outcome: Result<NodeInfo, String>, sent_at: MonotonicMs) {
    let (now, mut peers) = (node.now(), node.peers());
    let peer = peers.by_address.entry(address.to_owned()).or_default();
    match outcome {
        Ok(info) => {
            if peer.error.take().is_some() {
                tracing::info!("The node at {address} answers");
            }
            if now - sent_at <= MAX_CLOCK_SAMPLE_MS {
                let base = (info.unix_ms as i64).saturating_sub(now.midpoint(sent_at) as i64);
                peer.clock_base_ms = Some(base);
            }
            (peer.info, peer.asked_at) = (Some(info), sent_at);
        }
        Err(error) => {
            let message = if address == node.options.address {
                format!(
                    "This node cannot reach itself at raft-address {address}: {error}. If the \
                     others cannot either, correct it"
                )
            } else {
                format!("Cannot reach the node at {address}: {error}")
            };
            if peer.error.replace(error).is_none() && peer.info.is_some() {
                tracing::warn!("Lost contact with the node at {address}");
            }
            node.warn_once(message);
        }
    }
}
