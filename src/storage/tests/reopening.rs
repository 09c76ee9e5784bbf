//! What a start writes: the move to the current format, and what a failed sync left unwritten.

use fastrand::Rng;

use super::*;
use crate::base::host::Host;
use crate::base::time::Moment;
use crate::config::Config;
use crate::engine::Engine;
use crate::storage::format::version_and_salt;
use crate::storage::manifest::Manifest;

const MANIFEST: &str = "xrill.manifest";

fn version(disk: &MemoryDisk, name: &str) -> u32 {
    version_and_salt(&disk.files()[name][..FILE_HEADER_BYTES]).unwrap().0
}

fn power_cuts(disk: &MemoryDisk) -> impl Iterator<Item = MemoryDisk> {
    (0..8).map(|seed| disk.after_power_cut(&mut Rng::with_seed(seed)))
}

/// Starts on `disk`, adds a record and syncs it. No power cut may then lose anything.
#[track_caller]
fn assert_next_write_lasts(disk: &MemoryDisk, records: usize) {
    let mut writer = Writer::resume(disk).unwrap();
    assert_eq!(writer.keyspace.libraries().len(), records);
    writer.add(b"source");
    writer.sync();
    for disk in power_cuts(disk) {
        assert_eq!(version(&disk, MANIFEST), VERSION);
        assert_eq!(load(&disk).unwrap(), records + 1);
    }
}

/// Runs `work` with each kind of fault at each of its file operations, and shows `check` the disk
/// that each run leaves. `work` returns whether it succeeded.
fn with_each_fault<T>(
    prepare: impl Fn() -> (MemoryDisk, T),
    work: impl Fn(&MemoryDisk, T) -> bool,
    check: impl Fn(&MemoryDisk),
) {
    let (disk, state) = prepare();
    let before = disk.operations();
    assert!(work(&disk, state));
    for operation in 0..disk.operations() - before {
        for fault in [Fault::Error, Fault::Full, Fault::Death] {
            let (disk, state) = prepare();
            disk.plan(fault, operation);
            work(&disk, state);
            disk.heal();
            check(&disk);
        }
    }
}

#[test]
fn the_move_adds_a_log_and_leaves_the_old_files_as_they_are() {
    let disk = format_1_sample();
    let before = disk.files();
    assert!(check_disk(Arc::new(disk.clone()), true).unwrap().contains("from data format 1 to 2"));
    assert_eq!(disk.files(), before);

    assert_next_write_lasts(&disk, RECORDS);
    let mut after = disk.files();
    after.retain(|name, bytes| before.get(name) != Some(bytes));
    assert_eq!(after.keys().collect::<Vec<_>>(), ["xrill-00000004.log", MANIFEST]);
    assert!(after.keys().all(|name| version(&disk, name) == VERSION));
    assert!(!check_disk(Arc::new(disk.clone()), false).unwrap().contains("format"));
    assert_next_write_lasts(&disk, RECORDS + 1);
    assert_eq!(disk.files().len(), before.len() + 1);
}

#[test]
fn a_fault_anywhere_in_the_move_leaves_a_whole_folder_of_one_format_or_the_other() {
    let torn = || (edited(&format_1_sample().files(), LAST_LOG, |bytes| bytes.push(1)), ());
    let check = |disk: &MemoryDisk| {
        // A reader of format 1 must refuse the manifest, or else be able to read all that it lists.
        let listed = Manifest::read(disk).unwrap().unwrap();
        let newest = listed.files().map(|file| version(disk, &file.name())).max();
        assert_eq!(newest, Some(version(disk, MANIFEST)));
        check_disk(Arc::new(disk.clone()), false).unwrap();
        assert_next_write_lasts(disk, RECORDS);
    };
    with_each_fault(
        torn,
        |disk, ()| Writer::resume(disk).is_ok(),
        |disk| power_cuts(disk).chain([disk.clone()]).collect::<Vec<_>>().iter().for_each(check),
    );
}

#[test]
fn a_folder_of_both_formats_can_be_repaired() {
    let disk = format_1_sample();
    assert_next_write_lasts(&disk, RECORDS);
    let mut files = disk.files();
    let damaged = edited(&files, LAST_LOG, |bytes| bytes[FILE_HEADER_BYTES + 40] ^= 1);
    files.remove(MANIFEST);
    for (disk, kept) in [(damaged, RECORDS - 2), (MemoryDisk::holding(files), RECORDS + 1)] {
        assert!(check_disk(Arc::new(disk.clone()), false).is_err());
        check_disk(Arc::new(disk.clone()), true).unwrap();
        assert_next_write_lasts(&disk, kept);
    }
}

