//! A run that has a journal of its own.

use super::driver::{Driver, Stop};
use super::input::Beginning;
use super::pending::Paused;
use super::plan::Plan;
use super::{Pending, RunError, RunResult, Status};
use crate::tool::journal::{Carrier, Entry, Journal, Log};
use crate::tool::{Context, Suspension};

/// Runs the loop on a journal of its own, which a `Pending` carries.
pub(super) async fn drive_alone(
    plan: Plan,
    mut beginning: Beginning,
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
    let status = driver.drive(&mut beginning).await.map(|stop| match stop {
        Stop::Done => Status::Done,
        Stop::Incomplete(limit) => Status::Incomplete(limit),
        // Such a journal sleeps in this process, so what the run waits for is a person.
        Stop::Waiting(waits) => Status::Pending(Pending(Box::new(Paused {
            conversation: beginning.conversation,
            history: driver.history.base().to_vec(),
            prompt: beginning.prompt,
            suspension: Suspension::new(waits, log.entries()),
        }))),
    });
    driver.into_result(status)
}
