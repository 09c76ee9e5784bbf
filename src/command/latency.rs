//! `LATENCY`: the seconds in which a command took `latency-monitor-threshold` or longer.

use std::collections::{BTreeMap, VecDeque};

use super::prelude::*;
use super::spec::Handler;
use crate::limits::MAX_LATENCY_SPIKES;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(&[Admin, NoScript, Loading, Stale])
}

pub const COMMANDS: &[Command] = &[
    Command::container("latency", "Shows when commands were slow."),
    row("latency|latest", 2, latest).doc("", "Gives each event's newest spike, and its longest."),
    row("latency|history", 3, history).doc("event", "Gives an event's spikes, oldest first."),
    row("latency|reset", -2, reset).doc("[event [event ...]]", "Forgets these events, or all."),
    Command::help("latency|help"),
];

#[derive(Debug)]
struct Spike {
    unix_seconds: u64,
    milliseconds: u64,
}

#[derive(Debug, Default)]
struct Event {
    /// The worst of each second, oldest first.
    spikes: VecDeque<Spike>,
    longest_ms: u64,
}

#[derive(Debug, Default)]
pub struct LatencyEvents(BTreeMap<&'static [u8], Event>);

impl Event {
    fn add(&mut self, mut spike: Spike) {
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

#[cold]
pub(super) fn note(cx: &mut Context, command: &Command, milliseconds: u64) {
    if milliseconds >= cx.config.latency_monitor_threshold {
        let name: &[u8] = if command.has(Fast) { b"fast-command" } else { b"command" };
        let spike = Spike { unix_seconds: cx.db.now() / 1000, milliseconds };
        cx.latency.0.entry(name).or_default().add(spike);
    }
}

fn latest(cx: &mut Context, _: &mut Args) -> Outcome {
    cx.reply.array(cx.latency.0.len());
    for (name, event) in &cx.latency.0 {
        let newest = event.spikes.back().expect("an event starts with a spike");
        cx.reply.array(4);
        cx.reply.bulk(name);
        cx.reply.integer(newest.unix_seconds);
        cx.reply.integer(newest.milliseconds);
        cx.reply.integer(event.longest_ms);
    }
    Ok(())
}

fn history(cx: &mut Context, args: &mut Args) -> Outcome {
    let event = cx.latency.0.get(args.bytes()?);
    let spikes = event.map(|event| event.spikes.iter()).unwrap_or_default();
    cx.reply.array(spikes.len());
    for spike in spikes {
        cx.reply.array(2);
        cx.reply.integer(spike.unix_seconds);
        cx.reply.integer(spike.milliseconds);
    }
    Ok(())
}

fn reset(cx: &mut Context, args: &mut Args) -> Outcome {
    let (named, before) = (args.rest(), cx.latency.0.len());
    cx.latency.0.retain(|name, _| {
        !named.is_empty() && !named.iter().any(|named| named.eq_ignore_ascii_case(name))
    });
    cx.reply.integer(before - cx.latency.0.len());
    Ok(())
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
