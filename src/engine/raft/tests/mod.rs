//! A group's commands on one engine, with the test in the place of Raft.

mod commands;
mod sentinel_port;
mod waits;

use crate::base::host::Host;
use crate::base::time::Moment;
use crate::client::{ClientId, Peer, Via};
use crate::config::{Config, Port};
use crate::context::raft::{Announced, MemberStatus, RaftRole, RaftStatus};
use crate::engine::Engine;
use crate::resp::Input;
use crate::storage::StateMachine;

const START: Moment = Moment { unix_micros: 1_700_000_000_000_000, monotonic: 0 };

/// Node 1's view of nodes 1 to 3, whose hosts are `n1` to `n3`.
fn status_led_by(leader: Option<u64>) -> RaftStatus {
    let member = |node| MemberStatus {
        node,
        address: format!("n{node}:7379"),
        is_voter: true,
        announced: Some(Announced {
            host: format!("n{node}"),
            port: 6379,
            sentinel_port: Some(26379),
        }),
        is_reachable: true,
        matched_index: Some(40 - node),
        ..MemberStatus::default()
    };
    RaftStatus {
        node: 1,
        group: Some(0xabc),
        role: if leader == Some(1) { RaftRole::Leader } else { RaftRole::Follower },
        term: 7,
        leader,
        is_ready: leader.is_some(),
        last_index: 40,
        applied_index: 40,
        members: (1..=3).map(member).collect(),
        ..RaftStatus::default()
    }
}

struct Node {
    engine: Engine,
}

impl Node {
    fn with(config: Config) -> Self {
        Self { engine: Engine::new(config, Host::default(), START).unwrap() }
    }

    /// A member that has not yet heard of any other.
    fn waiting() -> Self {
        let mut config = Config::default();
        (config.raft_port, config.raft_address) = (7379, "n1:7379".into());
        config.sentinel_port = Port::Fixed(26379);
        Self::with(config)
    }

    fn leader() -> Self {
        let mut node = Self::waiting();
        node.engine.start_recording(0).unwrap();
        node.engine.cx.raft.as_mut().unwrap().is_serving = true;
        node.engine.set_raft_status(status_led_by(Some(1)));
        node
    }

    fn connect(&mut self, via: Via) -> ClientId {
        self.engine.connect(Peer { is_local: true, via, ..Peer::default() }, START)
    }

    /// Sends inline requests, and returns what may leave at once.
    fn call(&mut self, id: ClientId, requests: &str) -> String {
        let mut input = Input { bytes: format!("{requests}\r\n").into_bytes(), ..Input::default() };
        self.engine.run_scripts(id, &mut input, START);
        self.output(id)
    }

    /// RESP on one line, without the lengths of bulk strings.
    fn output(&mut self, id: ClientId) -> String {
        let mut bytes = Vec::new();
        while let sendable @ [_, ..] = self.engine.sendable(id) {
            let length = sendable.len();
            bytes.extend_from_slice(sendable);
            self.engine.mark_sent(id, length);
        }
        let is_length = |line: &str| line.starts_with('$') && line != "$-1";
        let text = String::from_utf8(bytes).unwrap();
        text.lines().filter(|line| !is_length(line)).collect::<Vec<_>>().join(" ")
    }

    /// Commits the open record, and returns its sequence.
    fn commit(&mut self) -> u64 {
        let sequence = self.engine.take_record(|sequence, _| sequence).unwrap();
        self.engine.commit_through(sequence);
        sequence
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
