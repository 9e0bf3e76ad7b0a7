//! A run that is part of a tool's call or of a task: a nested call, whose child journal is the
//! run's.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::driver::{Driver, Stop};
use super::input::Beginning;
use super::plan::Plan;
use super::record::{End, Record};
use super::{Failure, Limit, RunError, RunResult, Status, ToolCall, version1};
use crate::support::ids::fingerprint;
use crate::support::json::to_json;
use crate::support::messages::clip;
use crate::tool::journal::{OnWait, Recovery, Target};
use crate::tool::{Context, Outcome, Output, ToolError};

/// The call that a run is part of.
pub(super) struct Parent {
    pub(super) cx: Context,
    /// How far format version 1 had taken the run of this task.
    pub(super) checkpoint: Option<Value>,
}

struct Nested {
    plan: Plan,
    beginning: Beginning,
    imported: Option<version1::Run>,
    /// The result is too large to store twice, so it does not pass through the journal.
    result: Mutex<Option<Result<RunResult, RunError>>>,
}

pub(super) async fn drive_within(
    parent: Parent,
    plan: Plan,
    mut beginning: Beginning,
) -> Result<RunResult, RunError> {
    let interrupted = |error| RunError {
        failure: Failure::Interrupted(error),
        messages: Vec::new(),
    };
    let pending = parent.cx.journal.imported_run();
    let imported = version1::Run::read(
        pending.as_deref(),
        parent.checkpoint.as_ref(),
        &mut beginning,
    );
    let imported = imported.map_err(|cause| interrupted(ToolError::new(cause)))?;

    // These tell the run from others of the same call, and name it if a replay changes its prompt.
    let prompt = beginning.prompt.as_ref();
    let arguments = json!({
        "prompt": prompt.map(|prompt| clip(&prompt.text(), 100).into_owned()),
        "hash": fingerprint(&[to_json(&prompt.map(|prompt| &prompt.parts)).as_bytes()], 16),
    });
    let nested = Arc::new(Nested {
        plan,
        beginning,
        imported,
        result: Mutex::new(None),
    });
    let shared = nested.clone();
    let callee = move |_, cx| -> BoxFuture<'static, Outcome> {
        let nested = shared.clone();
        Box::pin(async move { nested.run(cx).await })
    };
    let target = Target {
        name: "the model".into(),
        is_named: true,
        recovery: Recovery::Rebuild,
        callee: Arc::new(callee),
    };
    let running = parent.cx.call_nested(target, arguments, OnWait::Block);
    let outcome = if nested.plan.events.is_some() {
        parent.cx.journal.reading(running).await
    } else {
        running.await
    };
    let result = nested.result.lock().take();
    result.unwrap_or_else(|| {
        Err(interrupted(
            outcome
                .into_result()
                .err()
                .unwrap_or_else(|| "the run has no result".into()),
        ))
    })
}

impl Nested {
    /// Starts the run's journal with what format version 1 had stored.
    fn import(&self, imported: &version1::Run, record: &Record) {
        // The usage of a delegated run is already included in that of the run above it.
        if self.plan.budget.is_none() {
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

    async fn run(&self, cx: Context) -> Outcome {
        let record = Record(cx.journal.clone());
        if let Some(imported) = self
            .imported
            .as_ref()
            .filter(|_| record.opening().is_none())
        {
            self.import(imported, &record);
        }
        let mut driver = Driver::new(&self.plan, &cx);
        let has_ended = driver.end.is_some();
        let status = match driver.drive(&mut self.beginning.clone()).await {
            Ok(Stop::Waiting(waits)) => return Outcome::waiting(waits, cx.journal),
            Ok(Stop::Done) => Ok(Status::Done),
            Ok(Stop::Incomplete(limit)) => Ok(Status::Incomplete(limit)),
            Err(failure) => Err(failure),
        };
        let end = match &status {
            // After either of these the run can go on, if its call is replayed.
            Ok(Status::Incomplete(Limit::Cancelled))
                if cx.is_cancelled() || cx.journal.is_unwinding() =>
            {
                None
            }
            Err(Failure::Store(_)) => None,
            Ok(Status::Incomplete(limit)) => Some(End::Incomplete(*limit)),
            Ok(_) => Some(End::Done),
            Err(Failure::Model(error)) => Some(error.into()),
            Err(other) => Some(End::Failed {
                message: other.to_string(),
                status: None,
            }),
        };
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
