//! The last minutes of streams and groups, for rates and charts.
//!
//! A round costs the same however many there are: it reads those that it follows, and looks
//! through a few more keys for others. Whatever a page shows is followed from then on.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use indexmap::IndexMap;

use super::executor::Allowance;
use super::walk::{Found, StreamName, Visitor, Walk};
use super::{Executor, Refusal};
use crate::base::limits::MAX_HTTP_FOLLOWED;
use crate::base::time::MonotonicMs;
use crate::engine::Engine;
use crate::server::machine;
use crate::stream::Group;

pub const KEPT_MS: u64 = 5 * 60 * 1000;
const ROUND: Duration = Duration::from_secs(2);
const RATE_WINDOW_MS: u64 = 10_000;
const SEARCH_SLICES_PER_ROUND: usize = 8;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub stream: StreamName,
    pub group: Option<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Reading {
    /// The entries ever added to the stream.
    pub added: u64,
    /// For a stream, its length. For a group, its lag.
    pub waiting: u64,
    pub pending: u64,
}

/// Entries a second.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Rates {
    pub arriving: f64,
    /// From a stream, by trimming or deletion. From a group, by being finished with.
    pub leaving: f64,
}

/// Readings, oldest first. A run of equal ones keeps only its two ends.
#[derive(Debug, Clone, Default)]
pub struct Series(pub VecDeque<(MonotonicMs, Reading)>);

impl Series {
    pub fn push(&mut self, at: MonotonicMs, reading: Reading) {
        let points = &mut self.0;
        if points.back().is_some_and(|(_, last)| last.added > reading.added) {
            // It is another stream under the same name.
            points.clear();
        }
        if points.iter().rev().take(2).filter(|(_, old)| *old == reading).count() == 2 {
            points.pop_back();
        }
        points.push_back((at, reading));
        while points.get(1).is_some_and(|(then, _)| then + KEPT_MS <= at) {
            points.pop_front();
        }
    }

    pub fn rates(&self) -> Option<Rates> {
        let (&(end, last), &oldest) = (self.0.back()?, self.0.front()?);
        let from = end.saturating_sub(RATE_WINDOW_MS);
        let (start, first) = self.0.iter().rfind(|(at, _)| *at <= from).map_or(oldest, |at| *at);
        // A reading long before the window starts a run of equal ones.
        let start = start.max(from.saturating_sub(ROUND.as_millis() as u64));
        let seconds = (end > start).then(|| (end - start) as f64 / 1000.0)?;
        let backlog = |reading: Reading| (reading.waiting + reading.pending) as f64;
        let added = (last.added - first.added) as f64;
        let left = (added + backlog(first) - backlog(last)).max(0.0);
        Some(Rates { arriving: added / seconds, leaving: left / seconds })
    }
}

/// In the order of their last viewing, the never viewed first.
type Followed = IndexMap<Arc<Subject>, Series>;

#[derive(Clone, Default)]
pub struct History(Arc<Mutex<Followed>>);

impl History {
    /// What is known of `subject`. It is followed from now on, if need be in another's place.
    pub fn view(&self, subject: Subject) -> Series {
        let mut followed = self.lock();
        let series = followed.shift_remove(&subject).unwrap_or_default();
        if followed.len() >= MAX_HTTP_FOLLOWED {
            followed.shift_remove_index(0);
        }
        followed.insert(Arc::new(subject), series.clone());
        series
    }

    pub async fn record(self, executor: Executor) {
        let mut walk = Walk::default();
        loop {
            // A round that a long script interrupts is dropped.
            walk = self.search(&executor, walk).await.unwrap_or_default();
            let _ = self.read_followed(&executor).await;
            tokio::time::sleep(ROUND).await;
        }
    }

    async fn search(&self, executor: &Executor, mut walk: Walk) -> Result<Walk, Refusal> {
        for _ in 0..SEARCH_SLICES_PER_ROUND {
            if self.lock().len() >= MAX_HTTP_FOLLOWED {
                break;
            }
            let mut seen = Sightings::default();
            let has_more;
            let slice = move |engine: &Engine| (walk.step(engine, &mut seen), walk, seen);
            (has_more, walk, seen) = executor.read(slice).await?;
            let mut followed = self.lock();
            for subject in seen.0 {
                if followed.len() < MAX_HTTP_FOLLOWED && !followed.contains_key(&subject) {
                    followed.shift_insert(0, Arc::new(subject), Series::default());
                }
            }
            if !has_more {
                return Ok(Walk::default());
            }
        }
        Ok(walk)
    }

