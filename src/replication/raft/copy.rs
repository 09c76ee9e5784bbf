//! Copies the leader's state to a node that its log cannot bring up to date.
//!
//! The leader streams a fresh view, with frames still compressed. It is at least as new as the
//! snapshot that openraft asked for, and the node skips the entries that it then gets twice. The
//! node loads it beside its own state, spilling as it goes, and changes over only once it is whole.

use std::io;
use std::time::Duration;

use bytes::Bytes;
use openraft::Snapshot;
use tokio::sync::mpsc;

use super::Raft;
use crate::keyspace::Keyspace;
use crate::replication::applied::Applied;
use crate::replication::link::{
    Body, CopyPart, Link, PART_BYTES, Response, open_for, receive, send, within,
};
use crate::replication::node::{Job, Node};
use crate::replication::types::{NodeId, Vote};

/// In election timeouts: the longest pause in a copy, and the wait while it is put on disk.
const PART_TIMEOUTS: u32 = 50;
const INSTALL_TIMEOUTS: u32 = 1000;

fn part_limit(node: &Node) -> Duration {
    PART_TIMEOUTS * node.options.timeout()
}

/// Returns the node's vote.
pub async fn send_to(node: &Node, target: (NodeId, &str), vote: Vote) -> io::Result<Vote> {
    let mut link = within(part_limit(node), open_for(node, target, Body::Copy(vote))).await?;
    let address = target.1;
    tracing::info!("Sending a copy of the data to {address}");
    let sent = stream(node, &mut link, vote).await;
    sent.inspect_err(|error| node.warn_once(format!("A copy to {address} has failed: {error}")))
}

async fn stream(node: &Node, link: &mut Link, vote: Vote) -> io::Result<Vote> {
    let (applied, state) = node.ask(Job::ViewToCopy).await?;
    check_term(&applied, vote)?;
    let (sender, mut payloads) = mpsc::channel(node.platform.queue_length());
    let encoded = node.platform.blocking(move || {
        state.rebuild_portable(&mut |payload| {
            let queued = sender.try_send(Bytes::copy_from_slice(payload));
            let queued = queued.or_else(|refusal| sender.blocking_send(refusal.into_inner()));
            queued.map_err(|_| io::ErrorKind::BrokenPipe.into())
        })
    });
    while let Some(mut payload) = payloads.recv().await {
        while !payload.is_empty() {
            let bytes = payload.split_to(payload.len().min(PART_BYTES));
            let part = CopyPart::Bytes { bytes, is_last: payload.is_empty() };
            within(part_limit(node), send(link, &part)).await?;
        }
    }
    encoded.await?;
    let installed = async {
        send(link, &CopyPart::End(Box::new(applied))).await?;
        receive(link).await
    };
    match within(INSTALL_TIMEOUTS * node.options.timeout(), installed).await? {
        Response::Installed(vote) => Ok(vote),
        other => Err(other.into_error()),
    }
}

/// openraft panics on a snapshot from after its sender's term.
fn check_term(applied: &Applied, vote: Vote) -> io::Result<()> {
    match applied.log_id {
        Some(last) if last.leader_id.term <= vote.leader_id.term => Ok(()),
        _ => Err(io::Error::other("its sender no longer leads")),
    }
}

pub async fn receive_from(node: &Node, raft: &Raft, mut link: Link, vote: Vote) -> io::Result<()> {
    send(&mut link, &Response::Done).await?;
    tracing::info!("Receiving a copy of the data from the leader");
    let mut keyspace = Some(node.ask(Job::KeyspaceToLoad).await?);
    let loaded = load(node, &mut link, &mut keyspace).await;
    let applied = match loaded.and_then(|applied| check_term(&applied, vote).map(|()| applied)) {
        Ok(applied) => applied,
        Err(error) => {
            node.platform.spawn_blocking(Box::new(move || drop(keyspace)));
            return Err(error);
        }
    };
    let meta = applied.snapshot_meta();
    let snapshot = Snapshot { meta, snapshot: keyspace.map(|loaded| Box::new((applied, loaded))) };
    let response = raft.install_full_snapshot(vote, snapshot).await.map_err(io::Error::other)?;
    send(&mut link, &Response::Installed(response.vote)).await
}

/// The keyspace is away on another thread while each payload loads.
async fn load(node: &Node, link: &mut Link, slot: &mut Option<Keyspace>) -> io::Result<Applied> {
    let mut payload = Vec::new();
    loop {
        match within(part_limit(node), receive(link)).await? {
            CopyPart::End(applied) => return Ok(*applied),
            CopyPart::Bytes { bytes, is_last } => {
                payload.extend_from_slice(&bytes);
                if let Some(mut keyspace) = slot.take_if(|_| is_last) {
                    let payload = std::mem::take(&mut payload);
                    let job = move || (keyspace.replay(&payload), keyspace);
                    let (outcome, keyspace) = node.platform.blocking(job).await;
                    *slot = Some(keyspace);
                    outcome.map_err(io::Error::other)?;
                }
            }
        }
    }
}
