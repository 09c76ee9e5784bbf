mod reopening;
mod segments;

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::format::{FILE_HEADER_BYTES, FileId, RECORD_HEADER_BYTES, VERSION, checksum};
use super::memory::{Fault, Files, MemoryDisk};
use super::recovery::Recovered;
use super::*;
use crate::keyspace::{Expiry, Keyspace};
use crate::types::Set;

const LAST_LOG: &str = "xrill-00000003.log";
const RECORDS: usize = 6;

/// Each record adds one library, so their count says how far a recovery came.
struct Writer {
    disk: MemoryDisk,
    folder: Folder,
    log: Log,
    keyspace: Keyspace,
}

impl Writer {
    fn new(salt: u32) -> Self {
        let (disk, mut keyspace) = (MemoryDisk::default(), Keyspace::new(1));
        let mut folder = Folder::unopened(Arc::new(disk.clone()), salt);
        let position = LogPosition { sequence: 0, epoch: 1 };
        let log = Log::new(folder.start_over(keyspace.freeze(), position).unwrap().0, position);
        keyspace.start_recording(0);
        Self { disk, folder, log, keyspace }
    }

    /// Loads a folder and opens its log, as a start does.
    fn resume(disk: &MemoryDisk) -> Result<Self, StorageError> {
        let mut keyspace = Keyspace::new(1);
        let recovered = recover(Arc::new(disk.clone()), &mut keyspace)?;
        let Recovered { mut folder, logs, .. } = recovered.expect("the folder holds data");
        let log = folder.reopen(&logs)?;
        keyspace.start_recording(logs.position.sequence);
        Ok(Self { disk: disk.clone(), folder, log, keyspace })
    }

    fn add(&mut self, source: &[u8]) {
        let name = self.keyspace.libraries().len().to_string();
        self.keyspace.set_library(name.as_bytes(), Some(source));
        self.keyspace.seal();
        self.keyspace.take_record(|sequence, bytes| self.log.append(sequence, bytes).unwrap());
    }

    fn sync(&mut self) {
        let through = self.log.begin_sync().run().unwrap();
        self.log.mark_synced(through);
        self.log.write_sync_marker().unwrap();
    }

    fn switch_log(&mut self) {
        self.log.switch_to(self.folder.add_log().unwrap());
    }
}

/// A snapshot and two logs, with two records in each, all synced.
fn sample(salt: u32) -> Files {
    let mut writer = Writer::new(salt);
    for record in 1..=RECORDS {
        writer.add(b"source");
        if record == 2 || record == 4 {
            writer.switch_log();
        }
        if record == 2 {
            let (state, position) = (writer.keyspace.freeze(), writer.log.position());
            writer.folder.compact(state, position, &AtomicBool::new(false)).unwrap();
        }
    }
    writer.sync();
    writer.disk.files()
}

fn format_1_sample() -> MemoryDisk {
    let disk = MemoryDisk::holding(sample(7));
    disk.set_version(1);
    disk
}

fn load(disk: &MemoryDisk) -> Result<usize, StorageError> {
    let keyspace = Writer::resume(disk)?.keyspace;
    let libraries = keyspace.libraries();
    assert!((0..libraries.len()).all(|name| libraries.contains_key(name.to_string().as_bytes())));
    Ok(libraries.len())
}

fn edited(files: &Files, name: &str, edit: impl FnOnce(&mut Vec<u8>)) -> MemoryDisk {
    let mut files = files.clone();
    edit(files.get_mut(name).unwrap());
    MemoryDisk::holding(files)
}

#[test]
fn a_flipped_bit_anywhere_is_refused_or_harmless_and_can_be_repaired() {
    flip_each_byte(&sample(7));
    flip_each_byte(&format_1_sample().files());
}

