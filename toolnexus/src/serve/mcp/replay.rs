//! Runs a tool, prompt or resource within a request, and replays it after each answer.
//!
//! A call that asks a question is suspended, and goes on by being run again with the answer in its
//! journal. A legacy client is asked over its session, so all the runs happen within one request. A
//! modern client gets the question and the encrypted journal as its response, and sends the request
//! again with the answer.

use serde_json::{Map, Value, json};

use super::client::Client;
use super::context::context;
use super::errors::{missing_capability, missing_tasks_capability};
use super::input::{input_key, record_answer, record_responses, unanswerable};
use super::outbox::Outbox;
use super::request::Request;
use super::request_state::{RequestState, binding};
use super::service::Service;
use super::session::Session;
use crate::support::jsonrpc::RpcError;
use crate::tool::journal::{Carrier, Entry, Journal, Log, TaskNeed};
use crate::tool::{self, Capabilities, Context, Outcome, Output, Suspension, ToolError};
use crate::wire::mcp::questions;

/// The state of a call that can go no further by replay within this request.
pub(super) enum CallState {
    Ended(Result<Output, ToolError>),
    /// A modern client must answer the questions in this response first.
    InputRequired {
        response: String,
    },
    /// The call can continue only as a task, which starts from this journal.
    NeedsTask {
        journal: Vec<Entry>,
        need: TaskNeed,
    },
    /// An earlier request made the call a task, and the client has come back with answers.
    RunningAsTask {
        task_id: String,
    },
}

/// What follows one run of a call.
enum Next {
    /// The call runs again, with this journal.
    Replay(Vec<Entry>),
    Stop(CallState),
}

impl Service {
    /// Calls `run` until the call ends, needs a task, or has a question for a modern client.
    ///
    /// `name` names the tool, prompt or resource in error messages.
    pub(super) async fn run_with_replay<F: Future<Output = Outcome>>(
        &self,
        request: &Request,
        client: &Client,
        name: &str,
        mut run: impl FnMut(Context) -> F,
    ) -> Result<CallState, RpcError> {
        let mut call = Call::new(self, request, client, name);
        let mut entries = Vec::new();
        if request.is_modern
            && let Some(sealed) = &request.params.request_state
        {
            match call.restore(sealed).await? {
                RequestState::Call(suspension) => entries = suspension.into_journal(),
                RequestState::Task { task_id } => return Ok(CallState::RunningAsTask { task_id }),
            }
        }

        loop {
            let log = Log::new(call.carrier(), entries);
            let outcome = run(context(request, client, Journal::new(log.clone()))).await;
            if let Some(error) = call.error_after_cleanup {
                return Err(error);
            }

            let next = match (task_need(&outcome), outcome) {
                (Some(need), _) => call.move_to_task(need, &log),
                (None, Outcome::Suspended(suspension)) => call.ask(suspension, &log).await?,
                (None, ended) => return Ok(CallState::Ended(ended.into_result())),
            };
            match next {
                Next::Replay(journal) => entries = journal,
                Next::Stop(state) => return Ok(state),
            }
        }
    }
}

/// The kind of task that the call needs, if it waits for something that only a task can wait for.
fn task_need(outcome: &Outcome) -> Option<TaskNeed> {
    let waits = outcome.waits().filter(|waits| waits.needs_task())?;
    Some(waits.task.unwrap_or(TaskNeed::Any))
}

/// What the runs of one call within one request share.
struct Call<'a> {
    service: &'a Service,
    request: &'a Request,
    client: &'a Client,
    name: &'a str,
    capabilities: Capabilities,
    may_become_task: bool,
    /// The request's `inputResponses`, until they have been recorded as answers.
    unused_responses: Option<&'a Map<String, Value>>,
    /// The error to respond with, once the call has been abandoned and runs only to clean up.
    error_after_cleanup: Option<RpcError>,
}

impl<'a> Call<'a> {
    fn new(service: &'a Service, request: &'a Request, client: &'a Client, name: &'a str) -> Self {
        let responses = request.params.input_responses.as_ref();
        let store_has_timers = || service.runtime.store.timers().is_some();
        Self {
            service,
            request,
            client,
            name,
            capabilities: request.capabilities(client),
            may_become_task: request.method == "tools/call" && store_has_timers(),
            unused_responses: responses.filter(|_| request.is_modern),
            error_after_cleanup: None,
        }
    }

    fn carrier(&self) -> Carrier {
        if self.may_become_task {
            Carrier::Server
        } else {
            Carrier::Caller
        }
    }

    /// Decrypts the request's `requestState`, and records the client's responses in it.
    async fn restore(&mut self, sealed: &str) -> Result<RequestState, RpcError> {
        let responses = self.unused_responses.take();
        let add_answers = |state: &mut RequestState| match state {
            RequestState::Call(suspension) => {
                record_responses(suspension, responses, |_| true).map(drop)
            }
            RequestState::Task { .. } => Ok(()),
        };
        let binding = binding(self.request, self.client);
        let carried = Box::pin(self.service.unseal(sealed, &binding, add_answers)).await?;
        *self.request.last_progress().lock() = carried.progress;
        Ok(carried.state)
    }

