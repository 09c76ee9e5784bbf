//! The entries against a sorted map, and a stream against its own effects.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::base::effect::testing::{rebuild_bytes, replay_all};
use crate::base::effect::{CHANGE_TAG, Editor, Journal, Recorder};

type Model = BTreeMap<StreamId, Vec<Vec<u8>>>;

fn owned(entry: Entry) -> (StreamId, Vec<Vec<u8>>) {
    (entry.id, entry.fields().flat_map(|(name, value)| [name.to_vec(), value.to_vec()]).collect())
}

/// Steps on both sides of each limit in the encoding of an ID.
fn id_after(last: StreamId, rng: &mut Rng) -> StreamId {
    match rng.choice([0, 0, 0, 1, 62, 63, 1 << 40]).unwrap() {
        0 if last.seq < 1 << 63 => StreamId::new(last.ms, last.seq + rng.u64(1..=2)),
        ms => StreamId::new(last.ms + ms.max(1), rng.choice([0, 0, 5, u64::MAX]).unwrap()),
    }
}

/// Most entries have the same names.
fn fields(rng: &mut Rng) -> Vec<Vec<u8>> {
    let names: &[&str] =
        rng.choice([&["a", "b"][..], &["a", "b"], &["a"], &["", "a", "a"]]).unwrap();
    let mut value = || vec![rng.u8(..); rng.choice([0, 1, 3, 127, 128]).unwrap()];
    names.iter().flat_map(|name| [name.as_bytes().to_vec(), value()]).collect()
}

/// An entry's ID, or one beside it.
fn some_id(model: &Model, rng: &mut Rng) -> StreamId {
    let id = rng.choice(model.keys()).copied().unwrap_or_default();
    rng.choice([Some(id), Some(id), id.previous(), id.next()]).flatten().unwrap_or(id)
}

fn trim(stream: &mut Editor<Stream>, model: &mut Model, rng: &mut Rng) {
    let (threshold, excess) = if rng.bool() {
        let excess = rng.usize(..8).min(model.len());
        (Threshold::MaxLen((model.len() - excess) as u64), excess)
    } else {
        let min = some_id(model, rng).min(some_id(model, rng));
        (Threshold::MinId(min), model.range(..min).count())
    };
    let approximate = rng.bool();
    let references = References::Keep;
    let removed = stream.trim(&Trim { threshold, approximate, limit: u64::MAX, references });
    assert!(removed == excess as u64 || (approximate && removed < excess as u64));
    (0..removed).for_each(|_| drop(model.pop_first()));
}

fn change(stream: &mut Editor<Stream>, model: &mut Model, limits: BlockLimits, rng: &mut Rng) {
    match rng.u32(..100) {
        ..75 => {
            let (id, fields) = (id_after(stream.entries().last_id(), rng), fields(rng));
            stream.append(id, &fields.iter().map(Vec::as_slice).collect::<Vec<_>>(), limits);
            model.insert(id, fields);
        }
        75..93 => {
            let newest = model.keys().next_back().copied().filter(|_| rng.u32(..3) == 0);
            let id = newest.unwrap_or_else(|| some_id(model, rng));
            let was_deleted = stream.delete(id, References::Keep) == Deletion::Deleted;
            assert_eq!(was_deleted, model.remove(&id).is_some());
        }
        93..97 => trim(stream, model, rng),
        // As `XSETID` may, so that the IDs of deleted entries come again.
        _ => {
            let last_id = model.keys().next_back().copied().unwrap_or_default();
            let entries_added = stream.entries().counters().entries_added;
            stream.set_counters(Counters { last_id, max_deleted_id: StreamId::MIN, entries_added });
        }
    }
}

fn check(entries: &Entries, model: &Model, rng: &mut Rng) {
    let pair = |(id, fields): (&StreamId, &Vec<Vec<u8>>)| (*id, fields.clone());
    assert_eq!(entries.len(), model.len() as u64);
    assert_eq!(
        entries.payload_bytes(),
        model.values().flatten().map(Vec::len).sum::<usize>() as u64
    );
    assert_eq!(entries.first().map(owned), model.first_key_value().map(pair));
    assert_eq!(entries.last().map(owned), model.last_key_value().map(pair));
    let at = some_id(model, rng);
    assert!(entries.forward_from(at).map(owned).eq(model.range(at..).map(pair)));
    assert!(entries.backward_from(at).map(owned).eq(model.range(..=at).rev().map(pair)));
    let later = model.keys().copied().filter(|&id| id > at);
    assert_eq!(entries.count_after(at), later.clone().count() as u64);
    assert!(entries.forward_after(at).map(|entry| entry.id).eq(later));
    let mut finder = entries.finder();
    for id in (0..6).map(|_| some_id(model, rng)) {
        assert_eq!(finder.find(id).map(owned), model.get_key_value(&id).map(pair));
    }
}

#[test]
fn the_entries_their_effects_and_their_snapshots_follow_a_sorted_map() {
    for (seed, (entries, bytes)) in (0..).zip([(1, 0), (3, 0), (100, 4096), (0, 300), (0, 0)]) {
        let (rng, limits) = (&mut Rng::with_seed(seed), BlockLimits { entries, bytes });
        let (mut stream, mut replica, mut model) = Default::default();
        for step in 0..600 {
            let frozen = (step % 16 == 0).then(|| (Stream::clone(&stream), Model::clone(&model)));
            let mut journal = Journal::recording();
            let editor = &mut Editor::new(&mut stream, Recorder::continuing(&mut journal));
            change(editor, &mut model, limits, rng);
            check(stream.entries(), &model, rng);
            replay_all(&mut replica, &journal.bytes.unwrap()).unwrap();
            if let Some((frozen, earlier)) = frozen {
                check(frozen.entries(), &earlier, rng);
                let snapshot = rebuild_bytes(&stream);
                assert_eq!(rebuild_bytes(&replica), snapshot, "seed {seed}");
                replica = Stream::default();
                replay_all(&mut replica, &snapshot).unwrap();
                check(replica.entries(), &model, rng);
            }
        }
    }
}

#[test]
fn the_example_in_the_format_page_is_what_is_written() {
    let (mut stream, mut journal) = (Stream::default(), Journal::recording());
    let mut editor = Editor::new(&mut stream, Recorder::continuing(&mut journal));
    let limits = BlockLimits { entries: 0, bytes: 0 };
    editor.append(StreamId::new(5, 0), &[b"f", b"v"], limits);
    editor.append(StreamId::new(5, 1), &[b"f", b"w"], limits);
    let (_, example) = include_str!("../../docs/format-streams.md").split_once("```text").unwrap();
    let mut expected = Vec::new();
    for line in example.lines() {
        expected.extend(line.starts_with('0').then_some(CHANGE_TAG));
        expected
            .extend(line.split_whitespace().map_while(|word| u8::from_str_radix(word, 16).ok()));
    }
    assert_eq!(journal.bytes.unwrap(), expected);
}
