//! Entries at rest: compressed in memory, and on disk at many times the size of memory.
//!
//! `SHRINK` divides the numbers of entries and bytes, but not `maxmemory`. Any error reply, such as
//! `OOM`, ends the run.

mod cpu;
mod entries;
mod large;
mod memory;
mod reads;

use crate::report::{self, figure, ratio};

/// A figure that has no counterpart in Redis.
fn show(name: &str, target: &str, xrill: String) {
    report::row(name, [target.to_owned(), xrill, String::new(), String::new()]);
}

fn show_beside_redis(name: &str, target: &str, [xrill, redis]: [f64; 2]) {
    report::row(name, [target.to_owned(), figure(xrill), figure(redis), ratio(redis / xrill)]);
}

pub fn run() {
    report::header(&["History", "Target", "xrill", "Redis", "Redis / xrill"]);
    memory::compressed();
    memory::on_disk();
    cpu::run();
    large::run();
}
