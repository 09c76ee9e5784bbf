//! The load generator: one thread that keeps a batch in flight on each of its connections.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use crate::subject::Server;
use crate::support::encode;

/// What the replies to a connection's last batch held.
#[derive(Default)]
pub struct ReceivedIds {
    /// Entry IDs, each encoded as a bulk string.
    ids: Vec<u8>,
    pub id_count: usize,
}

impl ReceivedIds {
    /// Writes a request that ends with the IDs.
    pub fn request(&self, out: &mut Vec<u8>, words: &[&str]) {
        write!(out, "*{}\r\n", words.len() + self.id_count).unwrap();
        words.iter().for_each(|word| write!(out, "${}\r\n{word}\r\n", word.len()).unwrap());
        out.extend_from_slice(&self.ids);
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        std::str::from_utf8(&self.ids).unwrap().lines().skip(1).step_by(2)
    }
}

pub struct Wire {
    socket: TcpStream,
    buffer: Vec<u8>,
    unread: std::ops::Range<usize>,
    pub received_ids: ReceivedIds,
}

impl Wire {
    pub fn connect(server: &dyn Server) -> Self {
        let socket = server.client().socket().try_clone().unwrap();
        Self {
            socket,
            buffer: vec![0; 32 * 1024],
            unread: 0..0,
            received_ids: ReceivedIds::default(),
        }
    }

    pub fn send(&mut self, requests: &[u8]) {
        self.socket.write_all(requests).unwrap();
    }

    /// Reads replies, and keeps the bulk strings that lie `id_depth` arrays deep.
    pub fn receive(&mut self, replies: usize, id_depth: usize) {
        self.received_ids.ids.clear();
        self.received_ids.id_count = 0;
        (0..replies).for_each(|_| self.value(Some(id_depth)));
    }

    fn value(&mut self, depth_to_ids: Option<usize>) {
        let (kind, number, header) = self.header();
        let length =
            if kind == b'$' && number >= 0 { header + number as usize + 2 } else { header };
        while self.unread.len() < length {
            self.fill();
        }
        let bytes = &self.buffer[self.unread.start..][..length];
        assert!(kind != b'-', "the server said {}", bytes.escape_ascii());
        if kind == b'$' && depth_to_ids == Some(0) {
            self.received_ids.ids.extend_from_slice(bytes);
            self.received_ids.id_count += 1;
        }
        self.unread.start += length;
        if kind == b'*' {
            (0..number)
                .for_each(|_| self.value(depth_to_ids.and_then(|depth| depth.checked_sub(1))));
        }
    }

    /// The next line's kind, its number and its length.
    fn header(&mut self) -> (u8, i64, usize) {
        loop {
            let bytes = &self.buffer[self.unread.clone()];
            if let Some(end) = bytes.iter().position(|&byte| byte == b'\n') {
                let digits = bytes[1..end - 1].iter();
                let number = digits.fold(0_i64, |value, digit| {
                    value.wrapping_mul(10).wrapping_add((digit & 15).into())
                });
                return (bytes[0], if bytes[1] == b'-' { -1 } else { number }, end + 1);
            }
            self.fill();
        }
    }

    fn fill(&mut self) {
        self.buffer.copy_within(self.unread.clone(), 0);
        let kept = self.unread.len();
        let length = self.socket.read(&mut self.buffer[kept..]).unwrap();
        assert!(length > 0, "the server hung up");
        self.unread = 0..kept + length;
    }
}

/// Calls `batch` for each connection as its replies come in, until it has written no request for
/// any. Returns the time that each batch took.
pub fn drive(
    server: &dyn Server,
    connections: usize,
    id_depth: usize,
    mut batch: impl FnMut(&ReceivedIds, &mut Vec<u8>) -> usize,
) -> Vec<Duration> {
    let mut wires: Vec<_> =
        (0..connections).map(|_| (Wire::connect(server), 0, Instant::now())).collect();
    let (mut requests, mut waits) = (Vec::new(), Vec::new());
    while !wires.is_empty() {
        wires.retain_mut(|(wire, awaited, sent_at)| {
            wire.receive(*awaited, id_depth);
            waits.extend((*awaited > 0).then(|| sent_at.elapsed()));
            requests.clear();
            *awaited = batch(&wire.received_ids, &mut requests);
            *sent_at = Instant::now();
            wire.send(&requests);
            *awaited > 0
        });
    }
    waits
}

/// Sends `count` commands, made from their numbers and split at spaces, down one pipeline.
pub fn pipeline(server: &dyn Server, count: usize, mut command: impl FnMut(usize) -> String) {
    let mut numbers = 0..count;
    drive(server, 1, 0, |_, out| {
        numbers
            .by_ref()
            .take(100)
            .map(|number| encode(out, &command(number).split(' ').collect::<Vec<_>>()))
            .count()
    });
}
