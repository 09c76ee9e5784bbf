//! Runs the engine's jobs that pack and load frames, on other threads.

use std::rc::Rc;

use tokio::task::JoinSet;

use super::Shared;

pub async fn run(shared: Rc<Shared>) {
    let mut jobs = JoinSet::new();
    loop {
        while let Some(job) = shared.engine().take_history_job() {
            jobs.spawn_blocking(move || job.run());
        }
        tokio::select! {
            Some(done) = jobs.join_next() => {
                let done = done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                shared.engine().finish_history_job(done);
                shared.react();
            }
            () = shared.history_jobs.notified() => {}
        }
    }
}
