//! Puts together what operators and clients are told of the group.

use openraft::ServerState;

use super::supervisor::Metrics;
use crate::context::raft::{MemberStatus, RaftRole, RaftStatus};
use crate::replication::link::NodeInfo;
use crate::replication::node::{Leadership, Node};

pub fn gather(
    node: &Node,
    metrics: &Metrics,
    unfitness: Option<&str>,
    leader_changes: u64,
) -> RaftStatus {
    let own = node.info();
    let members = members(node, metrics, &own);
    let leader = match *node.leadership.borrow() {
        Leadership::Unknown => None,
        Leadership::Here { .. } => Some(node.id),
        Leadership::There { node, .. } => Some(node),
    };
    let is_member = members.iter().any(|member| member.node == node.id);
    let obstacle = (!is_member).then(|| why_not_added(node));
    let report = node.report();
    let obstacle = obstacle.or(match leader {
        None => Some("no leader: most of the nodes must be able to reach each other".into()),
        Some(_) if report.applied.time == 0 => {
            Some("no client is served until all of raft-peers vote".into())
        }
        Some(leader)
            if !report.is_caught_up
                || report.applied.started_term != metrics.current_term
                || (leader == node.id && !report.is_serving) =>
        {
            Some("this node is catching up".into())
        }
        Some(_) => None,
    });
    RaftStatus {
        node: node.id,
        group: own.group,
        role: match metrics.state {
            ServerState::Leader => RaftRole::Leader,
            ServerState::Candidate => RaftRole::Candidate,
            ServerState::Follower => RaftRole::Follower,
            ServerState::Learner | ServerState::Shutdown => RaftRole::Learner,
        },
        term: metrics.current_term,
        leader,
        is_ready: obstacle.is_none(),
        problem: obstacle.or(unfitness.map(|why| format!("this node will not lead, since {why}"))),
        last_index: metrics.last_log_index.unwrap_or(0),
        commit_index: metrics.local_committed.map_or(0, |id| id.index),
        applied_index: report.applied.index(),
        snapshot_index: report.snapshot.last_log_id.map_or(0, |id| id.index),
        leader_changes,
        digest_checks: report.digest_checks,
        members,
    }
}

fn members(node: &Node, metrics: &Metrics, own: &NodeInfo) -> Vec<MemberStatus> {
    let (now, peers, membership) = (node.platform.now(), node.peers(), &metrics.membership_config);
    let describe = |(&id, member): (&u64, &openraft::BasicNode)| {
        let peer = peers.of(id, &member.addr).filter(|_| id != node.id);
        let info = if id == node.id { Some(own) } else { peer.and_then(|peer| peer.info.as_ref()) };
        let settings_differ = info.is_some_and(|info| info.settings_digest != own.settings_digest);
        if settings_differ {
            node.warn_once(format!(
                "The node at {} has other rules or users in its files, which a failover to it \
                 would bring in",
                member.addr
            ));
        }
        let matched = metrics.replication.as_ref().and_then(|matched| *matched.get(&id)?);
        MemberStatus {
            node: id,
            address: member.addr.clone(),
            is_voter: membership.voter_ids().any(|voter| voter == id),
            announced: info.map(|info| info.announced.clone()),
            is_reachable: id == node.id || peer.is_some_and(|peer| peer.error.is_none()),
            matched_index: matched.map(|id| id.index),
            clock_offset_ms: peer.and_then(|peer| peer.clock_offset_ms(now)).unwrap_or(0),
            settings_differ,
        }
    };
    let mut members: Vec<_> = membership.nodes().map(describe).collect();
    members.sort_by(|a, b| a.address.cmp(&b.address));
    members
}

fn why_not_added(node: &Node) -> String {
    let (address, peers) = (&node.options.address, node.peers());
    match peers.at(address).and_then(|peer| peer.error.as_ref()) {
        Some(error) => format!("this node cannot reach itself at raft-address {address}: {error}"),
        None => "this node is waiting for the leader to add it and send it the data".into(),
    }
}
