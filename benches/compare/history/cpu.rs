//! CPU for each entry on its way to disk and back, for each kind of entry.

use super::entries::{self, Kind};
use super::{reads, show_beside_redis};
use crate::folder;
use crate::report::{self, shrunk};
use crate::subject::{Subject, cpu_time, log_flags};

const ENTRIES: usize = 1_000_000;

fn names(kind: Kind) -> [String; 2] {
    ["XADD, pipeline 32, log on, all packing counted", "A group catching up from cold disk"]
        .map(|work| format!("{work}, CPU ns per entry: {}", kind.name()))
}

/// For each kind, the cost of adding and of catching up. The kinds share one wait for packing.
fn measure(subject: Subject, kinds: &[Kind]) -> [f64; 2 * Kind::ALL.len()] {
    let entries = shrunk(ENTRIES);
    let load = |&kind: &Kind| {
        let server = subject.start(&log_flags("everysec"));
        let before = cpu_time(&server);
        entries::add(&server, kind, entries);
        (before, cpu_time(&server), server)
    };
    let loaded: Vec<_> = kinds.iter().map(load).collect();
    let mut figures = [0.0; _];
    for (index, (before, at_last_reply, server)) in loaded.iter().enumerate() {
        server.client().wait_for_packing();
        // Redis has nothing left to do, so its idle time is not held against it.
        let after = if subject == Subject::Xrill { cpu_time(server) } else { *at_last_reply };
        figures[2 * index] = (after - *before).as_nanos() as f64 / entries as f64;
    }
    for (index, (.., server)) in loaded.iter().enumerate() {
        if subject == Subject::Redis {
            // The comparison is with Redis at its cheapest.
            server.client().run("CONFIG SET appendonly no");
        }
        folder::drop_page_cache(server.folder());
        figures[2 * index + 1] = reads::catch_up(server, entries);
    }
    figures
}

pub fn run() {
    let is_wanted = |kind: &Kind| names(*kind).iter().any(|name| report::is_wanted(name));
    let kinds: Vec<_> = Kind::ALL.into_iter().filter(is_wanted).collect();
    let results =
        report::medians([Subject::Xrill, Subject::Redis], 1, |subject| measure(subject, &kinds));
    for (work, target) in ["3x", "4x"].into_iter().enumerate() {
        for (index, &kind) in kinds.iter().enumerate() {
            let figures = results.map(|figures| figures[2 * index + work]);
            show_beside_redis(&names(kind)[work], target, figures);
        }
    }
}
