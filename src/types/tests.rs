//! Each kind against a simple model, its own log, its own snapshot and damaged bytes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use fastrand::Rng;

use super::*;
use crate::base::effect::testing::{rebuild_bytes, replay_all};
use crate::base::effect::{Editor, Journal, Recorder, Stored};

/// `step` makes one change to both a value and its model. `view` reads a value as a model.
fn check<T: Stored, Model: Default + Clone + PartialEq + Debug>(
    mut step: impl FnMut(&mut Rng, &mut Editor<T>, &mut Model, u32),
    view: impl Fn(&T) -> Model,
) {
    let mut rng = Rng::with_seed(7);
    let (mut value, mut model, mut replayed) = (T::default(), Model::default(), T::default());
    // The spread of names takes each collection from its small form to its large one.
    for spread in [5, 40, 3000, 3000] {
        let (frozen, frozen_model) = (value.clone(), model.clone());
        let mut journal = Journal::recording();
        for _ in 0..1000 {
            let mut editor = Editor::new(&mut value, Recorder::continuing(&mut journal));
            step(&mut rng, &mut editor, &mut model, spread);
        }
        let (log, mut rebuilt) = (journal.bytes.unwrap(), T::default());
        replay_all(&mut replayed, &log).unwrap();
        replay_all(&mut rebuilt, &rebuild_bytes(&value)).unwrap();
        for copy in [&value, &replayed, &rebuilt] {
            assert_eq!(view(copy), model);
        }
        assert_eq!(rebuild_bytes(&rebuilt), rebuild_bytes(&value));
        assert_eq!(view(&frozen), frozen_model);
        for _ in 0..30 {
            let mut damaged = log[..200].to_vec();
            damaged[rng.usize(..200)] = rng.u8(..);
            let mut survivor = frozen.clone();
            _ = replay_all(&mut survivor, &damaged);
            assert_eq!(replay_all(&mut T::default(), &rebuild_bytes(&survivor)), Ok(()));
        }
    }
}

fn name(rng: &mut Rng, spread: u32) -> Vec<u8> {
    let number = rng.u32(..spread);
    number.to_string().repeat(if number % 7 == 6 { 25 } else { 1 }).into_bytes()
}

fn span(rng: &mut Rng, length: usize) -> std::ops::Range<usize> {
    let start = rng.usize(..=length);
    start..length.min(start + rng.usize(..4))
}

#[test]
fn a_string_matches_a_vector() {
    let step = |rng: &mut Rng, text: &mut Editor<Text>, model: &mut Vec<u8>, spread| {
        let bytes = name(rng, spread);
        if rng.u32(..20) == 0 {
            text.replace(&bytes);
            return *model = bytes;
        }
        let offset = rng.usize(..model.len() + spread.min(300) as usize);
        text.write(offset, &bytes);
        model.resize(model.len().max(offset + bytes.len()), 0);
        model[offset..offset + bytes.len()].copy_from_slice(&bytes);
        let part = span(rng, model.len());
        assert_eq!(*text.range(part.clone()), model[part]);
    };
    check(step, |text| text.bytes().into_owned());
}

#[test]
fn a_list_matches_a_vector() {
    let step = |rng: &mut Rng, list: &mut Editor<List>, model: &mut Vec<Vec<u8>>, spread| {
        let (item, part) = (name(rng, spread), span(rng, model.len()));
        match rng.u32(..12) {
            0 => {
                list.remove(part.clone());
                model.drain(part);
            }
            1 => assert_eq!(list.pop(End::Back).map(|item| item.to_vec()), model.pop()),
            2 if !part.is_empty() => {
                list.replace(part.start, &item);
                model[part.start] = item;
            }
            3 => {
                for _ in 0..list.remove_equal(&item, End::Back, 2) {
                    model.remove(model.iter().rposition(|other| *other == item).unwrap());
                }
            }
            _ => {
                list.insert(part.start, &item);
                model.insert(part.start, item);
            }
        }
    };
    check(step, |list| list.iter().map(<[u8]>::to_vec).collect());
}

