//! Redis's formats: RDB files, `DUMP` payloads and append-only files. It opens no file itself.

pub mod aof;
mod collection;
mod file;
mod foreign;
mod format;
mod listpack;
mod load;
mod lzf;
pub mod manifest;
mod omissions;
mod packed;
mod payload;
mod sink;
mod source;
mod stream;
#[cfg(test)]
mod tests;
mod value;
mod ziplist;

pub use file::write_file;
pub use load::{LoadOptions, Loaded, load};
pub use omissions::Omissions;
pub use payload::{dump, dump_libraries, restore, restore_libraries};

use crate::codec::Damaged;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Io(std::io::Error),
    #[error(transparent)]
    Damaged(#[from] Damaged),
    #[error("the payload's version or checksum is wrong")]
    Footer,
    #[error("the payload expands past proto-max-bulk-len")]
    TooLarge,
    /// Well formed, but more than xrill can take.
    #[error("{0}")]
    Refused(String),
    #[error("in {0}: {1}")]
    InKey(String, Damaged),
}

/// An error in a file, and how far into it the reader had come.
#[derive(Debug, thiserror::Error)]
#[error("at offset {offset}: {error}")]
pub struct FileError {
    pub offset: u64,
    pub error: Error,
}

const SKIP_HINT: &str = "set import-skip-unsupported to yes to leave it out";

fn ensure(holds: bool, fault: &'static str) -> Result<(), Damaged> {
    if holds { Ok(()) } else { Err(Damaged(fault)) }
}

/// A key or command name as a message quotes it.
fn quoted(name: &[u8]) -> String {
    format!("'{}'", name[..name.len().min(200)].escape_ascii())
}

/// Reads any bytes as a file and as a payload's body, with no checksum in the way, and panics if a
/// value that is accepted does not survive being written and read again.
#[cfg(any(test, fuzzing))]
pub fn fuzz(bytes: &[u8]) {
    use crate::keyspace::Keyspace;
    use crate::stream::Window;

    let unchecked = [bytes, &[format::opcode::END], &[0; 8]].concat();
    let options = LoadOptions { skip_unsupported: true, ..LoadOptions::default() };
    let mut keyspace = Keyspace::new(16);
    if load(&mut &unchecked[..], &mut keyspace, &options).is_ok() {
        let mut written = Vec::new();
        write_file(&keyspace.freeze(), 0, &mut written).expect("memory is writable");
        load(&mut &written[..], &mut Keyspace::new(16), &options).expect("a written file loads");
    }
    for version in [format::NEWEST_VERSION, format::VALKEY_VERSION] {
        let unchecked = [bytes, &version.to_le_bytes(), &[0; 8]].concat();
        if let Ok(value) = restore(&unchecked, Window::default(), 1 << 24) {
            restore(&dump(&value), Window::default(), 0).expect("a dumped value is restored");
        }
    }
}
