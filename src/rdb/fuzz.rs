//! The entry point for fuzzing the readers.

use super::aof::{self, CommandRunner, Refusal};
use super::format::{NEWEST_VERSION, VALKEY_VERSION, opcode};
use super::{LoadOptions, load, manifest, restore, restore_libraries, write_file};
use crate::keyspace::{Expiry, Keyspace};
use crate::stream::Window;

const DATABASES: usize = 16;
const NO_CHECKSUM: [u8; 8] = [0; 8];

/// Reads `bytes` as an RDB file, a `DUMP` payload, an append-only file and a manifest, with
/// checksums turned off. Whatever is accepted must survive a round trip through an RDB and a
/// snapshot.
pub fn read_untrusted(bytes: &[u8]) {
    let options = LoadOptions { skip_unsupported: true, ..LoadOptions::default() };
    let file = [bytes, &[opcode::END], &NO_CHECKSUM].concat();
    let mut keyspace = Keyspace::new(DATABASES);
    if load(&mut &file[..], &mut keyspace, &options).is_ok() {
        assert_round_trips(&keyspace);
    }
    for version in [NEWEST_VERSION, VALKEY_VERSION] {
        let payload = [bytes, &version.to_le_bytes(), &NO_CHECKSUM].concat();
        restore_libraries(&payload).ok();
        if let Ok(value) = restore(&payload, Window::default(), 1 << 24) {
            let mut keyspace = Keyspace::new(DATABASES);
            keyspace.put(b"key", value, Expiry::Never);
            assert_round_trips(&keyspace);
        }
    }
    aof::replay(&mut { bytes }, &mut IgnoringRunner(Keyspace::new(DATABASES)), &options).ok();
    manifest::files_to_replay(&String::from_utf8_lossy(bytes)).ok();
}

fn assert_round_trips(keyspace: &Keyspace) {
    let (frozen, mut file) = (keyspace.freeze(), Vec::new());
    write_file(&frozen, 0, &mut file).expect("memory is writable");
    load(&mut &file[..], &mut Keyspace::new(DATABASES), &LoadOptions::default())
        .expect("an RDB of what has loaded loads");
    let mut copy = Keyspace::new(DATABASES);
    let mut replay = |payload: &[u8]| copy.replay(payload).map_err(std::io::Error::other);
    frozen.rebuild(&mut replay).expect("a snapshot of what has loaded loads");
}

struct IgnoringRunner(Keyspace);

impl CommandRunner for IgnoringRunner {
    fn keyspace(&mut self) -> &mut Keyspace {
        &mut self.0
    }

    fn replay(&mut self, _: &[&[u8]]) -> Result<(), Refusal> {
        Ok(())
    }
}
