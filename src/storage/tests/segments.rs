//! Segments under damage, and when they may go.

use super::*;
use crate::keyspace::Urgency;
use crate::stream::{BlockLimits, Cursor, Stream, StreamId};

const ENTRIES: u64 = 40;

impl Writer {
    fn write_record(&mut self) {
        self.keyspace.seal();
        self.keyspace.take_record(|sequence, bytes| self.log.append(sequence, bytes).unwrap());
    }

    fn add_entries(&mut self, key: &[u8], ids: std::ops::RangeInclusive<u64>) {
        for id in ids {
            let (value, limits) = (id.pow(9).to_string(), BlockLimits { entries: 2, bytes: 0 });
            let mut stream = self.keyspace.edit_or_create::<Stream>(key).unwrap();
            stream.append(StreamId::new(id, 0), &[b"f", value.as_bytes()], limits);
        }
        self.write_record();
        while self.keyspace.pack_here(Urgency::Everything) {}
    }

    fn spill(&self) {
        while self.folder.segments.spill(self.keyspace.frames()).unwrap() {}
    }

    fn snapshot(&mut self) {
        self.switch_log();
        let (state, position) = (self.keyspace.freeze(), self.log.position());
        self.folder.compact(state, position, &AtomicBool::new(false)).unwrap();
    }

    fn delete(&mut self, key: &[u8]) {
        self.keyspace.delete(key);
        self.keyspace.garbage.clear();
        self.write_record();
    }

    /// Seals every segment, and moves what is left in it.
    fn compact_all(&self) {
        for number in 1..=self.folder.segments.last_number() {
            self.folder.segments.compact(number).unwrap();
        }
    }
}

fn segment_names(files: &Files) -> Vec<&String> {
    files.keys().filter(|name| name.starts_with("xrill") && name.ends_with(".segment")).collect()
}

/// Two streams in several segments, which a snapshot names.
fn two_streams() -> Writer {
    let mut writer = Writer::new(7);
    for first in (1..=ENTRIES).step_by(10) {
        writer.add_entries(b"a", first..=first + 9);
        writer.add_entries(b"b", first..=first + 9);
        writer.spill();
    }
    writer.snapshot();
    writer
}

/// The IDs that can be read, each by itself.
fn readable(keyspace: &Keyspace, key: &[u8]) -> Vec<u64> {
    let entries = keyspace.get::<Stream>(key).unwrap().unwrap().entries();
    let can_read = |&number: &u64| {
        let id = StreamId::new(number, 0);
        let mut cursor = entries.read_range(id, id);
        cursor.next().is_ok_and(|entry| {
            entry.is_some_and(|entry| {
                entry.field(b"f") == Some(number.pow(9).to_string().as_bytes())
            })
        })
    };
    (1..=ENTRIES).filter(can_read).collect()
}

/// Returns how many entries the damage has cost.
fn assert_repair_keeps_what_is_readable(disk: &MemoryDisk, name: &str) -> u64 {
    let state = |disk| {
        let keyspace = Writer::resume(disk).unwrap().keyspace;
        [b"a", b"b"].map(|key| readable(&keyspace, key))
    };
    let before = state(disk);
    let lost = 2 * ENTRIES - before.iter().map(|ids| ids.len() as u64).sum::<u64>();
    let checked = check_disk(Arc::new(disk.clone()), false);
    assert_eq!(checked.is_err_and(|error| error.to_string().contains(name)), lost > 0);
    let report = check_disk(Arc::new(disk.clone()), true).unwrap();
    assert_eq!(state(disk), before, "{report}");
    for (key, ids) in ["a", "b"].iter().zip(&before) {
        let gone: Vec<_> = (1..=ENTRIES).filter(|id| !ids.contains(id)).collect();
        let runs = gone.chunk_by(|one, next| one + 1 == *next);
        let runs: Vec<_> =
            runs.map(|run| format!("{}-0 to {}-0", run[0], run[run.len() - 1])).collect();
        let line =
            format!("{} entries of stream '{key}' in database 0: {}.", gone.len(), runs.join(", "));
        assert_eq!(report.contains(&line), !gone.is_empty(), "{line} {report}");
    }
    check_disk(Arc::new(disk.clone()), false).unwrap();
    lost
}

#[test]
fn a_flipped_bit_in_a_segment_costs_at_most_its_frame() {
    let files = two_streams().disk.files();
    let mut costly_flips = 0;
    for name in segment_names(&files) {
        for at in 0..files[name].len() {
            let disk = edited(&files, name, |bytes| bytes[at] ^= 1 << (at % 8));
            let lost = assert_repair_keeps_what_is_readable(&disk, name);
            assert!(lost <= if at < FILE_HEADER_BYTES { 0 } else { ENTRIES - 2 }, "{at} of {name}");
            costly_flips += usize::from(lost > 0);
        }
    }
    let named = Writer::resume(&MemoryDisk::holding(files)).unwrap().keyspace.frames().stats();
    assert_eq!(costly_flips as u64, named.disk_bytes);
}

