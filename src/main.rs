use std::process::ExitCode;

use tikv_jemalloc_ctl::{epoch, stats};

#[global_allocator]
static ALLOCATOR: tikv_jemallocator::Jemalloc = tikv_jemallocator::Jemalloc;

fn allocated_bytes() -> usize {
    epoch::advance().and_then(|_| stats::allocated::read()).expect("jemalloc keeps statistics")
}

fn main() -> ExitCode {
    // After a panic the state may be half changed, and must not be served or snapshotted.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    xrill::run_program(allocated_bytes)
}
