//! Nested calls. Each is an operation of its caller, and has a child journal of its own.

use std::panic::AssertUnwindSafe;
use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::divergence::preview;
use super::run::Phase;
use super::schedule::{Activity, Delivery, Order};
use super::{Fact, Journal, Recorded, Recovery, State, Target, Waits, Work};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::messages::{clip, quoted};
use crate::tool::{Context, ErrorKind, Outcome, ToolError, Unanswered};

/// The length of the hash of a call's name and arguments, in its key.
const KEY_HASH_BYTES: usize = 16;
/// The length to which the name of a tool is clipped in the journal.
const MAX_NAME_LENGTH: usize = 128;

/// What the calling code sees of a nested call that suspends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnWait {
    /// The call stays pending, and returns its result in a later run.
    Block,
    /// The call returns the error [`Unanswered::Pending`] once nothing else is running.
    Yield,
}

impl Context {
    /// Makes a call as an operation of this context's call, so that a replay does not repeat it.
    ///
    /// Dropping the future cancels the nested call, unless this context's call is suspending. In
    /// that case the nested call runs to its end.
    pub(crate) async fn call_nested(
        &self,
        target: Target,
        mut arguments: Value,
        on_wait: OnWait,
    ) -> Outcome {
        let journal = &self.journal;
        if journal.has_ended() {
            // This is background work that has outlived its call, so it gets a new journal.
            return (target.callee)(arguments, self.clone().with_journal(Journal::default())).await;
        }
        if let Err(error) = journal.check_outside_step() {
            return Outcome::Failed(error);
        }

        let key = journal.call_key(&target.name, &mut arguments);
        let state = journal.reach(&key);
        if let Some(after) = journal.dropped_after(&key) {
            if !matches!(state, State::Ended(..)) {
                journal.keep_callee(&key, &target, &arguments);
            }
            let what = describe_call(&target);
            return Outcome::Failed(journal.wait_to_be_dropped(&what, after).await);
        }
        if let State::Ended(position, recorded) = &state {
            return self
                .replay_call(&key, &target, arguments, *position, recorded)
                .await;
        }

        let is_new = matches!(state, State::New);
        if !is_new {
            journal.keep_callee(&key, &target, &arguments);
        }
        if !journal.admit().await {
            return journal.suspend_call(on_wait, Arc::default()).await;
        }
        if is_new {
            if let Err(error) = journal.check_divergence(&target, &arguments) {
                journal.interrupt(error);
                return journal.suspend_call(on_wait, Arc::default()).await;
            }
            journal.run().new_calls.push(key.clone());
        }
        self.run_call(&key, target, arguments, on_wait).await
    }

    /// Returns the outcome of a call that ended in an earlier run, in its turn.
    async fn replay_call(
        &self,
        key: &str,
        target: &Target,
        arguments: Value,
        position: u64,
        recorded: &Recorded,
    ) -> Outcome {
        let journal = &self.journal;
        if let Recorded::Lost(message) = recorded {
            // The first run got a result here, so the code must not see this as the tool's error.
            journal.interrupt(ToolError::new(message));
            return Outcome::Failed(journal.defer().await);
        }

        let outcome = if target.recovery == Recovery::Rebuild {
            let cx = self.clone().with_journal(journal.child(key));
            let rebuilding = (target.callee)(arguments, cx);
            journal.track_work(Activity::Work, rebuilding).await
        } else {
            recorded.to_outcome()
        };

        let delivery = Delivery::result(outcome.is_error());
        journal.turn(Order::Recorded(position), delivery).await;
        outcome
    }

