//! The executor: bytes and a time in; bytes and the next deadline out. It does no I/O.

mod housekeeping;
mod import;

use crate::client::{ClientId, Closing, Peer};
use crate::command::dispatch::{self, Verdict};
use crate::command::{CommandError, Context, timers};
use crate::config::Config;
use crate::host::Host;
use crate::limits::{
    BACKPRESSURE_BYTES, BATCH_COMMANDS, MAX_QUERY_BYTES_BEFORE_AUTH, SCRIPT_BATCH_NANOSECONDS,
};
use crate::resp::{Argv, Input, Parsed, RequestLimits};
use crate::time::{Moment, MonotonicMs};

const TOO_MANY_CLIENTS: &str = "ERR max number of clients reached";
const PROTECTED: &str = "DENIED xrill is running in protected mode because no password is set for \
    the default user, so it accepts connections from this machine only. Set requirepass, or start \
    it with '--protected-mode no' if the network is trusted.";

/// Why [`Engine::run`] stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    /// No whole request is left.
    Drained,
    /// The batch is used up, and there may be more.
    Yielded,
    /// It can go on once some of its output is sent.
    Backpressure,
    /// It is blocked or closing, and will be woken.
    Stalled,
    /// The next request may run Lua: go on with [`Engine::run_scripts`].
    NeedsScriptThread,
}

pub struct Engine {
    /// Between calls, its caller is [`ClientId::INTERNAL`].
    pub cx: Box<Context>,
    next_housekeeping: MonotonicMs,
}

impl Engine {
    pub fn new(config: Config, host: Host, moment: Moment) -> Result<Self, String> {
        let next_housekeeping = moment.monotonic + housekeeping::PERIOD_MS;
        Ok(Self { cx: Box::new(Context::new(config, host, moment)?), next_housekeeping })
    }

    /// For running batches on a context that another engine owns and keeps the time for.
    pub fn around(cx: Box<Context>) -> Self {
        Self { cx, next_housekeeping: MonotonicMs::MAX }
    }

    /// A client that is refused gets its error as output, and is closed.
    pub fn connect(&mut self, peer: Peer, moment: Moment) -> ClientId {
        let cx = &mut *self.cx;
        let is_open = cx.acl.default_is_open();
        let refusal = if cx.clients.len() >= cx.config.maxclients {
            Some(TOO_MANY_CLIENTS)
        } else {
            (cx.config.protected_mode && is_open && !peer.is_local).then_some(PROTECTED)
        };
        let id = cx.clients.add(peer, moment.monotonic, is_open);
        if let Some(refusal) = refusal {
            cx.stats.totals.rejected_connections += 1;
            cx.clients[id].output.reply.error(refusal);
            cx.close(id, Closing::AfterReplies);
        } else {
            cx.stats.totals.connections += 1;
        }
        id
    }

    pub fn disconnect(&mut self, id: ClientId) {
        self.cx.close(id, Closing::Now);
        self.cx.outbox.deliveries.retain(|(recipient, _)| *recipient != id);
        if self.cx.clients[id].output.is_held() {
            self.cx.held.retain(|&held| held != id);
        }
        self.cx.clients.remove(id);
    }

    #[inline]
    pub fn count_read(&mut self, id: ClientId, length: usize) {
        self.cx.clients[id].traffic.bytes_in += length as u64;
        self.cx.stats.totals.bytes_in += length as u64;
        self.cx.stats.totals.reads += 1;
    }

    /// Runs a bounded batch of a client's requests.
    #[inline]
    pub fn run(&mut self, id: ClientId, input: &mut Input, moment: Moment) -> Progress {
        self.run_batch(id, input, moment, false)
    }

    /// As [`Self::run`], on a thread where Lua may run.
    pub fn run_scripts(&mut self, id: ClientId, input: &mut Input, moment: Moment) -> Progress {
        self.run_batch(id, input, moment, true)
    }

    fn run_batch(
        &mut self,
        id: ClientId,
        input: &mut Input,
        moment: Moment,
        lua: bool,
    ) -> Progress {
        let cx = &mut *self.cx;
        cx.set_moment(moment);
        cx.stats.lap = (cx.host.stopwatch)();
        cx.switch_to(id);
        let progress = run_requests(cx, input, lua);
        let client = cx.client_mut();
        client.active_at = moment.monotonic;
        client.traffic.unread_bytes = input.unread();
        enforce_query_limit(cx);
        if cx.reply.bytes.is_empty() {
            let unused = std::mem::take(&mut cx.reply.bytes);
            cx.recycle(unused);
        }
        cx.switch_to(ClientId::INTERNAL);
        progress
    }

    /// The client's output that may leave now.
    #[inline]
    pub fn sendable(&self, id: ClientId) -> &[u8] {
        self.cx.clients[id].output.sendable()
    }

    #[inline]
    pub fn mark_sent(&mut self, id: ClientId, length: usize) {
        let client = &mut self.cx.clients[id];
        client.traffic.bytes_out += length as u64;
        if let Some(buffer) = client.output.mark_sent(length) {
            self.cx.recycle(buffer);
        }
        self.cx.stats.totals.bytes_out += length as u64;
        self.cx.stats.totals.writes += 1;
    }

