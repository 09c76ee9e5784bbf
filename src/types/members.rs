//! A map from names to values: a list in a chosen order while small, then a hash table.

use either::Either;

use super::{Blob, estimate_total};
use crate::collections::hash::HashSet;
use crate::collections::table::Table;

/// Up to `MAX_SMALL` names stay in the list. A map that has outgrown it never goes back.
#[derive(Debug, Clone)]
pub enum Members<V, const MAX_SMALL: usize> {
    Small(Vec<(Blob, V)>),
    Large(Table<V>),
}

impl<V, const MAX_SMALL: usize> Default for Members<V, MAX_SMALL> {
    fn default() -> Self {
        Self::Small(Vec::new())
    }
}

#[inline]
fn position<V>(items: &[(Blob, V)], name: &[u8]) -> Option<usize> {
    // Names tend to share a prefix, so the last byte rules most out without a call to `memcmp`.
    items.iter().position(|(other, _)| other.last() == name.last() && **other == *name)
}

impl<V: Clone, const MAX_SMALL: usize> Members<V, MAX_SMALL> {
    pub fn len(&self) -> usize {
        match self {
            Self::Small(items) => items.len(),
            Self::Large(table) => table.len(),
        }
    }

    pub fn is_small(&self) -> bool {
        matches!(self, Self::Small(_))
    }

    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&V> {
        match self {
            Self::Small(items) => position(items, name).map(|at| &items[at].1),
            Self::Large(table) => table.get(name),
        }
    }

    pub(super) fn get_mut(&mut self, name: &[u8]) -> Option<&mut V> {
        match self {
            Self::Small(items) => position(items, name).map(|at| &mut items[at].1),
            Self::Large(table) => table.get_mut(name),
        }
    }

    /// Appends a name that is absent.
    pub(super) fn add(&mut self, name: &[u8], value: V) {
        self.add_at(name, value, <[_]>::len);
    }

    /// Adds a name that is absent. `choose_index` chooses its index while the map is small.
    pub(super) fn add_at(
        &mut self,
        name: &[u8],
        value: V,
        choose_index: impl FnOnce(&[(Blob, V)]) -> usize,
    ) {
        match self {
            Self::Small(items) if items.len() < MAX_SMALL => {
                items.insert(choose_index(items), (name.into(), value))
            }
            Self::Small(items) => {
                let mut table = Table::default();
                for (name, value) in items.drain(..).chain([(name.into(), value)]) {
                    table.insert(&name, value);
                }
                *self = Self::Large(table);
            }
            Self::Large(table) => drop(table.insert(name, value)),
        }
    }

    pub(super) fn remove(&mut self, name: &[u8]) -> Option<V> {
        match self {
            Self::Small(items) => position(items, name).map(|at| items.remove(at).1),
            Self::Large(table) => table.remove(name),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> + Clone {
        match self {
            Self::Small(items) => Either::Left(items.iter().map(|(name, value)| (&**name, value))),
            Self::Large(table) => Either::Right(table.iter()),
        }
    }

    /// As [`Table::scan`]. A small map is visited whole.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a V),
    ) -> u64 {
        if let Self::Large(table) = self {
            return table.scan(cursor, count, visit);
        }
        self.iter().for_each(|(name, value)| visit(name, value));
        0
    }

    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], &V)> {
        match self {
            Self::Small(items) => rng.choice(items).map(|(name, value)| (&**name, value)),
            Self::Large(table) => table.random(rng),
        }
    }

    /// `count` different members at random, or all of them in order if there are no more.
    pub fn sample(&self, count: usize, rng: &mut fastrand::Rng) -> Vec<(&[u8], &V)> {
        if count >= self.len() {
            return self.iter().collect();
        }
        // Past a third, draws would too often repeat one another.
        if count > self.len() / 3 {
            return rng.choose_multiple(self.iter(), count);
        }
        let mut seen = HashSet::default();
        let draws = std::iter::from_fn(|| self.random(rng));
        draws.filter(|&(name, _)| seen.insert(name)).take(count).collect()
    }

    pub(super) fn memory_usage(&self, of_value: impl Fn(&V) -> usize) -> usize {
        let sizes = self.iter().map(|(name, value)| {
            let spilled = if name.len() > 16 { name.len() } else { 0 };
            size_of::<Blob>() + spilled + of_value(value)
        });
        estimate_total(sizes, self.len())
    }
}