    /// Starts or continues a call that has been admitted, and returns its outcome in its turn.
    async fn run_call(
        &self,
        key: &str,
        target: Target,
        arguments: Value,
        on_wait: OnWait,
    ) -> Outcome {
        let journal = &self.journal;
        let call = self.call_to_its_end(key, target, arguments);
        let in_flight = journal.in_flight(key);
        let outcome = journal.track_work(Activity::Work, call).await;
        in_flight.finish();
        if let Some(waits) = outcome.waits() {
            return journal.suspend_call(on_wait, Arc::new(waits.clone())).await;
        }

        let order = match journal.state(key) {
            State::Ended(position, _) => Order::Recorded(position),
            _ => Order::New,
        };
        let delivery = Delivery::result(outcome.is_error());
        journal.turn(order, delivery).await;
        outcome
    }

    /// Does what [`call_at`](Self::call_at) does. If the future is dropped, the call is cancelled,
    /// and the driver still takes it to its end.
    pub(crate) fn call_to_its_end(
        &self,
        key: &str,
        target: Target,
        arguments: Value,
    ) -> impl Future<Output = Outcome> + use<> {
        let cancellation = self.cancellation_for_call().child_token();
        let cx = self.clone().with_cancellation(cancellation.clone());
        let key = key.to_owned();
        let call = Box::pin(async move { cx.call_at(&key, &target, arguments).await });
        OrphanOnDrop {
            call: Some(call),
            journal: self.journal.clone(),
            cancellation,
        }
    }

    /// Runs the nested call `key` until it ends or suspends, and records that. Unlike
    /// [`call_nested`](Self::call_nested), it leaves the key and the scheduling to its caller.
    pub(crate) async fn call_at(&self, key: &str, target: &Target, arguments: Value) -> Outcome {
        let journal = &self.journal;
        let arguments = match journal.state(key) {
            State::Ended(_, recorded) => return recorded.to_outcome(),
            State::Paused(recorded_arguments, waits) if !journal.log().is_due(&waits) => {
                journal.keep_callee(key, target, &recorded_arguments);
                return Outcome::waiting((*waits).clone(), journal.child(key));
            }
            // The arguments are null for a call that was imported from format version 1.
            State::Paused(recorded_arguments, _) if !recorded_arguments.is_null() => {
                (*recorded_arguments).clone()
            }
            State::Started
                if target.recovery == Recovery::Fail
                    && !journal.child_with(key, target.recovery).is_polling() =>
            {
                journal.keep_callee(key, target, &arguments);
                let error = if target.is_named {
                    ToolError::outcome_unknown(&describe_call(target))
                } else {
                    ToolError::outcome_unknown("the call")
                };
                return Outcome::Failed(Box::pin(self.abandon_call(key, error)).await);
            }
            State::New | State::Started | State::Paused(..) => arguments,
        };

        journal.keep_callee(key, target, &arguments);
        journal.record_call_start(key, target, &arguments);
        // Any other call is made again after a crash, whether or not its start was committed.
        if target.recovery == Recovery::Fail {
            journal.commit().await;
        }

        let child = journal.child_with(key, target.recovery);
        let outcome = (target.callee)(arguments, self.clone().with_journal(child)).await;

        let is_recorded = journal.record_call_outcome(key, target, &outcome);
        if is_recorded {
            journal.commit().await;
        }
        outcome
    }
}

impl Journal {
    /// Returns the key of the next call of `name` with these arguments. The order of their members
    /// does not matter.
    fn call_key(&self, name: &str, arguments: &mut Value) -> String {
        if let Some(key) = self.imported_call(name, arguments) {
            return key;
        }

        let mut sorted = arguments.clone();
        sorted.sort_all_objects();
        let json = to_json(&sorted);
        let hash = fingerprint(&[name.as_bytes(), json.as_bytes()], KEY_HASH_BYTES);
        self.next_key(format!("call:{hash}"))
    }

    /// Remembers how to make a nested call, in case it must be replayed to run its undos.
    pub(crate) fn keep_callee(&self, key: &str, target: &Target, arguments: &Value) {
        self.run()
            .callees
            .insert(key.to_owned(), (target.callee.clone(), arguments.clone()));
    }

