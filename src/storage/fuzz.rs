//! The entry point for fuzzing the readers.

use std::sync::Arc;

use super::format::{FileId, RecordHeader, RecordMeta};
use super::memory::MemoryDisk;
use crate::keyspace::Keyspace;

const SALT: u32 = 0;

/// Recovers from `bytes` as the records of a snapshot, then as those of a log, then as the payload
/// of a record whose checksums hold. Whatever loads must make a snapshot that loads.
pub fn read_untrusted(bytes: &[u8]) {
    let (empty_snapshot, framed) = (record(&[]), record(bytes));
    for (snapshot, log) in [(bytes, &[][..]), (&empty_snapshot, bytes), (&empty_snapshot, &framed)]
    {
        let manifest = record(&[1]);
        let files = [
            (FileId::MANIFEST, &*manifest),
            (FileId::snapshot(1), snapshot),
            (FileId::log(1), log),
        ];
        let files = files.map(|(id, records)| (id.name(), [&id.header(SALT), records].concat()));
        let mut keyspace = Keyspace::new(1);
        let disk = Arc::new(MemoryDisk::holding(files.into()));
        if let Ok(recovered) = super::recover(disk, &mut keyspace) {
            let mut copy = Keyspace::new(1);
            if let Some(mut recovered) = recovered {
                recovered.folder.segments.offer_to(copy.frames());
                recovered.folder.reopen(&recovered.logs).expect("what has loaded can be reopened");
            }
            let mut replay = |payload: &[u8]| copy.replay(payload).map_err(std::io::Error::other);
            keyspace.freeze().rebuild(&mut replay).expect("a snapshot of what has loaded loads");
        }
    }
}

fn record(payload: &[u8]) -> Vec<u8> {
    let meta = RecordMeta { sequence: 1, synced: 0, epoch: 1 };
    [&RecordHeader::encode(meta, payload, SALT), payload].concat()
}
