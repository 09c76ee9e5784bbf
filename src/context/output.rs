//! Delivers pushed messages, and drops the clients that leave too much output unread.

use super::Context;
use crate::client::{ClientId, Closing};

impl Context {
    /// Moves the outbox into its recipients' output.
    pub fn deliver_outbox(&mut self) {
        let outbox = std::mem::take(&mut self.outbox);
        let (caller, awaited) = (self.caller(), self.db.commit.awaited());
        for (id, message) in outbox.deliveries {
            // Checked first, so that a huge message is not copied for each client that it would drop.
            self.limit_output(id, message.len());
            let client = &mut self.clients[id];
            if client.closing != Closing::No {
                continue;
            }
            let reply = if id == caller { &mut self.reply } else { &mut client.output.reply };
            let start = reply.bytes.len();
            let (encoded, mut message) = (&outbox.encoded.bytes, message);
            if reply.is_resp3() && encoded.first_slice(message.clone()).starts_with(b"*") {
                reply.raw(b">");
                message.start += 1;
            }
            reply.copy(encoded, message);
            let written = start..reply.bytes.len();
            if awaited.is_some_and(|sequence| client.output.hold(sequence, written, false)) {
                self.held.push(id);
            }
            self.clients.wake(id);
        }
    }

    /// Drops a client that has let too much output pile up.
    pub fn enforce_output_limit(&mut self, id: ClientId) {
        self.limit_output(id, 0);
    }

    /// A script's messages are queued until it ends, which may be never. This disconnects at once
    /// the subscribers that would then be over their limit, so that no more pile up.
    pub fn limit_outbox(&mut self) {
        for (id, bytes) in self.outbox.queued_bytes_if_doubled() {
            self.limit_output(id, bytes);
        }
    }

    fn limit_output(&mut self, id: ClientId, extra_bytes: usize) {
        let (unsent, now) = (self.unsent_bytes(id) + extra_bytes, self.clock.monotonic());
        let client = &mut self.clients[id];
        let limits = &self.config.client_output_buffer_limit;
        // Backpressure cannot slow what a monitor is sent, any more than a subscriber's messages.
        let is_listener = client.is_monitor || !client.subscriptions.is_empty();
        let limit = if is_listener { &limits.pubsub } else { &limits.normal };
        let exceeds = |limit: usize| limit != 0 && unsent >= limit;
        let since = &mut client.output.over_soft_limit_since;
        *since = exceeds(limit.soft).then(|| since.unwrap_or(now));
        let over_soft_too_long =
            since.is_some_and(|since| now.saturating_sub(since) / 1000 > limit.soft_seconds);
        if (exceeds(limit.hard) || over_soft_too_long) && client.closing != Closing::Now {
            let address = &client.peer.address;
            tracing::warn!("Closed the connection from {address}: it left {unsent} bytes unread");
            self.stats.totals.output_limit_disconnections += 1;
            self.close(id, Closing::Now);
        }
    }
}
