//! The entry point for fuzzing the readers.

use std::sync::Arc;

use super::format::{FileId, RecordHeader, RecordMeta};
use super::memory::MemoryDisk;
use super::raft_log::Writer;
use super::{Folder, LogPosition};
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

/// A member's folder with a snapshot of `keyspace`, and no Raft log yet.
pub fn folder_with_note(keyspace: &Keyspace, sequence: u64, note: Vec<u8>) -> MemoryDisk {
    let disk = MemoryDisk::default();
    let mut folder = Folder::unopened(Arc::new(disk.clone()), SALT);
    folder.next_member_note = note;
    let started = folder.start_over(keyspace.freeze(), LogPosition { sequence, epoch: 1 });
    started.map(|_| disk).expect("no fault is planned")
}

/// Members' folders that have `bytes` as the Raft log's records, as an entry, as the synced file's
/// slots, as the vote file's payload, and as the vote.
pub fn untrusted_raft_logs(bytes: &[u8], node: u64, note: Vec<u8>) -> [MemoryDisk; 5] {
    let disk = folder_with_note(&Keyspace::new(1), 0, note);
    let mut writer = Writer::create(Arc::new(disk.clone()), node, SALT).expect("there is no fault");
    let empty = disk.files();
    let with = |id: FileId, records: &[u8]| {
        let mut files = empty.clone();
        files.insert(id.name(), [&id.header(SALT), records].concat());
        MemoryDisk::holding(files)
    };
    writer.save_vote(bytes.to_vec()).expect("there is no fault");
    let meta = RecordMeta { sequence: 0, synced: 0, epoch: 1 };
    [
        with(FileId::raft_log(1), bytes),
        with(FileId::raft_log(1), &[&RecordHeader::encode(meta, bytes, SALT), bytes].concat()),
        with(FileId::RAFT_SYNCED, bytes),
        with(FileId::RAFT_VOTE, &record(bytes)),
        disk,
    ]
}

fn record(payload: &[u8]) -> Vec<u8> {
    let meta = RecordMeta { sequence: 1, synced: 0, epoch: 1 };
    [&RecordHeader::encode(meta, payload, SALT), payload].concat()
}