    /// Leaves a nested call to a later run, in the way that `on_wait` asks for.
    async fn suspend_call(&self, on_wait: OnWait, waits: Arc<Waits>) -> Outcome {
        let activity = match on_wait {
            OnWait::Block => Activity::Blocked(waits),
            OnWait::Yield => Activity::Yielding(waits),
        };
        Outcome::Failed(self.block(activity).await)
    }

    fn record_call_start(&self, key: &str, target: &Target, arguments: &Value) {
        let work = Work::Call {
            name: clip(&target.name, MAX_NAME_LENGTH).into_owned(),
            arguments: preview(arguments),
            is_repeatable: target.recovery == Recovery::Repeat,
        };
        self.append(Fact::Started {
            key: key.to_owned(),
            work,
        });
    }

    /// Records that a call has suspended or ended. Returns false if its error is not one to record.
    fn record_call_outcome(&self, key: &str, target: &Target, outcome: &Outcome) -> bool {
        if let Some(waits) = outcome.waits() {
            self.record_call_pause(key, waits);
            return true;
        }

        let result = match outcome {
            Outcome::Done(output) => Recorded::Output(output.clone()),
            Outcome::Failed(error) if should_record_error(error, target.recovery) => error.into(),
            _ => return false,
        };
        self.record_call_end(key, &target.name, result);
        true
    }

    fn record_call_pause(&self, key: &str, waits: &Waits) {
        let arguments = match self.run().callees.get(key) {
            Some((_, arguments)) => arguments.clone(),
            None => Value::Null,
        };
        self.append(Fact::Paused {
            key: key.to_owned(),
            arguments: Arc::new(arguments),
            waits: Arc::new(waits.clone()),
        });
    }

    /// Records the result of a call. One that is too large to store is recorded as lost, which
    /// fails a replay that needs it.
    fn record_call_end(&self, key: &str, name: &str, result: Recorded) {
        let result = match self.check_room(&quoted(name), &result) {
            Ok(()) => result,
            Err(error) => Recorded::Lost(error.to_string()),
        };
        self.end(key, result);

        // The callee is dropped after the lock is released, since its destructor may need it.
        let callee = self.run().callees.remove(key);
        drop(callee);
    }
}

/// Names a call for an error message.
fn describe_call(target: &Target) -> String {
    format!("the call of {}", quoted(&target.name))
}

/// Returns true if a replay must get this error, and not make the call again.
fn should_record_error(error: &ToolError, recovery: Recovery) -> bool {
    match recovery {
        Recovery::Fail | Recovery::Resume => true,
        // A call that is safe to repeat need not stay failed because it was once cancelled.
        Recovery::Repeat => error.kind() != ErrorKind::Cancelled,
        Recovery::Rebuild => false,
    }
}

/// A nested call that is handed to the driver as an orphan if its future is dropped, so that its
/// end is still recorded.
struct OrphanOnDrop {
    /// It is `None` once the call has returned.
    call: Option<BoxFuture<'static, Outcome>>,
    journal: Journal,
    cancellation: CancellationToken,
}

impl Future for OrphanOnDrop {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Outcome> {
        let Some(call) = &mut self.call else {
            return Poll::Ready(Outcome::Failed(Unanswered::Pending.into()));
        };
        let outcome = std::task::ready!(call.poll_unpin(task));
        self.call = None;
        Poll::Ready(outcome)
    }
}

impl Drop for OrphanOnDrop {
    fn drop(&mut self) {
        let Some(call) = self.call.take() else { return };

        let mut run = self.journal.run();
        let is_suspending = !run.open.is_empty() && run.interruption.is_none();
        if run.phase == Phase::Running {
            let orphan = AssertUnwindSafe(call).catch_unwind().map(drop);
            run.orphans.push(Box::pin(orphan));
            run.notify_driver();
        }
        drop(run);

        if !is_suspending {
            self.cancellation.cancel();
        }
    }
}