    /// Restarts the client's `timeout`, after a long script or while it reads a long reply.
    pub fn note_active(&mut self, id: ClientId, moment: Moment) {
        self.cx.clients[id].active_at = moment.monotonic;
    }

    #[inline]
    pub fn should_close(&self, id: ClientId) -> bool {
        match self.cx.clients[id].closing {
            Closing::No => false,
            Closing::AfterReplies => self.cx.unsent_bytes(id) == 0,
            Closing::Now => true,
        }
    }

    /// Lets go the replies that wait for records up to `watermark`.
    pub fn commit_through(&mut self, watermark: u64) {
        let cx = &mut *self.cx;
        cx.db.commit.watermark = watermark;
        cx.held.retain(|&id| {
            if cx.clients[id].output.release(watermark) {
                cx.clients.wake(id);
            }
            cx.clients[id].output.is_held()
        });
    }

    /// Turns every waiting reply into `MISCONF`, and stops writes until the failure is cleared.
    pub fn fail_commits(&mut self, cause: String) {
        let error = CommandError::unwritable_log(&cause);
        self.cx.db.commit.failure = Some(cause);
        for id in self.cx.held.drain(..) {
            self.cx.clients[id].output.fail_held(error.line());
            self.cx.clients.wake(id);
        }
    }

    /// Does a bounded amount of what is due.
    pub fn tick(&mut self, moment: Moment) {
        if self.cx.busy.is_some() {
            return;
        }
        self.cx.set_moment(moment);
        self.cx.stats.lap = (self.cx.host.stopwatch)();
        timers::step(&mut self.cx);
        if moment.monotonic >= self.next_housekeeping {
            self.next_housekeeping = moment.monotonic + housekeeping::PERIOD_MS;
            housekeeping::run(&mut self.cx);
        }
    }

    /// When [`Self::tick`] is next needed.
    pub fn next_deadline(&self) -> MonotonicMs {
        if self.cx.busy.is_some() {
            return MonotonicMs::MAX;
        }
        timers::next_deadline(&self.cx).unwrap_or(MonotonicMs::MAX).min(self.next_housekeeping)
    }
}

fn run_requests(cx: &mut Context, input: &mut Input, lua_may_run: bool) -> Progress {
    let mut argv = Argv::new();
    let started = cx.stats.lap;
    for _ in 0..BATCH_COMMANDS {
        if lua_may_run && cx.stats.lap.saturating_sub(started) > SCRIPT_BATCH_NANOSECONDS {
            break;
        }
        let client = cx.client();
        if client.is_waiting() || client.closing != Closing::No || cx.shutdown.is_some() {
            return Progress::Stalled;
        }
        if client.output.unsent(&cx.reply) >= BACKPRESSURE_BYTES {
            return Progress::Backpressure;
        }
        let limits = RequestLimits {
            max_bulk_bytes: cx.config.proto_max_bulk_len,
            authenticated: !cx.must_authenticate(),
        };
        let parsed = input.parser.parse(&input.bytes[input.start..], limits, &mut argv);
        let (length, verdict) = match parsed {
            Ok(Parsed::Incomplete) => return Progress::Drained,
            Ok(Parsed::Framed { length }) => (length, offer(cx, &argv, lua_may_run)),
            Ok(Parsed::Inline { length, request }) => {
                (length, offer(cx, &request.argv(), lua_may_run))
            }
            Err(error) => {
                let error = CommandError::err(format_args!("Protocol error: {error}"));
                dispatch::reply_error(cx, &error);
                cx.close(cx.caller(), Closing::AfterReplies);
                return Progress::Stalled;
            }
        };
        match verdict {
            Verdict::Taken => input.start += length,
            Verdict::Later => return Progress::Stalled,
            Verdict::NeedsLua => return Progress::NeedsScriptThread,
        }
    }
    Progress::Yielded
}

#[inline]
fn offer(cx: &mut Context, argv: &[&[u8]], lua_may_run: bool) -> Verdict {
    let Some(name) = argv.first() else { return Verdict::Taken };
    if name.eq_ignore_ascii_case(b"post") || name.eq_ignore_ascii_case(b"host:") {
        // A web page can make a browser send this, with commands in the body.
        tracing::warn!("Closed the connection from {}: it speaks HTTP", cx.client().peer.address);
        cx.close(cx.caller(), Closing::Now);
        return Verdict::Taken;
    }
    dispatch::process(cx, argv, lua_may_run)
}

fn enforce_query_limit(cx: &mut Context) {
    let client = cx.client();
    let queued = client.transaction.as_ref().map_or(0, |transaction| transaction.bytes);
    let limit = if cx.must_authenticate() {
        MAX_QUERY_BYTES_BEFORE_AUTH
    } else {
        cx.config.client_query_buffer_limit
    };
    if client.traffic.unread_bytes + queued > limit && client.closing != Closing::Now {
        let address = &client.peer.address;
        tracing::warn!(
            "Closed the connection from {address}: its query buffer passed {limit} bytes"
        );
        cx.stats.totals.query_limit_disconnections += 1;
        cx.close(cx.caller(), Closing::Now);
    }
}
