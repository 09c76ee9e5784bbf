//! What has happened in a run, and its log.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;

use tracing::subscriber::DefaultGuard;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::prelude::*;

use super::scheduler::{self, Thread};
use crate::base::digest::Digest;

thread_local! {
    static TALLY: RefCell<Tally> = RefCell::default();
}

#[derive(Debug, Default)]
pub struct Tally {
    pub counts: BTreeMap<&'static str, u64>,
    /// Covers each event and its time.
    pub fingerprint: Digest,
}

pub fn count(event: &'static str) {
    TALLY.with_borrow_mut(|tally| {
        *tally.counts.entry(event).or_default() += 1;
        tally.fingerprint = tally.fingerprint.then(event.as_bytes()).then_number(scheduler::now());
    });
}

/// Counts an event that is rare enough to log.
pub fn note(event: &'static str, detail: impl fmt::Debug) {
    tracing::info!("{event}: {detail:?}");
    count(event);
}

pub fn has_happened(event: &'static str) -> bool {
    TALLY.with_borrow(|tally| tally.counts.contains_key(event))
}

impl Tally {
    pub fn take() -> Self {
        TALLY.take()
    }

    pub fn add(&mut self, other: Self) {
        for (event, count) in other.counts {
            *self.counts.entry(event).or_default() += count;
        }
        self.fingerprint += other.fingerprint;
    }

    pub fn missing<'a>(&self, events: &[&'a str]) -> Vec<&'a str> {
        events.iter().copied().filter(|event| !self.counts.contains_key(event)).collect()
    }

    pub fn assert_has(&self, events: &[&str]) {
        assert_eq!(self.missing(events), [""; 0], "these never happened");
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.counts.iter().try_for_each(|(event, count)| writeln!(out, "{count:>10}  {event}"))
    }
}

/// Prints what `RAFT_LOG` asks for, with the simulated time and thread.
pub fn start_log() -> Option<DefaultGuard> {
    let targets: Targets = std::env::var("RAFT_LOG").ok()?.parse().expect("RAFT_LOG is a filter");
    let prefix: fn(&mut Writer) -> fmt::Result = |out| match scheduler::is_running() {
        true => write!(out, "{:>6} {:<12}", scheduler::now(), Thread::current().name()),
        false => Ok(()),
    };
    let lines = tracing_subscriber::fmt::layer().with_timer(prefix).with_test_writer();
    Some(tracing::subscriber::set_default(tracing_subscriber::registry().with(lines).with(targets)))
}
