//! Adds numbered entries, and never sends one twice.

use std::fmt::{self, Display, Formatter};

use crate::session::{Outcome, Session};

pub struct Writer {
    key: &'static str,
    /// By the entry's number.
    outcomes: Vec<Outcome>,
}

impl Writer {
    pub fn new(key: &'static str) -> Self {
        Self { key, outcomes: Vec::new() }
    }

    pub fn write(&mut self, mut session: Session, goes_on: impl Fn() -> bool) {
        while goes_on() {
            let numbers = (self.outcomes.len()..).take(session.rng.usize(1..4));
            let adds: Vec<_> = numbers.map(|n| format!("XADD {} * n {n}", self.key)).collect();
            self.outcomes.extend(session.pipeline(&adds));
        }
    }

    pub fn check(&self, session: &mut Session) {
        let key = self.key;
        let mut ids = vec![None; self.outcomes.len()];
        let mut last_answered = None;
        for (id, n) in session.entries(key) {
            assert_eq!(ids[n].replace(id), None, "{key}: entry {n} was added twice");
            if matches!(self.outcomes[n], Outcome::Answered(_)) {
                assert!(last_answered.replace(n) < Some(n), "{key}: entry {n} is out of order");
            }
        }
        assert!(last_answered.is_some(), "{key}: nothing was answered");
        for (n, (outcome, id)) in self.outcomes.iter().zip(ids).enumerate() {
            match outcome {
                Outcome::Answered(reply) => assert_eq!(id, Some(reply.text()), "{key}: entry {n}"),
                Outcome::Refused => assert_eq!(id, None, "{key}: entry {n} was refused"),
                Outcome::Unknown => {}
            }
        }
    }
}

impl Display for Writer {
    fn fmt(&self, out: &mut Formatter) -> fmt::Result {
        let [mut answered, mut refused, mut unknown] = [0; 3];
        for outcome in &self.outcomes {
            match outcome {
                Outcome::Answered(_) => answered += 1,
                Outcome::Refused => refused += 1,
                Outcome::Unknown => unknown += 1,
            }
        }
        write!(
            out,
            "Writer {}: {answered} answered, {refused} refused, {unknown} unknown",
            self.key
        )
    }
}
