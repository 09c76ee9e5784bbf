//! A producer that resends with `IDMP`, and the workers of a group that is ordered by key.

use std::fmt::{self, Display, Formatter};
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use crate::session::{Outcome, Session, numbered};
use crate::support::wait_until;

/// Entry `n` has the key `n % KEYS`.
const KEYS: usize = 5;

pub struct Ordered {
    /// By number. Each is listed before it is sent.
    entries: Mutex<Vec<Entry>>,
}

#[derive(Default)]
struct Entry {
    id: Option<String>,
    /// Each is counted just before its `XACK` is sent.
    deliveries: usize,
    /// When an `XACK` of it was first answered.
    acknowledged_at: Option<Instant>,
    /// Whether an `XACK` of it has replied 1.
    is_counted: bool,
}

impl Ordered {
    pub fn create(session: &mut Session) -> Self {
        let create = "redis.pcall('XGROUP','CREATE','ticks','crew','0','MKSTREAM')return(1)";
        session.insist(&format!("EVAL {create} 0"));
        session.insist("XCFGSET ticks IDMP-DURATION 3600 IDMP-MAXSIZE 10000");
        session.insist("XRILL.POLICY SET ticks crew ORDERBY key ACKWAIT 1500");
        Self { entries: Mutex::default() }
    }

    fn entries(&self) -> MutexGuard<'_, Vec<Entry>> {
        self.entries.lock().expect("no other client has failed")
    }

    pub fn produce(&self, mut session: Session, goes_on: impl Fn() -> bool) {
        for n in (0..).take_while(|_| goes_on()) {
            self.entries().push(Entry::default());
            let id = session.insist(&format!("XADD ticks IDMP p {n} * key {} n {n}", n % KEYS));
            self.entries()[n].note_id(id.text());
        }
    }

    pub fn work(&self, name: &str, mut session: Session, goes_on: impl Fn() -> bool) {
        while goes_on() {
            self.work_once(name, &mut session);
        }
    }

    fn work_once(&self, name: &str, session: &mut Session) {
        let sent_at = Instant::now();
        let read = format!("XREADGROUP GROUP crew {name} COUNT 3 BLOCK 300 STREAMS ticks >");
        let Outcome::Answered(reply) = session.call(&read) else { return };
        let batch = reply.items().iter().flat_map(|stream| stream[1].items());
        for (id, n) in batch.map(numbered) {
            self.note_delivery(n, &id, sent_at);
            let count = session.insist(&format!("XACK ticks crew {id}")).integer();
            let entry = &mut self.entries()[n];
            entry.acknowledged_at.get_or_insert_with(Instant::now);
            assert!(count == 0 || !entry.is_counted, "entry {n} was acknowledged twice");
            entry.is_counted |= count == 1;
        }
    }

    fn note_delivery(&self, n: usize, id: &str, asked_at: Instant) {
        let mut entries = self.entries();
        if let Some(before) = n.checked_sub(KEYS) {
            assert!(entries[before].deliveries > 0, "entry {n} came before {before} was done");
        }
        let entry = &mut entries[n];
        assert!(
            entry.acknowledged_at.is_none_or(|time| time > asked_at),
            "entry {n} came again after it was acknowledged"
        );
        entry.note_id(id.to_owned());
        entry.deliveries += 1;
    }

    /// Works until nothing is left.
    pub fn finish(&self, mut session: Session) {
        wait_until("every entry is acknowledged", || {
            self.work_once("last", &mut session);
            self.entries().iter().all(|entry| entry.acknowledged_at.is_some())
        });
    }

    pub fn check(&self, session: &mut Session) {
        let (stored, entries) = (session.entries("ticks"), self.entries());
        for (n, (stored, entry)) in stored.iter().zip(&*entries).enumerate() {
            assert_eq!(*stored, (entry.id.clone().unwrap(), n));
        }
        assert_eq!(stored.len(), entries.len());
        let stats = session.insist("XRILL.STATS ticks");
        assert_eq!(["lag", "pending"].map(|name| stats[0].field(name).integer()), [0, 0]);
    }
}

impl Entry {
    /// Its producer and its workers must all see one ID.
    fn note_id(&mut self, id: String) {
        assert_eq!(*self.id.get_or_insert_with(|| id.clone()), id, "an entry has two IDs");
    }
}

impl Display for Ordered {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let entries = self.entries();
        let deliveries: usize = entries.iter().map(|entry| entry.deliveries).sum();
        write!(out, "Ordered group: {} entries, {deliveries} deliveries", entries.len())
    }
}
