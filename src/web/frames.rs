//! Expands the frames that a slice is about to read, so that the executor's thread does not have to.

use std::sync::Arc;

use super::{Executor, HttpError};
use crate::base::limits::MAX_PREFETCH_BYTES;
use crate::engine::Engine;
use crate::stream::{Expanded, Frame, Prefetch};

/// Goes back and forth with a request's slices. Call [`Self::load`] after each.
#[derive(Default)]
pub struct FrameLoader {
    wanted: Vec<Arc<Frame>>,
    /// They stay expanded through the next slice, without entering the cache.
    held: Vec<Arc<Expanded>>,
    has_waited: bool,
}

impl FrameLoader {
    /// Whether the read that `find` describes may go ahead. If not, the slice ends, and the next
    /// one starts with the same read. That one goes ahead whatever has changed meanwhile.
    pub fn is_ready(&mut self, find: impl FnOnce(&mut Prefetch)) -> bool {
        if std::mem::take(&mut self.has_waited) {
            return true;
        }
        let mut prefetch = Prefetch::new(MAX_PREFETCH_BYTES);
        find(&mut prefetch);
        if prefetch.needed.iter().any(|frame| frame.cached().is_none()) {
            self.wanted = prefetch.needed;
        }
        self.wanted.is_empty()
    }

    pub async fn load(&mut self) -> Result<(), HttpError> {
        let wanted = std::mem::take(&mut self.wanted);
        self.held.clear();
        self.has_waited = !wanted.is_empty();
        if self.has_waited {
            // The read meets a failure again, and reports it.
            let expand =
                move || wanted.iter().filter_map(|frame| frame.expand_aside().ok()).collect();
            self.held = on_blocking_thread(expand).await?;
        }
        Ok(())
    }
}

/// Runs `job` on the engine once the frames that `find` names are expanded. With none to expand, it
/// takes one slice.
pub async fn read<T: Send + 'static>(
    executor: &Executor,
    find: impl FnOnce(&Engine, &mut Prefetch) + Send + 'static,
    job: impl Fn(&Engine) -> T + Send + 'static,
) -> Result<T, HttpError> {
    let slice = move |engine: &Engine| {
        let mut loader = FrameLoader::default();
        let is_ready = loader.is_ready(|prefetch| find(engine, prefetch));
        (is_ready.then(|| job(engine)), loader, job)
    };
    let (result, mut loader, job) = executor.read(slice).await?;
    if let Some(result) = result {
        return Ok(result);
    }
    loader.load().await?;
    executor.read(job).await
}

pub async fn on_blocking_thread<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, HttpError> {
    let failed = |_| HttpError::unavailable("The server could not load the entries.");
    tokio::task::spawn_blocking(work).await.map_err(failed)
}
