//! One spell of serving clients, and the gate that their commands and replies pass.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;

use super::Executor;
use crate::replication::node::Node;
use crate::server::Shared;
use crate::server::connection::Gate;

/// Commands wait while the record that Raft has not yet taken is this large.
const MAX_OPEN_RECORD_BYTES: usize = 8 << 20;

pub struct Session {
    pub term: u64,
    shared: Rc<Shared>,
    node: Arc<Node>,
    is_over: Cell<bool>,
    waiting: RefCell<Vec<Waker>>,
}

impl Session {
    pub(super) fn new(executor: &Executor, term: u64) -> Self {
        let (shared, node) = (Rc::clone(&executor.shared), Arc::clone(&executor.node));
        Self { term, shared, node, is_over: Cell::new(false), waiting: RefCell::default() }
    }

    /// No more output leaves, even if this node comes to lead again.
    pub fn end(&self) {
        self.is_over.set(true);
    }

    /// Call while the lease holds, whenever a record may have been taken or the lease renewed.
    pub fn wake_waiting(&self) {
        if self.has_room() {
            self.waiting.take().into_iter().for_each(Waker::wake);
        }
    }

    fn has_room(&self) -> bool {
        self.shared.engine().keyspace().unlogged_bytes() < MAX_OPEN_RECORD_BYTES
    }

    fn admit(&self, is_allowed: bool, task: &Waker) -> bool {
        if !is_allowed && !self.is_over.get() {
            self.waiting.borrow_mut().push(task.clone());
            self.shared.records.notify_one();
        }
        is_allowed && !self.is_over.get()
    }
}

impl Gate for Session {
    fn may_run(&self, task: &Waker) -> bool {
        self.admit(self.has_room(), task)
    }

    fn may_send(&self, task: &Waker) -> bool {
        #[cfg(test)]
        if crate::replication::simulation::Bug::ReadWithoutLease.is_on() {
            return self.admit(true, task);
        }
        self.admit(self.node.has_lease(self.term), task)
    }
}
