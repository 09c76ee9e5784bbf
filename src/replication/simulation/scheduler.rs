//! Runs every thread of every node on the caller's, in an order that the seed decides.
//!
//! tokio supplies only the paused clock. Its own scheduler would not do: `watch` wakes its waiters
//! in an order that no seed controls, and one node's tasks could not be stalled or dropped.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::runtime::Runtime;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Milliseconds since the run began.
pub type Time = u64;

pub const NEVER: Time = Time::MAX;

/// More than this with no time passing means that some task spins.
const MAX_POLLS_AT_ONE_TIME: u32 = 500_000;

thread_local! {
    static SCHEDULER: RefCell<Option<Scheduler>> = const { RefCell::new(None) };
}

/// A simulated thread.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Thread(usize);

type TaskId = u64;

struct Task {
    thread: Thread,
    /// `None` while it is polled.
    future: Option<(LocalBoxFuture<'static, ()>, Waker)>,
    is_queued: bool,
}

struct ThreadState {
    name: String,
    stalled_until: Time,
}

struct Scheduler {
    origin: Instant,
    now: Time,
    threads: Vec<ThreadState>,
    current: Thread,
    tasks: BTreeMap<TaskId, Task>,
    next_task: TaskId,
    woken: Arc<Woken>,
    ready: Vec<TaskId>,
    /// Ready tasks of stalled threads.
    held: Vec<(TaskId, Thread)>,
    /// One poll in this many is followed by a short stall.
    stall_odds: u32,
}

#[derive(Default)]
struct Woken {
    tasks: Mutex<Vec<TaskId>>,
    any: Notify,
}

struct TaskWaker(TaskId, Arc<Woken>);

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.1.tasks.lock().unwrap().push(self.0);
        self.1.any.notify_waiters();
    }
}

fn with<R>(work: impl FnOnce(&mut Scheduler) -> R) -> R {
    SCHEDULER.with_borrow_mut(|scheduler| work(scheduler.as_mut().expect("a run has begun")))
}

/// Call inside the runtime's context.
pub fn begin(stall_odds: u32) {
    let outside = ThreadState { name: "outside".into(), stalled_until: 0 };
    SCHEDULER.set(Some(Scheduler {
        origin: Instant::now(),
        now: 0,
        threads: vec![outside],
        current: Thread::OUTSIDE,
        tasks: BTreeMap::new(),
        next_task: 0,
        woken: Arc::default(),
        ready: Vec::new(),
        held: Vec::new(),
        stall_odds,
    }));
}

pub fn end() {
    (0..with(|scheduler| scheduler.threads.len())).for_each(|thread| Thread(thread).kill());
    SCHEDULER.take();
}

/// After a panic, the tasks' destructors may panic too.
pub fn abandon() {
    std::mem::forget(SCHEDULER.take());
}

pub fn is_running() -> bool {
    SCHEDULER.with_borrow(Option::is_some)
}

pub fn now() -> Time {
    with(|scheduler| scheduler.now)
}

pub fn instant(time: Time) -> Instant {
    const YEAR: Time = 365 * 24 * 3600 * 1000;
    with(|scheduler| scheduler.origin) + Duration::from_millis(time.min(YEAR))
}

pub async fn sleep(milliseconds: u64) {
    if milliseconds > 0 {
        tokio::time::sleep(Duration::from_millis(milliseconds)).await;
    }
}

/// Runs what is ready, and skips the time in which nothing is.
pub fn run_until(runtime: &Runtime, end: Time) {
    let woken = with(|scheduler| Arc::clone(&scheduler.woken));
    let mut polls = 0;
    loop {
        with(Scheduler::release_held);
        while let Some(task) = with(Scheduler::pick) {
            polls += 1;
            assert!(polls < MAX_POLLS_AT_ONE_TIME, "a task spins on {}", Thread::current().name());
            poll(task);
        }
        let before = now();
        if before >= end {
            return;
        }
        let limit = instant(with(|scheduler| scheduler.next_release()).min(end));
        let _ = runtime.block_on(tokio::time::timeout_at(limit, woken.any.notified()));
        with(|scheduler| scheduler.now = scheduler.origin.elapsed().as_millis() as Time);
        if now() > before {
            polls = 0;
        }
    }
}