fn flip_each_byte(files: &Files) {
    for (name, bytes) in files {
        for at in 0..bytes.len() {
            let disk = edited(files, name, |bytes| bytes[at] ^= 1 << (at % 8));
            let damaged = disk.files();
            if name == LAST_LOG && at >= bytes.len() - RECORD_HEADER_BYTES {
                // The last record is only a sync marker.
                assert_eq!(load(&disk).unwrap(), RECORDS);
                continue;
            }
            let Err(StorageError::Damaged { path, offset, .. }) = load(&disk) else {
                panic!("byte {at} of {name} was not reported");
            };
            assert!(
                path.ends_with(name) && (at.saturating_sub(64)..=at).contains(&(offset as usize))
            );
            assert!(check_disk(Arc::new(disk.clone()), false).is_err());
            assert_eq!(disk.files(), damaged);

            let report = check_disk(Arc::new(disk.clone()), true).unwrap();
            let is_recoverable = at < FILE_HEADER_BYTES || name == "xrill.manifest";
            assert_eq!(load(&disk).unwrap() == RECORDS, is_recoverable, "{report}");
            assert_eq!(report.contains("Dropped nothing"), is_recoverable, "{report}");
            let kept = disk.files();
            assert!(
                damaged
                    .iter()
                    .all(|(name, bytes)| kept[&format!("before-repair-1.{name}")] == *bytes)
            );
        }
    }
}

#[test]
fn a_log_cut_anywhere_or_padded_with_zeros_keeps_its_whole_records() {
    let files = sample(7);
    let size = files[LAST_LOG].len();
    let record_bytes = (size - FILE_HEADER_BYTES - RECORD_HEADER_BYTES) / 2;
    for length in FILE_HEADER_BYTES..=size {
        for zeros in [0, 100] {
            let disk = edited(&files, LAST_LOG, |bytes| {
                bytes.truncate(length);
                bytes.resize(length + zeros, 0);
            });
            let whole = ((length - FILE_HEADER_BYTES) / record_bytes).min(2);
            assert_eq!(load(&disk).unwrap(), RECORDS - 2 + whole);
            assert!(!check_disk(Arc::new(disk), false).unwrap().contains("torn"));
        }
    }
}

#[test]
fn a_file_before_the_last_that_is_cut_anywhere_is_refused() {
    let files = sample(7);
    for (name, bytes) in files.iter().filter(|(name, _)| *name != LAST_LOG) {
        for length in 0..bytes.len() {
            let outcome = load(&edited(&files, name, |bytes| bytes.truncate(length)));
            assert!(matches!(outcome, Err(StorageError::Damaged { .. })), "{name} at {length}");
        }
    }
}

#[test]
fn a_missing_foreign_or_newer_file_is_refused() {
    let (files, foreign) = (sample(7), sample(8));
    for name in files.keys() {
        let mut fewer = files.clone();
        fewer.remove(name);
        let disk = MemoryDisk::holding(fewer);
        assert!(matches!(load(&disk), Err(StorageError::Missing(path)) if path.ends_with(name)));
        check_disk(Arc::new(disk.clone()), true).unwrap();
        assert_eq!(load(&disk).unwrap() == RECORDS, name == "xrill.manifest");

        let disk = edited(&files, name, |bytes| bytes.clone_from(&foreign[name]));
        assert!(load(&disk).unwrap_err().to_string().contains("from another folder"));

        let disk = edited(&files, name, |bytes| {
            bytes[8] = VERSION as u8 + 1;
            let checksum = checksum(&bytes[..24]);
            bytes[24..28].copy_from_slice(&checksum.to_le_bytes());
        });
        assert!(
            matches!(load(&disk), Err(StorageError::Newer { version, .. }) if version == VERSION + 1)
        );
        assert!(matches!(check_disk(Arc::new(disk), true), Err(StorageError::Newer { .. })));
    }
}

#[test]
fn a_repair_uses_a_whole_snapshot_that_the_manifest_does_not_name() {
    const MANIFEST: &str = "xrill.manifest";
    let mut writer = Writer::new(7);
    writer.add(b"source");
    let early = writer.disk.files();
    writer.switch_log();
    let (state, position) = (writer.keyspace.freeze(), writer.log.position());
    writer.add(b"source");
    let midway = writer.disk.files();
    writer.folder.compact(state, position, &AtomicBool::new(false)).unwrap();
    let (late, foreign) = (writer.disk.files(), sample(8));

    for (files, manifest_of, records, snapshot, dropped) in [
        (&early, &late, 1, 1, "all that xrill-00000002.log held"),
        (&midway, &late, 2, 1, "nothing"),
        (&late, &early, 2, 2, "nothing"),
        (&late, &foreign, 2, 2, "nothing"),
    ] {
        let disk = edited(files, MANIFEST, |bytes| bytes.clone_from(&manifest_of[MANIFEST]));
        assert!(load(&disk).is_err());
        let report = check_disk(Arc::new(disk.clone()), true).unwrap();
        assert_eq!(load(&disk).unwrap(), records, "{report}");
        assert!(
            report.contains(&format!("from {}", FileId::snapshot(snapshot).name())),
            "{report}"
        );
        assert!(report.contains(&format!("Dropped {dropped}.")), "{report}");
    }
}

