//! Whatever the log has acknowledged is there after any fault, or the log is refused.

use fastrand::Rng;

use super::*;
use crate::storage::memory::Files;

const STEPS: usize = 30;
const VOTE_FILE: &str = "xrill-raft.vote";

#[derive(Debug, Clone, Default, PartialEq)]
struct Contents {
    vote: Option<Vote>,
    purged: Option<LogId>,
    entries: Vec<Entry>,
}

impl Contents {
    fn of(store: &mut Store) -> Self {
        let state = store.jobs.finish(store.log.get_log_state()).unwrap();
        let (vote, entries) = (store.jobs.finish(store.log.read_vote()).unwrap(), store.entries());
        let contents = Self { vote, purged: state.last_purged_log_id, entries };
        assert_eq!(state.last_log_id, contents.last());
        contents
    }

    fn last(&self) -> Option<LogId> {
        self.entries.last().map(|entry| entry.log_id).or(self.purged)
    }

    fn purge(&mut self, last: Option<LogId>) {
        self.entries.retain(|entry| entry.log_id.index >= end_after(last));
        self.purged = last;
    }
}

/// Random writes, and what the disk may hold after them.
struct Run {
    rng: Rng,
    disk: MemoryDisk,
    store: Store,
    term: u64,
    /// With every append, acknowledged or not.
    model: Contents,
    /// The entries below this index must survive.
    safe_end: u64,
    /// Writes that have not been acknowledged.
    appends: Vec<(Flushed, u64)>,
    tried_vote: Option<Vote>,
    tried_purge: Option<LogId>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let disk = MemoryDisk::default();
        Self {
            rng: Rng::with_seed(seed),
            store: Store::create(&disk),
            disk,
            term: 1,
            model: Contents::default(),
            safe_end: 0,
            appends: Vec::new(),
            tried_vote: None,
            tried_purge: None,
        }
    }

    fn step(&mut self) -> io::Result<()> {
        let (end, held) = (end_after(self.model.last()), self.model.entries.len());
        let some_entry = self.model.entries.get(self.rng.usize(..=held)).map(|entry| entry.log_id);
        let Store { log, jobs } = &mut self.store;
        match self.rng.u8(..16) {
            0 | 1 => {
                self.term += 1;
                let vote = *self.tried_vote.insert(Vote::new(self.term, NODE));
                jobs.finish(log.save_vote(&vote))?;
                self.model.vote = Some(vote);
            }
            2 | 3 => {
                let last = some_entry.or(self.model.purged);
                let truncated = jobs.finish(log.truncate_after(last));
                let flushed = self.collect_appends();
                self.safe_end = self.safe_end.min(end_after(last));
                truncated.and(flushed)?;
                self.model.entries.retain(|entry| entry.log_id.index < end_after(last));
                self.term += 1;
            }
            4 => {
                let last = some_entry.filter(|_| self.rng.u8(..4) > 0);
                let last = *self.tried_purge.insert(last.unwrap_or(log_id(self.term, end + 3)));
                jobs.finish(log.purge(last))?;
                self.model.purge(Some(last));
            }
            5 => return Err(io::Error::other("the node stops")),
            choice => {
                let indexes = end..end + self.rng.u64(1..8);
                let new: Vec<_> =
                    indexes.map(|at| entry(self.term, at, self.rng.usize(..150))).collect();
                self.model.entries.extend(new.clone());
                self.appends.push((self.store.queue(new), end_after(self.model.last())));
                if choice < 9 {
                    return Ok(());
                }
            }
        }
        self.collect_appends()
    }

    fn collect_appends(&mut self) -> io::Result<()> {
        self.store.jobs.run();
        self.appends.drain(..).try_for_each(|(mut flushed, end)| {
            flushed.try_recv().expect("every callback is called").map(|()| self.safe_end = end)
        })
    }

    /// A start can fail too, and what it has read counts as acknowledged.
    fn restart(&mut self, is_power_cut: bool) {
        for (mut flushed, end) in self.appends.drain(..) {
            self.safe_end = if let Ok(Ok(())) = flushed.try_recv() { end } else { self.safe_end };
        }
        if is_power_cut {
            self.disk = self.disk.after_power_cut(&mut self.rng);
        } else if self.rng.u8(..4) == 0 {
            self.disk.evict_clean_pages();
        }
        match Store::open(&self.disk) {
            Ok(store) => self.store = store,
            Err(StorageError::Io { .. }) => return self.recover(),
            Err(error) => panic!("{error}"),
        }
        let found = self.disk.without_faults(|| Contents::of(&mut self.store));
        assert!(
            found.vote == self.model.vote
                || (found.vote.is_some() && found.vote == self.tried_vote)
        );
        assert!(
            found.purged == self.model.purged
                || (found.purged.is_some() && found.purged == self.tried_purge)
        );
        self.model.purge(found.purged);
        assert!(self.model.entries.starts_with(&found.entries));
        assert!(end_after(found.last()) >= self.safe_end, "acknowledged entries are lost");
        (self.safe_end, self.model) = (end_after(found.last()), found);
        (self.tried_vote, self.tried_purge, self.term) = (None, None, self.term + 1);
    }

    fn recover(&mut self) {
        self.disk.heal();
        if self.rng.u8(..3) == 0 {
            let fault = [Fault::Error, Fault::Sync, Fault::Death][self.rng.usize(..3)];
            self.disk.plan(fault, self.rng.u32(..60));
        }
        let is_power_cut = self.rng.u8(..3) == 0;
        self.restart(is_power_cut);
    }

    fn play(&mut self) {
        for _ in 0..STEPS {
            match self.step() {
                Err(error) if error.to_string() == "the node stops" => self.restart(false),
                Err(_) => self.recover(),
                Ok(()) => {}
            }
        }
    }
}

