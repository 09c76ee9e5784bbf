//! The kinds of value that a key can hold.

use triomphe::Arc;

use crate::collections::cow::unshared;

use crate::base::codec::{Damaged, Decoder};
use crate::base::digest::Digest;
use crate::base::effect::{Effect, Stored};
use crate::base::time::UnixMs;
use crate::config::EventClasses;
use crate::stream::Stream;
use crate::types::{Hash, List, Set, SortedSet, Text};

/// The key holds another kind of value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct WrongType;

/// Ties a type to its variant of [`Value`].
pub trait Typed: Stored + Into<Value> {
    const KIND: Kind;
    const EVENTS: EventClasses;

    fn of(value: &Value) -> Option<&Self>;

    /// Unshares the value from any snapshot first.
    fn of_mut(value: &mut Value) -> Option<&mut Self>;
}

macro_rules! kinds {
    ($($kind:ident = $tag:literal, $name:literal, $events:ident;)*) => {
        /// The numbers are stored in the log.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Kind {
            $($kind = $tag,)*
        }

        #[derive(Clone)]
        pub enum Value {
            $($kind(Arc<$kind>),)*
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            /// As `TYPE` gives it.
            pub fn name(self) -> &'static str {
                match self { $(Self::$kind => $name,)* }
            }

            pub(super) fn empty_value(self) -> Value {
                match self { $(Self::$kind => $kind::default().into(),)* }
            }
        }

        impl Value {
            #[inline]
            pub fn kind(&self) -> Kind {
                match self { $(Self::$kind(_) => Kind::$kind,)* }
            }

            pub fn is_vacant(&self) -> bool {
                match self { $(Self::$kind(value) => Stored::is_vacant(&**value),)* }
            }

            pub fn memory_usage(&self) -> usize {
                match self { $(Self::$kind(value) => Stored::memory_usage(&**value),)* }
            }

            pub fn size_estimate(&self) -> usize {
                match self { $(Self::$kind(value) => Stored::size_estimate(&**value),)* }
            }

            pub(super) fn drop_effort(&self) -> usize {
                match self { $(Self::$kind(value) => Stored::drop_effort(&**value),)* }
            }

            pub(super) fn next_alarm(&self) -> Option<UnixMs> {
                match self { $(Self::$kind(value) => Stored::next_alarm(&**value),)* }
            }

            pub(super) fn rebuild(&self, emit: &mut dyn FnMut(&dyn Effect)) {
                match self { $(Self::$kind(value) => Stored::rebuild(&**value, emit),)* }
            }

            pub(super) fn digest(&self) -> Digest {
                match self { $(Self::$kind(value) => Stored::digest(&**value),)* }
            }

            pub(super) fn replay(&mut self, input: &mut Decoder) -> Result<(), Damaged> {
                match self { $(Self::$kind(value) => Stored::replay(unshared(value), input),)* }
            }
        }

        $(
            impl From<$kind> for Value {
                fn from(value: $kind) -> Self {
                    Self::$kind(Arc::new(value))
                }
            }

            impl Typed for $kind {
                const KIND: Kind = Kind::$kind;
                const EVENTS: EventClasses = EventClasses::$events;

                #[inline]
                fn of(value: &Value) -> Option<&Self> {
                    if let Value::$kind(value) = value { Some(value) } else { None }
                }

                #[inline]
                fn of_mut(value: &mut Value) -> Option<&mut Self> {
                    if let Value::$kind(value) = value { Some(unshared(value)) } else { None }
                }
            }
        )*
    };
}

kinds! {
    Stream = 1, "stream", STREAM;
    Text = 2, "string", STRING;
    Hash = 3, "hash", HASH;
    List = 4, "list", LIST;
    Set = 5, "set", SET;
    SortedSet = 6, "zset", ZSET;
}