#[test]
fn a_missing_cut_or_foreign_segment_costs_only_its_frames() {
    let files = two_streams().disk.files();
    let names = segment_names(&files);
    assert!(names.len() > 1);
    for name in names {
        let mut fewer = files.clone();
        fewer.remove(name);
        let id = FileId::of_data_file(name).unwrap();
        for disk in [
            MemoryDisk::holding(fewer),
            edited(&files, name, |bytes| bytes.truncate(FILE_HEADER_BYTES + 1)),
            edited(&files, name, |bytes| bytes[..FILE_HEADER_BYTES].copy_from_slice(&id.header(8))),
        ] {
            assert!(
                (1..2 * ENTRIES - 4).contains(&assert_repair_keeps_what_is_readable(&disk, name))
            );
        }
    }
}

#[test]
fn a_new_segment_never_takes_the_number_of_a_missing_one() {
    let mut files = two_streams().disk.files();
    let last = segment_names(&files).pop().unwrap().clone();
    files.remove(&last);
    let folder = Folder::open(Arc::new(MemoryDisk::holding(files))).unwrap().unwrap();
    assert_eq!(FileId::segment(folder.segments.last_number()).name(), last);
}

#[test]
fn a_failure_that_is_not_damage_stops_a_repair_from_dropping_frames() {
    let mut files = two_streams().disk.files();
    files.remove("xrill.manifest");
    let healthy = MemoryDisk::holding(files.clone());
    check_disk(Arc::new(healthy.clone()), true).unwrap();
    for operation in 0..healthy.operations() {
        let disk = MemoryDisk::holding(files.clone());
        disk.plan(Fault::Error, operation);
        let _ = check_disk(Arc::new(disk.clone()), true);
        disk.heal();
        check_disk(Arc::new(disk.clone()), true).unwrap();
        let keyspace = Writer::resume(&disk).unwrap().keyspace;
        assert_eq!(readable(&keyspace, b"a").len() as u64, ENTRIES, "operation {operation}");
    }
}

#[test]
fn a_segment_stays_while_the_manifest_or_a_view_needs_it() {
    let mut writer = two_streams();
    let (named, view) = (writer.disk.files(), writer.keyspace.freeze());
    let named = segment_names(&named);
    writer.compact_all();
    writer.folder.segments.remove_unused();
    assert!(named.iter().all(|name| writer.disk.files().contains_key(*name)));

    writer.delete(b"a");
    writer.delete(b"b");
    writer.snapshot();
    assert!(named.iter().all(|name| !writer.disk.files().contains_key(*name)));
    assert_eq!(readable(&view.thaw(), b"a").len() as u64, ENTRIES);

    drop(view);
    writer.compact_all();
    writer.snapshot();
    assert_eq!((segment_names(&writer.disk.files()).len(), writer.folder.segments.bytes()), (0, 0));
}

#[test]
fn a_segment_that_dies_while_a_snapshot_is_written_is_kept_for_it() {
    let mut writer = Writer::new(7);
    writer.add_entries(b"a", 1..=ENTRIES);
    writer.spill();
    let files = writer.disk.files();
    let is_all_there =
        || segment_names(&files).iter().all(|name| writer.disk.files().contains_key(*name));
    let hold = writer.folder.segments.hold();
    writer.compact_all();
    writer.folder.segments.remove_unused();
    assert!(is_all_there());
    hold.pin_new();
    hold.unpin_old();
    writer.folder.segments.remove_unused();
    assert!(is_all_there());
}

#[test]
fn a_segment_that_no_snapshot_names_goes_without_one() {
    let mut writer = Writer::new(7);
    writer.add_entries(b"a", 1..=ENTRIES);
    writer.spill();
    writer.delete(b"a");
    writer.compact_all();
    writer.folder.segments.remove_unused();
    assert_eq!(segment_names(&writer.disk.files()).len(), 0);
}

#[test]
fn after_a_failure_frames_stay_in_memory_and_then_go_to_a_new_segment() {
    for operation in 0.. {
        let mut writer = Writer::new(7);
        writer.add_entries(b"a", 1..=4);
        writer.spill();
        writer.add_entries(b"b", 1..=4);
        let (before, store) = (writer.disk.files(), Arc::clone(writer.keyspace.frames()));
        writer.disk.plan(Fault::Error, operation);
        if writer.folder.segments.spill(&store).is_ok() {
            return assert!(operation >= 2, "a write and a sync were to fail");
        }
        assert!(store.memory_bytes() > 0);
        writer.spill();
        let (after, first) = (writer.disk.files(), FileId::segment(1).name());
        assert_eq!((store.memory_bytes(), segment_names(&after).len()), (0, 2));
        assert_eq!(after[&first], before[&first]);
    }
}
