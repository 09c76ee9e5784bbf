//! The one seam between storage and the file system, so that tests can fail or lose any operation.

use std::io::{self, ErrorKind, IoSlice};
use std::path::Path;
use std::sync::Arc;

use super::StorageError;

const COPY_BYTES: u64 = 1024 * 1024;

/// A folder. Names that it gains or loses are safe from a power cut only after `sync`. Only backups
/// use names with a `/` in them.
pub trait Disk: Send + Sync {
    /// For messages.
    fn path(&self) -> &Path;
    /// Makes the folder if need be, and keeps other processes out for as long as `self` lives.
    /// Call it again to turn a `Read` lock into a `Write` lock, before writing anything.
    fn lock(&self, purpose: Lock) -> Result<(), StorageError>;
    fn list(&self) -> io::Result<Vec<String>>;
    fn open(&self, name: &str, access: Access) -> io::Result<Arc<dyn File>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    /// Makes the folder's own name safe from a power cut.
    fn sync_parent(&self) -> io::Result<()>;
    /// `u64::MAX` on a file system that has no size.
    fn free_bytes(&self) -> io::Result<u64>;
    /// Makes a hard link.
    fn link(&self, from: &str, to: &str) -> io::Result<()>;
    /// Makes its parents too.
    fn create_folder(&self, name: &str) -> io::Result<()>;
    /// Removes it with all that it holds, if it is there.
    fn remove_folder(&self, name: &str) -> io::Result<()>;
    fn sync_folder(&self, name: &str) -> io::Result<()>;
}

impl dyn Disk {
    /// Copies a file's first `size` bytes, or all of a shorter one, and syncs the copy.
    pub fn copy(&self, from: &str, to: &str, size: u64) -> io::Result<()> {
        let (source, target) = (self.open(from, Access::Read)?, self.open(to, Access::Create)?);
        let (size, mut buffer) = (source.size()?.min(size), Vec::new());
        for offset in (0..size).step_by(COPY_BYTES as usize) {
            buffer.resize((size - offset).min(COPY_BYTES) as usize, 0);
            source.read_exact_at(&mut buffer, offset)?;
            target.append_all([&buffer])?;
        }
        target.sync()
    }
}

/// Keeps a large write from taking the last of the disk, which the log needs.
pub struct RoomGuard<'a> {
    disk: &'a dyn Disk,
    margin: u64,
}

impl<'a> RoomGuard<'a> {
    const MARGIN_BYTES: u64 = 128 * 1024;

    /// The margin shrinks on a disk that is all but full, where a small snapshot is the way out.
    pub fn new(disk: &'a dyn Disk) -> io::Result<Self> {
        Ok(Self { disk, margin: (disk.free_bytes()? / 4).min(Self::MARGIN_BYTES) })
    }

    /// Call before writing this many bytes.
    pub fn check(&self, bytes: u64) -> io::Result<()> {
        if self.disk.free_bytes()? < bytes + self.margin {
            return Err(io::Error::new(ErrorKind::StorageFull, "the disk has no room for it"));
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lock {
    /// Changes nothing, so it works on a read-only folder.
    Read,
    Write,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Append,
    /// For [`File::write_all_at`].
    Overwrite,
    /// Appends to an empty file, which replaces any of that name.
    Create,
}

pub trait File: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Returns how many bytes were written. An error means that none were.
    fn append(&self, parts: &[IoSlice]) -> io::Result<usize>;
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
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

/// Whether the disk, a quota or the file-size limit leaves no room.
pub fn is_lack_of_space(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::FileTooLarge
    )
}
