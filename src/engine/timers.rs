//! Does what has fallen due: expiries, values' alarms and the ends of waits.

use super::blocking;
use super::dispatch::{finish_record, route_signals, select_signals};
use crate::base::limits::TIMERS_PER_STEP;
use crate::base::time::MonotonicMs;
use crate::command::{on_hash_alarm, on_stream_alarm};
use crate::context::Context;
use crate::context::spec::Command;
use crate::keyspace::Kind;

/// Takes one bounded step through all that is due.
pub fn step(cx: &mut Context) {
    run_due(cx);
    blocking::handle_deadlines(cx);
    blocking::serve_ready(cx);
}

pub fn next_deadline(cx: &Context) -> Option<MonotonicMs> {
    let of_keys = cx.db.next_due().and_then(|at| cx.clock.monotonic_at(at));
    of_keys.into_iter().chain(blocking::next_deadline(cx)).min()
}

/// Handles a bounded number of the keys that are due, between commands.
pub(super) fn run_due(cx: &mut Context) {
    if cx.busy.is_some() {
        return;
    }
    for _ in 0..TIMERS_PER_STEP {
        if !handle_first_due(cx) {
            break;
        }
    }
    finish_record(cx);
    blocking::serve_ready(cx);
}

pub(super) fn run_all_due(cx: &mut Context) {
    while handle_first_due(cx) {}
}

/// Returns whether any key was due.
fn handle_first_due(cx: &mut Context) -> bool {
    let Some(due) = cx.db.first_due() else { return false };
    cx.in_database(due.database, |cx| handle_key(cx, &due.key));
    true
}

/// While there is a backlog, a command's own keys go first, so that it sees them up to date.
#[cold]
pub(super) fn run_due_for_keys(cx: &mut Context, command: &Command, argv: &[&[u8]]) {
    if cx.busy.is_some() {
        return;
    }
    for (index, _) in command.find_keys(argv).unwrap_or_default() {
        while handle_key(cx, argv[index]) {}
    }
}

/// Returns whether the key's alarm fired. An alarm function may do part of its work and stay due.
pub(super) fn handle_key(cx: &mut Context, key: &[u8]) -> bool {
    select_signals(cx);
    cx.db.expire_if_due(key);
    let due_alarm = cx.db.due_alarm(key);
    if let Some(kind) = due_alarm {
        let changes = cx.db.changes();
        match kind {
            Kind::Stream => on_stream_alarm(cx, key),
            Kind::Hash => on_hash_alarm(cx, key),
            Kind::Text | Kind::List | Kind::Set | Kind::SortedSet => {}
        }
        cx.db.remove_emptied_keys();
        // An alarm that changed nothing must not fire again within the millisecond.
        cx.db.rearm(key, cx.db.now() + u64::from(cx.db.changes() == changes));
    }
    route_signals(cx);
    due_alarm.is_some()
}
