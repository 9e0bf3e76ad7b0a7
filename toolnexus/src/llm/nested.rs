//! Runs the loop as part of a tool call or of a task.
//!
//! The run is a nested call of its parent, and uses the journal of that nested call. It is
//! therefore suspended, replayed and cleaned up together with its parent.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::driver::{Driver, Stop};
use super::input::RunInput;
use super::plan::Plan;
use super::record::{End, Record};
use super::{Failure, Limit, Message, ModelError, RunError, RunResult, Status, ToolCall, version1};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::messages::clip;
use crate::tool::journal::{OnWait, Recovery, Target};
use crate::tool::{Context, Outcome, Output, ToolError};

/// The name of a run in its parent's journal. No tool can have it, because of its space.
pub(crate) const RUN_NAME: &str = "the model";
/// How much of the prompt is recorded in the parent's journal.
const PROMPT_EXCERPT_LENGTH: usize = 100;
const PROMPT_HASH_BYTES: usize = 16;

/// The call that a run is part of.
pub(super) struct Parent {
    pub(super) cx: Context,
    /// The checkpoint that format version 1 had stored for this task's run, if any.
    pub(super) checkpoint: Option<Value>,
}

/// The state that `run_nested` shares with the nested call that it makes.
struct NestedRun {
    plan: Plan,
    input: RunInput,
    /// The run as format version 1 had left it, if that version started it.
    imported: Option<version1::Run>,
    /// The run's result. It bypasses the journal, because it is too large to store twice.
    result: Mutex<Option<Result<RunResult, RunError>>>,
}

/// Runs the loop as a nested call of `parent`.
pub(super) async fn run_nested(
    parent: Parent,
    plan: Plan,
    mut input: RunInput,
) -> Result<RunResult, RunError> {
    let pending = parent.cx.journal.imported_run();
    let imported = version1::Run::read(pending.as_deref(), parent.checkpoint.as_ref(), &mut input);
    let imported = imported.map_err(|cause| interrupted(ToolError::new(cause)))?;

    let arguments = call_arguments(input.prompt.as_ref());
    let nested = Arc::new(NestedRun {
        plan,
        input,
        imported,
        result: Mutex::new(None),
    });
    let shared = nested.clone();
    let callee = move |_, cx| -> BoxFuture<'static, Outcome> {
        let nested = shared.clone();
        Box::pin(async move { nested.run(cx).await })
    };
    let target = Target {
        name: RUN_NAME.into(),
        is_named: true,
        recovery: Recovery::Rebuild,
        callee: Arc::new(callee),
    };

    let running = parent.cx.call_nested(target, arguments, OnWait::Block);
    let outcome = if nested.plan.events.is_some() {
        parent.cx.journal.while_reading_model(running).await
    } else {
        running.await
    };

    let result = nested.result.lock().take();
    result.unwrap_or_else(|| match outcome.into_result() {
        Err(error) => Err(interrupted(error)),
        Ok(_) => Err(interrupted("the run has no result".into())),
    })
}

/// The arguments of the nested call. They tell the run from other runs of the same parent, and name
/// it in the error if a replay changes its prompt.
fn call_arguments(prompt: Option<&Message>) -> Value {
    let excerpt = prompt.map(|prompt| clip(&prompt.text(), PROMPT_EXCERPT_LENGTH).into_owned());
    let parts = to_json(&prompt.map(|prompt| &prompt.parts));
    let hash = fingerprint(&[parts.as_bytes()], PROMPT_HASH_BYTES);
    json!({ "prompt": excerpt, "hash": hash })
}

fn interrupted(error: ToolError) -> RunError {
    RunError {
        failure: Failure::Interrupted(error),
        messages: Vec::new(),
    }
}

impl NestedRun {
    /// Starts the run's journal with what format version 1 had stored.
    fn import(&self, imported: &version1::Run, record: &Record) {
        // The usage of a delegated run is already included in that of the run above it.
        if self.plan.parent_meter.is_none() {
            imported.write_usage(record);
        }

        let toolkit = &self.plan.toolkit;
        let is_repeatable = |call: &ToolCall| {
            let mut name = call.name.clone();
            toolkit.unwrap_call(&mut name, &mut call.arguments.clone());
            toolkit
                .get(&name)
                .is_some_and(|tool| tool.spec().is_repeatable())
        };
        imported.write_turn(record, is_repeatable);
    }

    /// The body of the nested call. It leaves the run's result in `self.result`.
    async fn run(&self, cx: Context) -> Outcome {
        let record = Record(cx.journal.clone());
        if let Some(imported) = &self.imported
            && record.opening().is_none()
        {
            self.import(imported, &record);
        }

        let mut driver = Driver::new(&self.plan, &cx);
        let has_ended = driver.end.is_some();
        let status = match driver.drive(&mut self.input.clone()).await {
            Ok(Stop::Waiting(waits)) => return Outcome::waiting(waits, cx.journal),
            Ok(Stop::Done) => Ok(Status::Done),
            Ok(Stop::Incomplete(limit)) => Ok(Status::Incomplete(limit)),
            Err(failure) => Err(failure),
        };

        let end = end_to_record(&status, &cx);
        *self.result.lock() = Some(driver.into_result(status));
        let Some(end) = end else {
            return Outcome::Failed("the run was stopped".into());
        };
        if !has_ended {
            record.set_end(&end);
        }
        Outcome::Done(Output::default())
    }
}

/// The end to record for a run that has stopped with `status`. Returns `None` if a replay of the
/// parent may continue the run: after the parent was cancelled, or after the store failed.
fn end_to_record(status: &Result<Status, Failure>, cx: &Context) -> Option<End> {
    match status {
        Ok(Status::Incomplete(Limit::Cancelled))
            if cx.is_cancelled() || cx.journal.is_unwinding() =>
        {
            None
        }
        Err(Failure::Store(_)) => None,
        Ok(Status::Incomplete(limit)) => Some(End::Incomplete(*limit)),
        Ok(_) => Some(End::Done),
        Err(Failure::Model(error)) => Some(error.into()),
        Err(other) => Some((&ModelError::new(other.to_string())).into()),
    }
}
