//! The spikes that `LATENCY` reports.

use std::collections::{BTreeMap, VecDeque};

use crate::base::limits::MAX_LATENCY_SPIKES;

#[derive(Debug)]
pub struct Spike {
    pub unix_seconds: u64,
    pub milliseconds: u64,
}

#[derive(Debug, Default)]
pub struct Event {
    /// The worst of each second, oldest first.
    pub spikes: VecDeque<Spike>,
    pub longest_ms: u64,
}

#[derive(Debug, Default)]
pub struct LatencyEvents(pub BTreeMap<&'static [u8], Event>);

impl Event {
    pub fn add(&mut self, mut spike: Spike) {
        self.longest_ms = self.longest_ms.max(spike.milliseconds);
        if let Some(last) = self.spikes.pop_back_if(|it| it.unix_seconds == spike.unix_seconds) {
            spike.milliseconds = spike.milliseconds.max(last.milliseconds);
        }
        if self.spikes.len() == MAX_LATENCY_SPIKES {
            self.spikes.pop_front();
        }
        self.spikes.push_back(spike);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_keeps_the_worst_of_each_recent_second_and_of_all_time() {
        let mut event = Event::default();
        event.add(Spike { unix_seconds: 0, milliseconds: 900 });
        for unix_seconds in 1..=200 {
            for milliseconds in [5, 7, 6] {
                event.add(Spike { unix_seconds, milliseconds });
            }
        }
        let kept = event.spikes.iter().map(|spike| (spike.unix_seconds, spike.milliseconds));
        assert!(kept.eq((41..=200).map(|second| (second, 7))));
        assert_eq!(event.longest_ms, 900);
    }
}
