//! The state of a run in progress.

use std::sync::Arc;

use serde::Deserialize as _;
use serde_json::Value;

use super::history::History;
use super::long_output;
use crate::llm::attachments::Attachments;
use crate::llm::budget::to_amount;
use crate::llm::meter::Payer;
use crate::llm::plan::Plan;
use crate::llm::record::{End, Record};
use crate::llm::{
    Failure, File, Limit, Message, Meter, ModelUsage, RunError, RunResult, Status, ToolCall,
    ToolResult, Usage,
};
use crate::support::carried::Carry;
use crate::support::schema::coerce;
use crate::tool::journal::Waits;
use crate::tool::{Context, Source};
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
    /// The id of the model that gave that reply.
    pub(super) model: String,
    /// How many characters of a result the model sees at once.
    pub(super) output_chars: usize,
    pub(super) attachments: Attachments,
    /// The files that the model has replied without having been shown.
    pub(super) unread: Vec<File>,
    /// The files of the request for which the run works, which it may hand to its team.
    pub(super) outer_files: Option<Arc<[File]>>,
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
        let payer = Payer::new(plan.outer.as_ref(), &plan.caller, &plan.toolkit);
        let meter = Meter::new(&plan.client, plan.parent_meter.clone(), &cx.journal, payer);

        let outer_files = cx.delegation.files.clone();
        let outer_conversation = cx.delegation.conversation.clone();
        let mut cx = Context::new(
            plan.caller.clone(),
            cx.cancellation().child_token(),
            cx.journal.clone(),
        );
        if !plan.is_attended {
            cx = cx.unattended();
        }
        cx.delegation.run = Some(Carry::new(meter.clone()));
        cx.delegation.budgets = meter.budgets();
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
            model: String::new(),
            output_chars: plan.client.output_chars,
            attachments: Attachments::default(),
            unread: Vec::new(),
            outer_files,
            end,
            is_unwinding,
        }
    }

    pub(in crate::llm) fn into_result(
        self,
        status: Result<Status, Failure>,
    ) -> Result<RunResult, RunError> {
        let messages = self.history.into_messages();
        let status = match status {
            Ok(status) => status,
            Err(failure) => return Err(RunError { failure, messages }),
        };

        let total = self.meter.spent();
        let by_model = self.cx.journal.spent();
        let mut unread_files = self.unread.clone();
        for (call, result) in &self.calls {
            if unread_files.is_empty() || result.is_error {
                continue;
            }
            for reference in ResolvedCall::new(&self.plan.toolkit, call).handed_files() {
                // The call has succeeded, so any other file of that name came after it.
                let handed = self.unread.iter().find(|file| file.is_called(&reference));
                let content = handed.map(File::as_base64);
                unread_files.retain(|file| Some(file.as_base64()) != content);
            }
        }
        Ok(RunResult {
            text: self.text,
            status,
            messages,
            calls: self.calls,
            turns: total.turns,
            usage: Usage::of(&total),
            cost: total.cost.map(to_amount),
            model: self.model,
            models: by_model.models().iter().map(ModelUsage::of).collect(),
            unread_files,
        })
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
        let toolkit = &self.plan.toolkit;
        // A model that has no tools gets no long result.
        let is_always_offered =
            self.plan.client.binds_reasoning() && !toolkit.catalog().tools().is_empty();
        let limit = self.output_chars;
        let toolkit =
            long_output::truncate_results(&mut messages, limit, toolkit, is_always_offered);
        (messages, toolkit.for_model())
    }
}

/// A model's call as its tool gets it: out of the wrapper of tool search, and with its arguments
/// coerced to the tool's schema.
pub(super) struct ResolvedCall {
    pub(super) name: String,
    pub(super) arguments: Value,
    /// It is `None` if there is no such tool.
    pub(super) source: Option<Source>,
}

impl ResolvedCall {
    pub(super) fn new(toolkit: &Toolkit, call: &ToolCall) -> Self {
        let mut name = call.name.clone();
        let mut arguments = call.arguments.clone();
        toolkit.unwrap_call(&mut name, &mut arguments);
        let tool = toolkit.get(&name);
        if let Some(tool) = &tool {
            coerce(tool.spec().input_schema(), &mut arguments);
        }
        Self {
            name,
            arguments,
            source: tool.map(|tool| tool.spec().source()),
        }
    }

    /// The names and the ids of the files that the call hands to a member of the team.
    fn handed_files(&self) -> Vec<String> {
        if self.source != Some(Source::Agent) {
            return Vec::new();
        }
        Vec::deserialize(&self.arguments["files"]).unwrap_or_default()
    }
}
