//! Puts the operations of one run in order.
//!
//! An operation does not proceed by itself. It waits for a *turn*, and the driver grants one turn
//! at a time, in the order of the journal. So `join!` and `select!` see results in the same order
//! on every run. While an operation works or waits it is an *activity*, from which the driver can
//! tell when the run has nothing left to do but wait.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use jiff::Timestamp;
use serde_json::Value;

use super::run::Phase;
use super::{Journal, Recorded, Waits};
use crate::tool::{ToolError, Unanswered};

/// The place of a turn in the queue. The variants are granted in the order in which they stand.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    /// A recorded result, ordered by its position in the journal.
    Recorded(u64),
    /// A wait that is over but has no recorded result yet, ordered by when it ended.
    Due(Timestamp),
    /// New work, which begins only after the recorded results have been replayed.
    New,
}

/// What an operation returns to the code when it gets its turn.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    /// The operation only moves on to its next stage.
    Nothing,
    Success,
    /// An error makes `try_join!` drop the steps beside it, so it waits until those have ended.
    Error,
}

impl Delivery {
    pub(crate) fn result(is_error: bool) -> Self {
        if is_error { Self::Error } else { Self::Success }
    }
}

/// An operation that waits for its turn. The driver grants the turn by removing it from the queue.
pub(super) struct Turn {
    pub(super) waker: Option<Waker>,
    pub(super) delivery: Delivery,
}

/// What an operation is doing while its future is pending.
#[derive(Clone)]
pub(crate) enum Activity {
    /// The body of a step is running.
    Step { has_undo: bool },
    /// A nested call, or a write to the task's log, is running.
    Work,
    /// A timer, a signal or an approval of this call is awaited. It may end within this run.
    Wait(Arc<Waits>),
    /// The operation continues only in a later run. It is a nested call that has suspended, or work
    /// that may not begin in this run.
    Blocked(Arc<Waits>),
    /// A nested call has suspended, and returns "pending" to the code once nothing else is running.
    Yielding(Arc<Waits>),
}

impl Activity {
    /// Returns true if the operation is running, and false if it is waiting.
    pub(super) fn is_work(&self) -> bool {
        matches!(self, Self::Step { .. } | Self::Work)
    }

    /// Returns what the operation waits for, or `None` if it is running.
    pub(super) fn waits(&self) -> Option<&Waits> {
        match self {
            Self::Step { .. } | Self::Work => None,
            Self::Wait(waits) | Self::Blocked(waits) | Self::Yielding(waits) => Some(waits),
        }
    }
}

/// An activity, with what the driver knows of its future.
pub(super) struct TrackedActivity {
    pub(super) activity: Activity,
    pub(super) waker: Option<Waker>,
    /// True if the call's own future polls it, and false if a task that the call has spawned does.
    pub(super) is_inline: bool,
    /// False once the code has stopped polling its future without dropping it.
    pub(super) is_awaited: bool,
}

/// Removes a turn or an activity from its run when the operation's future ends or is dropped.
struct Registration<'a> {
    journal: &'a Journal,
    id: u64,
    kind: RegistrationKind,
}

enum RegistrationKind {
    Turn(Order),
    Activity,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut run = self.journal.run();
        match self.kind {
            RegistrationKind::Turn(order) => {
                run.turns.remove(&(order, self.id));
            }
            RegistrationKind::Activity => {
                run.activities.remove(&self.id);
            }
        }
        run.notify_driver();
    }
}

impl Journal {
    /// Waits until the driver lets an operation proceed. It returns at once if no driver is polling
    /// the run.
    pub(crate) async fn turn(&self, order: Order, delivery: Delivery) {
        let Some(registration) = self.register_turn(order, delivery) else {
            return;
        };
        poll_fn(|task| {
            let mut run = self.run();
            let Some(turn) = run.turns.get_mut(&(order, registration.id)) else {
                return Poll::Ready(());
            };
            turn.waker = Some(task.waker().clone());
            Poll::Pending
        })
        .await;
    }

    fn register_turn(&self, order: Order, delivery: Delivery) -> Option<Registration<'_>> {
        let mut run = self.run();
        if run.phase != Phase::Running {
            return None;
        }

