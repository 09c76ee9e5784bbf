//! The files of a member's Raft log. Entries and votes are opaque bytes here.
//!
//! The vote file lists the log files, as the manifest does a folder's. A log file is synced before
//! the next is listed, so only the last can have a torn tail. The synced file says how far the log
//! had been synced, which tells such a tail from a log that was cut short.
//!
//! An *end* is the index after the last entry of some stretch of the log.

mod layout;
mod load;
mod reader;
mod synced;
mod vote;
mod writer;

use std::io;

pub use load::{load, salvage};
pub use reader::Reader;
pub use writer::Writer;

use super::StorageError;
use super::disk::{Access, Disk};
use super::format::{FILE_HEADER_BYTES, FileId, RAFT_PREFIX};

const HEADER_END: u64 = FILE_HEADER_BYTES as u64;

pub fn file_names(disk: &dyn Disk) -> Result<Vec<String>, StorageError> {
    let mut names = disk.list().map_err(StorageError::on_folder("list", disk))?;
    names.retain(|name| name.starts_with(RAFT_PREFIX));
    names.sort_unstable();
    Ok(names)
}

pub fn remove_all(disk: &dyn Disk) -> Result<(), StorageError> {
    let names = file_names(disk)?;
    if names.is_empty() {
        return Ok(());
    }
    for name in names {
        disk.remove(&name).map_err(StorageError::on_file("remove", disk, &name))?;
    }
    disk.sync().map_err(StorageError::on_folder("sync", disk))
}

/// The numbers of the log files in the folder, listed or not, lowest first.
fn log_numbers(disk: &dyn Disk) -> Result<Vec<u64>, StorageError> {
    let number_of = |name: &String| {
        let number = u64::from(name.rsplit_once('-')?.1.parse::<u32>().ok()?);
        (FileId::raft_log(number).name() == *name).then_some(number)
    };
    let mut numbers: Vec<_> = file_names(disk)?.iter().filter_map(number_of).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// A file that cannot be removed does no harm, and the next start tries again.
fn remove_logs(disk: &dyn Disk, numbers: impl IntoIterator<Item = u64>) {
    for name in numbers.into_iter().map(|number| FileId::raft_log(number).name()) {
        if let Err(error) = disk.remove(&name) {
            tracing::debug!("Cannot remove {name}: {error}");
        }
    }
}

/// Replaces a small file in one step. After an error, a start may find the old one or the new.
fn replace(disk: &dyn Disk, id: FileId, bytes: &[u8]) -> Result<(), StorageError> {
    let (name, temporary) = (id.name(), id.name() + ".new");
    let write = || -> io::Result<()> {
        let file = disk.open(&temporary, Access::Create)?;
        file.append_all([bytes])?;
        file.sync()?;
        disk.rename(&temporary, &name)?;
        disk.sync()
    };
    write().map_err(StorageError::on_file("write", disk, &name))
}

fn damage(disk: &dyn Disk, id: FileId, what: &'static str) -> StorageError {
    StorageError::Damaged { path: disk.path().join(id.name()), offset: 0, what }
}
