//! A hash table kept in hash order, in small shards that clones share until one side writes.
//!
//! That one shape gives cheap snapshots, growth without a rehash, and a `SCAN` cursor: a hash.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use smallvec::SmallVec;
use triomphe::Arc;

use super::cow::unshared;

/// A key, field or other name. Short ones need no allocation.
pub type Name = SmallVec<[u8; 16]>;

const SHARD_CAPACITY: usize = 128;

static HASHER: LazyLock<super::hash::Hasher> = LazyLock::new(Default::default);

#[inline]
fn hash_of(key: &[u8]) -> u32 {
    (HASHER.hash_one(key) >> 32) as u32
}

#[derive(Debug, Clone)]
pub struct Table<V> {
    /// The lowest hash that belongs to each shard but the first.
    bounds: Vec<u32>,
    /// No shard is empty. Equal hashes are never split between two.
    shards: Vec<Arc<Shard<V>>>,
    len: usize,
}

#[derive(Debug, Clone)]
struct Shard<V> {
    hashes: Vec<u32>,
    entries: Vec<(Name, V)>,
}

/// Where a key is, or would go. Valid until the table next gains or loses a key.
#[derive(Debug, Clone, Copy)]
pub struct Place {
    shard: usize,
    index: usize,
    hash: u32,
}

impl<V> Default for Table<V> {
    fn default() -> Self {
        Self { bounds: Vec::new(), shards: Vec::new(), len: 0 }
    }
}