#[test]
fn nothing_acknowledged_is_lost_to_a_fault_at_any_operation() {
    for seed in 0..3 {
        let mut faultless = Run::new(seed);
        faultless.play();
        for operation in 0..faultless.disk.operations() {
            for fault in [Fault::Error, Fault::Sync, Fault::Full, Fault::Death] {
                println!("seed {seed}, {fault:?} at {operation}");
                let mut run = Run::new(seed);
                run.disk.plan(fault, operation);
                run.play();
                run.restart(true);
            }
        }
    }
}

#[test]
fn nothing_acknowledged_is_lost_to_a_power_cut_at_any_operation() {
    for seed in 0..12 {
        for operation in 0.. {
            println!("seed {seed}, at {operation}");
            let mut run = Run::new(seed);
            run.disk.plan(Fault::Death, operation);
            let is_stopped =
                |outcome: io::Result<()>, disk: &MemoryDisk| outcome.is_err() && disk.is_dead();
            if !(0..STEPS).any(|_| is_stopped(run.step(), &run.disk)) {
                break;
            }
            run.restart(true);
        }
    }
}

#[test]
fn reads_agree_with_a_model_after_every_write() {
    for seed in 0..100 {
        let mut run = Run::new(seed);
        for _ in 0..STEPS {
            if run.step().is_err() {
                run.restart(seed % 2 == 0);
            }
            if run.appends.is_empty() {
                assert_eq!(Contents::of(&mut run.store), run.model, "seed {seed}");
            }
        }
    }
}

#[test]
fn a_start_writes_again_what_a_failed_sync_left_in_the_cache() {
    let (disk, mut store) = filled(1);
    disk.plan(Fault::Sync, 0);
    let flushed = store.queue(entries(1, 1..3));
    assert!(store.jobs.finish(flushed).unwrap().unwrap_err().to_string().contains("cannot sync"));
    assert_eq!(Store::open(&disk).unwrap().entries(), entries(1, 0..3));
    let disk = disk.after_power_cut(&mut Rng::with_seed(0));
    assert_eq!(Store::open(&disk).unwrap().entries(), entries(1, 0..3));
}

