mod faults;
mod suite;

use std::collections::VecDeque;
use std::pin::pin;

use futures_util::{FutureExt, StreamExt};
use openraft::EntryPayload;
use openraft::type_config::TypeConfigExt;
use openraft::type_config::alias::CommittedLeaderIdOf;
use tokio::sync::oneshot;

use super::*;
use crate::base::time::{Moment, MonotonicMs};
use crate::replication::applied::{MemberNote, Sequencer};
use crate::replication::types::{Proposal, RecordPart};
use crate::storage::member_tools::{Role, role};
use crate::storage::memory::{Fault, MemoryDisk};

pub const NODE: NodeId = 7;

/// Runs blocking jobs only when the test says so.
#[derive(Default)]
pub struct Jobs(Mutex<VecDeque<Box<dyn FnOnce() + Send>>>);

impl Platform for Jobs {
    fn now(&self) -> Moment {
        panic!("the log reads no clock")
    }

    fn instant(&self, _: MonotonicMs) -> tokio::time::Instant {
        panic!("the log sets no timer")
    }

    fn random(&self) -> u64 {
        0x5a17
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) {
        self.0.lock().unwrap().push_back(job);
    }
}

impl Jobs {
    fn take(&self) -> Option<Box<dyn FnOnce() + Send>> {
        self.0.lock().unwrap().pop_front()
    }

    pub fn run(&self) {
        std::iter::from_fn(|| self.take()).for_each(|job| job());
    }

    pub fn finish<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        loop {
            if let Some(output) = future.as_mut().now_or_never() {
                self.run();
                return output;
            }
            self.take().expect("the future waits for a job")();
        }
    }
}

pub struct Store {
    pub log: RaftLog,
    pub jobs: Arc<Jobs>,
}

type Flushed = oneshot::Receiver<io::Result<()>>;

impl Store {
    pub fn create(disk: &MemoryDisk) -> Self {
        let jobs = Arc::<Jobs>::default();
        disk.sync_parent().unwrap();
        Self { log: RaftLog::create(Arc::new(disk.clone()), NODE, jobs.clone()).unwrap(), jobs }
    }

    pub fn open(disk: &MemoryDisk) -> Result<Self, StorageError> {
        let jobs = Arc::<Jobs>::default();
        Ok(Self { log: RaftLog::open(Arc::new(disk.clone()), NODE, jobs.clone())?, jobs })
    }

    fn queue(&mut self, entries: Vec<Entry>) -> Flushed {
        let (sender, flushed) = Types::oneshot();
        let appended = self.log.append(entries, IOFlushed::signal(sender)).now_or_never();
        appended.expect("an append returns at once").unwrap();
        flushed
    }

    pub fn append(&mut self, entries: Vec<Entry>) {
        let flushed = self.queue(entries);
        self.jobs.finish(flushed).unwrap().unwrap();
    }

    pub fn purge(&mut self, last: LogId) {
        self.jobs.finish(self.log.purge(last)).unwrap();
    }

    fn entries(&mut self) -> Vec<Entry> {
        self.jobs.finish(self.log.try_get_log_entries(..)).unwrap()
    }
}

pub fn log_id(term: u64, index: u64) -> LogId {
    LogId::new(CommittedLeaderIdOf::<Types>::new(term), index)
}

fn entry(term: u64, index: u64, bytes: usize) -> Entry {
    let bytes = vec![index as u8; bytes].into();
    let (is_last, checks_digest) = (true, false);
    let part =
        RecordPart { term, sequence: index, time: 1, offset: 0, is_last, checks_digest, bytes };
    Entry { log_id: log_id(term, index), payload: EntryPayload::Normal(Proposal::Record(part)) }
}

fn entries(term: u64, indexes: Range<u64>) -> Vec<Entry> {
    indexes.map(|index| entry(term, index, 50)).collect()
}

fn filled(count: u64) -> (MemoryDisk, Store) {
    let disk = MemoryDisk::default();
    let mut store = Store::create(&disk);
    store.append(entries(1, 0..count));
    (disk, store)
}