#[test]
fn a_start_on_a_full_disk_refuses_writes_and_makes_the_move_once_there_is_room() {
    let disk = format_1_sample();
    disk.plan(Fault::Full, 0);
    let mut config = Config::default();
    config.appendonly = true;
    let mut engine = Engine::new(config, Host::default(), Moment::default()).unwrap();
    let mut driver = Driver::open(Arc::new(disk.clone()), 0, &mut engine, |_| Ok(())).unwrap();
    assert_eq!(engine.freeze().libraries.len(), RECORDS);
    let mut is_writable_at = |now| {
        driver.turn(&mut engine, now);
        while let Some(job) = driver.jobs.pop() {
            driver.finish(&mut engine, job(), now);
        }
        engine.commit().failure.is_none()
    };
    assert!(!is_writable_at(1000));
    assert_eq!(version(&disk, MANIFEST), 1);
    disk.heal();
    assert!(is_writable_at(2000));
    assert_eq!((version(&disk, MANIFEST), engine.status().snapshots), (VERSION, 0));
}

fn after_a_failed_sync() -> MemoryDisk {
    let mut writer = Writer::new(7);
    writer.add(b"source");
    writer.sync();
    writer.add(b"source");
    writer.switch_log();
    writer.add(b"source");
    writer.disk.plan(Fault::Error, 0);
    writer.log.begin_sync().run().unwrap_err();
    writer.disk
}

#[test]
fn a_start_writes_again_what_a_failed_sync_left_in_the_cache() {
    assert_next_write_lasts(&after_a_failed_sync(), 3);
    with_each_fault(
        || (after_a_failed_sync(), ()),
        |disk, ()| Writer::resume(disk).is_ok(),
        |disk| assert_next_write_lasts(disk, 3),
    );
}

#[test]
fn records_that_leave_the_cache_after_the_load_are_not_built_on() {
    let disk = after_a_failed_sync();
    let mut recovered = recover(Arc::new(disk.clone()), &mut Keyspace::new(1)).unwrap().unwrap();
    disk.evict_clean_pages();
    let error = recovered.folder.reopen(&recovered.logs).err().unwrap();
    assert!(error.to_string().contains("changed after they were loaded"), "{error}");
    assert_next_write_lasts(&disk, 1);
}

#[test]
fn a_start_does_not_trust_what_a_failed_snapshot_left_in_the_cache() {
    for starts_over in [false, true] {
        let prepare = || {
            let writer = Writer::resume(&MemoryDisk::holding(sample(7))).unwrap();
            (writer.disk.clone(), writer)
        };
        let snapshot = |_: &MemoryDisk, Writer { mut folder, mut log, keyspace, .. }| {
            let (state, position) = (keyspace.freeze(), log.position());
            if starts_over {
                return folder.start_over(state, position).is_ok();
            }
            let Ok(new_log) = folder.add_log() else { return false };
            log.switch_to(new_log);
            let _ = log.append(position.sequence + 1, &[]);
            folder.compact(state, position, &AtomicBool::new(false)).is_ok()
        };
        with_each_fault(prepare, snapshot, |disk| assert_next_write_lasts(disk, RECORDS));
    }
}

#[test]
fn a_new_folder_outlasts_a_power_cut() {
    assert_next_write_lasts(&Writer::new(7).disk, 0);
}

#[test]
fn an_unfinished_snapshot_is_removed_even_on_a_full_disk() {
    let mut files = sample(7);
    files.insert(FileId::snapshot(3).name(), vec![1; 100]);
    let disk = MemoryDisk::holding(files);
    disk.plan(Fault::Full, 0);
    assert!(load(&disk).unwrap_err().lack_of_space().is_some());
    assert_eq!(disk.files(), sample(7));
}

#[test]
fn a_start_spends_the_reserve_on_the_manifest_that_lets_old_files_go() {
    use crate::storage::reserve;
    let mut files = sample(7);
    files.insert(FileId::log(1).name(), vec![1; 100]);
    let disk = MemoryDisk::holding(files);
    reserve::make(&disk, reserve::LEAST_BYTES);
    let reserve = disk.files()[reserve::NAME].clone();
    assert_eq!(reserve.len(), 64 * 1024);

    // This disk stays full whatever is removed, and an older manifest may still need the old log.
    disk.plan(Fault::Full, 0);
    assert!(load(&disk).unwrap_err().lack_of_space().is_some());
    reserve::make(&disk, reserve::LEAST_BYTES);
    assert!(!disk.files().contains_key(reserve::NAME));
    assert!(disk.files().contains_key(&FileId::log(1).name()));

    disk.heal();
    assert_eq!(load(&disk).unwrap(), RECORDS);
    assert!(!disk.files().contains_key(&FileId::log(1).name()));
    assert_eq!(disk.files()[reserve::NAME], reserve);
}
