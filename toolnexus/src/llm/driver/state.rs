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

/// Where the loop has stopped.
pub(in crate::llm) enum Stop {
    Done,
    Waiting(Waits),
    Incomplete(Limit),
}

pub(in crate::llm) struct Driver<'a> {
    pub(super) plan: &'a Plan,
    /// That of the run's calls. Its token is cancelled by the caller or by the time limit.
    pub(super) cx: Context,
    pub(super) record: Record,
    pub(in crate::llm) history: History,
    pub(super) meter: Arc<Meter>,
    /// The calls of the run, each with its result so far.
    pub(super) calls: Vec<(ToolCall, ToolResult)>,
    /// The text of the latest reply.
    pub(super) text: String,
    /// How an earlier run has ended it. This one then only replays.
    pub(in crate::llm) end: Option<End>,
    /// It is replayed only to clean up.
    pub(super) is_given_up: bool,
}

impl<'a> Driver<'a> {
    /// `cx` has the run's journal, and a token that cancels the run.
    pub(in crate::llm) fn new(plan: &'a Plan, cx: &Context) -> Self {
        let record = Record(cx.journal.clone());
        let meter = Meter::new(&plan.client, plan.budget.clone());
        let (turns, usage) = record.spent();
        meter.restore(turns, usage);
        let mut cx = Context::new(
            plan.caller.clone(),
            cx.cancellation().child_token(),
            cx.journal.clone(),
        );
        if !plan.attended {
            cx = cx.unattended();
        }
        cx.delegation.run = Some(meter.clone());
        let is_given_up = cx.journal.is_unwinding();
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
            is_given_up,
        }
    }

    pub(in crate::llm) fn into_result(
        self,
        status: Result<Status, Failure>,
    ) -> Result<RunResult, RunError> {
        let messages = self.history.into_messages();
        let (turns, usage) = self.meter.read();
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

    /// Waits until the run may begin new work, or gives the reason why it may not.
    pub(super) async fn obstacle(&self) -> Option<Limit> {
        let journal = &self.cx.journal;
        if self.cx.is_cancelled() || self.is_given_up {
            return Some(Limit::Cancelled);
        }
        (!journal.admit().await).then_some(Limit::Journal)
    }

    /// What the model is to see of the transcript, and the toolkit that can read on where that is
    /// cut short.
    pub(super) fn shown(&self) -> (Vec<Message>, Toolkit) {
        let mut shown = self.history.messages().to_vec();
        let toolkit = long_output::shorten(
            &mut shown,
            self.plan.client.output_chars,
            &self.plan.toolkit,
        );
        (shown, toolkit)
    }
}
