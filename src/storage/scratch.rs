//! Where a check puts the frames that do not fit in memory, since it must not change the folder.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::keyspace::Spill;
use crate::stream::{Frame, FrameStore, Segment};

/// A temporary file with no name, which goes with the process.
struct Scratch {
    file: File,
    folder: PathBuf,
}

impl Segment for Scratch {
    fn number(&self) -> u64 {
        0
    }

    fn path(&self) -> &Path {
        &self.folder
    }

    fn read(&self, offset: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    fn retain(&self, _: &Arc<Frame>, _: u32) {}

    fn release(&self, _: u32) {}
}

/// What the temporary folder cannot take stays in memory.
pub fn spiller() -> Spill {
    let (mut scratch, mut size) = (None, 0);
    Box::new(move |store| drop(spill(store, &mut scratch, &mut size)))
}

fn spill(store: &FrameStore, scratch: &mut Option<Arc<Scratch>>, size: &mut u64) -> io::Result<()> {
    for frame in store.take_unwritten(u64::MAX) {
        let scratch = match scratch {
            Some(scratch) => scratch,
            None => {
                let folder = std::env::temp_dir();
                scratch.insert(Arc::new(Scratch { file: tempfile::tempfile_in(&folder)?, folder }))
            }
        };
        let bytes = frame.stored()?;
        scratch.file.write_all_at(&bytes, *size)?;
        frame.relocate(Arc::clone(scratch) as _, *size);
        *size += bytes.len() as u64;
    }
    Ok(())
}
