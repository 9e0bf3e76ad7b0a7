//! Runs the tool calls of one turn concurrently, and passes their questions to `wait_for`.

use futures_util::{StreamExt as _, stream};
use tokio::sync::Mutex;

use super::state::{Driver, ResolvedCall, Stop};
use super::turn::Turn;
use crate::llm::attachments::files_in;
use crate::llm::plan::Plan;
use crate::llm::record::{End, call_key};
use crate::llm::transcript::{interrupted_result, waiting_result};
use crate::llm::{Event, Failure, Limit, Message, Part, Role, ToolCall, ToolChoice, ToolResult};
use crate::tool::journal::{Recorded, State, Target, Tools as _, Waits};
use crate::tool::{AnswerError, Context, Outcome, Output, Source};

const ABANDONED: &str = "the call was given up, since its run was stopped";
const FORBIDDEN: &str = "the call was not run, since no tool may be called; answer without one";
/// The length of the id under which the output of a call is shown.
const CALL_ID_BYTES: usize = 8;

/// A call that has not ended.
struct OpenCall<'a> {
    /// The call's position among the calls of its reply.
    position: usize,
    /// The call's key in the journal.
    key: String,
    call: &'a ToolCall,
    target: Target,
    arguments: serde_json::Value,
}

/// How far a call has come.
enum Progress {
    Ended(ToolResult),
    Waiting(Waits),
}