    /// Stops the call so that a task can take it over. If the client cannot follow a task and must,
    /// the call first runs once more to clean up.
    fn move_to_task(&mut self, need: TaskNeed, log: &Log) -> Next {
        let mut journal = log.entries();
        if need == TaskNeed::VisibleToCaller && !self.capabilities.tasks && log.needs_cleanup() {
            self.error_after_cleanup = Some(missing_tasks_capability());
            journal.push(Entry::giving_up(&"the client cannot follow a task".into()));
            return Next::Replay(journal);
        }
        Next::Stop(CallState::NeedsTask { journal, need })
    }

    /// Gets the suspended call's question to the client, in the way that the client's era allows.
    async fn ask(&mut self, mut suspension: Suspension, log: &Log) -> Result<Next, RpcError> {
        let question = suspension.request().clone();
        if let Some(approvers) = question.approvers() {
            let cause = format!(
                "it must come from {approvers}, and only a tool's call on a store with timers can \
                 wait for that"
            );
            return self.abandon(suspension, &question, &cause, log);
        }
        let Some(rpc_call) =
            questions::to_call(&question, self.capabilities, self.request.revision)
        else {
            return self.abandon_as_unsupported(suspension, &question, log);
        };

        // Responses that came with no `requestState` were written before the question was asked.
        // They may supply a value, but must not grant an approval or an authorization.
        let in_advance = self.unused_responses.take();
        if record_responses(&mut suspension, in_advance, tool::Request::wants_value)? {
            return Ok(Next::Replay(suspension.into_journal()));
        }

        // Only a task is sure to run its undos if the client never answers.
        if self.may_become_task && log.has_undos() {
            return Ok(self.move_to_task(TaskNeed::Any, log));
        }

        if self.request.is_modern {
            let response = Box::pin(self.input_required(suspension)).await?;
            return Ok(Next::Stop(CallState::InputRequired { response }));
        }

        let (Some(session), Some(outbox)) = (&self.client.session, &self.client.outbox) else {
            return self.abandon_as_unsupported(suspension, &question, log);
        };
        let asking = self.ask_session(session, outbox, rpc_call, &mut suspension, log);
        match Box::pin(asking).await {
            Ok(()) => Ok(Next::Replay(suspension.into_journal())),
            Err(cause) => self.abandon(suspension, &question, &cause, log),
        }
    }

    /// Writes the response that gives a modern client the questions and the encrypted suspension.
    async fn input_required(&self, suspension: Suspension) -> Result<String, RpcError> {
        let questions = suspension.waits().requests.clone();
        let state = RequestState::Call(suspension);
        let key = |question: &tool::Request| input_key(question).to_owned();
        self.service
            .input_required(self.request, self.client, &questions, key, state)
            .await
    }

    /// Asks a legacy client over its session, and records the answer.
    ///
    /// If the question expires first, nothing is recorded, and the next run sees the expiry.
    async fn ask_session(
        &self,
        session: &Session,
        outbox: &Outbox,
        rpc_call: (&str, Value),
        suspension: &mut Suspension,
        log: &Log,
    ) -> Result<(), String> {
        let limits = &self.service.toolkit.settings().limits;
        let clock = log.clock();
        let answer = tokio::select! {
            answer = session.ask(outbox, suspension.request(), rpc_call, limits) => answer?,
            () = clock.sleep_until_or_forever(suspension.waits().deadline()) => return Ok(()),
            () = self.client.cancellation.cancelled() => {
                return Err("the call was cancelled".to_owned());
            }
        };
        record_answer(suspension, answer)
    }

    /// Abandons the call because the client cannot be asked this kind of question.
    ///
    /// A modern client that lacks sampling or roots gets a protocol error. In every other case the
    /// call itself fails, with an error that quotes the question.
    fn abandon_as_unsupported(
        &mut self,
        suspension: Suspension,
        question: &tool::Request,
        log: &Log,
    ) -> Result<Next, RpcError> {
        let capability = questions::capability(question);
        if self.request.is_modern && capability != "elicitation" {
            let required = match capability.split_once('.') {
                Some((capability, feature)) => json!({ capability: { feature: {} } }),
                None => json!({ capability: {} }),
            };
            self.error_after_cleanup = Some(missing_capability(required));
        }
        let cause = format!("this client does not support {capability}");
        self.abandon(suspension, question, &cause, log)
    }

    /// Fails a call whose question gets no answer, after one more run if it has to clean up.
    fn abandon(
        &mut self,
        mut suspension: Suspension,
        question: &tool::Request,
        cause: &str,
        log: &Log,
    ) -> Result<Next, RpcError> {
        let error = unanswerable(self.name, question, cause);
        if log.needs_cleanup() {
            suspension.give_up(&error);
            return Ok(Next::Replay(suspension.into_journal()));
        }
        match self.error_after_cleanup.take() {
            Some(protocol_error) => Err(protocol_error),
            None => Ok(Next::Stop(CallState::Ended(Err(error)))),
        }
    }
}
