//! The settings that stay the same throughout a run.

use std::sync::Arc;

use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::typed::AnswerSchema;
use super::{Client, Event, Meter};
use crate::auth::Caller;
use crate::tool::{Context, OnOutput};
use crate::toolkit::Toolkit;

/// The client, the toolkit and the options of one run.
pub(super) struct Plan {
    pub(super) client: Client,
    pub(super) toolkit: Toolkit,
    pub(super) caller: Caller,
    /// Whether somebody can answer the questions that tools ask.
    pub(super) is_attended: bool,
    pub(super) cancellation: CancellationToken,
    /// Where events are sent, if the run is streamed.
    pub(super) events: Option<mpsc::Sender<Event>>,
    /// The schema that the answer must fit, if the run is typed.
    pub(super) answer_schema: Option<AnswerSchema>,
    /// The meter of the run that has delegated to this one, if any.
    pub(super) parent_meter: Option<Arc<Meter>>,
    /// The call or the task for which the run works, and which pays for it.
    pub(super) outer: Option<Context>,
    /// Is shown the outputs with files, of this run and of those that it delegates to.
    pub(super) on_output: Option<OnOutput>,
}

impl Plan {
    /// Builds and sends an event if the run is streamed. Waits while the reader is behind.
    pub(super) async fn emit(&self, event: impl FnOnce() -> Event) {
        if let Some(events) = &self.events {
            let _ = events.send(event()).await;
        }
    }
}
