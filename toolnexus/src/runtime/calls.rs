//! The tool calls of a handler, remembered across its questions so that none runs twice.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::TaskContext;
use crate::jsonrpc::to_json;
use crate::store::weigh;
use crate::text::fingerprint;
use crate::tool::{Context, ErrorKind, Outcome, Output, Progress, Suspension, ToolError};

/// The most memory for one run's results. Calls past it are made again after a question.
const ROOM: usize = 16 * 1024 * 1024;

pub(super) struct Calls {
    /// From the run before, and not yet reached by this one.
    earlier: Vec<(String, Step)>,
    made: Vec<(String, Step)>,
    room: usize,
}

#[derive(Clone, Serialize, Deserialize)]
enum Step {
    Done(Output),
    Failed(ErrorKind, String),
    Waiting(Suspension),
}

impl Calls {
    pub(super) fn recalled(cx: &Context) -> Self {
        Self { earlier: cx.recall().unwrap_or_default(), made: Vec::new(), room: ROOM }
    }

    pub(super) fn is_replaying(&self) -> bool {
        self.earlier.iter().any(|(_, step)| matches!(step, Step::Waiting(_)))
    }

    fn take(&mut self, key: &str) -> Option<Step> {
        self.earlier.iter().position(|(known, _)| known == key).map(|at| self.earlier.remove(at).1)
    }

    fn keep(&mut self, key: String, step: &Step) {
        let weight = if matches!(step, Step::Waiting(_)) { 0 } else { weigh(step) };
        if let Some(room) = self.room.checked_sub(weight) {
            self.room = room;
            self.made.push((key, step.clone()));
        }
    }
}

impl TaskContext {
    /// Calls one of the agent's tools as the task's caller. Its progress and its questions become the task's.
    pub async fn call(&self, name: &str, arguments: Value) -> Result<Output, ToolError> {
        let cx = self.0.cx.clone();
        self.call_with(name, arguments, move |report| cx.report(report)).await
    }

    pub(crate) async fn call_with(
        &self,
        name: &str,
        arguments: Value,
        on_progress: impl Fn(Progress) + Send + Sync + 'static,
    ) -> Result<Output, ToolError> {
        let key = fingerprint(&[name.as_bytes(), to_json(&arguments).as_bytes()], 16);
        let mut cx = Context::new(self.caller().clone(), self.cancellation().clone());
        (cx.audience.abilities.tasks, cx.audience.run) = (true, self.audience.run.clone());
        let run =
            async |cx: Context| match self.toolkit().execute_with(name, arguments, cx.with_progress(on_progress)).await
            {
                Outcome::Done(output) => Step::Done(output),
                Outcome::Failed(error) => Step::Failed(error.kind(), error.message().to_owned()),
                Outcome::Suspended(suspension) => Step::Waiting(suspension),
            };
        let earlier = self.0.calls.lock().take(&key);
        let step = match earlier {
            None => run(cx).await,
            Some(Step::Waiting(mut suspension)) => match self.answer_to(suspension.request()) {
                Some(answer) => run(cx.resuming(suspension.answer(answer).map(|()| suspension)?)).await,
                None => Step::Waiting(suspension),
            },
            Some(ended) => ended,
        };
        self.0.calls.lock().keep(key, &step);
        match step {
            Step::Done(output) => Ok(output),
            Step::Failed(kind, message) => Err(ToolError::of(kind, message)),
            Step::Waiting(suspension) => Err(self.put(suspension.request().clone()).into()),
        }
    }

    /// Audits the approvals that the handler itself had asked for. Those of its calls are audited with the calls.
    pub(crate) fn audit_approvals(&self) {
        let mut decided = self.take_decisions();
        let is_of = |id: &str, step: &Step| matches!(step, Step::Waiting(call) if call.request().id() == id);
        decided.retain(|answer| !self.0.calls.lock().earlier.iter().any(|(_, step)| is_of(answer.id(), step)));
        self.toolkit().audit_decisions(self.scope().agent(), &decided, self.caller());
    }

    pub(super) fn suspension_with_calls(&self) -> Option<Suspension> {
        let calls = self.0.calls.lock();
        if !calls.made.is_empty() && self.suspension().is_some() {
            self.remember(&calls.made);
        }
        self.suspension()
    }
}
