//! Nested calls. Each is an operation of its caller, and has a child journal of its own.

use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;

use futures_util::FutureExt as _;
use futures_util::future::BoxFuture;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::divergence::preview;
use super::run::Phase;
use super::schedule::{Activity, Order};
use super::{Fact, Journal, Recorded, Recovery, State, Target, Work};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::messages::{clip, quoted};
use crate::tool::{Context, ErrorKind, Outcome, ToolError, Unanswered};

/// What the calling code sees of a nested call that suspends.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum OnWait {
    /// Nothing: the call returns only in a later run, with its result.
    Block,
    /// The error [`Unanswered::Pending`], once nothing else is at work.
    Yield,
}

impl Journal {
    /// The key of the next call of `name` with these arguments, whatever the order of their keys.
    fn call_key(&self, name: &str, arguments: &mut Value) -> String {
        if let Some(key) = self.imported_call(name, arguments) {
            return key;
        }
        let mut sorted = arguments.clone();
        sorted.sort_all_objects();
        self.next_key(format!(
            "call:{}",
            fingerprint(&[name.as_bytes(), to_json(&sorted).as_bytes()], 16)
        ))
    }

    /// Notes how to reach a nested call, in case it must be cleaned up after.
    pub(crate) fn keep_callee(&self, key: &str, target: &Target, arguments: &Value) {
        self.run()
            .callees
            .insert(key.to_owned(), (target.callee.clone(), arguments.clone()));
    }

    /// Records how a call has ended. A result that is too large to keep fails a later run.
    fn end_call(&self, key: &str, name: &str, result: Recorded) {
        let result = match self.check_room(&quoted(name), &result) {
            Ok(()) => result,
            Err(error) => Recorded::Lost(error.to_string()),
        };
        self.end(key, result);
    }
}

impl Context {
    /// Makes a call as an operation of this context's own, so that a replay does not make it again.
    ///
    /// Dropping the future cancels the call, unless this context's call is suspending: then it runs
    /// to its end.
    pub(crate) async fn call_nested(
        &self,
        target: Target,
        mut arguments: Value,
        on_wait: OnWait,
    ) -> Outcome {
        let journal = &self.journal;
        if journal.has_ended() {
            // Background work that has outlived its call has no journal to go by.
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
            return Outcome::Failed(
                journal
                    .stall(&format!("the call of {}", quoted(&target.name)), after)
                    .await,
            );
        }
        if let State::Ended(position, result) = &state {
            // The first run had a result here, so the code must not take this for the tool's own
            // error.
            if let Recorded::Lost(message) = &**result {
                journal.interrupt(ToolError::new(message));
                return Outcome::Failed(journal.block(Activity::Blocked(Arc::default())).await);
            }
            let outcome = match target.recovery {
                Recovery::Rebuild => {
                    let rebuilding =
                        (target.callee)(arguments, self.clone().with_journal(journal.child(&key)));
                    journal.busy(Activity::Work, rebuilding).await
                }
                _ => result.to_outcome(),
            };
            journal
                .turn(Order::Recorded(*position), outcome.is_error())
                .await;
            return outcome;
        }
        let suspend = async |waits| {
            let activity = if on_wait == OnWait::Yield {
                Activity::Yielding(waits)
            } else {
                Activity::Blocked(waits)
            };
            Outcome::Failed(journal.block(activity).await)
        };
        if !matches!(state, State::New) {
            journal.keep_callee(&key, &target, &arguments);
        }
        if !journal.admit().await {
            return suspend(Arc::default()).await;
        }
        if matches!(state, State::New) {
            if let Err(error) = journal.check_divergence(&target, &arguments) {
                journal.interrupt(error);
                return suspend(Arc::default()).await;
            }
            journal.run().new_calls.push(key.clone());
        }

        let cancellation = self.cancellation_for_call().child_token();
        let cx = self.clone().with_cancellation(cancellation.clone());
        let own_key = key.clone();
        let call = Box::pin(async move { cx.call_at(&own_key, &target, arguments).await });
        let call = Detachable {
            call: Some(call),
            journal: journal.clone(),
            cancellation,
        };
        let in_flight = journal.in_flight(&key);
        let outcome = journal.busy(Activity::Work, call).await;
        in_flight.land();
        if let Some(waits) = outcome.waits() {
            return suspend(Arc::new(waits.clone())).await;
        }
        let order = match journal.state(&key) {
            State::Ended(position, _) => Order::Recorded(position),
            _ => Order::New,
        };
        journal.turn(order, outcome.is_error()).await;
        outcome
    }

