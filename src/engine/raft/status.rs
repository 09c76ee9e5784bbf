//! What Raft tells the engine's clients and observers, and what they ask of it.

use crate::context::CommandError;
use crate::context::export::Waiter;
use crate::context::raft::{RaftRequest, RaftStatus};
use crate::engine::Engine;

impl Engine {
    /// `None` on a server that stands alone.
    pub fn raft_status(&self) -> Option<&RaftStatus> {
        self.cx.raft.as_ref().map(|raft| &raft.status)
    }

    pub fn set_raft_status(&mut self, status: RaftStatus) {
        if let Some(raft) = &mut self.cx.raft {
            raft.set_status(status);
        }
    }

    /// Takes the last record that each follower has synced.
    pub fn set_follower_sequences(&mut self, sequences: Vec<u64>) {
        if let Some(raft) = &mut self.cx.raft {
            raft.follower_sequences = sequences;
        }
    }

    /// Whether a `WAIT` or `WAITAOF` needs to hear of every node's progress at once.
    pub fn awaits_followers(&self) -> bool {
        false
    }

    pub fn take_raft_requests(&mut self) -> Vec<(RaftRequest, Waiter)> {
        self.cx.raft.as_mut().map_or(Vec::new(), |raft| std::mem::take(&mut raft.requests))
    }

    pub fn answer_raft_request(&mut self, waiter: Waiter, outcome: Result<(), String>) {
        waiter.answer(&mut self.cx, outcome.map_err(CommandError::err));
    }
}
