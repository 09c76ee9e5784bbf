//! Memory for each entry at rest.

use std::time::Duration;

use super::entries::{self, Kind};
use super::{show, show_beside_redis};
use crate::report::{self, figure, shrunk};
use crate::subject::{Subject, resident_bytes};
use crate::support::Process;

const ENTRIES: usize = 2_000_000;
const SIZES_ON_DISK: [usize; 2] = [2_000_000, 17_000_000];
/// The allocator gives freed pages back to the kernel over ten seconds.
const ALLOCATOR_DECAY: Duration = Duration::from_secs(11);

/// The servers come to rest together, to save time.
fn come_to_rest<'a>(servers: impl IntoIterator<Item = &'a Process>) {
    for server in servers {
        server.client().wait_for_packing();
    }
    std::thread::sleep(ALLOCATOR_DECAY);
}

/// With no data folder.
pub fn compressed() {
    let name = |kind: Kind| format!("Resident bytes per entry at rest, no folder: {}", kind.name());
    let entries = shrunk(ENTRIES);
    let load = |(kind, target): (Kind, &'static str)| {
        let servers = [Subject::Xrill, Subject::Redis].map(|subject| subject.start(&[]));
        let empty = servers.each_ref().map(resident_bytes);
        let [payload, _] = servers.each_ref().map(|it| entries::add(it, kind, entries).payload);
        (kind, target, servers, empty, payload)
    };
    let targets = Kind::ALL.into_iter().zip(["2x", "5x", "4x"]);
    let loaded: Vec<_> =
        targets.filter(|&(kind, _)| report::is_wanted(&name(kind))).map(load).collect();
    if loaded.is_empty() {
        return;
    }
    come_to_rest(loaded.iter().map(|(_, _, [xrill, _], ..)| xrill));
    for (kind, target, servers, empty, payload) in loaded {
        let each = |bytes: f64| bytes / entries as f64;
        let resident = [0, 1].map(|index| each(resident_bytes(&servers[index]) - empty[index]));
        show_beside_redis(&name(kind), target, resident);
        let mut client = servers[0].client();
        let [blocks, frames] = ["history_expanded_bytes", "history_memory_bytes"]
            .map(|field| client.info_number(field) as f64);
        let sizes = [payload as f64, blocks, frames].map(|bytes| figure(each(bytes)));
        show("… bytes of fields and values; in blocks; in frames", "", sizes.join("; "));
    }
}

/// The difference between two sizes leaves out what a server takes whatever it holds.
pub fn on_disk() {
    let name = "Allocated bytes per entry on disk: ticks";
    if !report::is_wanted(name) {
        return;
    }
    let sizes = SIZES_ON_DISK.map(shrunk);
    let servers = sizes.map(|entries| {
        let server = Subject::Xrill.start(&["--appendonly", "yes", "--maxmemory", "128mb"]);
        entries::add(&server, Kind::Ticks, entries);
        server
    });
    come_to_rest(&servers);
    let per_entry = |gauge: fn(&Process) -> f64| {
        format!("{:.3}", (gauge(&servers[1]) - gauge(&servers[0])) / (sizes[1] - sizes[0]) as f64)
    };
    show(name, "under 0.2", per_entry(|server| server.client().info_number("used_memory") as f64));
    show("… resident bytes", "", per_entry(resident_bytes));
    let on_disk = |server: &Process| server.client().info_number("history_disk_bytes") as f64;
    show("… bytes in segments", "", per_entry(on_disk));
}
