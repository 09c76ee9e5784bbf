//! What a seed decides before the run begins.

use super::network::{Host, RAFT_PORT, address};
use crate::config::Config;

/// Times are in milliseconds.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// How many found the group.
    pub nodes: usize,
    pub election_timeout: u64,
    pub network_delay: u64,
    pub window_bytes: usize,
    pub job_delay: u64,
    /// One poll in this many is followed by a short stall of its thread.
    pub stall_odds: u32,
    /// The longest that a client waits between two pipelines.
    pub think_time: u64,
    pub large_value_bytes: usize,
    /// No node lets its log grow past this before it takes a snapshot.
    pub max_log_bytes: u64,
}

pub fn pick<T: Copy>(choices: &[T]) -> T {
    *fastrand::choice(choices).expect("there is a choice")
}

impl Settings {
    pub fn any() -> Self {
        let election_timeout = pick(&[300, 600, 600]);
        Self {
            nodes: pick(&[3, 3, 5]),
            election_timeout,
            network_delay: pick(&[0, 1, 3, 8]),
            window_bytes: pick(&[1 << 11, 1 << 16]),
            job_delay: pick(&[0, 2, 10]),
            stall_odds: pick(&[200, 2000, u32::MAX]),
            think_time: election_timeout / pick(&[1, 2, 4]),
            large_value_bytes: pick(&[1200, 6000]),
            max_log_bytes: 1 << 20,
        }
    }

    /// The options of one process. Those that nodes need not share differ at each start.
    pub fn config(&self, host: Host, peers: &[Host]) -> Config {
        let peers: Vec<_> = peers.iter().copied().map(address).collect();
        let options = [
            "--dir /memory --raft-secret a-secret-of-the-simulation".to_owned(),
            format!("--raft-port {RAFT_PORT} --raft-address {}", address(host)),
            format!("--raft-peers {}", peers.join(" ")),
            format!("--raft-election-timeout {}", self.election_timeout),
            "--stream-idmp-duration 86400 --stream-idmp-maxsize 10000".to_owned(),
            format!("--appendfsync {}", pick(&["always", "everysec", "no"])),
            format!(
                "--auto-aof-rewrite-min-size {}",
                pick(&[2000, 10_000, 1 << 20]).min(self.max_log_bytes)
            ),
            format!("--stream-node-max-entries {}", pick(&[2, 5, 100])),
            format!("--stream-pack-delay {}", pick(&[0, 0, 500])),
            format!("--stream-cache-size {}", pick(&[0, 1 << 20])),
        ];
        Config::from_args(options.join(" ").split(' ')).expect("the options are valid")
    }
}
