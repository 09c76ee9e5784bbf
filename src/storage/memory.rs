//! A folder in memory that can fail any operation, and lose what a power cut would.
//!
//! Reads see the page cache, and a power cut leaves what is on disk. A sync moves the dirty changes
//! from one to the other. As on Linux, a failed sync marks them clean all the same: they stay
//! readable, and no later sync writes them unless they are made again.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, IoSlice};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use fastrand::Rng;

use super::StorageError;
use super::disk::{Access, Disk, File, Lock};
use super::format::{FILE_HEADER_BYTES, checksum, version_and_salt};

pub type Files = BTreeMap<String, Vec<u8>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// That operation fails.
    Error,
    /// The next sync of a file fails, with no short write before it.
    Sync,
    /// From then on no file can be written.
    Full,
    /// From then on the disk reports no free space, though writes succeed.
    Crowded,
    /// The process is gone: nothing more has any effect.
    Death,
}

#[derive(Default, Clone)]
struct Inode {
    bytes: Vec<u8>,
    /// What a power cut is sure to leave.
    durable: Vec<u8>,
    /// What the next sync writes: these bytes, and the size if it has been set.
    dirty: Vec<Range<usize>>,
    is_size_dirty: bool,
}

type Change = Vec<(String, Option<usize>)>;

#[derive(Default)]
struct State {
    inodes: Vec<Inode>,
    names: BTreeMap<String, usize>,
    durable_names: BTreeMap<String, usize>,
    /// Each unsynced change to the names, after the folder whose sync covers it. A power cut keeps
    /// any of them, each whole.
    name_changes: Vec<(String, Change)>,
    /// Whether the folder's own name is on disk.
    is_durable: bool,
    /// The fault, and how many operations succeed first.
    planned: Option<(Fault, u32)>,
    operations: u32,
    is_full: bool,
    is_crowded: bool,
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

fn parent(name: &str) -> &str {
    name.rsplit_once('/').map_or("", |(folder, _)| folder)
}

impl State {
    fn change(&mut self, change: Change) {
        change_names(&mut self.names, &change);
        self.name_changes.push((parent(&change[0].0).to_owned(), change));
    }

    /// Only the names that are on disk move with it for sure.
    fn rename_folder(&mut self, from: &str, to: &str) -> io::Result<()> {
        let inside = |folder| self.names.iter().filter(move |(name, _)| parent(name) == folder);
        match (inside(from).count(), inside(to).count()) {
            (0, _) => return Err(ErrorKind::NotFound.into()),
            (_, 1..) => return Err(ErrorKind::DirectoryNotEmpty.into()),
            _ => {}
        }
        let mut whole = Change::new();
        for (name, inode) in inside(from).map(|(name, &at)| (name.clone(), at)).collect::<Vec<_>>()
        {
            let moved = vec![(name.replacen(from, to, 1), Some(inode)), (name.clone(), None)];
            if self.durable_names.get(&name) == Some(&inode) {
                whole.extend(moved);
            } else {
                self.change(moved);
            }
        }
        change_names(&mut self.names, &whole);
        self.name_changes.push((parent(to).to_owned(), whole));
        Ok(())
    }

    fn find(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(ErrorKind::NotFound.into())
    }
}

impl Inode {
    fn write(&mut self, offset: usize, bytes: &[u8]) {
        let end = offset + bytes.len();
        if end > self.bytes.len() {
            self.resize(end);
        }
        self.bytes[offset..end].copy_from_slice(bytes);
        self.dirty.push(offset..end);
    }

    fn resize(&mut self, size: usize) {
        self.bytes.resize(size, 0);
        self.is_size_dirty = true;
    }

    /// The dirty offsets that are inside both the cached file and one of `size` bytes.
    fn dirty_within(&self, size: usize) -> impl Iterator<Item = Range<usize>> {
        let size = size.min(self.bytes.len());
        self.dirty.iter().map(move |range| range.start.min(size)..range.end.min(size))
    }

