//! Polls one run of a call, grants its operations their turns, and decides when the run stops.
//!
//! An operation cannot suspend the call by itself, because work beside it in a `join!` may still be
//! running. Only the future that polls the whole call can see that nothing is left but waits. That
//! future is the driver.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use futures_util::StreamExt as _;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::task::AtomicWaker;
use jiff::Timestamp;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;

use super::idle::IdleAction;
use super::run::Phase;
use super::schedule::TrackedActivity;
use super::{Activity, Ending};
use crate::support::trace;
use crate::tool::{Context, ToolError};

/// A timer that ends this soon is waited for in this run, which costs less than a replay.
const SHORT_TIMER: Duration = Duration::from_millis(100);
/// How long a call that is unwinding may take to finish a step that has an undo, or to replay up to
/// its next operation.
const GRACE: Duration = Duration::from_secs(30);

impl Context {
    /// Runs `function` as this context's call. If the call fails or is cancelled, its undos have
    /// run by the time this returns.
    ///
    /// `function` is in an `Option` so that it can be dropped in place. `name` names the call in
    /// messages, and `stop` cancels it. The context's own token is then cancelled too, but only
    /// once the code has reached everything that it must clean up, since code that checks the token
    /// would return early.
    pub(crate) async fn supervise<T>(
        &self,
        name: &str,
        stop: &CancellationToken,
        function: Pin<&mut Option<impl Future<Output = Result<T, ToolError>>>>,
    ) -> Ending<T> {
        let journal = &self.journal;
        let mut driver = Driver::new(self, name, stop);
        let returned = driver.drive(function).await;
        if driver.has_work_left() {
            Box::pin(poll_fn(|task| driver.poll_remaining_work(task))).await;
        }

        let is_cancelled = stop.is_cancelled() || self.is_cancelled();
        let ending = journal.conclude(returned, is_cancelled.then(|| ToolError::cancelled(name)));
        let is_waiting = matches!(ending, Ending::Waiting(_));
        journal.close(if is_waiting {
            Phase::Suspended
        } else {
            Phase::Ended
        });
        driver.is_finished = true;
        if is_waiting || !journal.has_anything_to_clean_up() {
            return ending;
        }

        match ending {
            Ending::Failed(error) => Ending::Failed(Box::pin(driver.unwind(error)).await),
            done => {
                Box::pin(self.abandon_calls()).await;
                done
            }
        }
    }
}

struct Driver<'a> {
    cx: &'a Context,
    name: &'a str,
    stop: &'a CancellationToken,
    /// The nested calls whose futures the code has dropped. It is `None` until there is one.
    orphans: Option<FuturesUnordered<BoxFuture<'static, ()>>>,
    grace: Option<GracePeriod>,
    /// True once the run is closed. If the driver is dropped before that, the call was abandoned.
    is_finished: bool,
    /// True if a spawned task is unwinding the call, and so still needs its closures.
    has_spawned_unwinding: bool,
}

/// The time limit of a call that is unwinding. It restarts whenever the replay reaches another
/// recorded operation.
struct GracePeriod {
    /// How many recorded operations the run had reached when the period began.
    reached: usize,
    timer: Pin<Box<Sleep>>,
}

/// The waker of the call's future. It notes whether that future has asked to be polled again, in
/// which case the future is not idle.
#[derive(Default)]
struct Wakeups {
    is_woken: AtomicBool,
    task: AtomicWaker,
}

impl Wake for Wakeups {
    fn wake(self: Arc<Self>) {
        self.is_woken.store(true, Ordering::Relaxed);
        self.task.wake();
    }
}

impl<'a> Driver<'a> {
    fn new(cx: &'a Context, name: &'a str, stop: &'a CancellationToken) -> Self {
        cx.journal.run().phase = Phase::Running;
        Self {
            cx,
            name,
            stop,
            orphans: None,
            grace: None,
            is_finished: false,
            has_spawned_unwinding: false,
        }
    }

    /// Polls `function` until it returns or the run stops, and then drops it. Returns `None` if it
    /// has not returned.
    async fn drive<T>(
        &mut self,
        mut function: Pin<&mut Option<impl Future<Output = T>>>,
    ) -> Option<T> {
        let cx = self.cx;
        let journal = &cx.journal;
        let stop = self.stop;
        if stop.is_cancelled() {
            journal.interrupt(ToolError::cancelled(self.name));
        }

        let mut returned = None;
        if !journal.is_unwinding() || journal.must_replay_to_clean_up() {
            let wakeups = Arc::new(Wakeups::default());
            let waker = Waker::from(wakeups.clone());
            let mut cancellation = pin!(stop.cancelled());
            poll_fn(|task| {
                wakeups.task.register(task.waker());
                wakeups.is_woken.store(false, Ordering::Relaxed);
                if stop.is_cancelled() && !journal.must_replay_to_clean_up() {
                    cx.cancellation().cancel();
                }

                if let Poll::Ready(value) = self.poll_function(function.as_mut(), &waker) {
                    returned = Some(value);
                    return Poll::Ready(());
                }

                if !journal.is_unwinding() && cancellation.as_mut().poll(task).is_ready() {
                    journal.interrupt(ToolError::cancelled(self.name));
                }
                self.poll_idle(task, &wakeups)
            })
            .await;
        }

        if journal.is_unwinding() {
            cx.cancellation().cancel();
        }
        function.set(None);
        returned
    }

