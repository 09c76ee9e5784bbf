//! The kinds of value other than streams.

use crate::codec::{Damaged, Decoder};
use crate::effect::{Effect, Stored};

macro_rules! empty_kinds {
    ($($kind:ident)*) => {$(
        #[derive(Clone, Default)]
        pub struct $kind;

        impl Stored for $kind {
            fn replay(&mut self, _: &mut Decoder) -> Result<(), Damaged> { Err(Damaged("an unknown effect")) }
            fn rebuild(&self, _: &mut dyn FnMut(&dyn Effect)) {}
            fn is_vacant(&self) -> bool { false }
            fn drop_effort(&self) -> usize { 0 }
            fn memory_usage(&self) -> usize { 0 }
        }
    )*};
}

empty_kinds!(Text Hash List Set SortedSet);
