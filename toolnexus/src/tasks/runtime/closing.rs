//! The events with which a run ends its task, or suspends it.

use std::borrow::Cow;

use super::reply::Visibility;
use super::writer::Writer;
use super::{Reply, question};
use crate::llm::usage_report;
use crate::support::budget::Exhausted;
use crate::support::heap_size::Footprint;
use crate::support::limits::millis;
use crate::support::memory;
use crate::tasks::model::{Change, Event, Stop, UpdateMetadata, Waiting, Watch, update_metadata};
use crate::tool::Request;
use crate::tool::journal::{Ending, Journal, Log, Waits};
use crate::wire::a2a::{Message, TaskState};

/// A result up to this size is stored even if there is no room, since its work has been done.
const SMALL_RESULT_BYTES: usize = 256 * 1024;

/// The result of one pass over the task's code.
///
/// A run makes another pass if what it was about to wait for has already happened, or if it must
/// still clean up.
pub(super) struct Pass {
    pub(super) journal: Journal,
    pub(super) outcome: Outcome,
    /// Whether the task was already being stopped when the pass began.
    pub(super) was_cleanup: bool,
    pub(super) shown_wait: Option<Box<ShownWait>>,
}

/// The status with which a task waits, if that is a peer's and is not made from its own questions.
#[derive(Clone)]
#[cfg_attr(
    not(feature = "client"),
    allow(dead_code, reason = "only a relay makes one")
)]
pub(crate) struct ShownWait {
    pub(crate) state: TaskState,
    pub(crate) message: Message,
    pub(crate) metadata: UpdateMetadata,
    pub(crate) watch: Option<Watch>,
}

pub(super) enum Outcome {
    /// The code has returned, and these events end the task.
    Ended(Vec<Event>),
    Waiting(Waits),
}

impl Outcome {
    pub(super) async fn of(ending: Ending<Reply>, writer: &Writer, visibility: Visibility) -> Self {
        let failure =
            |reason: &str| events(Reply::fail(reason).into_changes(writer, Visibility::Visible));
        let ended = match ending {
            Ending::Done(reply) => events(reply.into_changes(writer, visibility)),
            Ending::Failed(error) => failure(error.message()),
            Ending::Waiting(waits) => return Self::Waiting(waits),
        };

        let bytes: usize = ended.iter().map(|event| event.0.heap_size()).sum();
        if bytes > SMALL_RESULT_BYTES
            && let Err(refusal) = Box::pin(make_room(&ended)).await
        {
            let reason = format!("the task has run, but its result is lost: {refusal}");
            return Self::Ended(failure(&reason));
        }
        Self::Ended(ended)
    }
}

/// Holds the memory that it takes to store a result.
async fn make_room(events: &[Event]) -> Result<(), Exhausted> {
    let text = Footprint::of(&events).text;
    if text <= SMALL_RESULT_BYTES {
        return Ok(());
    }
    // The result exists already, so it may wait for the rest only while it is counted itself.
    memory::hold(text)?;
    memory::hold_result(memory::for_text(text)).await
}

fn events(changes: Vec<Change>) -> Vec<Event> {
    changes.into_iter().map(Event).collect()
}

impl Pass {
    /// Returns the last events of the run, or `None` if it must make another pass. The status
    /// among them reports what models have used.
    pub(super) fn closing_events(&self, writer: &Writer) -> Option<Cow<'_, [Event]>> {
        let mut events = self.events_without_usage(writer)?;
        if let Some(usage) = usage_report(&self.journal.log().spent())
            && let Some(Event(Change::Status(status))) = events.to_mut().last_mut()
        {
            let mut metadata = status.metadata.as_deref().cloned().unwrap_or_default();
            metadata.extend(usage);
            status.metadata = update_metadata(metadata);
        }
        Some(events)
    }

    fn events_without_usage(&self, writer: &Writer) -> Option<Cow<'_, [Event]>> {
        let log = self.journal.log();
        // A stop decides how the task ends, provided that no undo is left to run.
        let stop = writer.stop();
        if let Some(stop) = &stop
            && (self.was_cleanup || self.journal.has_begun_unwinding() || !log.needs_cleanup())
        {
            return Some(vec![Event(stopped_status(writer, stop, &self.journal))].into());
        }

        match &self.outcome {
            // If a stop has arrived too late for the undos to run, the result stands.
            Outcome::Ended(events) => Some(events.into()),
            Outcome::Waiting(waits) if stop.is_none() && !log.is_due(waits) => {
                let shown = self.shown_wait.as_deref();
                Some(events(waiting_changes(writer, waits, log, shown)).into())
            }
            Outcome::Waiting(_) => None,
        }
    }
}

/// Returns the final status of a task that was stopped, with a note on any undo that failed.
fn stopped_status(writer: &Writer, stop: &Stop, journal: &Journal) -> Change {
    let mut notes = Vec::new();
    notes.extend(stop.reason.clone());
    notes.extend(journal.undo_errors());
    if journal.log().needs_cleanup() && !journal.has_begun_unwinding() {
        notes.push("its undos could not be run".into());
    }
    let message = (!notes.is_empty()).then(|| Message::agent(notes.join("; ")));
    writer.status(stop.state, message)
}

/// Returns the changes that suspend the task until `waits` is met.
fn waiting_changes(
    writer: &Writer,
    waits: &Waits,
    log: &Log,
    shown: Option<&ShownWait>,
) -> Vec<Change> {
    let runtime = &writer.runtime;
    let mut waiting = Waiting {
        waits: waits.clone(),
        wake_at: waits.deadline(),
        expires: false,
        watch: None,
    };
    // A store deletes an idle task after its retention. That is acceptable only for a question
    // to the caller. Any other task is woken at that time, so that it can clean up and fail.
    let is_plain_question = !waits.requests.is_empty()
        && waits.requests.iter().all(Request::is_for_caller)
        && !log.needs_cleanup();
    if waiting.wake_at.is_none() && !is_plain_question {
        waiting.wake_at = Some(runtime.clock.after(millis(runtime.retention_ms())));
        waiting.expires = true;
    }

    let status = match shown.cloned() {
        Some(shown) => {
            if let Some(watch) = shown.watch {
                waiting = runtime.watching(waiting.waits, watch);
            }
            let status = writer.status(shown.state, Some(shown.message));
            status.with_metadata(shown.metadata)
        }
        None => {
            let (state, message) = question::status(waits);
            writer.status(state, Some(message))
        }
    };
    vec![Change::Waiting(Box::new(waiting)), status]
}
