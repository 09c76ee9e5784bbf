//! Copy-on-write access to a node that a snapshot may share.

use triomphe::Arc;

/// `Arc::make_mut`, with the usual case inlined: one `XADD` comes here for each level of its path.
#[inline(always)]
pub fn unshared<T: Clone>(node: &mut Arc<T>) -> &mut T {
    if !node.is_unique() {
        copy(node);
    }
    Arc::get_mut(node).expect("the node has one owner")
}

#[cold]
fn copy<T: Clone>(node: &mut Arc<T>) {
    Arc::make_mut(node);
}