        let id = run.next_id();
        let turn = Turn {
            waker: None,
            delivery,
        };
        run.turns.insert((order, id), turn);
        run.notify_driver();
        Some(Registration {
            journal: self,
            id,
            kind: RegistrationKind::Turn(order),
        })
    }

    /// Polls `future` as an activity. Returns `None` if the activity is a wait that cannot end in
    /// this run, because the driver has removed it or there is no driver.
    async fn track<T>(&self, activity: Activity, future: impl Future<Output = T>) -> Option<T> {
        let is_work = activity.is_work();
        let registration = self.register_activity(activity);
        let mut future = pin!(future);
        poll_fn(|task| {
            if let Poll::Ready(value) = future.as_mut().poll(task) {
                return Poll::Ready(Some(value));
            }

            let mut run = self.run();
            let is_inline = run.is_inline();
            match run.activities.get_mut(&registration.id) {
                Some(tracked) => {
                    tracked.waker = Some(task.waker().clone());
                    tracked.is_inline = is_inline;
                    tracked.is_awaited = true;
                    Poll::Pending
                }
                None if is_work => Poll::Pending,
                None => Poll::Ready(None),
            }
        })
        .await
    }

    fn register_activity(&self, activity: Activity) -> Registration<'_> {
        let mut run = self.run();
        let id = run.next_id();
        if run.phase == Phase::Running {
            let tracked = TrackedActivity {
                activity,
                waker: None,
                is_inline: run.is_inline(),
                is_awaited: true,
            };
            run.activities.insert(id, tracked);
            run.notify_driver();
        }
        Registration {
            journal: self,
            id,
            kind: RegistrationKind::Activity,
        }
    }

    /// Polls `work`, and keeps the run from suspending meanwhile.
    pub(crate) async fn track_work<T>(
        &self,
        activity: Activity,
        work: impl Future<Output = T>,
    ) -> T {
        match self.track(activity, work).await {
            Some(value) => value,
            None => unreachable!("only a wait is given up"),
        }
    }

    /// Waits for `event`, unless the run suspends on `waits` first. The call's own future is
    /// dropped in that case, so only a task that it has spawned sees the error.
    pub(crate) async fn wait(
        &self,
        waits: Waits,
        event: impl Future<Output = ()>,
    ) -> Result<(), ToolError> {
        let can_suspend = !matches!(self.run().phase, Phase::Unsupervised | Phase::Undoing);
        if !can_suspend && waits.requests.is_empty() {
            event.await;
            return Ok(());
        }

        self.track(Activity::Wait(waits.into()), event)
            .await
            .ok_or_else(|| Unanswered::Pending.into())
    }

    /// Leaves an operation to a later run. As with [`wait`](Self::wait), the call's own future
    /// never sees the error, unless the activity is [`Activity::Yielding`].
    pub(super) async fn block(&self, activity: Activity) -> ToolError {
        self.track(activity, std::future::pending::<()>()).await;
        match self.run().phase {
            Phase::Ended => ToolError::new("the call has ended already"),
            Phase::Undoing => {
                ToolError::new("an undo cannot wait for a person, a signal or a call that does")
            }
            _ => Unanswered::Pending.into(),
        }
    }

    /// Blocks an operation that waits for nothing itself, but may not proceed in this run.
    pub(crate) async fn defer(&self) -> ToolError {
        self.block(Activity::Blocked(Arc::default())).await
    }

    /// Waits until all entries so far are committed. It never returns if another run has taken the
    /// task over.
    pub(crate) async fn commit(&self) {
        let still_owns_task = self.log().flush().await;
        if !still_owns_task {
            std::future::pending::<()>().await;
        }
    }

    /// Waits until new work may begin. Returns false if the work must be left to a later run.
    pub(crate) async fn admit(&self) -> bool {
        self.turn(Order::New, Delivery::Nothing).await;
        if let Err(cause) = self.log().check_length() {
            self.interrupt(ToolError::new(cause));
        }

        if !self.call.ancestry.fails_on_crash
            && self.log().task().is_some_and(|task| task.is_draining())
            && self.may_proceed()
        {
            // The process is stopping. Waiting here hands the task over with no work cut off.
            self.track_work(Activity::Work, std::future::pending::<()>())
                .await;
        }
        self.may_proceed()
    }

    /// Records and commits the result of the wait `key`, and returns that result in its turn.
    pub(crate) async fn end_wait(
        &self,
        key: &str,
        ended_at: Timestamp,
        recorded: Recorded,
    ) -> Result<Value, ToolError> {
        self.turn(Order::Due(ended_at), Delivery::Nothing).await;
        if self.is_unwinding() {
            return Err(self.defer().await);
        }

        let result = recorded.to_value();
        let position = self.end(key, recorded);
        self.track_work(Activity::Work, self.commit()).await;

        let delivery = Delivery::result(result.is_err());
        self.turn(Order::Recorded(position), delivery).await;
        result
    }

    /// Returns a recorded result in its turn.
    pub(crate) async fn replay(
        &self,
        position: u64,
        recorded: &Recorded,
    ) -> Result<Value, ToolError> {
        let result = recorded.to_value();
        let delivery = Delivery::result(result.is_err());
        self.turn(Order::Recorded(position), delivery).await;
        result
    }
}
