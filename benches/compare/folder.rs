//! A data folder as the kernel sees it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Advice, fadvise};

use crate::support::Process;

fn files(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files(&path) } else { vec![path] }).collect()
}

/// The space that its files take. The server may remove one meanwhile.
pub fn disk_bytes(folder: &Path) -> f64 {
    let present = files(folder).into_iter().filter_map(|path| path.metadata().ok());
    present.map(|file| file.blocks() as f64 * 512.0).sum()
}

pub fn drop_page_cache(folder: &Path) {
    for file in files(folder).into_iter().filter_map(|path| File::open(path).ok()) {
        // The advice leaves dirty pages where they are.
        file.sync_all().unwrap();
        fadvise(&file, 0, None, Advice::DontNeed).unwrap();
    }
}

/// What the server has read from the disk itself, past the page cache.
pub fn bytes_read(server: &Process) -> f64 {
    let counters = std::fs::read_to_string(format!("/proc/{}/io", server.id())).unwrap();
    counters.lines().find_map(|line| line.strip_prefix("read_bytes: ")).unwrap().parse().unwrap()
}
