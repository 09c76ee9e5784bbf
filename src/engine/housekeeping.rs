//! What is looked at once a second: idle and stalled clients, and rates.

use crate::client::Closing;
use crate::context::Context;

pub const PERIOD_MS: u64 = 1000;

pub fn run(cx: &mut Context) {
    let now = cx.clock.monotonic();
    cx.stats.sample(now);
    cx.measure_memory();
    super::history::evict_idle_frames(cx);
    for id in cx.clients.ids_where(|client| client.output.unsent(&client.output.reply) > 0) {
        cx.enforce_output_limit(id);
    }
    let limit = cx.config.timeout.saturating_mul(1000);
    if limit == 0 {
        return;
    }
    let idle = cx.clients.ids_where(|client| {
        let is_listening =
            client.is_waiting() || client.is_monitor || !client.subscriptions.is_empty();
        !is_listening && now.saturating_sub(client.active_at) > limit
    });
    for id in idle {
        cx.close(id, Closing::Now);
    }
}
