//! The entries against a sorted map, and a stream against its own effects.

use std::collections::BTreeMap;
use std::sync::Arc;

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
    let removed =
        stream.trim(&Trim { threshold, approximate, limit: u64::MAX, references }).unwrap();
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
            let was_deleted = stream.delete(id, References::Keep) == Ok(Deletion::Deleted);
            assert_eq!(was_deleted, model.remove(&id).is_some());
        }
        93..97 => trim(stream, model, rng),
        // As `XSETID` may, so that the IDs of deleted entries come again.
        _ => {
            let last_id = model.keys().next_back().copied().unwrap_or_default();
            let entries_added = stream.entries().counters().entries_added;
            stream
                .set_counters(Counters { last_id, max_deleted_id: StreamId::MIN, entries_added })
                .unwrap();
        }
    }
}

fn all(mut cursor: impl Cursor) -> Vec<(StreamId, Vec<Vec<u8>>)> {
    let mut entries = Vec::new();
    cursor.visit(usize::MAX, |entry| entries.push(owned(entry))).unwrap();
    entries
}

fn check(entries: &Entries, model: &Model, rng: &mut Rng) {
    let pair = |(id, fields): (&StreamId, &Vec<Vec<u8>>)| (*id, fields.clone());
    assert_eq!(entries.len(), model.len() as u64);
    assert_eq!(
        entries.payload_bytes(),
        model.values().flatten().map(Vec::len).sum::<usize>() as u64
    );
    assert_eq!(entries.first_id(), model.keys().next().copied().unwrap_or_default());
    assert_eq!(entries.last_live_id(), Ok(model.keys().next_back().copied()));
    let (at, other) = (some_id(model, rng), some_id(model, rng));
    for (start, end) in [(at, StreamId::MAX), (StreamId::MIN, at), (at, other)] {
        let within = model.iter().filter(|(id, _)| (start..=end).contains(id)).map(pair);
        assert!(all(entries.read_range(start, end)).into_iter().eq(within.clone()));
        assert!(all(entries.read_range_backward(start, end)).into_iter().eq(within.rev()));
    }
    let later = model.keys().copied().filter(|&id| id > at);
    assert_eq!(entries.unread_after(at, &Default::default()).count, later.clone().count() as u64);
    assert_eq!(entries.id_after(at), Ok(later.clone().next()));
    assert!(all(entries.read_after(at)).into_iter().map(|(id, _)| id).eq(later));
    let mut lookup = entries.lookup();
    for id in (0..6).map(|_| some_id(model, rng)) {
        assert_eq!(lookup.get(id).unwrap().map(owned), model.get_key_value(&id).map(pair));
    }
}

/// Packs at random, and installs each frame some steps later, when its blocks may have changed.
#[derive(Default)]
struct Packer {
    store: Arc<FrameStore>,
    results: Vec<PackResult>,
}

impl Packer {
    fn step(&mut self, stream: &mut Stream, rng: &mut Rng) {
        if rng.u32(..3) != 0 {
            return;
        }
        if self.results.is_empty() {
            let (range, mut plans) =
                (PackRange { from: StreamId::MIN, until: StreamId::MAX }, Vec::new());
            stream.plan_packing(range, |plan| {
                plans.push(plan);
                rng.u32(..4) != 0
            });
            let compress =
                |plan: PackPlan| plan.compress(&mut FrameEncoder::new(), &self.store).unwrap();
            self.results = plans.into_iter().map(compress).collect();
        } else {
            self.results.drain(..).for_each(|result| stream.install_frame(&result));
        }
    }

    fn replay(&self, stream: &mut Stream, bytes: &[u8]) {
        let mut input = Decoder::new(bytes);
        while input.byte().is_ok() {
            stream.replay_with(&mut input, &self.store).unwrap();
        }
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

#[test]
fn packing_changes_no_entry_whenever_each_copy_does_it() {
    let mut packed_bytes = 0;
    for (seed, (entries, bytes)) in
        (0..).zip([(1, 0), (2, 0), (3, 0), (7, 0), (0, 300), (100, 4096)])
    {
        let (rng, limits) = (&mut Rng::with_seed(seed), BlockLimits { entries, bytes });
        let (mut stream, mut replica, mut plain, mut model) = Default::default();
        let (mut packer, mut replica_packer) = (Packer::default(), Packer::default());
        for step in 0..700 {
            let mut journal = Journal::recording();
            change(
                &mut Editor::new(&mut stream, Recorder::continuing(&mut journal)),
                &mut model,
                limits,
                rng,
            );
            let effects = journal.bytes.unwrap();
            replay_all::<Stream>(&mut plain, &effects).unwrap();
            replica_packer.replay(&mut replica, &effects);
            packer.step(&mut stream, rng);
            replica_packer.step(&mut replica, rng);
            if step % 50 == 0 {
                replica = Stream::default();
                replica_packer.replay(&mut replica, &rebuild_bytes(&stream));
            }
            for copy in [&stream, &replica] {
                check(copy.entries(), &model, rng);
                assert_eq!(copy.digest(), plain.digest(), "seed {seed}, step {step}");
                assert_eq!(copy.entries().block_count(), plain.entries().block_count());
            }
            packed_bytes += stream.entries().packed_size().expanded_bytes;
        }
        drop((stream, std::mem::take(&mut packer.results)));
        let stats = packer.store.stats();
        assert_eq!((stats.memory_bytes, stats.expanded_bytes, stats.cache_bytes), (0, 0, 0));
    }
    assert!(packed_bytes > 1_000_000, "little was packed: {packed_bytes}");
}
