//! Sends an RDB file to `redis-cli --rdb`, no faster than that reads it.
//!
//! ```text
//! $EOF:<40 random characters>\r\n, the file, the same 40 characters
//! ```

use std::io::{self, BufWriter, Write};
use std::time::Duration;

use tokio::sync::mpsc;

use super::{Shared, machine};
use crate::client::Closing;
use crate::command::save::{Image, Waiter};
use crate::limits::{BACKPRESSURE_BYTES, RDB_TRANSFER_STALL_MS};
use crate::rdb;

const DRAIN_POLL: Duration = Duration::from_millis(1);

pub async fn send(shared: &Shared, image: Image, waiter: Waiter) {
    let (sender, mut pieces) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || write_marked(&image, Pieces(sender)));
    let mut closing = Closing::AfterReplies;
    while let Some(piece) = pieces.recv().await {
        if !queue(shared, &waiter, &piece).await {
            closing = Closing::Now;
            break;
        }
    }
    let cx = &mut shared.engine().cx;
    cx.saves.transfers -= 1;
    if waiter.client(cx).is_some() {
        cx.close(waiter.id, closing);
    }
}

/// Waits for room in the client's output. Gives false if it has gone, or has stopped reading.
async fn queue(shared: &Shared, waiter: &Waiter, piece: &[u8]) -> bool {
    let deadline = machine::now().monotonic + RDB_TRANSFER_STALL_MS;
    while machine::now().monotonic < deadline {
        let has_room = {
            let cx = &mut shared.engine().cx;
            let Some(client) = waiter.client(cx) else { return false };
            let has_room = client.output.unsent(&client.output.reply) < BACKPRESSURE_BYTES;
            if has_room {
                client.output.reply.raw(piece);
                cx.clients.wake(waiter.id);
            }
            has_room
        };
        if has_room {
            shared.react();
            return true;
        }
        tokio::time::sleep(DRAIN_POLL).await;
    }
    false
}

/// It fails only once nobody takes the pieces.
fn write_marked(image: &Image, pieces: Pieces) -> io::Result<()> {
    if let Some(omissions) = rdb::Omissions::of_file(&image.data) {
        tracing::warn!("The RDB that SYNC sends {omissions}");
    }
    let mark: String = std::iter::repeat_with(fastrand::alphanumeric).take(40).collect();
    let mut output = BufWriter::with_capacity(BACKPRESSURE_BYTES, pieces);
    write!(output, "$EOF:{mark}\r\n")?;
    rdb::write_file(&image.data, image.taken_at, &mut output)?;
    output.write_all(mark.as_bytes())?;
    output.flush()
}

struct Pieces(mpsc::Sender<Vec<u8>>);

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(BACKPRESSURE_BYTES)];
        self.0.blocking_send(piece.to_vec()).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(piece.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
