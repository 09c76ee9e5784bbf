//! A group's pending entries, in ID order. Two more orders are built when first asked for, or
//! ahead of that in slices.

use std::sync::OnceLock;

use super::pending::{Owner, Pending, PendingTable, TimeKey};
use crate::base::budget::{Budget, cost};
use crate::base::time::UnixMs;
use crate::collections::tree::{Set, Tree};
use crate::stream::StreamId;
use crate::stream::change::Batch;

/// Below this many entries, filtering them all is cheaper than keeping an index by owner.
const OWNER_INDEX_FROM: usize = if cfg!(test) { 32 } else { 1024 };

#[derive(Clone, Default)]
pub struct Pel {
    entries: PendingTable,
    by_owner: LazyIndex<(Owner, StreamId)>,
    by_time: LazyIndex<TimeKey>,
}

#[derive(Clone)]
struct LazyIndex<K: Ord + Clone> {
    built: OnceLock<Set<K>>,
    /// The keys so far, and the ID to go on from. Changes keep it up to date too.
    partial: Option<Box<(Set<K>, StreamId)>>,
}

impl<K: Ord + Clone> Default for LazyIndex<K> {
    fn default() -> Self {
        Self { built: OnceLock::new(), partial: None }
    }
}

impl<K: Ord + Clone> LazyIndex<K> {
    /// Builds it in one piece, if need be.
    #[inline]
    fn get(&self, entries: &PendingTable, key: fn(&Pending) -> K) -> &Set<K> {
        self.built.get_or_init(|| {
            let mut keys: Vec<_> =
                entries.iter_from(StreamId::MIN).map(|entry| (key(&entry), ())).collect();
            keys.sort_unstable();
            keys.into_iter().collect()
        })
    }

    #[inline]
    fn get_mut(&mut self) -> Option<&mut Set<K>> {
        let Some(built) = self.built.get_mut() else {
            return self.partial.as_mut().map(|partial| &mut partial.0);
        };
        self.partial = None;
        Some(built)
    }

    /// Returns whether it is complete.
    fn build(
        &mut self,
        entries: &PendingTable,
        key: fn(&Pending) -> K,
        budget: &mut Budget,
    ) -> bool {
        while self.built.get().is_none() && !budget.is_spent() {
            let (keys, next) = &mut **self.partial.get_or_insert_default();
            let slice = budget.take(entries.iter_from(*next), cost::INDEX);
            keys.insert_each(slice.iter().map(|entry| (key(entry), ())));
            match slice.last().and_then(|last| last.id.next()) {
                Some(after) => *next = after,
                None => *self = Self { built: std::mem::take(keys).into(), partial: None },
            }
        }
        self.built.get().is_some()
    }

    #[inline]
    fn clear(&mut self) {
        self.built.take();
        self.partial = None;
    }

    fn memory_usage(&self) -> usize {
        let partial = self.partial.as_ref().map(|partial| &partial.0);
        self.built.get().or(partial).map_or(0, Tree::memory_usage)
    }
}

fn owner_key(entry: &Pending) -> (Owner, StreamId) {
    (entry.owner, entry.id)
}

