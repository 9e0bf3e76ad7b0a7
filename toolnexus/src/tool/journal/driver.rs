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

use super::schedule::{Activity, Phase, Run};
use super::{Fact, Journal, Question, Waits};
use crate::text::quoted;
use crate::tool::{Context, ToolError};

/// A timer that ends this soon is waited for in this run, which costs less than a replay.
const SHORT_TIMER: Duration = Duration::from_millis(100);
/// How long a call that is given up may go on, to finish a step that has an undo or to replay up to the next.
const GRACE: Duration = Duration::from_secs(30);
/// Answers in a row that may go unused before the call is taken to be asking for ever.
const MAX_SKIPS: usize = 2;

/// How one run of a call has ended.
pub(crate) enum Ending<T> {
    Done(T),
    Failed(ToolError),
    Waiting(Waits),
}

impl Context {
    /// Runs `function` as this context's call. If that fails or is cancelled, its undos have run on return.
    ///
    /// `name` stands for the call in messages, and `stop` cancels it. The context's own token is cancelled too then,
    /// but not before the code has come to all that it must clean up: code that looks at it would return early.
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
        journal.close(if matches!(ending, Ending::Waiting(_)) { Phase::Suspended } else { Phase::Ended });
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
    /// It starts when the call is given up, and anew with each operation that a replay then comes to.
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

/// What the driver does once the call's future is idle.
enum Move {
    /// Something is at work, and will wake the driver.
    Rest,
    Wake(Vec<Waker>),
    Stop,
}

impl<'a> Driver<'a> {
    fn new(cx: &'a Context, name: &'a str, stop: &'a CancellationToken) -> Self {
        cx.journal.run().phase = Phase::Running;
        Self { cx, name, stop, orphans: None, grace: None, is_finished: false, has_handed_over: false }
    }

    /// Cleans up after a call that has failed, and gives its error.
    async fn unwind(&mut self, error: ToolError) -> ToolError {
        if !self.cx.journal.cleans_up_when_dropped() {
            return self.cx.unwind(error).await;
        }
        let unwinding = self.hand_over(error, &Handle::current());
        unwinding
            .await
            .unwrap_or_else(|cause| ToolError::new(format!("the call has failed, and its undos were cut off: {cause}")))
    }

    /// Cleans up in a task of its own, which a caller who hangs up cannot cut off.
    fn hand_over(&mut self, error: ToolError, runtime: &Handle) -> JoinHandle<ToolError> {
        self.has_handed_over = true;
        let cx = self.cx.clone();
        runtime.spawn(crate::trace::carry(async move {
            let error = cx.unwind(error).await;
            cx.journal.forget_closures();
            error
        }))
    }

    /// It is ready once the call that is given up has taken too long over one thing.
    fn poll_grace(&mut self, task: &mut std::task::Context<'_>) -> Poll<()> {
        let reached = self.cx.journal.reached();
        self.grace.take_if(|(earlier, _)| *earlier != reached);
        self.grace.get_or_insert_with(|| (reached, Box::pin(tokio::time::sleep(GRACE)))).1.as_mut().poll(task)
    }

