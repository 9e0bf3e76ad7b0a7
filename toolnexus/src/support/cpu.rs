//! Keeps one caller's long computations from filling the runtime's queue.
//!
//! Parsing or writing a large message holds a worker thread for tens of milliseconds, and Tokio
//! runs ready tasks in their order. So behind a flood of such messages, each step of a small
//! request would wait for all of them. Here the work of a busy caller waits in a line of its own,
//! and pauses now and then for long enough that the runtime serves everyone else.
//!
//! The busy callers are a global because the worker threads are shared by the whole process.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{sleep, timeout};

use super::budget::CallerName;

/// A poll that takes this long makes its caller busy. One of an ordinary request takes a fiftieth.
const LONG_POLL: Duration = Duration::from_millis(1);
/// How long a caller stays busy after their last long poll.
const BUSY_TIME: Duration = Duration::from_secs(1);
/// After this much work, a busy caller leaves a worker to the others for [`PAUSE`].
const SLICE: Duration = Duration::from_millis(20);
const PAUSE: Duration = Duration::from_millis(1);
/// Work goes on without a turn after this long, since a tool that blocks keeps the turn that it
/// has.
const MAX_WAIT: Duration = Duration::from_secs(5);

static BUSY: Mutex<BTreeMap<Arc<str>, Busy>> = Mutex::new(BTreeMap::new());
/// Spares the lock while [`BUSY`] is empty.
static IS_ANYONE_BUSY: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Whether this thread is within a poll that is being timed.
    static IS_TIMED: Cell<bool> = const { Cell::new(false) };
}

struct Busy {
    until: Instant,
    /// One for each worker thread.
    turns: Arc<Semaphore>,
    /// The work since the last pause.
    worked: Duration,
}

type Turn = Option<OwnedSemaphorePermit>;

/// Runs `work` for `caller`, as [`Pacer::poll`] does.
pub(crate) fn paced<F: Future>(
    caller: CallerName,
    mut work: Pin<&mut F>,
) -> impl Future<Output = F::Output> {
    let mut pacer = Pacer::new(caller);
    poll_fn(move |cx| pacer.poll(cx, |cx| work.as_mut().poll(cx)))
}

/// Paces the polls of one future or stream.
pub(crate) struct Pacer {
    caller: CallerName,
    waiting: Option<BoxFuture<'static, Turn>>,
}

impl Pacer {
    pub(crate) fn new(caller: CallerName) -> Self {
        Self {
            caller,
            waiting: None,
        }
    }

    /// Polls `work` and times it. While the caller is busy, it first waits for a turn.
    pub(crate) fn poll<T>(
        &mut self,
        cx: &mut Context<'_>,
        work: impl FnOnce(&mut Context<'_>) -> Poll<T>,
    ) -> Poll<T> {
        // Work within other work runs in the turn of that.
        let Some(caller) = self.caller.as_ref().filter(|_| !IS_TIMED.get()) else {
            self.waiting = None;
            return work(cx);
        };

        let turn = ready!(poll_turn(caller, &mut self.waiting, cx));
        let timing = Timing::start();
        let poll = work(cx);
        record(caller, timing.started.elapsed(), turn);
        poll
    }
}

fn poll_turn(
    caller: &str,
    waiting: &mut Option<BoxFuture<'static, Turn>>,
    cx: &mut Context<'_>,
) -> Poll<Turn> {
    let acquiring = match waiting {
        Some(acquiring) => acquiring,
        None => {
            let Some(turns) = turns_of(caller) else {
                return Poll::Ready(None);
            };
            if let Ok(turn) = turns.clone().try_acquire_owned() {
                return Poll::Ready(Some(turn));
            }
            let acquiring = timeout(MAX_WAIT, turns.acquire_owned());
            waiting.insert(Box::pin(async { acquiring.await.ok()?.ok() }))
        }
    };
    let turn = ready!(acquiring.as_mut().poll(cx));
    *waiting = None;
    Poll::Ready(turn)
}

/// Returns the turns of `caller` if they are busy, and forgets those who no longer are.
fn turns_of(caller: &str) -> Option<Arc<Semaphore>> {
    if !IS_ANYONE_BUSY.load(Ordering::Relaxed) {
        return None;
    }
    let now = Instant::now();
    let mut all = BUSY.lock();
    all.retain(|_, busy| busy.until > now);
    IS_ANYONE_BUSY.store(!all.is_empty(), Ordering::Relaxed);
    Some(all.get(caller)?.turns.clone())
}

/// Counts a poll against its caller, and gives its turn back, after a pause if one is due.
fn record(caller: &Arc<str>, elapsed: Duration, turn: Turn) {
    if turn.is_none() && elapsed < LONG_POLL {
        return;
    }
    // The clock of any other runtime may be paused for a test, and a pause here would move it.
    let runtime = Handle::current();
    if runtime.runtime_flavor() != RuntimeFlavor::MultiThread {
        return;
    }

    let now = Instant::now();
    let mut all = BUSY.lock();
    let busy = all.entry(caller.clone()).or_insert_with(|| Busy {
        until: now,
        turns: Arc::new(Semaphore::new(runtime.metrics().num_workers())),
        worked: Duration::ZERO,
    });
    IS_ANYONE_BUSY.store(true, Ordering::Relaxed);
    if elapsed >= LONG_POLL {
        busy.until = now + BUSY_TIME;
    }

    busy.worked += elapsed;
    if busy.worked >= SLICE && turn.is_some() {
        busy.worked = Duration::ZERO;
        runtime.spawn(async move {
            sleep(PAUSE).await;
            drop(turn);
        });
    }
}

/// Sets [`IS_TIMED`] until it is dropped, as it is by a panic too.
struct Timing {
    started: Instant,
}

impl Timing {
    fn start() -> Self {
        IS_TIMED.set(true);
        Self {
            started: Instant::now(),
        }
    }
}

impl Drop for Timing {
    fn drop(&mut self) {
        IS_TIMED.set(false);
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::atomic::AtomicUsize;

    use futures_util::FutureExt as _;
    use futures_util::future::join_all;

    use super::*;

    fn compute() {
        std::thread::sleep(SLICE);
    }

    async fn run_for<T>(caller: &str, work: impl Future<Output = T>) -> T {
        paced(Some(caller.into()), pin!(work)).await
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn another_caller_does_not_wait_for_all_the_work_of_a_busy_one() {
        let done = Arc::new(AtomicUsize::new(0));
        let queue_both = async move {
            let spawn_computation = |_| {
                let done = done.clone();
                tokio::spawn(run_for("flooder", async move {
                    compute();
                    done.fetch_add(1, Ordering::Relaxed);
                }))
            };
            let flood: Vec<_> = (0..20).map(spawn_computation).collect();
            let done = done.clone();
            let other = tokio::spawn(run_for("other", async move {
                for _ in 0..3 {
                    tokio::task::yield_now().await;
                }
                done.load(Ordering::Relaxed)
            }));
            (other.await.unwrap(), join_all(flood).await)
        };

        let (done_before_other, flood) = tokio::spawn(queue_both).await.unwrap();

        assert!(done_before_other < 10, "{done_before_other}");
        assert!(flood.iter().all(Result::is_ok));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn work_within_other_work_needs_no_turn_of_its_own() {
        run_for("nester", async { compute() }).await;

        let inner = run_for("nester", async { 7 });
        let at_once = run_for("nester", async { inner.now_or_never() }).await;

        assert_eq!(at_once, Some(7));
    }
}
