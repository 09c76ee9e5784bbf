//! Runs the engine's jobs that pack and load frames, on other threads.

use std::rc::Rc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::Shared;

pub async fn run(shared: Rc<Shared>) {
    let mut jobs = FuturesUnordered::new();
    loop {
        while let Some(job) = shared.engine().take_history_job() {
            jobs.push(shared.platform.blocking(move || job.run()));
        }
        tokio::select! {
            biased;
            Some(done) = jobs.next() => {
                shared.engine().finish_history_job(done);
                shared.react();
            }
            () = shared.history_jobs.notified() => {}
        }
    }
}