#[test]
fn all_that_is_queued_is_readable_at_once_and_takes_one_write_one_sync_and_one_note() {
    for appends in [1, 4] {
        let (disk, mut store) = filled(0);
        let before = disk.operations();
        let mut flushed: Vec<_> =
            (0..appends).map(|at| store.queue(entries(1, at..at + 1))).collect();
        assert_eq!(store.log.read(0, 9).now_or_never().unwrap().unwrap(), entries(1, 0..appends));
        assert!(flushed.iter_mut().all(|flushed| flushed.try_recv().is_err()));
        store.jobs.take().unwrap()();
        assert!(store.jobs.take().is_none());
        assert!(flushed.iter_mut().all(|flushed| flushed.try_recv().unwrap().is_ok()));
        assert_eq!(disk.operations() - before, 3);
    }
}

#[test]
fn only_recent_and_unsynced_entries_stay_in_memory() {
    let (_, mut store) = filled(100);
    store.queue(entries(1, 100..200));
    let is_in_memory = |index| store.log.read(index, index + 1).now_or_never().is_some();
    assert_eq!([0, 80, 99, 100].map(is_in_memory), [false, false, true, true]);
    store.jobs.run();
    assert_eq!([100, 199].map(is_in_memory), [false, true]);
    assert_eq!(store.entries(), entries(1, 0..200));
}

#[test]
fn a_read_is_capped_but_never_empty_and_a_stream_reads_as_it_goes() {
    let (disk, mut store) = filled(100);
    store.append(vec![entry(1, 100, 5000), entry(1, 101, 5000)]);
    store.queue([entries(1, 102..200), vec![entry(1, 200, 5000), entry(1, 201, 0)]].concat());
    for (start, counts) in [(102, 10..20), (200, 1..2), (0, 5..20), (100, 1..2)] {
        let read = store.jobs.finish(store.log.read(start, 999)).unwrap();
        assert!(counts.contains(&read.len()) && read[0].log_id.index == start, "from {start}");
    }
    let before = disk.operations();
    let first =
        store.jobs.finish(async { store.log.entries_stream(..).await.boxed().next().await });
    assert_eq!((first.unwrap().unwrap(), disk.operations() - before), (entry(1, 0, 50), 3));
}

#[test]
fn a_read_from_disk_that_a_purge_or_truncation_overtakes_is_made_again() {
    let (_, mut store) = filled(100);
    let reader = store.log.clone();
    let (mut purged, mut replaced) = (pin!(reader.read(0, 5)), pin!(reader.read(50, 52)));
    assert!(purged.as_mut().now_or_never().is_none() && replaced.as_mut().now_or_never().is_none());
    let late = store.jobs.take().unwrap();
    store.purge(log_id(1, 40));
    late();
    store.jobs.finish(store.log.truncate_after(Some(log_id(1, 49)))).unwrap();
    store.append(entries(2, 50..52));
    assert_eq!(store.jobs.finish(purged).unwrap(), []);
    assert_eq!(store.jobs.finish(replaced).unwrap(), entries(2, 50..52));
}

#[test]
fn the_sizes_follow_the_files_and_a_purge_frees_them() {
    const SYNCED_FILE: u64 = 3 * 4096;
    let (disk, mut store) = filled(200);
    let on_disk = || disk.files().values().map(|file| file.len() as u64).sum::<u64>();
    let (log, whole) = (store.log.clone(), on_disk());
    assert!(
        log.bytes().abs_diff(whole) < 100
            && log.bytes_after(99).abs_diff((whole - SYNCED_FILE) / 2) < 700
    );
    assert_eq!((log.bytes_after(198) > 0, log.bytes_after(199)), (true, 0));
    assert_eq!((log.index_before_tail(0), log.index_before_tail(whole)), (Some(199), None));

    let index = log.index_before_tail(3000).unwrap();
    assert!((3000..3400).contains(&log.bytes_after(index)));
    store.purge(log_id(1, index));
    assert!(
        (3000..5000).contains(&(on_disk() - SYNCED_FILE)) && log.bytes().abs_diff(on_disk()) < 100
    );
    assert_eq!(log.index_before_tail(3000), None);

    store.purge(log_id(2, 500));
    assert_eq!((disk.files().len(), log.bytes_after(0)), (3, 0));
    store.append(entries(2, 501..503));
    assert_eq!(Store::open(&disk).unwrap().entries(), entries(2, 501..503));
}

