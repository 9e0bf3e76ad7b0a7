//! The state of a run in progress.

use std::sync::Arc;

use super::history::History;
use super::long_output;
use crate::llm::plan::Plan;
use crate::llm::record::{End, Record};
use crate::llm::{
    Failure, Limit, Message, Meter, RunError, RunResult, Status, ToolCall, ToolResult,
};
use crate::tool::Context;
use crate::tool::journal::Waits;
use crate::toolkit::Toolkit;

/// Why the loop has stopped.
pub(in crate::llm) enum Stop {
    Done,
    Waiting(Waits),
    Incomplete(Limit),
}

/// The state of a run while the loop executes it.
pub(in crate::llm) struct Driver<'a> {
    pub(super) plan: &'a Plan,
    /// The context in which the run makes its calls. Its token is cancelled by the caller or by the
    /// timeout.
    pub(super) cx: Context,
    pub(super) record: Record,
    pub(in crate::llm) history: History,
    pub(super) meter: Arc<Meter>,
    /// The calls of the run, each with its result so far.
    pub(super) calls: Vec<(ToolCall, ToolResult)>,
    /// The text of the latest reply.
    pub(super) text: String,
    /// How the run ended, if its journal records an end. The driver then only replays it.
    pub(in crate::llm) end: Option<End>,
    /// Whether the run is being replayed only to clean up after its calls.
    pub(super) is_unwinding: bool,
}

impl<'a> Driver<'a> {
    /// Creates the driver of a run. `cx` supplies the run's journal, and a token that cancels the
    /// run.
    pub(in crate::llm) fn new(plan: &'a Plan, cx: &Context) -> Self {
        let record = Record(cx.journal.clone());
        let meter = Meter::new(&plan.client, plan.parent_meter.clone());
        let (turns, usage) = record.spent();
        meter.restore(turns, usage);

        let outer_conversation = cx.delegation.conversation.clone();
        let mut cx = Context::new(
            plan.caller.clone(),
            cx.cancellation().child_token(),
            cx.journal.clone(),
        );
        if !plan.is_attended {
            cx = cx.unattended();
        }
        cx.delegation.run = Some(meter.clone());
        cx.delegation.conversation = outer_conversation;
        cx.delegation.on_output = plan.on_output.clone();

        let is_unwinding = cx.journal.is_unwinding();
        let end = record.end();
        Self {
            plan,
            cx,
            record,
            history: History::default(),
            meter,
            calls: Vec::new(),
            text: String::new(),
            end,
            is_unwinding,
        }
    }

    pub(in crate::llm) fn into_result(
        self,
        status: Result<Status, Failure>,
    ) -> Result<RunResult, RunError> {
        let messages = self.history.into_messages();
        let (turns, usage) = self.meter.spent();
        match status {
            Ok(status) => Ok(RunResult {
                text: self.text,
                status,
                messages,
                calls: self.calls,
                turns,
                usage,
            }),
            Err(failure) => Err(RunError { failure, messages }),
        }
    }

    /// Waits until the run may start new work.
    ///
    /// # Errors
    ///
    /// Returns the limit that forbids new work: a cancellation, or the state of the journal.
    pub(super) async fn admit_work(&self) -> Result<(), Limit> {
        if self.cx.is_cancelled() || self.is_unwinding {
            return Err(Limit::Cancelled);
        }
        if !self.cx.journal.admit().await {
            return Err(Limit::Journal);
        }
        Ok(())
    }

    /// Returns the transcript and the toolkit as the model sees them. Long results are truncated,
    /// and the toolkit then has a tool that reads the rest.
    pub(super) fn model_view(&self) -> (Vec<Message>, Toolkit) {
        let mut messages = self.history.messages().to_vec();
        let limit = self.plan.client.output_chars;
        let toolkit = long_output::truncate_results(&mut messages, limit, &self.plan.toolkit);
        (messages, toolkit.for_model())
    }
}
