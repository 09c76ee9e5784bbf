//! Immutable bytes, which are cheap to clone whatever their length.

use std::cmp::Ordering;
use std::ops::Deref;

use triomphe::Arc;

/// As many as fit beside the tag and the length in the space that `Shared` needs.
const INLINE_BYTES: usize = 22;

#[derive(Debug, Clone)]
pub enum Blob {
    Inline(u8, [u8; INLINE_BYTES]),
    Shared(Arc<[u8]>),
}

impl Blob {
    pub fn memory_usage(&self) -> usize {
        match self {
            Self::Inline(..) => size_of::<Self>(),
            Self::Shared(bytes) => size_of::<Self>() + size_of::<usize>() + bytes.len(),
        }
    }
}

impl From<&[u8]> for Blob {
    #[inline]
    fn from(bytes: &[u8]) -> Self {
        if bytes.len() > INLINE_BYTES {
            return Self::Shared(Arc::from(bytes));
        }
        let mut inline = [0; INLINE_BYTES];
        inline[..bytes.len()].copy_from_slice(bytes);
        Self::Inline(bytes.len() as u8, inline)
    }
}

impl Deref for Blob {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(length, bytes) => &bytes[..usize::from(*length)],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Compares two pairs by number, which is never NaN, and then by name.
#[inline]
pub fn compare<N: PartialOrd>(left: (N, &[u8]), right: (N, &[u8])) -> Ordering {
    left.0.partial_cmp(&right.0).unwrap_or(Ordering::Equal).then_with(|| left.1.cmp(right.1))
}