impl<V: Clone> Table<V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    #[inline]
    fn first_at_or_after(&self, hash: u32) -> Place {
        let shard = self.bounds.partition_point(|&bound| bound <= hash);
        let hashes = self.shards.get(shard).map_or(&[][..], |shard| &shard.hashes);
        Place { shard, index: hashes.partition_point(|&other| other < hash), hash }
    }

    /// The key's place, or else the place for [`Self::insert_at`].
    #[inline]
    pub fn find(&self, key: &[u8]) -> Result<Place, Place> {
        let mut place = self.first_at_or_after(hash_of(key));
        let Some(shard) = self.shards.get(place.shard) else { return Err(place) };
        while shard.hashes.get(place.index) == Some(&place.hash) {
            if shard.entries[place.index].0.as_slice() == key {
                return Ok(place);
            }
            place.index += 1;
        }
        Err(place)
    }

    #[inline]
    pub fn at(&self, place: Place) -> &V {
        &self.shards[place.shard].entries[place.index].1
    }

    #[inline]
    pub fn at_mut(&mut self, place: Place) -> &mut V {
        &mut unshared(&mut self.shards[place.shard]).entries[place.index].1
    }

    #[inline]
    pub fn get(&self, key: &[u8]) -> Option<&V> {
        self.find(key).ok().map(|place| self.at(place))
    }

    #[inline]
    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut V> {
        self.find(key).ok().map(|place| self.at_mut(place))
    }

    pub fn insert(&mut self, key: &[u8], value: V) -> Option<V> {
        match self.find(key) {
            Ok(place) => Some(std::mem::replace(self.at_mut(place), value)),
            Err(place) => {
                self.insert_at(place, key, value);
                None
            }
        }
    }

    /// Adds a key that [`Self::find`] has just missed, and returns its place.
    pub fn insert_at(&mut self, mut place: Place, key: &[u8], value: V) -> Place {
        if self.shards.is_empty() {
            self.shards.push(Arc::new(Shard { hashes: Vec::new(), entries: Vec::new() }));
        } else if self.shards[place.shard].hashes.len() >= SHARD_CAPACITY {
            self.split(place.shard);
            place = self.first_at_or_after(place.hash);
        }
        let shard = unshared(&mut self.shards[place.shard]);
        if shard.entries.len() == shard.entries.capacity() {
            shard.entries.reserve_exact(shard.entries.len().clamp(2, 16));
        }
        shard.hashes.insert(place.index, place.hash);
        shard.entries.insert(place.index, (Name::from_slice(key), value));
        self.len += 1;
        place
    }

    fn split(&mut self, at: usize) {
        let shard = unshared(&mut self.shards[at]);
        let bound = shard.hashes[shard.hashes.len() / 2];
        let middle = shard.hashes.partition_point(|&hash| hash < bound);
        if middle == 0 {
            return;
        }
        let upper = Shard {
            hashes: shard.hashes.split_off(middle),
            entries: shard.entries.split_off(middle),
        };
        shard.entries.shrink_to_fit();
        self.bounds.insert(at, bound);
        self.shards.insert(at + 1, Arc::new(upper));
    }

    pub fn remove(&mut self, key: &[u8]) -> Option<V> {
        self.find(key).ok().map(|place| self.remove_at(place))
    }

    pub fn remove_at(&mut self, place: Place) -> V {
        let shard = unshared(&mut self.shards[place.shard]);
        shard.hashes.remove(place.index);
        let (_, value) = shard.entries.remove(place.index);
        self.len -= 1;
        if shard.entries.is_empty() {
            self.shards.remove(place.shard);
            if !self.bounds.is_empty() {
                self.bounds.remove(place.shard.saturating_sub(1));
            }
        } else if shard.entries.len() * 4 < shard.entries.capacity() {
            shard.entries.shrink_to_fit();
            shard.hashes.shrink_to_fit();
        }
        value
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> + Clone {
        let entries = self.shards.iter().flat_map(|shard| &shard.entries);
        entries.map(|(key, value)| (key.as_slice(), value))
    }

    /// Visits about `count` keys from `cursor`, and returns the next cursor, or 0 at the end. A key
    /// that stays throughout a scan is visited exactly once.
    pub fn scan<'a>(
        &'a self,
        cursor: u64,
        count: usize,
        mut visit: impl FnMut(&'a [u8], &'a V),
    ) -> u64 {
        let Ok(start) = u32::try_from(cursor) else { return 0 };
        let place = self.first_at_or_after(start);
        let shards = self.shards.iter().skip(place.shard);
        let entries = shards.flat_map(|shard| shard.hashes.iter().zip(&shard.entries));
        let mut previous = None;
        for (visited, (&hash, (key, value))) in entries.skip(place.index).enumerate() {
            if visited >= count.max(1) && previous != Some(hash) {
                return u64::from(hash);
            }
            visit(key, value);
            previous = Some(hash);
        }
        0
    }

    /// Picks a key at random, roughly uniformly.
    pub fn random(&self, rng: &mut fastrand::Rng) -> Option<(&[u8], &V)> {
        loop {
            let shard = rng.choice(&self.shards)?;
            // A draw past a small shard's end is drawn again, so that its keys are not favoured.
            let span = shard.entries.len().max(self.len.min(SHARD_CAPACITY));
            if let Some((key, value)) = shard.entries.get(rng.usize(..span)) {
                return Some((key, value));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn contents(table: &Table<u32>) -> BTreeMap<Vec<u8>, u32> {
        table.iter().map(|(key, &value)| (key.to_vec(), value)).collect()
    }

    #[test]
    fn matches_a_map_and_clones_are_unaffected() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut table, mut model) = (Table::default(), BTreeMap::new());
        for removal_percent in [10, 100, 40] {
            let (frozen, frozen_model) = (table.clone(), model.clone());
            for step in 0..20_000 {
                let key = rng.u32(..2000).to_string().into_bytes();
                if rng.u32(..100) < removal_percent {
                    assert_eq!(table.remove(&key), model.remove(&key));
                } else {
                    assert_eq!(table.insert(&key, step), model.insert(key, step));
                }
            }
            assert_eq!((table.len(), contents(&table)), (model.len(), model.clone()));
            assert_eq!(contents(&frozen), frozen_model);
        }
    }

    #[test]
    fn a_scan_sees_each_lasting_key_once_while_the_table_grows() {
        let mut table = Table::default();
        for number in 0..1000 {
            table.insert(format!("old{number}").as_bytes(), number);
        }
        let (mut seen, mut cursor) = (Vec::new(), 0);
        loop {
            cursor =
                table.scan(cursor, 10, |_, &value| seen.extend((value < 1000).then_some(value)));
            if cursor == 0 {
                break;
            }
            for extra in 0..5 {
                table.insert(format!("new{cursor}-{extra}").as_bytes(), 1000);
            }
        }
        seen.sort_unstable();
        assert_eq!(seen, (0..1000).collect::<Vec<u32>>());
    }
}
