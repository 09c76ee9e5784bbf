//! Runs the batches that may call Lua on a thread of their own, so that a long script does not
//! stop the server from answering.
//!
//! The runtime hands the context over and blocks, as if it had run the batch itself. Once
//! `busy-reply-threshold` has passed it takes turns with the script: it borrows the context, lets
//! the other tasks run, and gives it back. So no task ever finds the context missing.

use std::mem::{swap, take};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use super::{Shared, machine};
use crate::client::ClientId;
use crate::engine::{Engine, Progress, ScriptHandle};
use crate::resp::Input;
use crate::storage::StateMachine;

/// Lua nests 200 calls through C, and one of them may nest `MAX_SCRIPT_NESTING` more in Rust.
/// Only the pages that are touched take memory.
const STACK_BYTES: usize = 64 * 1024 * 1024;

const SCRIPT_TURN: Duration = Duration::from_millis(5);
const OTHERS_TURN: Duration = Duration::from_millis(1);

struct Batch {
    engine: Engine,
    client: ClientId,
    input: Input,
}

/// The thread ends when this is dropped.
pub struct ScriptThread {
    batches: SyncSender<Batch>,
    finished: Receiver<(Batch, Progress)>,
    /// What the runtime holds while its engine is away.
    stand_in: Engine,
}

impl ScriptThread {
    fn spawn(stand_in: Engine) -> std::io::Result<Self> {
        let (batches, inbox) = sync_channel::<Batch>(1);
        let (outbox, finished) = sync_channel(1);
        let serve = move || {
            for mut batch in inbox {
                let progress =
                    batch.engine.run_scripts(batch.client, &mut batch.input, machine::now());
                let _ = outbox.send((batch, progress));
            }
        };
        std::thread::Builder::new().name("lua".into()).stack_size(STACK_BYTES).spawn(serve)?;
        Ok(Self { batches, finished, stand_in })
    }
}

pub async fn run(shared: &Shared, client: ClientId, input: &mut Input) -> Progress {
    let spawn = || ScriptThread::spawn(shared.engine().stand_in());
    let thread = match shared.script_thread.take().map_or_else(spawn, Ok) {
        Ok(thread) => thread,
        Err(error) => {
            tracing::warn!("Closed a connection: cannot start the thread for its script: {error}");
            shared.engine().kill(client);
            return Progress::Stalled;
        }
    };
    let ScriptThread { batches, finished, stand_in } = thread;
    let mut engine = std::mem::replace(&mut *shared.engine(), stand_in);
    let (script, threshold) = (engine.script_handle(), engine.config().busy_reply_threshold);
    let _ = batches.send(Batch { engine, client, input: take(input) });

    let mut timeout = if threshold == 0 { Duration::MAX } else { Duration::from_millis(threshold) };
    let mut has_warned = false;
    let (mut batch, progress) = loop {
        match finished.recv_timeout(timeout) {
            Ok(done) => break done,
            Err(RecvTimeoutError::Timeout) => {
                timeout = SCRIPT_TURN;
                if !std::mem::replace(&mut has_warned, true) {
                    tracing::warn!("A script has run for {threshold} ms: others now get BUSY");
                }
                answer_others(shared, &script).await;
            }
            Err(RecvTimeoutError::Disconnected) => {
                // Its panic took the data with it, and the stand-in must not be saved in its place.
                tracing::error!("The script thread has failed");
                std::process::abort();
            }
        }
    };
    swap(&mut *shared.engine(), &mut batch.engine);
    shared.engine().note_active(client, machine::now());
    *input = batch.input;
    shared.script_thread.set(Some(ScriptThread { batches, finished, stand_in: batch.engine }));
    progress
}

async fn answer_others(shared: &Shared, script: &ScriptHandle) {
    let Some(suspended) = script.suspend(&mut shared.engine()) else { return };
    let _if_dropped = Abandon { shared, script };
    shared.react();
    tokio::time::sleep(OTHERS_TURN).await;
    if shared.engine().is_shutting_down() {
        std::future::pending::<()>().await;
    }
    script.resume(&mut shared.engine(), suspended);
}

/// Ends the script if the runtime stops before the context is given back.
struct Abandon<'a> {
    shared: &'a Shared,
    script: &'a ScriptHandle,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        self.script.abandon(&self.shared.engine());
    }
}
