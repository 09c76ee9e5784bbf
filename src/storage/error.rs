//! Why a folder cannot be used, and what its operator should do.

use std::io;
use std::path::{Path, PathBuf};

use super::disk::{Disk, is_lack_of_space};
use super::format::{RAFT_PREFIX, VERSION};

#[derive(Debug, thiserror::Error)]
pub enum StorageError {
    #[error("cannot {doing} {}: {cause}", path.display())]
    Io { doing: &'static str, path: PathBuf, cause: io::Error },
    #[error("{} is locked by another xrill process. Stop that one, or give this one another dir", .0.display())]
    Locked(PathBuf),
    #[error("{} holds no xrill data", .0.display())]
    NoData(PathBuf),
    #[error("{} already holds xrill data, which this server has not loaded", .0.display())]
    Occupied(PathBuf),
    #[error("{} is missing. {}", .0.display(), advice(.0))]
    Missing(PathBuf),
    #[error("{} is damaged at offset {offset}: {what}. {}", path.display(), advice(path))]
    Damaged { path: PathBuf, offset: u64, what: &'static str },
    #[error("{what}. {}", advice_for(folder))]
    UnreadableFrames { folder: PathBuf, what: String },
    #[error(
        "{} has format version {version}, and this xrill reads up to version {VERSION}. Use a newer xrill",
        path.display()
    )]
    Newer { path: PathBuf, version: u32 },
}

fn advice(file: &Path) -> String {
    let folder = file.parent().unwrap_or(file);
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    if name.starts_with(RAFT_PREFIX) { advice_for_member(folder) } else { advice_for(folder) }
}

/// A member that has lost anything must not vote again, so it is not repaired in place.
pub fn advice_for_member(folder: &Path) -> String {
    let folder = folder.display();
    format!(
        "Run `xrill check {folder} --repair` to empty this node, so that it rejoins its group. \
         If no other node has the data, `xrill detach {folder} --repair` keeps what can be read"
    )
}

fn advice_for(folder: &Path) -> String {
    let folder = folder.display();
    format!("Restore a backup, or run `xrill check {folder} --repair` to keep what can be read")
}

impl StorageError {
    /// For `map_err`, on an operation on one file.
    pub(super) fn on_file(
        doing: &'static str,
        disk: &dyn Disk,
        name: &str,
    ) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::Io { doing, path: disk.path().join(name), cause }
    }

    pub(super) fn on_folder(
        doing: &'static str,
        disk: &dyn Disk,
    ) -> impl FnOnce(io::Error) -> Self {
        move |cause| match cause.kind() {
            io::ErrorKind::WouldBlock => Self::Locked(disk.path().to_owned()),
            _ => Self::Io { doing, path: disk.path().to_owned(), cause },
        }
    }

    /// The cause, if it is that the disk, a quota or the file-size limit leaves no room.
    pub(super) fn lack_of_space(&self) -> Option<&io::Error> {
        match self {
            Self::Io { cause, .. } if is_lack_of_space(cause) => Some(cause),
            _ => None,
        }
    }

    /// The message for a fault in any file of a member's folder.
    pub fn for_member(&self, folder: &Path) -> String {
        let advised = |loss| format!("{loss}. {}", advice_for_member(folder));
        self.data_loss().map_or_else(|| self.to_string(), advised)
    }

    /// What was lost, without the advice, if it is a fault that a repair deals with.
    pub fn data_loss(&self) -> Option<String> {
        match self {
            Self::Missing(path) => Some(format!("{} is missing", path.display())),
            Self::Damaged { path, offset, what } => {
                Some(format!("{} is damaged at offset {offset}: {what}", path.display()))
            }
            Self::UnreadableFrames { what, .. } => Some(what.clone()),
            _ => None,
        }
    }
}