impl Driver<'_> {
    /// Runs the calls of a turn until each has ended or has to wait, and adds their results to the
    /// transcript. Returns why the run stops, or `None` if it continues.
    ///
    /// For a turn that is not the latest, this only adds the results from the journal.
    pub(super) async fn execute(
        &mut self,
        turn_number: usize,
        turn: &Turn,
        is_latest: bool,
    ) -> Result<Option<Stop>, Failure> {
        let open_calls = self.add_results(turn_number, turn);
        if !is_latest {
            return Ok(None);
        }

        // The run may be dropped at any point, so the conversation is saved before the calls start,
        // with a placeholder result for each.
        self.history.save().await?;
        if let Some(live) = &turn.live {
            self.plan.emit(|| Event::Usage(live.usage)).await;
        }
        if open_calls.is_empty() {
            return Ok(None);
        }
        if let Some(End::Incomplete(limit)) = self.end {
            return Ok(Some(Stop::Incomplete(limit)));
        }

        if self.admit_work().await.is_ok() {
            let waits = self.run_calls(turn, &open_calls).await?;
            if waits.is_empty() {
                return Ok(None);
            }
            if !self.cx.is_cancelled() {
                return Ok(Some(Stop::Waiting(waits)));
            }
        }

        let limit = self.admit_work().await.err().unwrap_or(Limit::Cancelled);
        Box::pin(self.abandon(turn, &open_calls)).await?;
        Ok(Some(Stop::Incomplete(limit)))
    }

    /// Adds the turn's message of results to the transcript: those that the journal has, and
    /// placeholders for the rest. Returns the calls that have not ended.
    fn add_results<'t>(&mut self, turn_number: usize, turn: &'t Turn) -> Vec<OpenCall<'t>> {
        let journal = &self.cx.journal;
        let mut results = Vec::new();
        let mut open_calls = Vec::new();
        let mut has_delegation = false;
        let mut toolkit = turn.live.as_ref().map(|live| live.toolkit.clone());
        for (position, call) in turn.calls.iter().enumerate() {
            if let Some(limit) = turn.limit {
                let message = format!("the call was not run, since {limit}");
                results.push(ToolResult::error(&call.id, message));
                continue;
            }
            let key = call_key(turn_number, position);
            // Some servers ignore the tool choice.
            if self.plan.client.tool_choice == ToolChoice::None
                && matches!(journal.state(&key), State::New)
            {
                results.push(ToolResult::error(&call.id, FORBIDDEN));
                continue;
            }
            if let Some(result) = self.record.result(&key, call) {
                // A crash may have come between the end of the call and what was done with it.
                if let State::Ended(_, recorded) = journal.state(&key)
                    && let Recorded::Output(output) = &*recorded
                {
                    show_output(&self.cx, &key, output);
                }
                results.push(result);
                continue;
            }

            results.push(match journal.state(&key) {
                State::Paused(_, waits) if !journal.log().is_due(&waits) => {
                    waiting_result(call, &waits)
                }
                _ => interrupted_result(call),
            });

            let toolkit = toolkit.get_or_insert_with(|| {
                let (_, toolkit) = self.model_view();
                toolkit
            });
            let resolved = ResolvedCall::new(toolkit, call);
            has_delegation |= matches!(resolved.source, Some(Source::Agent | Source::Code));
            // The model sees an error next to its call, so the error need not name the tool.
            let target = Target {
                is_named: false,
                ..toolkit.target(&resolved.name)
            };
            open_calls.push(OpenCall {
                position,
                key,
                call,
                target,
                arguments: resolved.arguments,
            });
        }

        if has_delegation {
            #[cfg(feature = "code")]
            self.count_calls_of_scripts();
            let outer = self.outer_files.iter().flat_map(|files| files.iter());
            let files = outer.cloned().chain(files_in(self.history.messages()));
            self.cx.delegation.files = Some(files.collect());
        }

        self.calls
            .extend(turn.calls.iter().cloned().zip(results.iter().cloned()));
        if !results.is_empty() {
            self.history.push(Message::new(
                Role::Tool,
                results.into_iter().map(Part::Result).collect(),
            ));
        }
        open_calls
    }

    /// Replaces the result of the call at `position` in `turn`, which is the latest turn.
    fn set_result(&mut self, turn: &Turn, position: usize, result: ToolResult) {
        let first_of_turn = self.calls.len() - turn.calls.len();
        let (_, slot) = &mut self.calls[first_of_turn + position];
        *slot = result.clone();
        self.history.set_result(position, result);
    }

    /// Runs the calls concurrently, and saves the conversation after each. Returns what the
    /// suspended ones wait for, in the order of the calls.
    async fn run_calls(
        &mut self,
        turn: &Turn,
        open_calls: &[OpenCall<'_>],
    ) -> Result<Waits, Failure> {
        let runner = CallRunner {
            plan: self.plan,
            cx: self.cx.clone(),
            question_lock: Mutex::new(()),
        };
        let running: Vec<_> = open_calls
            .iter()
            .map(|open| Box::pin(runner.run(open)))
            .collect();
        let mut ended = stream::iter(running).buffer_unordered(self.plan.client.parallel_calls);

        let mut paused = Vec::new();
        let mut failure = None;
        // After a failure the remaining calls still run to their ends, so that none is cut off.
        while let Some((open, progress)) = ended.next().await {
            let result = match progress {
                Ok(Progress::Ended(result)) => result,
                Ok(Progress::Waiting(waits)) => {
                    let result = waiting_result(open.call, &waits);
                    paused.push((open.position, waits));
                    result
                }
                Err(error) => {
                    failure.get_or_insert(error.into());
                    continue;
                }
            };
            self.set_result(turn, open.position, result);
            if failure.is_none()
                && let Err(error) = self.history.save().await
            {
                failure = Some(Failure::from(error));
            }
        }
        if let Some(failure) = failure {
            return Err(failure);
        }

        paused.sort_by_key(|(position, _)| *position);
        let mut all_waits = Waits::default();
        for (_, waits) in &paused {
            all_waits.add(waits);
        }
        Ok(all_waits)
    }

    /// Abandons the unfinished calls of a run that has been stopped. Those that have started run
    /// their undos and release their remote work.
    async fn abandon(&mut self, turn: &Turn, open_calls: &[OpenCall<'_>]) -> Result<(), Failure> {
        let journal = self.cx.journal.clone();
        let is_unfinished =
            |open: &&OpenCall<'_>| !matches!(journal.state(&open.key), State::Ended(..));
        let unfinished: Vec<_> = open_calls.iter().filter(is_unfinished).collect();
        for open in &unfinished {
            journal.keep_callee(&open.key, &open.target, &open.arguments);
        }
        self.cx.abandon_calls().await;

        for open in unfinished {
            let result = match journal.state(&open.key) {
                State::Started => interrupted_result(open.call),
                _ => self
                    .record
                    .result(&open.key, open.call)
                    .unwrap_or_else(|| ToolResult::error(&open.call.id, ABANDONED)),
            };
            self.set_result(turn, open.position, result);
        }
        Ok(self.history.save().await?)
    }
}

/// Shows the output of the call `key` to whoever wants the files in it.
fn show_output(cx: &Context, key: &str, output: &Output) {
    let has_file = || output.content().iter().any(|it| it.as_media().is_some());
    if let Some(on_output) = &cx.delegation.on_output
        && has_file()
    {
        on_output(&cx.journal.derive(key, CALL_ID_BYTES), output);
    }
}

/// The state that the concurrent calls of one turn share.
struct CallRunner<'a> {
    plan: &'a Plan,
    cx: Context,
    /// Held while a question is asked, so that a person gets one question at a time.
    question_lock: Mutex<()>,
}