    /// Polls the call's future once. It notes the thread, so that an operation can tell whether it
    /// is polled by that future or by a task that the tool has spawned.
    fn poll_function<T>(
        &self,
        function: Pin<&mut Option<impl Future<Output = T>>>,
        waker: &Waker,
    ) -> Poll<T> {
        let journal = &self.cx.journal;
        journal.run().polling_thread = Some(std::thread::current().id());
        let polled = match function.as_pin_mut() {
            Some(function) => function.poll(&mut std::task::Context::from_waker(waker)),
            None => Poll::Pending,
        };
        journal.run().polling_thread = None;
        polled
    }

    /// Advances the run while the call's future is pending. It is ready once the run must stop.
    fn poll_idle(&mut self, task: &mut std::task::Context<'_>, wakeups: &Wakeups) -> Poll<()> {
        let journal = &self.cx.journal;
        let has_orphans = self.poll_orphans(task).is_pending();

        if journal.is_unwinding() {
            let must_replay = journal.must_replay_to_clean_up();
            if !must_replay {
                self.cx.cancellation().cancel();
            }
            let must_keep_running = must_replay || journal.run().has_undoable_step();
            if !must_keep_running || self.poll_grace(task).is_ready() {
                return Poll::Ready(());
            }
        }
        if wakeups.is_woken.load(Ordering::Relaxed) {
            return Poll::Pending;
        }

        let short_timer_limit = self.short_timer_limit();
        let action = journal.run().next_action(has_orphans, short_timer_limit);
        match action {
            IdleAction::Park => Poll::Pending,
            IdleAction::Stop => Poll::Ready(()),
            IdleAction::Wake(wakers) => {
                wakers.into_iter().for_each(Waker::wake);
                task.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    /// Returns the time up to which a timer is awaited in this process, without suspending the
    /// call. `None` means no limit, because nothing could wake this call once it was suspended.
    fn short_timer_limit(&self) -> Option<Timestamp> {
        let log = self.cx.journal.log();
        if !log.can_wake() {
            return None;
        }

        let clock = log.clock();
        // A clock that a test advances manually would never end even a short timer.
        let longest = if clock.is_manual() {
            Duration::ZERO
        } else {
            SHORT_TIMER
        };
        Some(clock.after(longest))
    }

    /// Polls the grace period, and starts or restarts it if needed. It is ready once that is over.
    fn poll_grace(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        let reached = self.cx.journal.reached();
        self.grace.take_if(|grace| grace.reached != reached);
        let grace = self.grace.get_or_insert_with(|| GracePeriod {
            reached,
            timer: Box::pin(tokio::time::sleep(GRACE)),
        });
        grace.timer.as_mut().poll(task)
    }

    /// Registers the driver's waker, and polls the orphans. It is ready when none is left.
    fn poll_orphans(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        let mut run = self.cx.journal.run();
        run.driver_waker = Some(task.waker().clone());
        let new_orphans = std::mem::take(&mut run.orphans);
        drop(run);
        if !new_orphans.is_empty() {
            self.orphans.get_or_insert_default().extend(new_orphans);
        }

        let Some(orphans) = &mut self.orphans else {
            return Poll::Ready(());
        };
        while std::task::ready!(orphans.poll_next_unpin(task)).is_some() {}
        Poll::Ready(())
    }

    fn has_work_left(&self) -> bool {
        let run = self.cx.journal.run();
        self.orphans.is_some() || !run.orphans.is_empty() || !run.activities.is_empty()
    }

    /// Waits for the work that has outlived the call's future, so that its results are recorded.
    /// That work is in orphans, and in tasks that the code has spawned.
    fn poll_remaining_work(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        std::task::ready!(self.poll_orphans(task));

        let run = self.cx.journal.run();
        let is_unwinding = run.interruption.is_some() || self.stop.is_cancelled();
        let must_finish = |tracked: &TrackedActivity| match tracked.activity {
            Activity::Step { has_undo } => has_undo || !is_unwinding,
            Activity::Work => !run.open.is_empty() && !is_unwinding,
            Activity::Wait(_) | Activity::Blocked(_) | Activity::Yielding(_) => false,
        };
        if !run.activities.values().any(must_finish) {
            return Poll::Ready(());
        }
        if !is_unwinding {
            return Poll::Pending;
        }

        drop(run);
        self.poll_grace(task)
    }

    /// Cleans up after a call that has failed, and returns its error.
    async fn unwind(&mut self, error: ToolError) -> ToolError {
        if !self.cx.journal.cleans_up_when_dropped() {
            return self.cx.unwind(error).await;
        }

        let unwinding = self.spawn_unwinding(error, &Handle::current());
        unwinding.await.unwrap_or_else(|cause| {
            ToolError::new(format!(
                "the call has failed, and its undos were cut off: {cause}"
            ))
        })
    }

    /// Cleans up in a spawned task, which a caller who disconnects cannot cut off.
    fn spawn_unwinding(&mut self, error: ToolError, runtime: &Handle) -> JoinHandle<ToolError> {
        self.has_spawned_unwinding = true;
        let cx = self.cx.clone();
        runtime.spawn(trace::propagate(async move {
            let error = cx.unwind(error).await;
            cx.journal.drop_closures();
            error
        }))
    }
}

impl Drop for Driver<'_> {
    fn drop(&mut self) {
        let journal = &self.cx.journal;
        if !self.is_finished {
            journal.close(Phase::Ended);
            journal.run().interruption = None;
            if journal.cleans_up_when_dropped()
                && journal.has_anything_to_clean_up()
                && let Ok(runtime) = Handle::try_current()
            {
                // The nested calls in flight must be dropped before their cleanup begins.
                self.orphans = None;
                self.spawn_unwinding(ToolError::cancelled(self.name), &runtime);
            }
        }

        if !self.has_spawned_unwinding {
            journal.drop_closures();
        }
    }
}