    async fn read_followed(&self, executor: &Executor) -> Result<(), Refusal> {
        let mut unread: Vec<_> = self.lock().keys().cloned().collect();
        while !unread.is_empty() {
            let readings;
            let slice = move |engine: &Engine| (read_some(engine, &mut unread), unread);
            (readings, unread) = executor.read(slice).await?;
            let (mut followed, now) = (self.lock(), machine::now().monotonic);
            for (subject, reading) in readings {
                match (followed.get_mut(&subject), reading) {
                    (Some(series), Some(reading)) => series.push(now, reading),
                    _ => drop(followed.shift_remove(&subject)),
                }
            }
        }
        Ok(())
    }

    fn lock(&self) -> MutexGuard<'_, Followed> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_some(
    engine: &Engine,
    unread: &mut Vec<Arc<Subject>>,
) -> Vec<(Arc<Subject>, Option<Reading>)> {
    let (allowance, mut readings) = (Allowance::start(), Vec::new());
    while let Some(subject) = unread.pop() {
        let reading = read(engine, &subject);
        readings.push((subject, reading));
        if allowance.is_spent() {
            break;
        }
    }
    readings
}

fn read(engine: &Engine, subject: &Subject) -> Option<Reading> {
    let found = subject.stream.find(engine)?;
    let log = found.stream.entries();
    let (waiting, pending) = match &subject.group {
        None => (log.len(), 0),
        Some(name) => {
            let stats = found.stats(found.stream.group(name)?);
            (stats.lag, stats.pending)
        }
    };
    Some(Reading { added: log.counters().entries_added, waiting, pending })
}

#[derive(Default)]
struct Sightings(Vec<Subject>);

impl Visitor for Sightings {
    fn stream(&mut self, found: Found) -> bool {
        self.0.push(Subject { stream: found.name(), group: None });
        true
    }

    fn group(&mut self, found: Found, group: &Group) {
        self.0.push(Subject { stream: found.name(), group: Some(group.name().to_vec()) });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn series(rounds: u64, reading: impl Fn(u64) -> (u64, u64)) -> Series {
        let mut series = Series::default();
        for round in 0..rounds {
            let (added, waiting) = reading(round);
            series.push(round * 2000, Reading { added, waiting, pending: 0 });
        }
        series
    }

    #[test]
    fn rates_need_two_readings_and_cover_the_last_seconds() {
        assert_eq!(series(1, |_| (5, 5)).rates(), None);
        let steady = series(100, |round| (round * 20, round * 4));
        assert_eq!(steady.rates(), Some(Rates { arriving: 10.0, leaving: 8.0 }));
        let stopped = series(100, |round| (round.min(90), 0));
        assert_eq!(stopped.rates(), Some(Rates { arriving: 0.0, leaving: 0.0 }));
        let woken = series(100, |round| (if round == 99 { 120 } else { 0 }, 0));
        assert_eq!(woken.rates(), Some(Rates { arriving: 10.0, leaving: 10.0 }));
    }

    #[test]
    fn a_series_stays_small() {
        assert_eq!(series(1000, |_| (5, 5)).0.len(), 2);
        assert_eq!(series(1000, |round| (round, 0)).0.len(), 151);
    }

    #[test]
    fn a_stream_made_anew_starts_a_new_series() {
        assert_eq!(series(11, |round| (round % 10, 0)).0.len(), 1);
    }

    #[test]
    fn a_viewed_subject_takes_the_place_of_the_one_longest_unseen() {
        let subject =
            |database| Subject { stream: StreamName { database, key: vec![] }, group: None };
        let history = History::default();
        for database in (0..MAX_HTTP_FOLLOWED).chain([0, MAX_HTTP_FOLLOWED]) {
            history.view(subject(database));
        }
        let followed = history.lock();
        assert_eq!(followed.len(), MAX_HTTP_FOLLOWED);
        assert!(followed.contains_key(&subject(0)) && !followed.contains_key(&subject(1)));
    }
}