    /// Takes the call under `key` as far as it can go, and records where it has come to.
    pub(crate) async fn call_at(&self, key: &str, target: &Target, arguments: Value) -> Outcome {
        let journal = &self.journal;
        let arguments = match journal.state(key) {
            State::Ended(_, result) => return result.to_outcome(),
            State::Paused(arguments, waits) if !journal.log().is_due(&waits) => {
                journal.keep_callee(key, target, &arguments);
                return Outcome::waiting((*waits).clone(), journal.child(key));
            }
            State::Paused(recorded, _) if !recorded.is_null() => (*recorded).clone(),
            State::Started if target.recovery == Recovery::Fail => {
                journal.keep_callee(key, target, &arguments);
                let what = if target.is_named {
                    format!("the call of {}", quoted(&target.name))
                } else {
                    "the call".into()
                };
                return Outcome::Failed(
                    Box::pin(self.abandon_call(key, ToolError::outcome_unknown(&what))).await,
                );
            }
            State::New | State::Started | State::Paused(..) => arguments,
        };
        journal.keep_callee(key, target, &arguments);
        let work = Work::Call {
            name: clip(&target.name, 128).into_owned(),
            arguments: preview(&arguments),
            is_repeatable: target.recovery == Recovery::Repeat,
        };
        journal.append(Fact::Started {
            key: key.to_owned(),
            work,
        });
        // Any other call is made again after a crash, whether or not it is known to have started.
        if target.recovery == Recovery::Fail {
            journal.commit().await;
        }

        let outcome = (target.callee)(
            arguments,
            self.clone()
                .with_journal(journal.child_with(key, target.recovery)),
        )
        .await;
        if let Some(waits) = outcome.waits() {
            let arguments = journal
                .run()
                .callees
                .get(key)
                .map(|(_, arguments)| arguments.clone());
            let arguments = Arc::new(arguments.unwrap_or_default());
            journal.append(Fact::Paused {
                key: key.to_owned(),
                arguments,
                waits: Arc::new(waits.clone()),
            });
        } else {
            match &outcome {
                Outcome::Done(output) => {
                    journal.end_call(key, &target.name, Recorded::Output(output.clone()))
                }
                Outcome::Failed(error) if is_worth_keeping(error, target.recovery) => {
                    journal.end_call(key, &target.name, error.into());
                }
                _ => return outcome,
            }
            let ended = journal.run().callees.remove(key);
            drop(ended);
        }
        journal.commit().await;
        outcome
    }
}

/// A call that may simply be made again need not stay failed because its caller once gave up on it.
fn is_worth_keeping(error: &ToolError, recovery: Recovery) -> bool {
    match recovery {
        Recovery::Fail | Recovery::Resume => true,
        Recovery::Repeat => error.kind() != ErrorKind::Cancelled,
        Recovery::Rebuild => false,
    }
}

/// A nested call that is handed to the driver if its future is dropped, so that its end is
/// recorded.
struct Detachable {
    call: Option<BoxFuture<'static, Outcome>>,
    journal: Journal,
    cancellation: CancellationToken,
}

impl Future for Detachable {
    type Output = Outcome;

    fn poll(mut self: Pin<&mut Self>, cx: &mut std::task::Context<'_>) -> Poll<Outcome> {
        let Some(call) = &mut self.call else {
            return Poll::Ready(Outcome::Failed(Unanswered::Pending.into()));
        };
        let outcome = std::task::ready!(call.poll_unpin(cx));
        self.call = None;
        Poll::Ready(outcome)
    }
}

impl Drop for Detachable {
    fn drop(&mut self) {
        let Some(call) = self.call.take() else { return };
        let mut run = self.journal.run();
        let is_suspending = !run.open.is_empty() && run.interruption.is_none();
        if run.phase == Phase::Running {
            run.orphans.push(Box::pin(
                std::panic::AssertUnwindSafe(call).catch_unwind().map(drop),
            ));
            run.changed();
        }
        drop(run);
        if !is_suspending {
            self.cancellation.cancel();
        }
    }
}
