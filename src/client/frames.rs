//! The frames that a client's next request needs from disk.

use std::sync::Arc;

use crate::stream::{Expanded, Frame};

#[derive(Default)]
pub struct AwaitedFrames {
    loading: Vec<Arc<Frame>>,
    /// Held here, they stay in memory even if the cache drops them.
    loaded: Vec<Arc<Expanded>>,
    has_waited: bool,
}

impl std::fmt::Debug for AwaitedFrames {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "{} frames loading, {} loaded", self.loading.len(), self.loaded.len())
    }
}

impl AwaitedFrames {
    /// Returns whether any of them is being loaded.
    pub fn wait_for(&mut self, frames: Vec<Arc<Frame>>) -> bool {
        (self.loading, self.has_waited) = (frames, true);
        self.keep_waiting()
    }

    /// Holds the frames that have arrived, and returns whether any are still to come.
    pub fn keep_waiting(&mut self) -> bool {
        let arrived = self.loading.extract_if(.., |frame| !frame.is_loading());
        self.loaded.extend(arrived.filter_map(|frame| frame.cached()));
        !self.loading.is_empty()
    }

    #[inline]
    pub fn has_waited(&self) -> bool {
        self.has_waited
    }

    /// Call once the request has run.
    #[inline]
    pub fn release(&mut self) {
        if self.has_waited {
            *self = Self::default();
        }
    }
}
