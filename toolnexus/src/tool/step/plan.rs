//! Runs the attempts of a step, and records each of them in the journal.

use std::time::Duration;

use futures_util::future::BoxFuture;
use serde_json::Value;

use super::Step;
use crate::support::messages::quoted;
use crate::tool::journal::{Activity, Delivery, Fact, Journal, Order, Recorded, State, Undo, Work};
use crate::tool::{ErrorKind, Retry, ToolError};

/// The length of [`Step::key`], which has two hexadecimal digits for each byte.
const IDEMPOTENCY_KEY_BYTES: usize = 16;

/// What the body of a step returns. The inner error means that the body has succeeded, but its
/// value cannot be written as JSON.
type BodyResult = Result<serde_json::Result<Value>, ToolError>;

/// One running attempt at the body of a step.
pub(super) type Attempt<'a> = BoxFuture<'a, BodyResult>;

/// Starts an attempt at the body of a step.
pub(super) type StartAttempt<'a> = Box<dyn FnMut(Step) -> Attempt<'a> + Send + 'a>;

/// The undo of a step, which takes the step's result as JSON.
pub(super) type UndoFn = Box<dyn FnOnce(Value) -> BoxFuture<'static, Result<(), ToolError>> + Send>;

/// The options of a step, with its types erased.
pub(super) struct Plan {
    pub(super) journal: Journal,
    pub(super) name: String,
    pub(super) is_idempotent: bool,
    pub(super) retry: Option<Retry>,
    pub(super) undo: Option<UndoFn>,
}

/// An attempt whose result is in the journal.
struct EndedAttempt {
    /// The position of the result in the journal.
    position: u64,
    result: Result<Value, ToolError>,
}

impl Plan {
    /// Runs or replays attempts until one succeeds or the retry policy allows no more.
    pub(super) async fn run(
        mut self,
        first_key: String,
        mut start: StartAttempt<'_>,
    ) -> Result<Value, ToolError> {
        let journal = self.journal.clone();
        let idempotency_key = journal.derive(&first_key, IDEMPOTENCY_KEY_BYTES);
        let mut key = first_key.clone();
        let mut attempt = 1;
        loop {
            let step = Step {
                key: idempotency_key.clone(),
                attempt,
            };
            let EndedAttempt { position, result } = self.attempt(&key, step, &mut start).await?;
            let Some(pause) = self.pause_before_retry(attempt, &result) else {
                let delivery = Delivery::result(result.is_err());
                journal.turn(Order::Recorded(position), delivery).await;
                return result;
            };

            journal.sleep(&format!("{key}:pause"), pause, None).await?;
            attempt += 1;
            key = format!("{first_key}:{attempt}");
        }
    }

    /// Returns the pause before the next attempt, or `None` if this attempt was the last.
    fn pause_before_retry(
        &self,
        attempt: u32,
        result: &Result<Value, ToolError>,
    ) -> Option<Duration> {
        let retry = self.retry.as_ref()?;
        let error = result.as_ref().err()?;
        // The policy must decide alike in a replay, so it is not shown the error's source.
        retry.pause_after(attempt, &ToolError::of(error.kind(), error.message()))
    }

