//! The one seam between storage and the file system, so that tests can fail or lose any operation.

use std::fs::{self, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

/// One flat folder. Names that it gains or loses are safe from a power cut only after `sync`.
pub trait Disk: Send + Sync {
    /// For messages.
    fn path(&self) -> &Path;
    /// Makes the folder if need be, and keeps other processes out for as long as `self` lives.
    /// Fails with `WouldBlock` if one is in.
    fn lock(&self) -> io::Result<()>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Append,
    /// Appends to an empty file, which replaces any of that name.
    Create,
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Returns how many bytes were written. An error means that none were.
    fn append(&self, parts: &[IoSlice]) -> io::Result<usize>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

impl dyn File {
    /// After an error, `parts` is what was not written.
    pub fn append_parts(&self, parts: &mut &mut [IoSlice]) -> io::Result<()> {
        IoSlice::advance_slices(parts, 0);
        while !parts.is_empty() {
            match self.append(parts) {
                Ok(0) => return Err(ErrorKind::WriteZero.into()),
                Ok(written) => IoSlice::advance_slices(parts, written),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub fn append_all<const N: usize>(&self, parts: [&[u8]; N]) -> io::Result<()> {
        self.append_parts(&mut &mut parts.map(IoSlice::new)[..])
    }
}

pub struct RealDisk {
    path: PathBuf,
    /// The lock is on the folder itself, so there is no lock file to lose or to leave behind.
    locked: OnceLock<fs::File>,
}

impl RealDisk {
    pub fn new(path: &Path) -> Self {
        Self { path: path.to_owned(), locked: OnceLock::new() }
    }
}

/// Like `create_dir_all`, and each new name is synced.
fn create_folder(path: &Path) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    path.ancestors().skip(1).take(missing).try_for_each(|parent| fs::File::open(parent)?.sync_all())
}

impl Disk for RealDisk {
    fn path(&self) -> &Path {
        &self.path
    }

    fn lock(&self) -> io::Result<()> {
        if self.locked.get().is_none() {
            create_folder(&self.path)?;
            let folder = fs::File::open(&self.path)?;
            folder.try_lock().map_err(<io::Error as From<TryLockError>>::from)?;
            self.locked.get_or_init(|| folder);
        }
        Ok(())
    }

    fn list(&self) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(&self.path)?;
        entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>> {
        let file = OpenOptions::new()
            .read(true)
            .append(access != Access::Read)
            .create(access == Access::Create)
            .open(self.path.join(name))?;
        if access == Access::Create {
            file.set_len(0)?;
        }
        Ok(Arc::new(file))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        fs::File::open(&self.path)?.sync_all()
    }
}

impl File for fs::File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        FileExt::read_exact_at(self, buffer, offset)
    }

    fn append(&self, parts: &[IoSlice]) -> io::Result<usize> {
        (&mut &*self).write_vectored(parts)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}
