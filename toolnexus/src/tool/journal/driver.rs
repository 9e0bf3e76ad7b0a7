//! Polls one run of a call, grants its operations their turns, and decides when the run stops.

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
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio::time::Sleep;
use tokio_util::sync::CancellationToken;

use super::idle::Move;
use super::run::Phase;
use super::{Activity, Ending};
use crate::tool::{Context, ToolError};

/// A timer that ends this soon is waited for in this run, which costs less than a replay.
const SHORT_TIMER: Duration = Duration::from_millis(100);
/// How long a call that is given up may go on, to finish a step that has an undo or to replay up to
/// the next.
const GRACE: Duration = Duration::from_secs(30);

impl Context {
    /// Runs `function` as this context's call. If that fails or is cancelled, its undos have run on
    /// return.
    ///
    /// `name` stands for the call in messages, and `stop` cancels it. The context's own token is
    /// cancelled too then, but not before the code has come to all that it must clean up: code that
    /// looks at it would return early.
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
            Box::pin(poll_fn(|cx| driver.poll_rest(cx))).await;
        }
        let is_cancelled = stop.is_cancelled() || self.is_cancelled();
        let ending = journal.conclude(returned, is_cancelled.then(|| ToolError::cancelled(name)));
        journal.close(if matches!(ending, Ending::Waiting(_)) {
            Phase::Suspended
        } else {
            Phase::Ended
        });
        driver.is_finished = true;
        if matches!(ending, Ending::Waiting(_)) || !journal.has_anything_to_clean_up() {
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
    orphans: Option<FuturesUnordered<BoxFuture<'static, ()>>>,
    /// It starts when the call is given up, and anew with each operation that a replay then comes
    /// to.
    grace: Option<(usize, Pin<Box<Sleep>>)>,
    is_finished: bool,
    /// A task of its own is cleaning up after the call.
    has_handed_over: bool,
}

/// Tells whether the call's future has asked to be polled again, in which case it is not idle.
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
            has_handed_over: false,
        }
    }

    /// Cleans up after a call that has failed, and gives its error.
    async fn unwind(&mut self, error: ToolError) -> ToolError {
        if !self.cx.journal.cleans_up_when_dropped() {
            return self.cx.unwind(error).await;
        }
        let unwinding = self.hand_over(error, &Handle::current());
        unwinding.await.unwrap_or_else(|cause| {
            ToolError::new(format!(
                "the call has failed, and its undos were cut off: {cause}"
            ))
        })
    }

    /// Cleans up in a task of its own, which a caller who hangs up cannot cut off.
    fn hand_over(&mut self, error: ToolError, runtime: &Handle) -> JoinHandle<ToolError> {
        self.has_handed_over = true;
        let cx = self.cx.clone();
        runtime.spawn(crate::support::trace::carry(async move {
            let error = cx.unwind(error).await;
            cx.journal.forget_closures();
            error
        }))
    }

    /// It is ready once the call that is given up has taken too long over one thing.
    fn poll_grace(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        let reached = self.cx.journal.reached();
        self.grace.take_if(|(earlier, _)| *earlier != reached);
        self.grace
            .get_or_insert_with(|| (reached, Box::pin(tokio::time::sleep(GRACE))))
            .1
            .as_mut()
            .poll(task)
    }

    /// Polls `function` until it returns or the run stops, and drops it.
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
                let mut inner = std::task::Context::from_waker(&waker);
                journal.run().polling = Some(std::thread::current().id());
                let polled = function
                    .as_mut()
                    .as_pin_mut()
                    .map(|function| function.poll(&mut inner));
                journal.run().polling = None;
                if let Some(Poll::Ready(value)) = polled {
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

    /// Takes the run further while the call's future is pending. It is ready once the run must
    /// stop.
    fn poll_idle(&mut self, task: &mut std::task::Context<'_>, wakeups: &Wakeups) -> Poll<()> {
        let journal = &self.cx.journal;
        let has_orphans = self.poll_orphans(task).is_pending();
        if journal.is_unwinding() {
            let must_replay = journal.must_replay_to_clean_up();
            if !must_replay {
                self.cx.cancellation().cancel();
            }
            let is_needed = must_replay || journal.run().has_undoable_step();
            if !is_needed || self.poll_grace(task).is_ready() {
                return Poll::Ready(());
            }
        }
        if wakeups.is_woken.load(Ordering::Relaxed) {
            return Poll::Pending;
        }
        let clock = journal.log().clock();
        // A clock that a test moves by hand would never end even a short timer.
        let patience = if clock.is_manual() {
            Duration::ZERO
        } else {
            SHORT_TIMER
        };
        let short_timer = journal.log().can_wake().then(|| clock.after(patience));
        let next = journal.run().next_move(has_orphans, short_timer);
        match next {
            Move::Rest => Poll::Pending,
            Move::Stop => Poll::Ready(()),
            Move::Wake(wakers) => {
                wakers.into_iter().for_each(Waker::wake);
                task.waker().wake_by_ref();
                Poll::Pending
            }
        }
    }

    /// It is ready when there are none.
    fn poll_orphans(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        let mut run = self.cx.journal.run();
        run.driver = Some(task.waker().clone());
        let new = std::mem::take(&mut run.orphans);
        drop(run);
        if !new.is_empty() {
            self.orphans.get_or_insert_default().extend(new);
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

    /// Takes the work that has outlived the call's future to its end, so that it is recorded.
    fn poll_rest(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        std::task::ready!(self.poll_orphans(task));
        let run = self.cx.journal.run();
        let is_given_up = run.interruption.is_some() || self.stop.is_cancelled();
        let is_needed = |activity: &Activity| match activity {
            Activity::Step { has_undo } => *has_undo || !is_given_up,
            Activity::Work => !run.open.is_empty() && !is_given_up,
            Activity::Wait(_) | Activity::Blocked(_) | Activity::Yielding(_) => false,
        };
        if !run
            .activities
            .values()
            .any(|watched| is_needed(&watched.activity))
        {
            return Poll::Ready(());
        }
        if !is_given_up {
            return Poll::Pending;
        }
        drop(run);
        self.poll_grace(task)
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
                // The calls in flight must be gone before they are cleaned up after.
                self.orphans = None;
                self.hand_over(ToolError::cancelled(self.name), &runtime);
            }
        }
        if !self.has_handed_over {
            journal.forget_closures();
        }
    }
}