    /// Polls `function` until it returns or the run stops, and drops it.
    async fn drive<T>(&mut self, mut function: Pin<&mut Option<impl Future<Output = T>>>) -> Option<T> {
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
                let polled = function.as_mut().as_pin_mut().map(|function| function.poll(&mut inner));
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

    /// Takes the run further while the call's future is pending. It is ready once the run must stop.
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
        let patience = if clock.is_manual() { Duration::ZERO } else { SHORT_TIMER };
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
        let Some(orphans) = &mut self.orphans else { return Poll::Ready(()) };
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
        if !run.activities.values().any(|watched| is_needed(&watched.activity)) {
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

impl Run {
    fn has_undoable_step(&self) -> bool {
        self.awaited().any(|activity| matches!(activity, Activity::Step { has_undo: true }))
    }

    fn awaited(&self) -> impl Iterator<Item = &Activity> {
        self.activities.values().filter(|watched| watched.is_awaited).map(|watched| &watched.activity)
    }

    /// `short_timer` is the latest timer to wait for in this run, or `None` if all must be.
    fn next_move(&mut self, has_orphans: bool, short_timer: Option<jiff::Timestamp>) -> Move {
        if let Some((&place, turn)) = self.turns.first_key_value()
            && !(turn.is_error && self.awaited().any(|activity| matches!(activity, Activity::Step { .. })))
        {
            self.has_changed = true;
            return Move::Wake(Vec::from_iter(self.turns.remove(&place).and_then(|turn| turn.waker)));
        }
        let is_work = |activity: &Activity| matches!(activity, Activity::Step { .. } | Activity::Work);
        if self.turns.is_empty() && self.activities.values().all(|watched| is_work(&watched.activity)) {
            return Move::Rest;
        }
        // Out of budget, `select!` and its kin poll nothing, so that nothing would seem to be awaited.
        if std::mem::take(&mut self.has_changed) || !tokio::task::coop::has_budget_remaining() {
            return Move::Wake(self.probe());
        }
        if has_orphans || self.awaited().any(is_work) {
            return Move::Rest;
        }
        self.stop_to_wait(short_timer)
    }

    /// Wakes every activity, so that those which are still awaited say so again.
    fn probe(&mut self) -> Vec<Waker> {
        let mut wakers = Vec::new();
        for watched in self.activities.values_mut().filter(|watched| watched.is_inline) {
            watched.is_awaited = false;
            wakers.extend(watched.waker.take());
        }
        wakers
    }

    /// Nothing is at work, so whatever is awaited is a wait.
    fn stop_to_wait(&mut self, short_timer: Option<jiff::Timestamp>) -> Move {
        let mut all = Waits::default();
        for activity in self.awaited() {
            if let Activity::Wait(waits) | Activity::Blocked(waits) | Activity::Yielding(waits) = activity {
                all.add(waits);
            }
        }
        if self.awaited().next().is_none() {
            return Move::Rest;
        }
        if self.interruption.is_some() {
            return Move::Stop;
        }
        let can_end_in_this_run = self.open.is_empty()
            && all.requests.is_empty()
            && self.awaited().all(|activity| matches!(activity, Activity::Wait(_)));
        if can_end_in_this_run && short_timer.is_none_or(|latest| all.timer.is_some_and(|timer| timer <= latest)) {
            return Move::Rest;
        }
        self.open.add(&all);
        if !self.awaited().all(|activity| matches!(activity, Activity::Yielding(_))) {
            return Move::Stop;
        }
        let mut wakers = Vec::new();
        self.activities.retain(|_, watched| {
            wakers.extend(watched.waker.take_if(|_| watched.is_awaited));
            !watched.is_awaited
        });
        Move::Wake(wakers)
    }
}

impl Journal {
    /// What a run has come to. An open question outranks whatever the code returned, so that no error handling
    /// can hide it.
    fn conclude<T>(&self, returned: Option<Result<T, ToolError>>, cancellation: Option<ToolError>) -> Ending<T> {
        let mut run = self.run();
        if let Some(error) = run.interruption.take() {
            return Ending::Failed(error);
        }
        let open = std::mem::take(&mut run.open);
        let has_undos = !run.undos.is_empty();
        drop(run);
        match (returned, cancellation) {
            // Code that sees the cancellation may return early, with its work half done.
            (_, Some(error)) if has_undos || !open.is_empty() => Ending::Failed(error),
            (Some(Ok(value)), _) if open.is_empty() => Ending::Done(value),
            (Some(Err(error)), _) if open.is_empty() => Ending::Failed(error),
            _ => match self.check_prompts().and_then(|()| self.check_asking_calls()) {
                Ok(()) => Ending::Waiting(open),
                Err(error) => Ending::Failed(error),
            },
        }
    }

    /// Fails a run that has passed over an answer only to ask the same thing in other words.
    fn check_prompts(&self) -> Result<(), ToolError> {
        let fresh = self.fresh_answers();
        let skips = self.log().index().calls.get(&self.0.path).map_or(0, |record| record.skips);
        for (answered, _) in fresh {
            let run = self.run();
            if !run.unreached.contains(&Question::key(&answered.id)) {
                continue;
            }
            let is_repeat = |new: &&Question| skips >= MAX_SKIPS || new.site.is_some() && new.site == answered.site;
            if let Some(new) = run.new_questions.iter().find(is_repeat) {
                return Err(ToolError::new(format!(
                    "the call got an answer to {}, and then asked {} instead; a prompt must be the same on each run, \
                     so make what varies in a step",
                    quoted(&answered.prompt),
                    quoted(&new.prompt)
                )));
            }
            drop(run);
            self.append(Fact::Skipped { id: answered.id });
        }
        Ok(())
    }

    /// Closures hold the context, which holds them.
    fn forget_closures(&self) {
        let mut run = self.run();
        let held = (std::mem::take(&mut run.undos), std::mem::take(&mut run.callees), std::mem::take(&mut run.orphans));
        drop(run);
        drop(held);
    }

    /// Ends the run. What still waits in a task that the code has spawned gets an error.
    fn close(&self, phase: Phase) {
        let mut run = self.run();
        run.phase = phase;
        run.driver = None;
        let turns = std::mem::take(&mut run.turns).into_values().filter_map(|turn| turn.waker);
        let activities = std::mem::take(&mut run.activities).into_values().filter_map(|watched| watched.waker);
        drop(run);
        turns.chain(activities).for_each(Waker::wake);
    }
}
