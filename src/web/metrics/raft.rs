//! The metrics of a node of a group.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;

use super::Metric;
use crate::context::raft::{MemberStatus, RaftRole, RaftStatus};
use crate::web::text;

const ROLES: [RaftRole; 5] = [
    RaftRole::Waiting,
    RaftRole::Learner,
    RaftRole::Follower,
    RaftRole::Candidate,
    RaftRole::Leader,
];

#[rustfmt::skip]
const NODE_METRICS: &[Metric<RaftStatus>] = &[
    Metric::gauge("xrill_raft_term", "This node's term.", |status| status.term),
    Metric::gauge("xrill_raft_has_leader", "1 while this node leads or hears from a leader.",
        |status| status.leader.is_some().into()),
    Metric::gauge("xrill_raft_ready", "1 while a client that connects to this node is served.",
        |status| status.is_ready.into()),
    Metric::counter("xrill_raft_leader_changes", "Terms in which this process has seen a leader.",
        |status| status.leader_changes),
    Metric::gauge("xrill_raft_last_index", "The last entry of this node's log.",
        |status| status.last_index),
    Metric::gauge("xrill_raft_commit_index", "The last entry known to be committed.",
        |status| status.commit_index),
    Metric::gauge("xrill_raft_applied_index", "The last entry applied to this node's data.",
        |status| status.applied_index),
    Metric::gauge("xrill_raft_snapshot_index", "The last entry in this node's snapshot.",
        |status| status.snapshot_index),
    Metric::counter("xrill_raft_digest_checks", "Times that the data matched a majority's.",
        |status| status.digest_checks),
];

const ROLE: Metric<bool> =
    Metric::gauge("xrill_raft_role", "1 for this node's role.", |&is_own| is_own.into());

#[rustfmt::skip]
const MEMBER_METRICS: &[Metric<MemberStatus>] = &[
    Metric::gauge("xrill_raft_member_voter", "1 once the member votes.",
        |member| member.is_voter.into()),
    Metric::gauge("xrill_raft_member_reachable", "1 while the member answers this node.",
        |member| member.is_reachable.into()),
    Metric::gauge("xrill_raft_member_settings_differ",
        "1 if the member's files give other rules or users than this node's.",
        |member| member.settings_differ.into()),
];

const LEADER: Metric<bool> =
    Metric::gauge("xrill_raft_member_leader", "1 for the leader.", |&leads| leads.into());

const LAG: Metric<u64> = Metric::gauge(
    "xrill_raft_member_lag_entries",
    "Committed entries that the member has not synced. Only the leader knows.",
    |&lag| lag,
);

#[derive(Debug)]
pub struct RaftMetrics(pub RaftStatus);

impl Collector for RaftMetrics {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (status, members) = (&self.0, &self.0.members);
        let flag = |is_set: bool| if is_set { &true } else { &false };
        let roles = ROLES.map(|role| ([("role", role.name())], flag(role == status.role)));
        ROLE.encode_each(&mut encoder, roles)?;
        for metric in NODE_METRICS {
            metric.encode_one(&mut encoder, (metric.read)(status))?;
        }
        for metric in MEMBER_METRICS {
            metric.encode_each(&mut encoder, members.iter().map(|it| (labels_of(it), it)))?;
        }
        let leads = members.iter().map(|it| (labels_of(it), flag(status.leader == Some(it.node))));
        LEADER.encode_each(&mut encoder, leads)?;
        let lags: Vec<_> = members.iter().filter_map(|it| Some((it, status.lag_of(it)?))).collect();
        LAG.encode_each(&mut encoder, lags.iter().map(|(it, lag)| (labels_of(it), lag)))?;

        // The only figure with a sign.
        let name = "xrill_raft_member_clock_offset_seconds";
        let help = "How far the member's clock is ahead of this node's.";
        let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
        members.iter().try_for_each(|member| {
            let seconds = member.clock_offset_ms as f64 / 1e3;
            family.encode_family(&labels_of(member))?.encode_gauge(&seconds)
        })
    }
}

/// While a node is being replaced, two members have its address.
fn labels_of(member: &MemberStatus) -> [(&'static str, String); 2] {
    [("member", text::label(member.address.as_bytes())), ("node", member.node.to_string())]
}
