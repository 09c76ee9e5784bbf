//! Putting a request off, and waking its client. `engine/dispatch.rs` tells how it is used.

use std::any::Any;

use super::Context;
use crate::client::ClientId;
use crate::client::deferred::Awaited;

impl Context {
    /// Has the running command offered again once the wait is over. Its handler then returns `Ok`.
    /// Its reply is taken back and it is not counted, but its changes stay.
    ///
    /// Only a command that may block can be put off. Any other has an unlimited budget.
    pub fn put_off(&mut self, awaited: Awaited) {
        debug_assert!(self.may_block());
        self.put_off = Some(awaited);
    }

    /// As [`Self::put_off`], with something for the handler to go on from.
    pub fn put_off_with(&mut self, awaited: Awaited, progress: impl Any + Send) {
        self.client_mut().deferral.progress = Some(Box::new(progress));
        self.put_off(awaited);
    }

    /// Puts off a read whose slice ended on `key`. If it is blocked, those that compete with it
    /// there wait too, since each would only go on with the same work.
    #[cold]
    pub fn put_off_read(&mut self, key: &[u8]) {
        if let Some(blocked) = &self.clients[self.caller].blocked {
            self.waiters.stall_class(blocked, key);
        }
        self.put_off(Awaited::Turn);
    }

    /// What the running command saved when it was last put off.
    pub fn take_progress<T: Any>(&mut self) -> Option<T> {
        self.client_mut().deferral.progress.take()?.downcast().ok().map(|progress| *progress)
    }

    /// Runs nothing more of the caller's until it is resumed.
    pub fn defer_caller(&mut self, awaited: Awaited) {
        let caller = self.caller();
        self.resume(caller);
        self.client_mut().deferral.awaited = Some(awaited.clone());
        self.deferred.add(awaited, caller);
    }

    pub fn resume(&mut self, id: ClientId) {
        if let Some(awaited) = self.clients[id].deferral.awaited.take() {
            self.deferred.remove(&awaited, id);
            self.clients[id].active_at = self.clock.monotonic();
            self.clients.wake(id);
        }
    }

    /// Wakes every client that waits for this, the longest waiter first.
    pub fn resume_all(&mut self, awaited: &Awaited) {
        while let Some(id) = self.deferred.first(awaited) {
            self.resume(id);
        }
    }
}
