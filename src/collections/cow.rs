//! Write access to a piece that a snapshot may share.

use triomphe::Arc;

/// `Arc::make_mut`, with the usual case inlined: one `XADD` comes here for each level of its path.
#[inline(always)]
pub fn unshared<T: Clone>(piece: &mut Arc<T>) -> &mut T {
    if !piece.is_unique() {
        copy(piece);
    }
    Arc::get_mut(piece).expect("it has one owner")
}

#[cold]
fn copy<T: Clone>(piece: &mut Arc<T>) {
    Arc::make_mut(piece);
}