impl CallRunner<'_> {
    /// Runs one call until it ends, or has to wait for something that `wait_for` cannot answer.
    /// Returns the call too, because calls finish in any order.
    async fn run<'o>(
        &self,
        open: &'o OpenCall<'o>,
    ) -> (&'o OpenCall<'o>, Result<Progress, AnswerError>) {
        let id = &open.call.id;
        if matches!(self.cx.journal.state(&open.key), State::New) {
            self.plan.emit(|| Event::ToolCall(open.call.clone())).await;
        }

        let result = loop {
            let outcome = self
                .cx
                .call_at(&open.key, &open.target, open.arguments.clone())
                .await;
            let waits = match outcome {
                Outcome::Done(output) => {
                    show_output(&self.cx, &open.key, &output);
                    break ToolResult::from_output(id, &output);
                }
                Outcome::Failed(error) => break ToolResult::from_error(id, error),
                suspended => suspended.waits().cloned().unwrap_or_default(),
            };
            let can_continue = match Box::pin(self.ask(&waits)).await {
                Ok(can_continue) => can_continue,
                Err(error) => return (open, Err(error)),
            };
            if !can_continue {
                return (open, Ok(Progress::Waiting(waits)));
            }
        };
        self.plan.emit(|| Event::ToolResult(result.clone())).await;
        (open, Ok(Progress::Ended(result)))
    }

    /// Passes a call's first question to `wait_for`. Returns whether the call can continue, because
    /// the question has been answered or a deadline has passed.
    async fn ask(&self, waits: &Waits) -> Result<bool, AnswerError> {
        let journal = &self.cx.journal;
        // A task takes the decision of an approver itself.
        let is_task = journal.log().task().is_some();
        let mut requests = waits.requests.iter();
        let Some(request) = requests.find(|request| request.is_for_caller() || !is_task) else {
            return Ok(false);
        };
        let clock = journal.log().clock();

        let asking = async {
            let _guard = self.question_lock.lock().await;
            self.plan.emit(|| Event::Pending(request.clone())).await;
            let Some(wait_for) = &self.plan.client.wait_for else {
                return Ok(false);
            };
            let answer = tokio::select! {
                biased;
                () = clock.sleep_until_or_forever(waits.deadline()) => return Ok(true),
                answer = wait_for(request.clone()) => answer,
            };
            match waits.check(&answer, clock.now()) {
                Ok(()) => {
                    journal.append(answer.into());
                }
                // The tool itself gets this error when the call continues.
                Err(AnswerError::Expired(_)) => {}
                Err(error) => return Err(error),
            }
            Ok(true)
        };
        self.cx
            .cancellation()
            .run_until_cancelled(asking)
            .await
            .unwrap_or(Ok(false))
    }
}
