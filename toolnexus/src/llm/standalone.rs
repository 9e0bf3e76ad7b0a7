//! Runs the loop on a journal of its own, for a run that is not part of a call.

use super::driver::{Driver, Stop};
use super::input::RunInput;
use super::pending::Paused;
use super::plan::Plan;
use super::{Pending, RunError, RunResult, Status};
use crate::tool::journal::{Carrier, Entry, Journal, Log};
use crate::tool::{Context, Suspension};

/// Runs the loop on a journal that starts with `entries`. If the run has to wait for a person, the
/// journal is returned inside the `Pending`.
pub(super) async fn run_standalone(
    plan: Plan,
    mut input: RunInput,
    entries: Vec<Entry>,
) -> Result<RunResult, RunError> {
    let log = Log::new(Carrier::Caller, entries);
    log.set_limit(plan.toolkit.settings().limits.journal_bytes);
    let cx = Context::new(
        plan.caller.clone(),
        plan.cancellation.clone(),
        Journal::new(log.clone()),
    );

    let mut driver = Driver::new(&plan, &cx);
    let status = driver.drive(&mut input).await.map(|stop| match stop {
        Stop::Done => Status::Done,
        Stop::Incomplete(limit) => Status::Incomplete(limit),
        // With this kind of journal, timers sleep in the process and do not suspend the run. So the
        // run can only be waiting for a person.
        Stop::Waiting(waits) => Status::Pending(Pending(Box::new(Paused {
            conversation: input.conversation,
            history: driver.history.base().to_vec(),
            prompt: input.prompt,
            suspension: Suspension::new(waits, log.entries()),
        }))),
    });
    driver.into_result(status)
}
