//! A fingerprint of stored state, for telling whether two copies of it are the same.

use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::effect::Effect;

/// Adding digests combines parts whose order means nothing. [`Self::then`] keeps the order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Digest(pub u64);

impl Digest {
    #[inline]
    #[must_use]
    pub fn then(self, bytes: &[u8]) -> Self {
        Self(xxh3_64_with_seed(bytes, self.0))
    }

    #[inline]
    #[must_use]
    pub fn then_number(self, number: u64) -> Self {
        self.then(&number.to_le_bytes())
    }

    #[must_use]
    pub fn then_effect(self, effect: &(impl Effect + ?Sized)) -> Self {
        let mut bytes = Vec::new();
        effect.encode(&mut bytes);
        self.then(&bytes)
    }
}

impl Add for Digest {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.wrapping_add(other.0))
    }
}

impl AddAssign for Digest {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Digest {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

impl Sum for Digest {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), Add::add)
    }
}