#[test]
fn a_repair_of_a_snapshot_leaves_no_empty_collection() {
    let Writer { disk, mut folder, log, mut keyspace } = Writer::new(7);
    // Each fills a record, which ends after the next key's creation.
    for key in [b"a", b"b"] {
        let mut set = Set::default();
        set.insert(&[1; 300_000]);
        keyspace.put(key, set, Expiry::Never);
    }
    folder.start_over(keyspace.freeze(), log.position()).unwrap();
    let disk = edited(&disk.files(), &FileId::snapshot(2).name(), |bytes| bytes[400_000] ^= 1);
    assert!(check_disk(Arc::new(disk.clone()), true).unwrap().contains("Kept 1 key,"));

    let mut repaired = Keyspace::new(1);
    recover(Arc::new(disk), &mut repaired).unwrap();
    let keys = repaired.database().keys().iter();
    assert_eq!(keys.map(|(_, slot)| slot.value.is_vacant()).collect::<Vec<_>>(), [false]);
}

#[test]
fn a_value_that_holds_another_folders_log_does_not_turn_a_torn_tail_into_damage() {
    let mut writer = Writer::new(7);
    writer.add(&[&sample(8)[LAST_LOG], &b"end"[..]].concat());
    let disk = edited(&writer.disk.files(), &FileId::log(1).name(), |bytes| {
        bytes.truncate(bytes.len() - 1)
    });
    assert_eq!(load(&disk).unwrap(), 0);
}

#[test]
fn a_full_disk_can_still_be_loaded() {
    let disk = edited(&sample(7), LAST_LOG, |bytes| bytes.push(1));
    disk.plan(Fault::Full, 0);
    let mut keyspace = Keyspace::new(1);
    recover(Arc::new(disk), &mut keyspace).unwrap();
    assert_eq!(keyspace.libraries().len(), RECORDS);
}

#[test]
fn records_larger_than_the_read_buffer_come_back() {
    let mut writer = Writer::new(7);
    [10, 300_000, 200_000, 200_000, 10].iter().for_each(|&size| writer.add(&vec![1; size]));
    let mut keyspace = Keyspace::new(1);
    recover(Arc::new(writer.disk), &mut keyspace).unwrap();
    assert!(keyspace.libraries() == writer.keyspace.libraries());
}

#[test]
fn the_checksum_is_crc32c() {
    assert_eq!(checksum(b"123456789"), 0xE306_9283);
}

/// Where to cut, how much, and what to put there.
type Splice = (Index, usize, Vec<u8>);

fn splices() -> impl Strategy<Value = Vec<Splice>> {
    let byte = prop_oneof![0..16_u8, any::<u8>(), Just(0xff)];
    vec((any::<Index>(), prop_oneof![0..3_usize, 0..60_usize], vec(byte, 0..12)), 1..4)
}

fn mutate(bytes: &mut Vec<u8>, splices: Vec<Splice>) {
    for (at, removed, inserted) in splices {
        let at = at.index(bytes.len() + 1);
        bytes.splice(at..bytes.len().min(at + removed), inserted);
    }
}

proptest! {
    #[test]
    fn a_mutated_file_is_refused_or_gives_a_prefix(file: Index, splices in splices()) {
        let files = sample(7);
        let name = files.keys().nth(file.index(files.len())).unwrap();
        let disk = edited(&files, name, |bytes| mutate(bytes, splices));
        match load(&disk) {
            Ok(records) => prop_assert!(records == RECORDS || (name == LAST_LOG && records >= RECORDS - 2)),
            Err(error) => prop_assert!(error.data_loss().is_some(), "{error}"),
        }
        check_disk(Arc::new(disk.clone()), true).unwrap();
        load(&disk).unwrap();
    }

    #[test]
    fn mutated_records_never_panic(splices in splices()) {
        let mut records = sample(0)["xrill-00000002.snapshot"][FILE_HEADER_BYTES..].to_vec();
        mutate(&mut records, splices);
        read_untrusted(&records);
    }
}