/// A log of three files with a vote and a purge point, and its files before its last vote.
fn sample() -> (Files, Contents, Files) {
    let (disk, mut store) = filled(20);
    store.purge(log_id(1, 13));
    let earlier = disk.files();
    store.jobs.finish(store.log.save_vote(&Vote::new(2, NODE))).unwrap();
    (20..36).step_by(4).for_each(|index| store.append(entries(2, index..index + 4)));
    assert_eq!(disk.files().len(), 5);
    (disk.files(), Contents::of(&mut store), earlier)
}

/// Returns the message, if the log is refused.
fn refusal(files: Files, contents: &Contents) -> Option<String> {
    let disk = MemoryDisk::holding(files.clone());
    let error = Store::open(&disk).map(|mut store| assert_eq!(Contents::of(&mut store), *contents));
    let error = error.err()?;
    assert!(matches!(error, StorageError::Damaged { .. } | StorageError::Missing(_)), "{error}");
    assert!(error.to_string().contains("`xrill check /memory --repair` to empty this node"));
    assert_eq!(disk.files(), files);
    Some(error.to_string())
}

#[test]
fn a_flipped_bit_or_a_cut_or_missing_file_is_refused_or_harmless() {
    let (files, contents, _) = sample();
    for (name, bytes) in &files {
        let edited = |edit: &dyn Fn(&mut Vec<u8>)| {
            let mut files = files.clone();
            edit(files.get_mut(name).unwrap());
            refusal(files, &contents).is_some_and(|refusal| refusal.contains(name))
        };
        // The rest of each block of the synced file is padding.
        for at in (0..bytes.len()).filter(|at| !name.ends_with("synced") || at % 4096 < 40) {
            let refused =
                [edited(&|file| file[at] ^= 1 << (at % 8)), edited(&|file| file.truncate(at))];
            assert!(refused == [true; 2] || name.ends_with("synced"), "byte {at} of {name}");
        }
        let mut without = files.clone();
        without.remove(name);
        assert!(refusal(without, &contents).unwrap().contains(&format!("{name} is missing")));
    }
}

#[test]
fn an_older_file_or_another_nodes_is_refused() {
    let (files, contents, earlier) = sample();
    let older = |names: &[&str]| {
        let mut files = files.clone();
        files.extend(names.iter().map(|&name| (name.to_owned(), earlier[name].clone())));
        refusal(files, &contents)
    };
    assert!(older(&[VOTE_FILE]).unwrap().contains("older than the log"));
    assert!(older(&[VOTE_FILE, "xrill-raft.synced"]).unwrap().contains("older than the log"));
    assert!(older(&["xrill-raft.wal-00000002"]).is_some());

    let disk = Arc::new(MemoryDisk::holding(files));
    let error = RaftLog::open(disk, NODE + 1, Arc::<Jobs>::default()).err().unwrap();
    assert!(error.to_string().contains("from another node"), "{error}");
}

#[test]
fn an_older_vote_file_is_refused_though_no_entry_follows_the_vote() {
    let (disk, mut store) = filled(3);
    let earlier = disk.files().remove(VOTE_FILE).unwrap();
    store.jobs.finish(store.log.save_vote(&Vote::new(2, NODE))).unwrap();
    let mut files = disk.files();
    files.insert(VOTE_FILE.to_owned(), earlier);
    assert!(refusal(files, &Contents::default()).is_some());
}

#[test]
fn later_records_show_damage_when_the_synced_file_is_behind() {
    let (disk, mut store) = filled(0);
    let mut files = disk.files();
    (0..3).for_each(|index| store.append(entries(1, index..index + 1)));
    let (name, mut log) = disk.files().pop_last().unwrap();
    log[100] ^= 1;
    files.insert(name, log);
    assert!(refusal(files, &Contents::default()).unwrap().contains("fails its checksum"));
}
