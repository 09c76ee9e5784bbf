use std::process::ExitCode;

use cap::Cap;
use tikv_jemallocator::Jemalloc;

/// `Cap` only counts: `maxmemory` refuses commands, never allocations.
#[global_allocator]
static ALLOCATOR: Cap<Jemalloc> = Cap::new(Jemalloc, usize::MAX);

fn main() -> ExitCode {
    // After a panic the state may be half changed, and must not be served or snapshotted.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        std::process::abort();
    }));
    xrill::run_program(|| ALLOCATOR.allocated())
}