impl Pel {
    #[inline]
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, id: StreamId) -> Option<Pending> {
        self.entries.get(id)
    }

    pub fn first(&self) -> Option<Pending> {
        self.iter().next()
    }

    pub fn last(&self) -> Option<Pending> {
        self.entries.last()
    }

    pub fn iter(&self) -> impl Iterator<Item = Pending> + Clone {
        self.iter_from(StreamId::MIN)
    }

    #[inline]
    pub fn iter_from(&self, start: StreamId) -> impl Iterator<Item = Pending> + Clone {
        self.entries.iter_from(start)
    }

    /// One owner's entries from `start` on.
    pub(in crate::stream) fn owned_by(
        &self,
        owner: Owner,
        start: StreamId,
    ) -> impl Iterator<Item = Pending> {
        let mut scan = (self.len() < OWNER_INDEX_FROM).then(|| self.entries.iter_from(start));
        let mut indexed = None;
        std::iter::from_fn(move || {
            if let Some(scan) = &mut scan {
                return scan.find(|pending| pending.owner == owner);
            }
            let indexed = indexed.get_or_insert_with(|| {
                self.by_owner.get(&self.entries, owner_key).iter_from(&(owner, start))
            });
            self.get(indexed.next().filter(|(key, ())| key.0 == owner)?.0.1)
        })
    }

    /// The entries that have a consumer, or those that have none, by their time.
    pub(in crate::stream) fn by_time(&self, owned: bool) -> impl Iterator<Item = Pending> {
        let index = self.by_time.get(&self.entries, Pending::time_key);
        let keys =
            index.iter_past(|key| !key.0 && owned).take_while(move |(key, ())| key.0 == owned);
        keys.filter_map(|(key, ())| self.get(key.3))
    }

    /// Whether [`Self::by_time`] has nothing to build.
    pub(in crate::stream) fn is_ordered_by_time(&self) -> bool {
        self.by_time.built.get().is_some()
    }

    /// The earliest delivery time of an entry that has a consumer.
    #[inline]
    pub(in crate::stream) fn oldest_delivery(&self) -> Option<UnixMs> {
        if self.is_empty() { None } else { self.by_time(true).next().map(|oldest| oldest.time) }
    }

    /// The entries with no consumer, in the order of their release.
    pub fn released(&self) -> Vec<Pending> {
        let mut released: Vec<_> = self.iter().filter(|entry| !entry.owner.is_consumer()).collect();
        released.sort_by_key(Pending::time_key);
        released
    }

    /// Does a slice of what [`Self::owned_by`] would do in one piece. Returns whether it is ready.
    pub(in crate::stream) fn prepare_by_owner(&mut self, budget: &mut Budget) -> bool {
        self.len() < OWNER_INDEX_FROM || self.by_owner.build(&self.entries, owner_key, budget)
    }

    /// The same for [`Self::by_time`].
    pub(in crate::stream) fn prepare_by_time(&mut self, budget: &mut Budget) -> bool {
        self.is_empty() || self.by_time.build(&self.entries, Pending::time_key, budget)
    }

    pub(in crate::stream) fn memory_usage(&self) -> usize {
        self.entries.memory_usage() + self.by_owner.memory_usage() + self.by_time.memory_usage()
    }

    /// Adds or replaces entries. `replaced` sees each old one, and the new one.
    #[inline]
    pub(in crate::stream) fn put(
        &mut self,
        entries: impl Iterator<Item = Pending>,
        mut replaced: impl FnMut(&Pending, &Pending),
    ) {
        let (mut by_owner, mut by_time) = (self.by_owner.get_mut(), self.by_time.get_mut());
        let mut new_times = Batch::new();
        self.entries.insert_each(entries, |old, new| {
            if let Some(index) = &mut by_owner {
                if let Some(old) = old {
                    index.remove(&(old.owner, old.id));
                }
                index.insert(((new.owner, new.id), ()));
            }
            if let Some(index) = &mut by_time {
                if let Some(old) = old {
                    // The old key may be one of this very call's.
                    index.insert_each(new_times.drain(..));
                    index.remove(&old.time_key());
                }
                new_times.push((new.time_key(), ()));
            }
            if let Some(old) = old {
                replaced(old, new);
            }
        });
        if let Some(index) = by_time {
            index.insert_each(new_times.drain(..));
        }
    }

    #[inline]
    pub(in crate::stream) fn remove(
        &mut self,
        ids: &[StreamId],
        mut removed: impl FnMut(&Pending),
    ) {
        let (mut by_owner, by_time) = (self.by_owner.get_mut(), self.by_time.get_mut());
        let mut old_times = Batch::new();
        self.entries.remove_each(ids, |old| {
            if let Some(index) = &mut by_owner {
                index.remove(&(old.owner, old.id));
            }
            if by_time.is_some() {
                old_times.push(old.time_key());
            }
            removed(old);
        });
        if let Some(index) = by_time {
            index.remove_each(&old_times, |_| {});
        }
        // An index goes once it is cheap to build again, so that one query does not tax every ack.
        if self.len() <= OWNER_INDEX_FROM / 16 {
            self.by_owner.clear();
        }
        if self.is_empty() {
            self.by_time.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use fastrand::Rng;

    use super::*;

    fn some_id(rng: &mut Rng) -> StreamId {
        StreamId::new(rng.u64(..40), rng.u64(..5))
    }

    /// Mostly small, and else at an edge of what a packed record holds.
    fn some_number(rng: &mut Rng) -> u64 {
        match rng.u32(..6) {
            0 => (1 << 16) - rng.u64(..3),
            1 => (1 << 48) - rng.u64(..3),
            2 => u64::MAX,
            _ => rng.u64(..20),
        }
    }

    /// An ascending run, as reads give, or any IDs with repeats, as clients may.
    fn some_ids(rng: &mut Rng) -> Vec<StreamId> {
        let mut ids: Vec<_> = (0..rng.u32(1..30)).map(|_| some_id(rng)).collect();
        if rng.bool() {
            ids.sort();
        }
        ids
    }

    /// Each index is asked for only now and then, so it is both built late and kept up.
    fn check(pel: &Pel, model: &BTreeMap<StreamId, Pending>, rng: &mut Rng) {
        let (at, owner) = (some_id(rng), Owner(rng.u32(..5)));
        assert_eq!((pel.len(), pel.get(at)), (model.len(), model.get(&at).copied()));
        let all = || model.values().copied();
        assert_eq!((pel.first(), pel.last()), (all().next(), all().next_back()));
        let onward = model.range(at..).map(|(_, &pending)| pending);
        assert!(pel.iter_from(at).eq(onward.clone()));
        if rng.u32(..8) == 0 {
            assert!(pel.owned_by(owner, at).eq(onward.filter(|pending| pending.owner == owner)));
        }
        if rng.u32(..8) == 0 {
            let (mut owned, mut ownerless): (Vec<Pending>, Vec<_>) =
                all().partition(|pending| pending.owner.is_consumer());
            owned.sort_by_key(|pending| (pending.time, pending.serial));
            ownerless.sort_by_key(|pending| (pending.time, pending.serial));
            assert_eq!(pel.oldest_delivery(), owned.first().map(|oldest| oldest.time));
            assert!(pel.by_time(true).eq(owned));
            assert_eq!(pel.released(), ownerless);
            assert!(pel.by_time(false).eq(ownerless));
        }
    }

    #[test]
    fn it_follows_a_sorted_map_in_all_three_orders() {
        let (rng, mut serials) = (&mut Rng::with_seed(2), 0..);
        let (mut pel, mut model) = (Pel::default(), BTreeMap::new());
        for put_percent in [90, 50, 0, 5, 70, 0] {
            for _ in 0..200 {
                let (frozen, ids, mut gone) = ((pel.clone(), model.clone()), some_ids(rng), vec![]);
                let expected: Vec<_> = if rng.u32(..100) < put_percent {
                    let owner = Owner(rng.u32(..5));
                    let (time, deliveries) = (some_number(rng), some_number(rng));
                    let entry = |(&id, serial)| Pending { id, time, deliveries, owner, serial };
                    let entries: Vec<_> = ids.iter().zip(&mut serials).map(entry).collect();
                    pel.put(entries.iter().copied(), |old, _| gone.push(*old));
                    entries.iter().filter_map(|&entry| model.insert(entry.id, entry)).collect()
                } else {
                    pel.remove(&ids, |old| gone.push(*old));
                    ids.iter().filter_map(|id| model.remove(id)).collect()
                };
                assert_eq!(gone, expected);
                pel.prepare_by_owner(&mut Budget::slice());
                pel.prepare_by_time(&mut Budget::slice());
                check(&pel, &model, rng);
                check(&frozen.0, &frozen.1, rng);
            }
        }
        pel.remove(&model.into_keys().collect::<Vec<_>>(), |_| {});
        assert_eq!(pel.memory_usage(), 0);
    }
}
