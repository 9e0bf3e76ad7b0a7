//! Runs the attempts of a step.

use std::sync::Arc;

use serde_json::Value;

use super::{Body, Step, UndoFn};
use crate::support::messages::quoted;
use crate::tool::journal::{Activity, Fact, Journal, Order, Recorded, State, Undo, Work};
use crate::tool::{ErrorKind, Retry, ToolError};

/// A step with its types erased.
pub(super) struct Plan {
    pub(super) journal: Journal,
    pub(super) name: String,
    pub(super) is_idempotent: bool,
    pub(super) retry: Option<Retry>,
    pub(super) undo: Option<UndoFn>,
}

pub(super) type Start<'a> = Box<dyn FnMut(Step) -> Body<'a> + Send + 'a>;

impl Plan {
    pub(super) async fn run(
        mut self,
        first_key: String,
        mut start: Start<'_>,
    ) -> Result<Value, ToolError> {
        let journal = self.journal.clone();
        let idempotency_key = journal.derive(&first_key, 16);
        let mut key = first_key.clone();
        let mut attempt = 1;
        loop {
            let step = Step {
                key: idempotency_key.clone(),
                attempt,
            };
            let (position, result) = self.attempt(&key, step, &mut start).await?;
            let pause = match (&self.retry, &result) {
                (Some(retry), Err(error)) => {
                    retry.pause_after(attempt, &ToolError::of(error.kind(), error.message()))
                }
                _ => None,
            };
            let Some(pause) = pause else {
                journal
                    .turn(Order::Recorded(position), result.is_err())
                    .await;
                return result;
            };
            journal.sleep(&format!("{key}:pause"), pause, None).await?;
            attempt += 1;
            key = format!("{first_key}:{attempt}");
        }
    }

    /// The result of one attempt, and its position in the journal. An outer error means that the
    /// run has stopped.
    async fn attempt(
        &mut self,
        key: &str,
        step: Step,
        start: &mut Start<'_>,
    ) -> Result<(u64, Result<Value, ToolError>), ToolError> {
        let journal = self.journal.clone();
        let has_undo = self.undo.is_some();
        let state = journal.reach(key);
        let ended = match &state {
            State::Ended(position, result) => Some((*position, result.to_value())),
            _ => None,
        };
        if let Some((position, result)) = &ended {
            self.add_undo(key, *position, result);
        }
        if let Some(after) = journal.dropped_after(key) {
            return Err(journal
                .stall(&format!("the step {}", quoted(&self.name)), after)
                .await);
        }
        if let Some(ended) = ended {
            return Ok(ended);
        }
        let was_cut_off = matches!(state, State::Started);
        // A call that is being given up must still learn the result of such a step, in order to
        // undo it.
        let is_owed = was_cut_off && self.is_idempotent && has_undo;
        if !is_owed && !journal.admit().await {
            return Err(journal.block(Activity::Blocked(Arc::default())).await);
        }
        let working = async {
            if was_cut_off && !self.is_idempotent {
                let error = ToolError::outcome_unknown(&format!("the step {}", quoted(&self.name)));
                return Some(self.record(key, Err(error)).await);
            }
            if !was_cut_off
                && !announce(
                    &journal,
                    key,
                    Work::Step {
                        name: self.name.clone(),
                        has_undo,
                    },
                )
                .await
            {
                return None;
            }
            let result = journal.within_step(async { start(step).await }).await;
            Some(self.record(key, result).await)
        };
        let in_flight = journal.in_flight(key);
        let worked = journal.busy(Activity::Step { has_undo }, working).await;
        in_flight.land();
        match worked {
            Some((position, Some(result))) => Ok((position, result)),
            _ => Err(journal.block(Activity::Blocked(Arc::default())).await),
        }
    }

    /// Gives no result if it cannot be kept, which fails the call: its code must not take that for
    /// the step's error.
    async fn record(
        &mut self,
        key: &str,
        result: Result<serde_json::Result<Value>, ToolError>,
    ) -> (u64, Option<Result<Value, ToolError>>) {
        let what = format!("the step {}", quoted(&self.name));
        let (result, fault) = match result {
            Ok(Ok(value)) => (Ok(value), None),
            Err(error) => (Err(error), None),
            Ok(Err(cause)) => {
                let message =
                    format!("{what} has run, but its result cannot be written as JSON: {cause}");
                (
                    Err(ToolError::new(&message)),
                    Some(ToolError::of(ErrorKind::OutcomeUnknown, message)),
                )
            }
        };
        let recorded = result
            .as_ref()
            .map_or_else(Recorded::from, |value| Recorded::Value(value.clone()));
        let fault = fault.or_else(|| self.journal.check_room(&what, &recorded).err());
        let position = self
            .journal
            .end(key, fault.as_ref().map_or(recorded, Recorded::from));
        self.add_undo(key, position, &result);
        if let Some(fault) = fault {
            self.journal.fail(fault);
            return (position, None);
        }
        self.journal.commit().await;
        (position, Some(result))
    }

    fn add_undo(&mut self, key: &str, position: u64, result: &Result<Value, ToolError>) {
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
}

/// Commits the start of a step. Returns false if the step is not to run after all.
async fn announce(journal: &Journal, key: &str, work: Work) -> bool {
    /// Takes the start back, also if the step's future is dropped during the commit.
    struct Withdrawal<'a>(Option<(&'a Journal, &'a str)>);

    impl Drop for Withdrawal<'_> {
        fn drop(&mut self) {
            if let Some((journal, key)) = self.0 {
                journal.append(Fact::Withdrawn {
                    key: key.to_owned(),
                });
            }
        }
    }

    journal.append(Fact::Started {
        key: key.to_owned(),
        work,
    });
    let mut withdrawal = Withdrawal(Some((journal, key)));
    journal.commit().await;
    if journal.may_go_on() {
        withdrawal.0 = None;
    }
    withdrawal.0.is_none()
}
