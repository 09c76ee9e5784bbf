//! Lends the context to the Lua thread while a script runs.
//!
//! A script holds it only for one command at a time. So whatever Lua is doing, another thread can
//! borrow it between commands to answer `BUSY` and `SCRIPT KILL`. The context moves by being
//! swapped with an empty stand-in, which nothing ever runs against.

use std::mem::{replace, swap};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::Context;
use crate::base::time::Moment;
use crate::client::ClientId;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum State {
    /// No script is running, and the holder has a stand-in.
    Idle,
    Lent,
    /// Others are being answered, and the script's next command must wait.
    Borrowed,
    /// The server stopped while the context was borrowed from the script.
    Abandoned,
}

struct Holder {
    cx: Box<Context>,
    state: State,
}

pub struct Loan {
    holder: Mutex<Holder>,
    returned: Condvar,
}

/// The running script's part of the context, saved while other clients are answered.
pub struct Suspended {
    caller: ClientId,
    in_transaction: bool,
    moment: Moment,
    lap: u64,
}

impl Loan {
    pub fn of(cx: &mut Context) -> Arc<Self> {
        let dispatcher = cx.dispatcher;
        Arc::clone(cx.scripts.loan.get_or_insert_with(|| {
            let holder = Holder { cx: Context::stand_in(dispatcher), state: State::Idle };
            Arc::new(Self { holder: Mutex::new(holder), returned: Condvar::new() })
        }))
    }

    fn lock(&self) -> MutexGuard<'_, Holder> {
        self.holder.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn lock_when_returned(&self) -> MutexGuard<'_, Holder> {
        let holder =
            self.returned.wait_while(self.lock(), |holder| holder.state == State::Borrowed);
        holder.unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs `script`, which reaches the context by [`Self::with`].
    pub fn lend<R>(&self, cx: &mut Context, script: impl FnOnce() -> R) -> R {
        let mut holder = self.lock();
        swap(cx, &mut holder.cx);
        holder.state = State::Lent;
        drop(holder);
        let result = script();
        let mut holder = self.lock_when_returned();
        if holder.state == State::Abandoned {
            // There is no context to go on with. This ends the thread without a message.
            std::panic::resume_unwind(Box::new(()));
        }
        swap(cx, &mut holder.cx);
        holder.state = State::Idle;
        result
    }

    /// `None` once the server has stopped.
    pub fn with<R>(&self, work: impl FnOnce(&mut Context) -> R) -> Option<R> {
        let mut holder = self.lock_when_returned();
        (holder.state == State::Lent).then(|| work(&mut holder.cx))
    }

    /// If a script is running, swaps the stand-in `cx` for the real context, set up to answer
    /// `BUSY`.
    pub fn borrow(&self, cx: &mut Box<Context>) -> Option<Suspended> {
        let mut holder = self.lock();
        if holder.state != State::Lent {
            return None;
        }
        swap(cx, &mut holder.cx);
        holder.state = State::Borrowed;
        cx.busy = cx.scripts.running.as_ref().map(|running| running.busy_error());
        (cx.in_script, cx.suspended_caller) = (false, Some(cx.caller()));
        Some(Suspended {
            caller: cx.switch_to(ClientId::INTERNAL),
            in_transaction: replace(&mut cx.in_transaction, false),
            moment: cx.clock.moment,
            lap: cx.stats.lap,
        })
    }

    pub fn give_back(&self, cx: &mut Box<Context>, suspended: Suspended) {
        cx.switch_to(suspended.caller);
        cx.set_moment(suspended.moment);
        (cx.in_transaction, cx.stats.lap) = (suspended.in_transaction, suspended.lap);
        (cx.in_script, cx.busy, cx.suspended_caller) = (true, None, None);
        let mut holder = self.lock();
        swap(cx, &mut holder.cx);
        holder.state = State::Lent;
        self.returned.notify_one();
    }

    /// Keeps a borrowed context for good, and ends the script, whose writes never reach the log.
    pub fn abandon(&self, cx: &Context) {
        let mut holder = self.lock();
        if holder.state == State::Borrowed {
            holder.state = State::Abandoned;
            if let Some(running) = &cx.scripts.running {
                running.guard.kill();
            }
            self.returned.notify_one();
        }
    }
}