    fn after_sync(&self) -> Vec<u8> {
        let mut disk = self.durable.clone();
        if self.is_size_dirty {
            disk.resize(self.bytes.len(), 0);
        }
        for range in self.dirty_within(disk.len()) {
            disk[range.clone()].copy_from_slice(&self.bytes[range]);
        }
        disk
    }

    /// Dirty bytes are written or not in small stretches. Those that grew the file may also be cut
    /// short or garbled.
    fn after_power_cut(&self, rng: &mut Rng) -> Vec<u8> {
        let mut disk = self.durable.clone();
        let (old_size, new_size) = (disk.len(), self.bytes.len());
        if self.is_size_dirty {
            let short = rng.usize(old_size..=new_size.max(old_size));
            disk.resize(if rng.bool() { new_size } else { short }, 0);
        }
        let (odds, stretch_bytes) = ([4, 16, u8::MAX][rng.usize(..3)], rng.usize(1..=128));
        for range in self.dirty_within(disk.len()) {
            for start in range.clone().step_by(stretch_bytes) {
                let stretch = start..range.end.min(start + stretch_bytes);
                match rng.u8(..odds) {
                    0 => {}
                    1 if start >= old_size => rng.fill(&mut disk[stretch]),
                    _ => disk[stretch.clone()].copy_from_slice(&self.bytes[stretch]),
                }
            }
        }
        disk
    }
}

impl MemoryDisk {
    pub fn holding(files: Files) -> Self {
        let mut state = State::default();
        for (name, bytes) in files {
            state.names.insert(name, state.inodes.len());
            state.inodes.push(Inode { durable: bytes.clone(), bytes, ..Inode::default() });
        }
        state.durable_names = state.names.clone();
        state.is_durable = !state.names.is_empty();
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

    /// A folder inside this one, as a disk of its own.
    #[cfg(test)]
    pub fn subfolder(&self, folder: &str) -> Self {
        let inside = self.files().into_iter().filter(|(name, _)| parent(name) == folder);
        Self::holding(
            inside.map(|(name, bytes)| (name[folder.len() + 1..].into(), bytes)).collect(),
        )
    }

    pub fn plan(&self, fault: Fault, after_operations: u32) {
        self.state().planned = Some((fault, after_operations));
    }

    /// How many operations there have been.
    pub fn operations(&self) -> u32 {
        self.state().operations
    }

    pub fn is_dead(&self) -> bool {
        self.state().is_dead
    }

    /// Ends every fault, present or planned.
    pub fn heal(&self) {
        let mut state = self.state();
        (state.planned, state.is_full, state.is_dead) = (None, false, false);
        state.is_crowded = false;
    }

    /// For the test's own reading, which no fault should meet or count.
    #[cfg(test)]
    pub fn without_faults<R>(&self, work: impl FnOnce() -> R) -> R {
        let mut state = self.state();
        let before = (state.planned.take(), std::mem::take(&mut state.is_dead), state.operations);
        drop(state);
        let result = work();
        let state = &mut *self.state();
        (state.planned, state.is_dead, state.operations) = before;
        result
    }

    /// Drops the page cache of each file that has nothing dirty, as memory pressure does.
    pub fn evict_clean_pages(&self) {
        for inode in self.state().inodes.iter_mut().filter(|inode| inode.dirty.is_empty()) {
            let size = inode.bytes.len();
            inode.bytes.clone_from(&inode.durable);
            inode.bytes.resize(size, 0);
        }
    }

    /// Makes every file look as if it had been written in format `version`.
    pub fn set_version(&self, version: u32) {
        let mut state = self.state();
        let copies =
            state.inodes.iter_mut().flat_map(|inode| [&mut inode.bytes, &mut inode.durable]);
        for header in copies.filter_map(|bytes| bytes.get_mut(..FILE_HEADER_BYTES)) {
            if version_and_salt(header).is_some() {
                header[8..12].copy_from_slice(&version.to_le_bytes());
                let checksum = checksum(&header[..24]);
                header[24..].copy_from_slice(&checksum.to_le_bytes());
            }
        }
    }

    /// The folder as the next boot finds it.
    pub fn after_power_cut(&self, rng: &mut Rng) -> Self {
        let state = self.state();
        if !state.is_durable && rng.bool() {
            return Self::default();
        }
        let mut names = state.durable_names.clone();
        for (_, change) in state.name_changes.iter().filter(|_| rng.bool()) {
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
        state.operations += 1;
        match state.planned.take() {
            Some((Fault::Error, 0)) => return Err(io::Error::other("a planned error")),
            Some((Fault::Sync, 0)) => state.planned = Some((Fault::Sync, 0)),
            Some((Fault::Full, 0)) => state.is_full = true,
            Some((Fault::Crowded, 0)) => state.is_crowded = true,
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

    fn lock(&self, _: Lock) -> Result<(), StorageError> {
        self.operate().map(drop).map_err(StorageError::on_folder("lock", self))
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.operate()?.names.keys().filter(|name| parent(name).is_empty()).cloned().collect())
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let mut state = self.operate()?;
        if access == Access::Create {
            state.inodes.push(Inode::default());
            let inode = state.inodes.len() - 1;
            state.change(vec![(name.to_owned(), Some(inode))]);
        }
        let inode = state.find(name)?;
        Ok(Arc::new(MemoryFile(self.clone(), inode)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let Ok(inode) = state.find(from) else { return state.rename_folder(from, to) };
        state.change(vec![(from.to_owned(), None), (to.to_owned(), Some(inode))]);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        state.find(name)?;
        state.change(vec![(name.to_owned(), None)]);
        Ok(())
    }

    fn link(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let inode = state.find(from)?;
        state.change(vec![(to.to_owned(), Some(inode))]);
        Ok(())
    }

    /// A folder is only a prefix of names.
    fn create_folder(&self, _: &str) -> io::Result<()> {
        self.operate().map(drop)
    }

    fn remove_folder(&self, folder: &str) -> io::Result<()> {
        let mut state = self.operate()?;
        let inside = state.names.keys().filter(|name| parent(name) == folder);
        for name in inside.cloned().collect::<Vec<_>>() {
            state.change(vec![(name, None)]);
        }
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_folder("")
    }

    fn sync_folder(&self, folder: &str) -> io::Result<()> {
        let outcome = self.operate().map(drop);
        let state = &mut *self.state();
        if state.is_dead {
            return outcome;
        }
        let mut rng = Rng::with_seed((state.inodes.len() * 31 + state.name_changes.len()) as u64);
        let covered = state.name_changes.extract_if(.., |(parent, _)| parent == folder);
        for (_, change) in covered.filter(|_| outcome.is_ok() || rng.bool()) {
            change_names(&mut state.durable_names, &change);
        }
        outcome
    }

    fn sync_parent(&self) -> io::Result<()> {
        self.operate()?.is_durable = true;
        Ok(())
    }

    /// [`Fault::Full`] does not show here, as a quota does not.
    fn free_bytes(&self) -> io::Result<u64> {
        let state = self.state();
        Ok(if state.is_crowded { 0 } else { u64::MAX })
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
        if matches!(state.planned, Some((fault, 0)) if fault != Fault::Sync) {
            bytes.truncate(1 + checksum(&bytes) as usize % bytes.len());
        }
        let inode = &mut state.inodes[self.1];
        inode.write(inode.bytes.len(), &bytes);
        Ok(bytes.len())
    }

    /// Needs space, as on a copy-on-write file system.
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.operate()?;
        if state.is_full {
            return Err(ErrorKind::StorageFull.into());
        }
        state.inodes[self.1].write(offset as usize, bytes);
        Ok(())
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.operate()?.inodes[self.1].resize(size as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let outcome = self.0.operate().and_then(|mut state| {
            let fault = state.planned.take_if(|planned| *planned == (Fault::Sync, 0));
            fault.map_or(Ok(()), |_| Err(io::Error::other("a planned error")))
        });
        let mut state = self.0.state();
        if state.is_dead {
            return outcome;
        }
        let inode = &mut state.inodes[self.1];
        if outcome.is_ok() {
            inode.durable = inode.after_sync();
        }
        (inode.dirty, inode.is_size_dirty) = (Vec::new(), false);
        outcome
    }
}
