//! Real effects, mutated behind a checksum that holds, must be refused or load. They may not panic.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::observe::send;
use super::{START, World};
use crate::storage::read_untrusted;

/// The effects of random commands as a log holds them, and as a snapshot does.
fn payloads(seed: u64) -> [Vec<u8>; 2] {
    let mut world = World::new(seed);
    let mut server = world.boot();
    for _ in 0..60 {
        let client = server.idle_client(START);
        let command = world.command(&server);
        send(&mut server.engine, server.clients[client].0, &command, START);
    }
    let keyspace = &mut server.engine.cx.db;
    let mut snapshot = Vec::new();
    keyspace
        .freeze()
        .rebuild(&mut |payload| std::io::Write::write_all(&mut snapshot, payload))
        .unwrap();
    [keyspace.take_record(|_, payload| payload.to_vec()).unwrap_or_default(), snapshot]
}

fn replacement() -> impl Strategy<Value = Vec<u8>> {
    let largest_uint = [&[0xff; 9][..], &[1]].concat();
    prop_oneof![vec(0..20_u8, 1), vec(any::<u8>(), 0..3), Just(largest_uint)]
}

proptest! {
    #[test]
    fn mutated_effects_never_panic(seed: u64, edits in vec((any::<Index>(), replacement()), 12)) {
        for payload in payloads(seed).iter().filter(|payload| !payload.is_empty()) {
            for (at, replacement) in &edits {
                let at = at.index(payload.len());
                read_untrusted(&[&payload[..at], replacement, &payload[at + 1..]].concat());
            }
        }
    }
}
