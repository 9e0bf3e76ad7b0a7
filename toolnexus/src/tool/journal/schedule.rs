//! Puts the operations of one run in order.
//!
//! An operation does not go on by itself. It takes a *turn*, and the driver grants one turn at a
//! time, in the order of the journal. So `join!` and `select!` see results in the same order on
//! every run. While an operation works or waits it is an *activity*, by which the driver knows when
//! the run has nothing left to do but wait.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::{Poll, Waker};

use jiff::Timestamp;
use serde_json::Value;

use super::run::Phase;
use super::{Journal, Recorded, Waits};
use crate::tool::{ToolError, Unanswered};

/// The place of a turn in the queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Order {
    /// A result, by its position in the journal.
    Recorded(u64),
    /// A wait that is over but has no result yet, by the time at which it was over.
    Due(Timestamp),
    /// New work, which begins only after all that is recorded has been replayed.
    New,
}

pub(super) struct Turn {
    pub(super) waker: Option<Waker>,
    /// It hands out an error, which `try_join!` answers by dropping the steps beside it.
    pub(super) is_error: bool,
}

#[derive(Clone)]
pub(crate) enum Activity {
    Step {
        has_undo: bool,
    },
    /// A nested call, or a write to the task's log.
    Work,
    /// A timer, a signal or an approval of this call. It can also end within this run.
    Wait(Arc<Waits>),
    /// It goes on only in a later run: a nested call that has suspended, or work that may not begin
    /// now.
    Blocked(Arc<Waits>),
    /// A nested call that has suspended, and returns "pending" to the code once nothing else is at
    /// work.
    Yielding(Arc<Waits>),
}

pub(super) struct Watched {
    pub(super) activity: Activity,
    pub(super) waker: Option<Waker>,
    /// It is polled by the call's own future, and not by a task that the call has spawned.
    pub(super) is_inline: bool,
    /// False once the code has set its future aside without dropping it.
    pub(super) is_awaited: bool,
}

/// Takes a turn or an activity out of its run when its future is dropped.
struct Registration<'a> {
    journal: &'a Journal,
    id: u64,
    order: Option<Order>,
}

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        let mut run = self.journal.run();
        match self.order {
            Some(order) => drop(run.turns.remove(&(order, self.id))),
            None => drop(run.activities.remove(&self.id)),
        }
        run.changed();
    }
}

impl Journal {
    /// Waits until the driver lets an operation go on.
    pub(crate) async fn turn(&self, order: Order, is_error: bool) {
        let registration = {
            let mut run = self.run();
            if run.phase != Phase::Running {
                return;
            }
            let id = run.next_id();
            run.turns.insert(
                (order, id),
                Turn {
                    waker: None,
                    is_error,
                },
            );
            run.changed();
            Registration {
                journal: self,
                id,
                order: Some(order),
            }
        };
        poll_fn(
            |cx| match self.run().turns.get_mut(&(order, registration.id)) {
                Some(turn) => {
                    turn.waker = Some(cx.waker().clone());
                    Poll::Pending
                }
                None => Poll::Ready(()),
            },
        )
        .await;
    }

    /// Polls `future` as an activity. Gives `None` if that is a wait which the driver has given up.
    async fn watch<T>(&self, activity: Activity, future: impl Future<Output = T>) -> Option<T> {
        let is_wait = !matches!(activity, Activity::Step { .. } | Activity::Work);
        let registration = {
            let mut run = self.run();
            let id = run.next_id();
            if run.phase == Phase::Running {
                let is_inline = run.is_inline();
                run.activities.insert(
                    id,
                    Watched {
                        activity,
                        waker: None,
                        is_inline,
                        is_awaited: true,
                    },
                );
                run.changed();
            }
            Registration {
                journal: self,
                id,
                order: None,
            }
        };
        let mut future = pin!(future);
        poll_fn(|cx| {
            if let Poll::Ready(value) = future.as_mut().poll(cx) {
                return Poll::Ready(Some(value));
            }
            let mut run = self.run();
            let is_inline = run.is_inline();
            match run.activities.get_mut(&registration.id) {
                Some(watched) => {
                    watched.waker = Some(cx.waker().clone());
                    watched.is_inline = is_inline;
                    watched.is_awaited = true;
                    Poll::Pending
                }
                None if is_wait => Poll::Ready(None),
                None => Poll::Pending,
            }
        })
        .await
    }

    /// Polls `work`, and keeps the run from suspending meanwhile.
    pub(crate) async fn busy<T>(&self, activity: Activity, work: impl Future<Output = T>) -> T {
        match self.watch(activity, work).await {
            Some(value) => value,
            None => unreachable!("only a wait is given up"),
        }
    }

    /// Waits for `over`, unless the run suspends on `waits` first. The call's own future is dropped
    /// then, so only a task that it has spawned sees the error.
    pub(crate) async fn wait(
        &self,
        waits: Waits,
        over: impl Future<Output = ()>,
    ) -> Result<(), ToolError> {
        if matches!(self.run().phase, Phase::Unsupervised | Phase::Undoing)
            && waits.requests.is_empty()
        {
            over.await;
            return Ok(());
        }
        self.watch(Activity::Wait(waits.into()), over)
            .await
            .ok_or_else(|| Unanswered::Pending.into())
    }

    /// Leaves an operation to a later run. As with [`wait`](Self::wait), the call's own future
    /// never sees the error, unless the activity is one that yields.
    pub(crate) async fn block(&self, activity: Activity) -> ToolError {
        self.watch(activity, std::future::pending::<()>()).await;
        match self.run().phase {
            Phase::Ended => ToolError::new("the call has ended already"),
            Phase::Undoing => {
                ToolError::new("an undo cannot wait for a person, a signal or a call that does")
            }
            _ => Unanswered::Pending.into(),
        }
    }

    /// Waits until all entries so far are committed. If the task is in other hands, the run never
    /// goes on.
    pub(crate) async fn commit(&self) {
        if !self.log().flush().await {
            std::future::pending::<()>().await;
        }
    }

    /// Waits until new work may begin. Returns false if that is for a later run.
    pub(crate) async fn admit(&self) -> bool {
        self.turn(Order::New, false).await;
        if let Err(cause) = self.log().check_length() {
            self.interrupt(ToolError::new(cause));
        }
        if !self.0.ancestry.is_fragile
            && self.log().task().is_some_and(|task| task.is_draining())
            && self.may_go_on()
        {
            // The run is handed on when the process stops, and nothing is cut off then.
            self.busy(Activity::Work, std::future::pending::<()>())
                .await;
        }
        self.may_go_on()
    }

    /// Records how a wait has ended, and hands that out in its turn.
    pub(crate) async fn end_wait(
        &self,
        key: &str,
        at: Timestamp,
        result: Recorded,
    ) -> Result<Value, ToolError> {
        self.turn(Order::Due(at), false).await;
        if self.is_unwinding() {
            return Err(self.block(Activity::Blocked(Arc::default())).await);
        }
        let value = result.to_value();
        let position = self.end(key, result);
        self.busy(Activity::Work, self.commit()).await;
        self.turn(Order::Recorded(position), value.is_err()).await;
        value
    }

    /// Hands out a recorded result in its turn.
    pub(crate) async fn replay(
        &self,
        position: u64,
        result: &Recorded,
    ) -> Result<Value, ToolError> {
        let value = result.to_value();
        self.turn(Order::Recorded(position), value.is_err()).await;
        value
    }
}
