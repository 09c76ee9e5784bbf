//! A number that only rises. A reply is stale if it shows less than any client had seen before the
//! command was sent.

use std::fmt::{self, Display, Formatter};
use std::io::Write;
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use crate::PATIENT;
use crate::session::{Outcome, Session, judge};
use crate::support::{Client, Reply, wait_until};

#[derive(Default)]
pub struct Counter {
    highest_seen: AtomicI64,
    answered: AtomicI64,
    unknown: AtomicI64,
    reads: AtomicI64,
}

impl Counter {
    pub fn raise(&self, mut session: Session, goes_on: impl Fn() -> bool) {
        while goes_on() {
            let seen = self.highest_seen.load(SeqCst);
            match session.call("INCR counter") {
                Outcome::Answered(reply) => {
                    assert!(reply.integer() > seen, "INCR gave {reply} after {seen} was seen");
                    self.highest_seen.fetch_max(reply.integer(), SeqCst);
                    self.answered.fetch_add(1, SeqCst);
                }
                Outcome::Refused => {}
                Outcome::Unknown => drop(self.unknown.fetch_add(1, SeqCst)),
            }
        }
    }

    /// Keeps asking one node without waiting for replies, so that a leader that was paused wakes to
    /// reads that were sent after its successor's writes.
    pub fn watch(&self, address: SocketAddr, goes_on: impl Fn() -> bool) {
        while goes_on() {
            let Ok(client) = Client::try_connect(address, PATIENT) else { continue };
            let mut socket = client.socket().try_clone().unwrap();
            let (sender, floors) = mpsc::channel();
            thread::scope(|scope| {
                scope.spawn(|| self.check_reads(client, floors));
                while goes_on()
                    && sender.send(self.highest_seen.load(SeqCst)).is_ok()
                    && socket.write_all(b"GET counter\r\n").is_ok()
                {}
                let _ = socket.shutdown(Shutdown::Write);
                drop(sender);
            });
        }
    }

    fn check_reads(&self, mut client: Client, floors: Receiver<i64>) {
        for seen in floors {
            let Ok(Outcome::Answered(reply)) = client.try_read().map(judge) else { return };
            let value = value_of(&reply);
            assert!(value >= seen, "a stale read: {value} after {seen} was seen");
            self.highest_seen.fetch_max(value, SeqCst);
            self.reads.fetch_add(1, SeqCst);
        }
    }

    pub fn wait_for_a_write(&self) {
        let before = self.answered.load(SeqCst);
        wait_until("a write is answered", || self.answered.load(SeqCst) > before);
    }

    pub fn check(&self, session: &mut Session) {
        let value = value_of(&session.insist("GET counter"));
        let least = self.highest_seen.load(SeqCst);
        let most = self.answered.load(SeqCst) + self.unknown.load(SeqCst);
        assert!((least..=most).contains(&value), "{value} is not from {least} to {most}");
        assert!(self.reads.load(SeqCst) > 0, "no read was answered");
    }
}

fn value_of(reply: &Reply) -> i64 {
    if *reply == Reply::NullBulk { 0 } else { reply.text().parse().unwrap() }
}

impl Display for Counter {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let Self { answered, unknown, reads, .. } = self;
        write!(out, "Counter: {answered:?} answered, {unknown:?} unknown, {reads:?} reads")
    }
}
