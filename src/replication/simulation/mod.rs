//! Three to five real nodes under faults, with clients that check what they are told.
//!
//! The network, the disks, the clocks and the threads are simulated, and a seed decides everything.
//! `RAFT_SEEDS=10000` runs more seeds, `SEED` says where they start, and `RAFT_LOG=xrill=debug`
//! prints the log.

mod checks;
mod clients;
mod connection;
mod divergence;
mod faults;
mod network;
mod node;
mod platform;
mod process;
mod requests;
mod runtime;
mod scenarios;
mod scheduler;
mod settings;
mod socket;
mod tally;
mod tests;
mod witness;
mod world;

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::Once;

pub use runtime::{TestRuntime, spawn_local};
use settings::Settings;
use tally::Tally;
pub use witness::see_applied;
use world::World;

/// A mistake that a test can switch on in the nodes, to show that the checks find it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Bug {
    AnswerBeforeCommit,
    ReadWithoutLease,
    AcknowledgeBeforeSync,
}

thread_local! {
    static BUG: Cell<Option<Bug>> = const { Cell::new(None) };
    static IS_CATCHING: Cell<bool> = const { Cell::new(false) };
    /// The first panic of this run.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

impl Bug {
    pub fn is_on(self) -> bool {
        BUG.get() == Some(self)
    }
}

/// Founds a group, lets `script` loose on it, heals it and checks it.
fn run(seed: u64, script: impl FnOnce(&mut World)) -> Result<Tally, String> {
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = Rc::new(builder.enable_time().start_paused(true).build().unwrap());
    let (_context, _log) = (runtime.enter(), tally::start_log());
    fastrand::seed(seed);
    let settings = Settings::any();
    scheduler::begin(settings.stall_odds);
    witness::begin();
    tracing::info!("seed {seed}: {settings:?}");
    let failure = catch_panic(|| {
        let mut world = ManuallyDrop::new(World::new(Rc::clone(&runtime), settings));
        script(&mut world);
        world.finish();
        drop(ManuallyDrop::into_inner(world));
        scheduler::end();
    });
    scheduler::abandon();
    let tally = Tally::take();
    failure.map_or(Ok(tally), |failure| Err(format!("SEED={seed}: {failure}")))
}

/// Also sees a panic that tokio or a blocking job would swallow.
fn catch_panic(work: impl FnOnce()) -> Option<String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let usual = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if IS_CATCHING.get() {
                PANIC.set(PANIC.take().or_else(|| Some(panic.to_string())));
            }
            if !IS_CATCHING.get() || std::env::var_os("RAFT_LOG").is_some() {
                usual(panic);
            }
        }));
    });
    IS_CATCHING.set(true);
    drop(panic::catch_unwind(AssertUnwindSafe(work)));
    IS_CATCHING.set(false);
    PANIC.take()
}

fn rethrow_panic() {
    if PANIC.with_borrow(Option::is_some) {
        panic::resume_unwind(Box::new(()));
    }
}
