//! openraft's calls to another node.

use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::{BoxStream, Stream};
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::RPCOption;
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, SnapshotResponse, StreamAppendError,
    StreamAppendResult, TransferLeaderRequest, TransferLeaderResponse, VoteRequest, VoteResponse,
};
use openraft::type_config::alias::SnapshotOf;
use openraft::{BasicNode, RaftNetworkFactory, RaftNetworkV2};

use super::state_machine::SnapshotData;
use super::{copy, peers};
use crate::replication::link::{Body, Channel, Response};
use crate::replication::node::Node;
use crate::replication::types::{NodeId, Types, Vote};

/// The appends that may be on their way to one node. Each has up to about a megabyte.
const PIPELINE_LENGTH: usize = 16;

type Rpc<T> = Result<T, RPCError<Types>>;

pub struct Network(pub Arc<Node>);

pub struct Target {
    node: Arc<Node>,
    id: NodeId,
    address: String,
    /// Appends have a link of their own, so that they cannot hold up a vote.
    appends: Channel,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Target;

    async fn new_client(&mut self, id: NodeId, target: &BasicNode) -> Target {
        let (node, address) = (Arc::clone(&self.0), target.addr.clone());
        Target { node, id, address, appends: Channel::default() }
    }
}

fn unreachable(error: io::Error) -> RPCError<Types> {
    Unreachable::new(&error).into()
}

impl Target {
    fn append(
        &mut self,
        request: AppendEntriesRequest<Types>,
    ) -> impl Future<Output = Rpc<AppendEntriesResponse<Types>>> + use<> {
        let (node, id) = (Arc::clone(&self.node), self.id);
        let (term, sent_at) = (request.vote.leader_id.term, node.now());
        // openraft keeps every entry that a pipeline has yet to send. Ending the pipeline of a node
        // that is too far behind lets them be purged, and that node then gets a copy.
        let is_too_far_behind = request
            .entries
            .first()
            .is_some_and(|entry| node.peers().is_purging(entry.log_id.index));
        let call = (!is_too_far_behind)
            .then(|| self.appends.call(&node, (Some(id), &self.address), Body::Append(request)));
        async move {
            let call = call.ok_or_else(|| unreachable(io::Error::other("it is too far behind")))?;
            match call.await.map_err(unreachable)? {
                Response::Append(response) => {
                    if !matches!(response, AppendEntriesResponse::HigherVote(_)) {
                        node.lease.send_modify(|lease| lease.note_accepted(id, term, sent_at));
                    }
                    Ok(response)
                }
                other => Err(unreachable(other.into_error())),
            }
        }
    }

    async fn call(&self, body: Body) -> Rpc<Response> {
        peers::call(&self.node, (Some(self.id), &self.address), body).await.map_err(unreachable)
    }

    async fn ask_for_vote(&mut self, body: Body) -> Rpc<VoteResponse<Types>> {
        match self.call(body).await? {
            Response::Vote(response) => Ok(response),
            other => Err(unreachable(other.into_error())),
        }
    }
}

impl RaftNetworkV2<Types> for Target {
    type SnapshotData = SnapshotData;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Rpc<AppendEntriesResponse<Types>> {
        self.append(request).await
    }

    fn stream_append<'s, Requests>(
        &'s mut self,
        requests: Requests,
        _: RPCOption,
    ) -> BoxFuture<'s, Rpc<BoxStream<'s, Rpc<StreamAppendResult<Types>>>>>
    where
        Requests: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        let calls = requests.map(move |request| {
            let previous = request.prev_log_id;
            let last = request.entries.last().map(|entry| entry.log_id).or(previous);
            let call = self.append(request);
            async move {
                Ok(match (call.await?, previous) {
                    (AppendEntriesResponse::Success, _) => Ok(last),
                    (AppendEntriesResponse::Conflict, Some(previous)) => {
                        Err(StreamAppendError::Conflict(previous))
                    }
                    (AppendEntriesResponse::HigherVote(vote), _) => {
                        Err(StreamAppendError::HigherVote(vote))
                    }
                    _ => return Err(unreachable(io::Error::other("its answer makes no sense"))),
                })
            }
        });
        Box::pin(async { Ok(calls.buffered(PIPELINE_LENGTH).boxed()) })
    }

    async fn vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Rpc<VoteResponse<Types>> {
        self.ask_for_vote(Body::Vote(request)).await
    }

    async fn pre_vote(
        &mut self,
        request: VoteRequest<Types>,
        _: RPCOption,
    ) -> Rpc<VoteResponse<Types>> {
        self.ask_for_vote(Body::PreVote(request)).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Rpc<TransferLeaderResponse<Types>> {
        // Whoever gets this stops keeping the lease.
        self.node.revoke_lease(request.from_leader().leader_id.term);
        match self.call(Body::Transfer(request)).await? {
            Response::Transfer(response) => Ok(response),
            other => Err(unreachable(other.into_error())),
        }
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        _: SnapshotOf<Types, SnapshotData>,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        tokio::select! {
            biased;
            closed = cancel => Err(closed.into()),
            sent = copy::send_to(&self.node, (self.id, &self.address), vote) => match sent {
                Ok(vote) => Ok(SnapshotResponse::new(vote)),
                Err(error) => Err(Unreachable::new(&error).into()),
            },
        }
    }
}
