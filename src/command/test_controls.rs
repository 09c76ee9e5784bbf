//! `XRILL.CLOCK` and `XRILL.FAULT`: time and failure under a test's control.

use super::prelude::*;
use super::table;
use crate::base::number::parse_integer;
use crate::client::deferred::Awaited;
use crate::context::faults::{Action, Fault};
use crate::context::spec::Handler;

/// The start of the year 10000. Later times would overflow in microseconds.
const LATEST_TIME_MS: u64 = 253_402_300_800_000;
const MAX_FAULTS: usize = 1024;

const fn row(name: &'static str, arity: i32, handler: Handler) -> Command {
    Command::new(name, arity, handler).flags(&[Admin, NoScript])
}

pub const COMMANDS: &[Command] = &[
    Command::container("xrill.clock", "Stops and moves the server's clock, for tests."),
    row("xrill.clock|freeze", -2, freeze).doc("[unix-ms]", "Stops the clock, now or at a time."),
    row("xrill.clock|advance", 3, advance)
        .doc("ms", "Moves the clock on, and does all that falls due."),
    row("xrill.clock|resume", 2, resume).doc("", "Lets the clock run on from where it stands."),
    help_row("xrill.clock|help"),
    Command::container("xrill.fault", "Makes commands fail, for tests."),
    row("xrill.fault|add", -5, add_fault).doc(
        "command <ERROR text | DELAY ms | DROP <BEFORE | AFTER>> [TIMES n]",
        "Spoils a command's next calls.",
    ),
    row("xrill.fault|clear", 2, clear_faults).doc("", "Removes the faults still to come."),
    help_row("xrill.fault|help"),
];

fn check_enabled(cx: &Context) -> Outcome {
    cx.config.test_controls.then_some(()).ok_or(CommandError::fixed(
        "ERR test controls are off: start the server with --test-controls yes",
    ))
}

fn number_in(
    name: &str,
    text: &[u8],
    range: std::ops::RangeInclusive<u64>,
) -> Result<u64, CommandError> {
    let number = parse_integer(text).and_then(|number| u64::try_from(number).ok());
    number.filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        CommandError::err(format_args!("{name} must be an integer from {least} to {most}"))
    })
}

fn unexpected(word: &[u8]) -> CommandError {
    CommandError::from_parts(&[
        b"ERR unexpected argument '",
        crate::context::excerpt(word, 128),
        b"'",
    ])
}

fn finish(args: &mut Args) -> Outcome {
    args.next().map_or(Ok(()), |word| Err(unexpected(word)))
}

/// The progress of a command that has moved the clock, and waited for what fell due.
struct ClockMoved;

fn freeze(cx: &mut Context, args: &mut Args) -> Outcome {
    move_clock(cx, |cx| {
        let time =
            args.next().map(|time| number_in("unix-ms", time, 0..=LATEST_TIME_MS)).transpose()?;
        finish(args)?;
        cx.clock.freeze_at(time.map_or(cx.clock.unix_micros(), |time| time * 1000));
        Ok(())
    })
}

fn advance(cx: &mut Context, args: &mut Args) -> Outcome {
    move_clock(cx, |cx| {
        let step = number_in("ms", args.bytes()?, 0..=LATEST_TIME_MS.saturating_sub(cx.db.now()))?;
        let was_frozen = cx.clock.is_frozen();
        cx.clock.freeze_at(cx.clock.unix_micros() + step * 1000);
        if !was_frozen {
            cx.clock.resume();
        }
        Ok(())
    })
}

/// Replies once all that is due at the new time is done.
fn move_clock(cx: &mut Context, change: impl FnOnce(&mut Context) -> Outcome) -> Outcome {
    check_enabled(cx)?;
    if cx.take_progress::<ClockMoved>().is_none() {
        change(cx)?;
        cx.db.set_now(cx.clock.unix_ms());
        if !(cx.dispatcher.run_due_timers)(cx) {
            cx.put_off_with(Awaited::AllTimers, ClockMoved);
            return Ok(());
        }
        cx.clock_has_jumped = true;
    }
    cx.reply.ok();
    Ok(())
}

fn resume(cx: &mut Context, _: &mut Args) -> Outcome {
    check_enabled(cx)?;
    cx.clock.resume();
    cx.reply.ok();
    Ok(())
}

fn add_fault(cx: &mut Context, args: &mut Args) -> Outcome {
    check_enabled(cx)?;
    let (name, kind, detail) = (args.bytes()?, args.bytes()?, args.bytes()?);
    let command = table::by_name(name)
        .ok_or_else(|| CommandError::from_parts(&[b"ERR unknown command '", name, b"'"]))?;
    if command.name.starts_with("xrill.fault") {
        return Err(CommandError::err("a fault on XRILL.FAULT could not be cleared"));
    }
    let action = match (&*keyword(kind), &*keyword(detail)) {
        (b"ERROR", _) if detail.is_empty() => return Err(CommandError::err("ERROR needs a text")),
        (b"ERROR", _) => Action::Error(CommandError::from_parts(&[detail])),
        (b"DELAY", _) => Action::Delay(number_in("DELAY", detail, 0..=LATEST_TIME_MS)?),
        (b"DROP", b"BEFORE") => Action::DropBefore,
        (b"DROP", b"AFTER") => Action::DropAfter,
        (b"DROP", _) => return Err(unexpected(detail)),
        _ => return Err(unexpected(kind)),
    };
    let times = args.accept("TIMES").then(|| args.next().unwrap_or_default());
    let times = times.map_or(Ok(1), |times| number_in("TIMES", times, 1..=i64::MAX as u64))?;
    finish(args)?;
    if cx.faults.len() >= MAX_FAULTS {
        return Err(CommandError::err(format_args!("{MAX_FAULTS} faults are already waiting")));
    }
    cx.faults.push_back(Fault { command: command.name, action, times });
    cx.reply.ok();
    Ok(())
}

fn clear_faults(cx: &mut Context, _: &mut Args) -> Outcome {
    check_enabled(cx)?;
    cx.faults.clear();
    cx.reply.ok();
    Ok(())
}