#[test]
fn a_set_matches_a_set() {
    let step = |rng: &mut Rng, set: &mut Editor<Set>, model: &mut BTreeSet<Vec<u8>>, spread| {
        let member = name(rng, spread);
        if rng.u32(..4) == 0 {
            assert_eq!(set.remove(&member), model.remove(&member));
        } else {
            assert_eq!(set.add(&member), model.insert(member));
        }
        let count = rng.usize(..8);
        let sample = set.members().sample(count, rng);
        let distinct: BTreeSet<_> = sample.iter().filter(|item| model.contains(item.0)).collect();
        assert_eq!(distinct.len(), count.min(model.len()));
    };
    check(step, |set| set.iter().map(<[u8]>::to_vec).collect());
}

#[test]
fn a_sorted_set_matches_a_sorted_vector() {
    type Model = Vec<(i32, Vec<u8>)>;
    let step = |rng: &mut Rng, set: &mut Editor<SortedSet>, model: &mut Model, spread| {
        let (member, score) = (name(rng, spread), rng.i32(-20..20));
        let rank = model.iter().position(|(_, other)| *other == member);
        assert_eq!(set.score(&member).map(|score| set.rank(&member, score)), rank);
        if rng.u32(..10) == 0 {
            let ranks = span(rng, model.len());
            set.remove_ranks(ranks.clone());
            return drop(model.drain(ranks));
        }
        if let Some(rank) = rank {
            model.remove(rank);
        }
        if rng.u32(..5) == 0 {
            assert_eq!(set.remove(&member), rank.is_some());
        } else {
            set.put(&member, score.into());
            let item = (score, member);
            model.insert(model.partition_point(|other| *other < item), item);
        }
    };
    check(step, |set| set.iter().map(|(member, score)| (score as i32, member.to_vec())).collect());
}

#[test]
fn a_hash_matches_a_map() {
    type Model = BTreeMap<Vec<u8>, (Vec<u8>, Option<u64>)>;
    let step = |rng: &mut Rng, hash: &mut Editor<Hash>, model: &mut Model, spread| {
        let (field, value, time) = (name(rng, spread), name(rng, spread), rng.u64(..50));
        match rng.u32(..12) {
            0 => assert_eq!(hash.remove(&field).is_some(), model.remove(&field).is_some()),
            1 => {
                let before = model.len();
                model.retain(|_, (_, expires_at)| expires_at.is_none_or(|at| at >= time / 2));
                assert_eq!(hash.remove_expired(time / 2, usize::MAX).len(), before - model.len());
            }
            2..6 => {
                hash.put(&field, &value);
                hash.set_expiry(&field, Some(time));
                model.insert(field, (value, Some(time)));
            }
            _ => {
                let is_new = hash.overwrite(&field, &value);
                assert_eq!(is_new, model.insert(field, (value, None)).is_none());
            }
        }
        assert_eq!(hash.first_expiry(), model.values().filter_map(|field| field.1).min());
    };
    check(step, |hash| {
        hash.iter().map(|(name, value, at)| (name.to_vec(), (value.to_vec(), at))).collect()
    });
}

#[test]
fn a_small_set_is_numeric_until_it_has_held_text() {
    let set: Set = ["10", "-3", "2", "a", "1"].map(str::as_bytes).into_iter().collect();
    assert!(set.iter().eq(["-3", "2", "10", "a", "1"].map(str::as_bytes)));
}

#[test]
fn a_small_change_to_a_large_value_is_a_small_effect() {
    let (mut list, mut journal) = (List::default(), Journal::recording());
    (0..10_000).for_each(|_| list.push_back(b"item"));
    Editor::new(&mut list, Recorder::continuing(&mut journal)).remove(1..9000);
    assert_eq!(journal.bytes.unwrap(), [2, 3, 1, 0xa7, 0x46]);
}
