//! A folder in memory that can fail any operation, and lose what a power cut would.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use super::disk::{Access, Disk, File};

pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// That operation fails.
    Error,
    /// From then on no file can grow.
    Full,
    /// The process is gone: nothing more has any effect.
    Death,
}

#[derive(Default, Clone)]
struct Inode {
    bytes: Vec<u8>,
    /// What a power cut is sure to leave.
    durable: Vec<u8>,
    /// A failed sync has marked these pages clean, so no later sync writes them.
    dropped_pages: Vec<std::ops::Range<usize>>,
}

#[derive(Default)]
struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// Each unsynced change to the names. A power cut keeps any of them, each whole.
    name_changes: Vec<Vec<(String, Option<usize>)>>,
    /// The fault, and how many operations succeed first.
    planned: Option<(Fault, u32)>,
    is_full: bool,
    is_dead: bool,
}

#[derive(Default, Clone)]
pub struct MemoryDisk(Arc<Mutex<State>>);

struct MemoryFile(MemoryDisk, usize);

fn change_names(names: &mut BTreeMap<String, usize>, change: &[(String, Option<usize>)]) {
    for (name, inode) in change {
        match inode {
            Some(inode) => names.insert(name.clone(), *inode),
            None => names.remove(name),
        };
    }
}

impl State {
    fn change(&mut self, change: Vec<(String, Option<usize>)>) {
        change_names(&mut self.names, &change);
        self.name_changes.push(change);
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(ErrorKind::NotFound.into())
    }
}

impl Inode {
    /// Unsynced bytes are kept, cut short, zeroed or garbled, in small stretches.
    fn after_power_cut(&self, rng: &mut Rng) -> Vec<u8> {
        if !self.bytes.starts_with(&self.durable) && self.dropped_pages.is_empty() && rng.bool() {
            return self.durable.clone();
        }
        let kept = self.durable.len().min(self.bytes.len());
        let mut unsynced = self.bytes[kept..].to_vec();
        if rng.bool() {
            unsynced.truncate(rng.usize(..=unsynced.len()));
        }
        let odds = [4, 16, u8::MAX][rng.usize(..3)];
        for stretch in unsynced.chunks_mut(rng.usize(1..=128)) {
            match rng.u8(..odds) {
                0 => stretch.fill(0),
                1 => rng.fill(stretch),
                _ => {}
            }
        }
        [&self.durable[..kept], &unsynced].concat()
    }
}

impl MemoryDisk {
    pub fn holding(files: Files) -> Self {
        let mut state = State::default();
        for (name, bytes) in files {
            state.names.insert(name, state.inodes.len());
            state.inodes.push(Inode { durable: bytes.clone(), bytes, dropped_pages: Vec::new() });
        }
        state.durable_names = state.names.clone();
        Self(Arc::new(Mutex::new(state)))
    }

    pub fn files(&self) -> Files {
        let state = self.state();
        state
            .names
            .iter()
            .map(|(name, &at)| (name.clone(), state.inodes[at].bytes.clone()))
            .collect()
    }

    pub fn plan(&self, fault: Fault, after_operations: u32) {
        self.state().planned = Some((fault, after_operations));
    }

    pub fn is_dead(&self) -> bool {
        self.state().is_dead
    }

    /// Ends every fault, present or planned.
    pub fn heal(&self) {
        let mut state = self.state();
        (state.planned, state.is_full, state.is_dead) = (None, false, false);
    }

    /// Whether a failed sync has left a file that reads well now and will not after a reboot.
    pub fn has_forgotten_pages(&self) -> bool {
        let state = self.state();
        state.names.values().any(|&at| !state.inodes[at].dropped_pages.is_empty())
    }

    /// The folder as the next boot finds it.
    pub fn after_power_cut(&self, rng: &mut Rng) -> Self {
        let state = self.state();
        let mut names = state.durable_names.clone();
        for change in state.name_changes.iter().filter(|_| rng.bool()) {
            change_names(&mut names, change);
        }
        let files =
            names.into_iter().map(|(name, at)| (name, state.inodes[at].after_power_cut(rng)));
        Self::holding(files.collect())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Counts an operation toward the planned fault.
    fn operate(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        match state.planned.take() {
            Some((Fault::Error, 0)) => return Err(io::Error::other("a planned error")),
            Some((Fault::Full, 0)) => state.is_full = true,
            Some((Fault::Death, 0)) => state.is_dead = true,
            planned => state.planned = planned.map(|(fault, left)| (fault, left - 1)),
        }
        if state.is_dead { Err(io::Error::other("the process is dead")) } else { Ok(state) }
    }
}

impl Disk for MemoryDisk {
    fn path(&self) -> &Path {
        Path::new("/memory")
    }

    fn lock(&self) -> io::Result<()> {
        self.operate().map(drop)
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.operate()?.names.keys().cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let mut state = self.operate()?;
        if access == Access::Create && state.find(name).is_err() {
            state.inodes.push(Inode::default());
            let inode = state.inodes.len() - 1;
            state.change(vec![(name.to_owned(), Some(inode))]);
        }
        let inode = state.find(name)?;
        if access == Access::Create {
            state.inodes[inode] = Inode::default();
        }
        Ok(Arc::new(MemoryFile(self.clone(), inode)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let inode = state.find(from)?;
        state.change(vec![(from.to_owned(), None), (to.to_owned(), Some(inode))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        state.find(name)?;
        state.change(vec![(name.to_owned(), None)]);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.operate()?;
        state.durable_names = state.names.clone();
        state.name_changes.clear();
        Ok(())
    }
}

impl File for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.operate()?.inodes[self.1].bytes.len() as u64)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.0.operate()?;
        let bytes = state.inodes[self.1].bytes.get(offset as usize..offset as usize + buffer.len());
        buffer.copy_from_slice(bytes.ok_or(ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    /// The write just before a fault is a short one.
    fn append(&self, parts: &[IoSlice]) -> io::Result<usize> {
        let mut state = self.0.operate()?;
        if state.is_full {
            return Err(ErrorKind::StorageFull.into());
        }
        let mut bytes = parts.iter().map(|part| &**part).collect::<Vec<_>>().concat();
        if matches!(state.planned, Some((_, 0))) {
            bytes.truncate(1 + super::format::checksum(&bytes) as usize % bytes.len());
        }
        state.inodes[self.1].bytes.extend_from_slice(&bytes);
        Ok(bytes.len())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.operate()?.inodes[self.1].bytes.truncate(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let outcome = self.0.operate().map(drop);
        let mut state = self.0.state();
        if state.is_dead {
            return outcome;
        }
        let inode = &mut state.inodes[self.1];
        if outcome.is_ok() {
            inode.durable = inode.bytes.clone();
            for range in &inode.dropped_pages {
                inode
                    .durable
                    .iter_mut()
                    .take(range.end)
                    .skip(range.start)
                    .for_each(|byte| *byte = 0);
            }
        } else if inode.bytes.len() > inode.durable.len() {
            inode.dropped_pages.push(inode.durable.len()..inode.bytes.len());
        }
        outcome
    }
}