    /// Runs or replays one attempt. An error means that the run has stopped, and not that the body
    /// has failed.
    async fn attempt(
        &mut self,
        key: &str,
        step: Step,
        start: &mut StartAttempt<'_>,
    ) -> Result<EndedAttempt, ToolError> {
        let journal = self.journal.clone();
        let has_undo = self.undo.is_some();
        let state = journal.reach(key);

        let mut replayed = None;
        if let State::Ended(position, recorded) = &state {
            let result = recorded.to_value();
            self.register_undo(key, *position, &result);
            replayed = Some(EndedAttempt {
                position: *position,
                result,
            });
        }
        if let Some(after) = journal.dropped_after(key) {
            return Err(journal.wait_to_be_dropped(&self.describe(), after).await);
        }
        if let Some(replayed) = replayed {
            return Ok(replayed);
        }

        let was_cut_off = matches!(state, State::Started);
        // Such a step runs even while the call is unwinding, because its undo needs its result.
        let is_needed_for_undo = was_cut_off && self.is_idempotent && has_undo;
        if !is_needed_for_undo && !journal.admit().await {
            return Err(journal.defer().await);
        }

        let work = async {
            if was_cut_off && !self.is_idempotent {
                let error = ToolError::outcome_unknown(&self.describe());
                return self.record(key, Err(error)).await;
            }
            if !was_cut_off {
                let name = self.name.clone();
                let may_run = commit_start(&journal, key, Work::Step { name, has_undo }).await;
                if !may_run {
                    return None;
                }
            }
            let result = journal.within_step(async { start(step).await }).await;
            self.record(key, result).await
        };
        let in_flight = journal.in_flight(key);
        let ended = journal.track_work(Activity::Step { has_undo }, work).await;
        in_flight.finish();

        match ended {
            Some(ended) => Ok(ended),
            None => Err(journal.defer().await),
        }
    }

    /// Records and commits the result of an attempt.
    ///
    /// If the result cannot be stored, this fails the whole call and returns `None`. The tool must
    /// not mistake that failure for an error of the step, which has run.
    async fn record(&mut self, key: &str, body_result: BodyResult) -> Option<EndedAttempt> {
        let what = self.describe();
        let mut storage_error = None;
        let result = match body_result {
            Ok(Ok(value)) => Ok(value),
            Err(error) => Err(error),
            Ok(Err(cause)) => {
                let message =
                    format!("{what} has run, but its result cannot be written as JSON: {cause}");
                storage_error = Some(ToolError::of(ErrorKind::OutcomeUnknown, &message));
                Err(ToolError::new(message))
            }
        };

        let mut recorded = match &result {
            Ok(value) => Recorded::Value(value.clone()),
            Err(error) => Recorded::from(error),
        };
        if storage_error.is_none() {
            storage_error = self.journal.check_room(&what, &recorded).err();
        }
        if let Some(error) = &storage_error {
            recorded = Recorded::from(error);
        }

        let position = self.journal.end(key, recorded);
        self.register_undo(key, position, &result);
        if let Some(error) = storage_error {
            self.journal.fail(error);
            return None;
        }
        self.journal.commit().await;
        Some(EndedAttempt { position, result })
    }

    /// Hands the step's undo to the journal, if it has one and `result` is a success.
    fn register_undo(&mut self, key: &str, position: u64, result: &Result<Value, ToolError>) {
        if let Ok(value) = result
            && let Some(undo) = self.undo.take()
        {
            let value = value.clone();
            let run = Box::new(move || undo(value));
            self.journal.add_undo(Undo {
                key: key.to_owned(),
                step: self.name.clone(),
                position,
                run,
            });
        }
    }

    /// Names the step for an error message.
    fn describe(&self) -> String {
        format!("the step {}", quoted(&self.name))
    }
}

/// Commits the start of a step. Returns false, and withdraws the start, if the run may no longer
/// begin new work once the commit is done.
async fn commit_start(journal: &Journal, key: &str, work: Work) -> bool {
    journal.append(Fact::Started {
        key: key.to_owned(),
        work,
    });
    let mut guard = WithdrawOnDrop {
        journal,
        key,
        is_armed: true,
    };
    journal.commit().await;

    let may_run = journal.may_proceed();
    guard.is_armed = !may_run;
    may_run
}

/// Withdraws the start of a step whose body has not begun, even if the step's future is dropped
/// during the commit. A replay would otherwise take the step for one that was cut off.
struct WithdrawOnDrop<'a> {
    journal: &'a Journal,
    key: &'a str,
    is_armed: bool,
}

impl Drop for WithdrawOnDrop<'_> {
    fn drop(&mut self) {
        if self.is_armed {
            self.journal.append(Fact::Withdrawn {
                key: self.key.to_owned(),
            });
        }
    }
}