#[test]
fn a_failed_write_fails_all_that_follows_though_the_disk_recovers() {
    for (fault, operation) in
        [(Fault::Error, 0), (Fault::Error, 1), (Fault::Sync, 0), (Fault::Error, 2)]
    {
        let (disk, mut store) = filled(1);
        disk.plan(fault, operation);
        let first = store.queue(entries(1, 1..2));
        store.jobs.run();
        disk.heal();
        let (files, second) = (disk.files(), store.queue(entries(1, 2..3)));
        for flushed in [first, second] {
            let error = store.jobs.finish(flushed).unwrap().unwrap_err().to_string();
            assert!(error.contains("/memory/xrill-raft.") && error.contains("planned"), "{error}");
        }
        assert!(store.jobs.finish(store.log.save_vote(&Vote::new(2, NODE))).is_err());
        assert!(store.jobs.finish(store.log.truncate_after(None)).is_err());
        assert!(store.jobs.finish(store.log.purge(log_id(1, 0))).is_err());
        assert_eq!(disk.files(), files);
    }
}

#[test]
fn an_append_that_would_leave_a_hole_is_refused() {
    let (_, mut store) = filled(3);
    for wrong in [entries(1, 4..5), entries(1, 2..4), vec![entry(1, 3, 0), entry(1, 5, 0)]] {
        assert!(store.jobs.finish(store.log.append(wrong, IOFlushed::noop())).is_err());
    }
    assert_eq!(store.entries(), entries(1, 0..3));
}

/// The outside tests check and detach this folder. A start would call its old peers.
#[test]
fn the_log_of_the_fixture_opens() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2/member");
    let read = |file: std::fs::DirEntry| {
        (file.file_name().into_string().unwrap(), std::fs::read(file.path()).unwrap())
    };
    let files = std::fs::read_dir(folder).unwrap().map(Result::unwrap).map(read);
    let disk = Arc::new(MemoryDisk::holding(files.collect()));
    let Ok(Role::Member(Ok(note))) = role(&*disk, MemberNote::decode) else { panic!("no note") };
    let jobs = Arc::<Jobs>::default();
    let mut store = Store { log: RaftLog::open(disk, note.node, jobs.clone()).unwrap(), jobs };

    let vote = store.jobs.finish(store.log.read_vote()).unwrap().unwrap();
    let state = store.jobs.finish(store.log.get_log_state()).unwrap();
    assert!(vote.committed && state.last_purged_log_id.is_some());
    let mut sequencer = Sequencer::new(note.applied.clone());
    for entry in
        store.entries().into_iter().filter(|entry| entry.log_id.index > note.applied.index())
    {
        sequencer.advance(entry);
    }
    let (before, after) = (&note.applied, sequencer.applied());
    assert_eq!((after.log_id, after.started_term), (state.last_log_id, vote.leader_id.term));
    assert!(after.sequence > before.sequence && after.started_term > before.started_term);
    assert_eq!([before, after].map(|at| at.membership.voter_ids().count()), [3, 4]);
    assert_eq!(after.membership.get_node(&note.node).unwrap().addr, note.address);
}

#[test]
fn a_new_log_replaces_an_old_one() {
    let (disk, mut old) = filled(50);
    old.jobs.finish(old.log.save_vote(&Vote::new(2, NODE))).unwrap();
    Store::create(&disk);
    let disk = disk.after_power_cut(&mut fastrand::Rng::with_seed(0));
    let mut store = Store::open(&disk).unwrap();
    assert_eq!((store.entries(), disk.files().len()), (Vec::new(), 3));
    assert_eq!(store.jobs.finish(store.log.read_vote()).unwrap(), None);
}
