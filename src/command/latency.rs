//! `LATENCY`: the seconds in which a command took `latency-monitor-threshold` or longer.

use super::prelude::*;
use crate::context::spec::Handler;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(&[Admin, NoScript, Loading, Stale])
}

pub const COMMANDS: &[Command] = &[
    Command::container("latency", "Shows when commands were slow."),
    row("latency|latest", 2, latest).doc("", "Gives each event's newest spike, and its longest."),
    row("latency|history", 3, history).doc("event", "Gives an event's spikes, oldest first."),
    row("latency|reset", -2, reset).doc("[event [event ...]]", "Forgets these events, or all."),
    help_row("latency|help"),
];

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
