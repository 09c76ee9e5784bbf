//! A client that connects to any node, and says what became of each command.

use std::io::Write;
use std::net::SocketAddr;
use std::time::Duration;

use crate::support::group::poll;
use crate::support::{Client, Reply, encode};

pub enum Outcome {
    Answered(Reply),
    /// It did not run.
    Refused,
    /// It may have run, or may yet: a paused node can pass it on much later.
    Unknown,
}

pub struct Session {
    addresses: Vec<SocketAddr>,
    patience: Duration,
    client: Option<Client>,
    pub rng: fastrand::Rng,
}

impl Session {
    pub fn new(addresses: &[SocketAddr], patience: Duration, rng: fastrand::Rng) -> Self {
        Self { addresses: addresses.to_vec(), patience, client: None, rng }
    }

    /// Sends the commands in one write. Gives nothing if the chosen node is down.
    pub fn pipeline(&mut self, commands: &[String]) -> Vec<Outcome> {
        let Some(mut client) = self.client.take().or_else(|| self.connect()) else {
            return Vec::new();
        };
        let mut requests = Vec::new();
        for command in commands {
            encode(&mut requests, &command.split(' ').collect::<Vec<_>>());
        }
        let mut outcomes = Vec::new();
        if client.socket().write_all(&requests).is_ok() {
            outcomes.extend(commands.iter().map_while(|_| client.try_read().ok().map(judge)));
        }
        outcomes.resize_with(commands.len(), || Outcome::Unknown);
        // Now and then it moves on for no reason, so that new connections meet every fault too.
        if matches!(outcomes.last(), Some(Outcome::Answered(_))) && self.rng.u8(..50) > 0 {
            self.client = Some(client);
        }
        outcomes
    }

    fn connect(&mut self) -> Option<Client> {
        Client::try_connect(*self.rng.choice(&self.addresses).unwrap(), self.patience).ok()
    }

    pub fn call(&mut self, command: &str) -> Outcome {
        self.pipeline(&[command.to_owned()]).pop().unwrap_or(Outcome::Refused)
    }

    /// Sends it again until it is answered.
    #[track_caller]
    pub fn insist(&mut self, command: &str) -> Reply {
        let mut answer = None;
        poll(&format!("{command} is answered"), || {
            if let Outcome::Answered(reply) = self.call(command) {
                answer = Some(reply);
            }
            answer.is_some()
        });
        answer.unwrap()
    }

    /// Each entry's ID and the number in its field `n`.
    pub fn entries(&mut self, key: &str) -> Vec<(String, usize)> {
        let mut entries: Vec<(String, usize)> = Vec::new();
        loop {
            let after = entries.last().map_or("0-0", |(id, _)| id);
            let page = self.insist(&format!("XRANGE {key} ({after} + COUNT 2000"));
            if page.items().is_empty() {
                return entries;
            }
            entries.extend(page.items().iter().map(numbered));
        }
    }
}

pub fn numbered(entry: &Reply) -> (String, usize) {
    (entry[0].text(), entry[1].field("n").text().parse().unwrap())
}

/// The commands are all valid, so the only error is that there is no leader.
pub fn judge(reply: Reply) -> Outcome {
    if !reply.is_error() {
        return Outcome::Answered(reply);
    }
    assert!(reply.text().starts_with("MASTERDOWN"), "a command gave {reply}");
    Outcome::Refused
}
