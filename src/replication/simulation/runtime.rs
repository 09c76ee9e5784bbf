//! How tasks are spawned in tests: as by tokio, except that a simulated thread keeps its own.

use std::time::Duration;

use futures_util::FutureExt;
use openraft::{AsyncRuntime, TokioRuntime};
use tokio::sync::oneshot;

use super::scheduler::{self, Thread};

pub fn spawn_local(future: impl Future + 'static) {
    if scheduler::is_running() {
        Thread::current().spawn(future.map(drop));
    } else {
        tokio::task::spawn_local(future.map(drop));
    }
}

#[derive(Debug)]
pub struct TestRuntime(TokioRuntime);

impl AsyncRuntime for TestRuntime {
    type JoinError = tokio::task::JoinError;
    type JoinHandle<T: Send + 'static> = tokio::task::JoinHandle<T>;
    type Sleep = tokio::time::Sleep;
    type Instant = <TokioRuntime as AsyncRuntime>::Instant;
    type TimeoutError = tokio::time::error::Elapsed;
    type Timeout<R, T: Future<Output = R> + Send> = tokio::time::Timeout<T>;
    type ThreadLocalRng = <TokioRuntime as AsyncRuntime>::ThreadLocalRng;
    type Mpsc = <TokioRuntime as AsyncRuntime>::Mpsc;
    type Watch = <TokioRuntime as AsyncRuntime>::Watch;
    type Oneshot = <TokioRuntime as AsyncRuntime>::Oneshot;
    type Mutex<T: Send + 'static> = <TokioRuntime as AsyncRuntime>::Mutex<T>;

    fn spawn<T>(future: T) -> Self::JoinHandle<T::Output>
    where
        T: Future<Output: Send + 'static> + Send + 'static,
    {
        if !scheduler::is_running() {
            return tokio::spawn(future);
        }
        let (mut sender, result) = oneshot::channel();
        Thread::current().spawn(async move {
            let output = tokio::select! {
                biased;
                () = sender.closed() => return,
                output = future => output,
            };
            drop(sender.send(output));
        });
        // This task only gives the handle. Aborting it ends the real one.
        tokio::spawn(async move {
            match result.await {
                Ok(output) => output,
                Err(_) => std::future::pending().await,
            }
        })
    }

    fn sleep(duration: Duration) -> Self::Sleep {
        TokioRuntime::sleep(duration)
    }

    fn sleep_until(deadline: Self::Instant) -> Self::Sleep {
        TokioRuntime::sleep_until(deadline)
    }

    fn timeout<R, F: Future<Output = R> + Send>(limit: Duration, future: F) -> Self::Timeout<R, F> {
        TokioRuntime::timeout(limit, future)
    }

    fn timeout_at<R, F>(deadline: Self::Instant, future: F) -> Self::Timeout<R, F>
    where
        F: Future<Output = R> + Send,
    {
        TokioRuntime::timeout_at(deadline, future)
    }

    fn is_panic(error: &Self::JoinError) -> bool {
        error.is_panic()
    }

    fn thread_rng() -> Self::ThreadLocalRng {
        TokioRuntime::thread_rng()
    }

    fn new(threads: usize) -> Self {
        Self(TokioRuntime::new(threads))
    }

    fn block_on<F: Future<Output = T>, T>(&mut self, future: F) -> T {
        self.0.block_on(future)
    }
}