fn poll(id: TaskId) {
    let (thread, (mut future, waker)) = with(|scheduler| {
        let task = scheduler.tasks.get_mut(&id).expect("it was picked");
        (task.thread, task.future.take().expect("polls do not nest"))
    });
    let future = thread.enter(|| {
        future.as_mut().poll(&mut Context::from_waker(&waker)).is_pending().then_some(future)
    });
    with(|scheduler| {
        match future {
            Some(future) => scheduler.tasks.get_mut(&id).unwrap().future = Some((future, waker)),
            None => drop(scheduler.tasks.remove(&id)),
        }
        if thread != Thread::OUTSIDE && fastrand::u32(..scheduler.stall_odds) == 0 {
            let until = &mut scheduler.threads[thread.0].stalled_until;
            *until = (scheduler.now + fastrand::u64(1..=8)).max(*until);
        }
    });
}

impl Scheduler {
    fn pick(&mut self) -> Option<TaskId> {
        let mut woken = self.woken.tasks.lock().unwrap();
        woken.sort_unstable();
        for id in woken.drain(..) {
            if let Some(task) = self.tasks.get_mut(&id).filter(|task| !task.is_queued) {
                task.is_queued = true;
                self.ready.push(id);
            }
        }
        while !self.ready.is_empty() {
            let id = self.ready.swap_remove(fastrand::usize(..self.ready.len()));
            let Some(task) = self.tasks.get_mut(&id) else { continue };
            if self.threads[task.thread.0].stalled_until <= self.now {
                task.is_queued = false;
                return Some(id);
            }
            self.held.push((id, task.thread));
        }
        None
    }

    fn release_held(&mut self) {
        let is_due =
            |(_, thread): &mut (_, Thread)| self.threads[thread.0].stalled_until <= self.now;
        self.ready.extend(self.held.extract_if(.., is_due).map(|(id, _)| id));
    }

    fn next_release(&self) -> Time {
        let ends = self.held.iter().map(|(_, thread)| self.threads[thread.0].stalled_until);
        ends.min().unwrap_or(NEVER)
    }
}

impl Thread {
    /// Where the clients run. It never stalls.
    pub const OUTSIDE: Self = Self(0);

    pub fn new(name: String) -> Self {
        with(|scheduler| {
            scheduler.threads.push(ThreadState { name, stalled_until: 0 });
            Self(scheduler.threads.len() - 1)
        })
    }

    pub fn current() -> Self {
        with(|scheduler| scheduler.current)
    }

    pub fn name(self) -> String {
        with(|scheduler| scheduler.threads[self.0].name.clone())
    }

    pub fn spawn(self, future: impl Future<Output = ()> + 'static) {
        with(|scheduler| {
            let id = scheduler.next_task;
            scheduler.next_task += 1;
            let waker = Waker::from(Arc::new(TaskWaker(id, Arc::clone(&scheduler.woken))));
            waker.wake_by_ref();
            let future = Some((Box::pin(future) as _, waker));
            scheduler.tasks.insert(id, Task { thread: self, future, is_queued: false });
        });
    }

    /// Never shortens a stall.
    pub fn stall_until(self, time: Time) {
        with(|scheduler| {
            let until = &mut scheduler.threads[self.0].stalled_until;
            *until = time.max(*until);
        });
    }

    pub fn resume(self) {
        with(|scheduler| scheduler.threads[self.0].stalled_until = 0);
    }

    /// Drops its tasks. Any that it is given later never run. Call between two polls.
    pub fn kill(self) {
        self.stall_until(NEVER);
        let tasks: Vec<_> = with(|scheduler| {
            scheduler.held.retain(|(_, thread)| *thread != self);
            scheduler.tasks.extract_if(.., |_, task| task.thread == self).collect()
        });
        self.enter(|| drop(tasks));
    }

    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        with(|scheduler| scheduler.current = self);
        let result = work();
        with(|scheduler| scheduler.current = Self::OUTSIDE);
        result
    }
}
