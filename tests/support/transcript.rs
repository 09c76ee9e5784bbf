//! Plays the scripts in tests/transcripts, which hold Redis's replies beside the commands.
//!
//! ```text
//! # a comment
//! XADD s 1-0 f "a b"     a command on connection a, quoted as in a shell
//! EVAL "a⏎b" 0           ⏎ stands for a line break
//! @b COMMAND             a command on connection b
//! @b& COMMAND            send it, wait until it blocks, and go on
//! @b<                    read the next reply on b
//! @b!                    hang b up
//! sleep 50               pause, in milliseconds
//!   = reply              recorded, in both protocols
//!   2 reply              recorded in RESP2, with a line for RESP3 after it
//! ```

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::packed::FrameWatch;
use super::{Client, Process, Reply, wait_until};

/// Fields that depend on the time, or on how the server is built.
const UNSTABLE: &[&str] = &["idle", "inactive", "seen-time", "active-time", "radix-tree-nodes"];

pub fn files() -> Vec<PathBuf> {
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/transcripts"));
    let files: Vec<_> = folder.unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!files.is_empty());
    files
}

/// Each script that adds entries, with its file's name.
pub fn of_streams() -> impl Iterator<Item = (String, String)> {
    let read = |file: PathBuf| (file.display().to_string(), std::fs::read_to_string(file).unwrap());
    files().into_iter().map(read).filter(|(_, script)| script.contains("XADD"))
}

/// The script with the server's replies in place of the recorded ones.
pub fn record(script: &str, address: SocketAddr) -> String {
    record_with(script, address, |_| ())
}

/// As [`record`], on an xrill that has each closed block on disk before the next line is played.
pub fn record_packed(script: &str, block_entries: &str, watch: &mut FrameWatch) -> String {
    let server = Process::packing_xrill(&["--stream-node-max-entries", block_entries]);
    record_with(script, server.address, |observer| watch.wait(|| observer.history_info()))
}

fn record_with(
    script: &str,
    address: SocketAddr,
    mut after_line: impl FnMut(&mut Client),
) -> String {
    let lines: Vec<_> = script.lines().filter(|line| !line.starts_with("  ")).collect();
    let [resp2, resp3] = [false, true].map(|resp3| {
        let mut player = Player::new(address, resp3);
        let play = |line: &&str| {
            let reply = player.play(line);
            after_line(&mut player.observer);
            reply.map(|reply| reply.to_string())
        };
        lines.iter().map(play).collect::<Vec<_>>()
    });
    let annotate = |(line, replies)| match replies {
        (Some(resp2), Some(resp3)) if resp2 == resp3 => format!("{line}\n  = {resp2}\n"),
        (Some(resp2), Some(resp3)) => format!("{line}\n  2 {resp2}\n  3 {resp3}\n"),
        _ => format!("{line}\n"),
    };
    lines.iter().zip(resp2.into_iter().zip(resp3)).map(annotate).collect()
}

/// The first line that differs, with the command before it.
pub fn first_difference(recorded: &str, played: &str) -> Option<String> {
    let mut command = "";
    recorded.lines().zip(played.lines()).enumerate().find_map(|(index, (recorded, played))| {
        if !recorded.starts_with("  ") && recorded == played {
            command = recorded;
        }
        (recorded != played)
            .then(|| format!("line {}: {command}\nrecorded{recorded}\n  played{played}", index + 1))
    })
}

struct Player {
    address: SocketAddr,
    resp3: bool,
    observer: Client,
    /// Each with its `CLIENT ID`.
    connections: BTreeMap<char, (Client, i64)>,
}

impl Player {
    fn new(address: SocketAddr, resp3: bool) -> Self {
        let mut observer = Client::connect(address);
        observer.run("CLIENT KILL TYPE normal\nFLUSHALL");
        Self { address, resp3, observer, connections: BTreeMap::new() }
    }

    fn play(&mut self, line: &str) -> Option<Reply> {
        if line.is_empty() || line.starts_with('#') {
            return None;
        }
        if let Some(milliseconds) = line.strip_prefix("sleep ") {
            std::thread::sleep(Duration::from_millis(milliseconds.parse().unwrap()));
            return None;
        }
        let line: &str = &line.replace('⏎', "\n");
        let (name, action, command) = match line.as_bytes() {
            [b'@', name, action, ..] => (char::from(*name), *action, &line[3..]),
            _ => ('a', b' ', line),
        };
        let (client, id) = self.connections.entry(name).or_insert_with(|| {
            let client = Client::connect(self.address);
            let mut client = if self.resp3 { client.resp3() } else { client };
            let id = client.call("CLIENT ID").integer();
            (client, id)
        });
        let listing = format!("CLIENT LIST ID {id}");
        match action {
            b'&' => {
                client.send(command);
                // A short wait may be over before it is seen.
                let has_ended = || has_output(client);
                wait_until(line, || {
                    self.observer.call(&listing).text().contains(" flags=b ") || has_ended()
                });
                None
            }
            b'!' => {
                self.connections.remove(&name);
                wait_until(line, || self.observer.call(&listing).bytes().is_empty());
                None
            }
            b'<' => Some(mask_unstable(client.read(), "")),
            _ => Some(mask_unstable(client.call(command), command)),
        }
    }
}

fn has_output(client: &Client) -> bool {
    client.socket().set_nonblocking(true).unwrap();
    let has_output = client.socket().peek(&mut [0]).is_ok();
    client.socket().set_nonblocking(false).unwrap();
    has_output
}

fn mask_unstable(mut reply: Reply, command: &str) -> Reply {
    reply.mask_fields(UNSTABLE);
    if command.starts_with("XPENDING") || command.contains(" CLAIM ") || command.is_empty() {
        mask_idle_times(&mut reply);
    }
    reply
}

/// Masks the third part of each `[id, _, idle, deliveries]`.
fn mask_idle_times(reply: &mut Reply) {
    match reply.items_mut() {
        [Reply::Bulk(_), _, idle @ Reply::Integer(0..), Reply::Integer(_)] => {
            *idle = Reply::Simple(b"*".to_vec())
        }
        items => items.iter_mut().for_each(mask_idle_times),
    }
}
