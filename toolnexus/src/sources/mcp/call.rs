//! Runs a call of a server's tool, prompt or resource, in as many rounds as it needs.
//!
//! A server can answer a call with questions, with a task, or with a demand for a login. When that
//! needs our caller, the call writes its state to the journal as a [`RemoteWork`] and suspends. Its
//! next run continues from that state, so the question reaches the caller whose call raised it.

use std::sync::OnceLock;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::answers::{Resolution, declined, resolve};
use super::fault::Fault;
#[cfg(feature = "oauth")]
use super::login::LoginStep;
use super::remote_tool::{Call, Halt, RemoteTool};
use super::result::{RoundResult, parse_result};
use super::visit::demanded_visits;
use crate::support::raw_json::RawJson;
use crate::tool::journal::RemoteWork;
use crate::tool::{
    Arguments, Content, Context, ErrorKind, Output, Request, Resumption, Tool, ToolError, ToolSpec,
    Unparsed,
};
use crate::toolkit::resources::List;
use crate::wire::mcp::questions;

/// How many rounds a call may take without suspending. It stops a server that only ever asks for
/// another retry.
const MAX_ROUNDS: usize = 32;
/// The delay before a retry that carries no answers.
const EMPTY_RETRY_DELAY: Duration = Duration::from_millis(100);

#[async_trait]
impl Tool for RemoteTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    async fn call(&self, arguments: Arguments, cx: Context) -> Result<Output, ToolError> {
        self.run(self.params(arguments), None, &cx).await
    }

    fn call_unparsed<'a>(
        &'a self,
        arguments: Unparsed<'a>,
        cx: &'a Context,
    ) -> Option<BoxFuture<'a, Result<Output, ToolError>>> {
        if self.list != List::Tools || self.spec.mirrors_arguments() {
            return None;
        }
        let params = Value::from_iter([("name", self.spec.remote_name.as_deref())]);
        Some(Box::pin(self.run(params, Some(arguments.json()), cx)))
    }
}

impl RemoteTool {
    async fn run(
        &self,
        params: Value,
        raw_arguments: Option<&RawValue>,
        cx: &Context,
    ) -> Result<Output, ToolError> {
        let lease = self.sessions.lease(cx.caller())?;
        let call = Call {
            spec: &self.spec,
            list: self.list,
            raw_arguments,
            lease: &lease,
            upstream: &lease.upstream,
            unasked: OnceLock::new(),
        };
        let result = call.run(params, cx).await;
        cx.end_remote(self.spec.name());
        if let Some(output) = result.as_ref().map_or_else(ToolError::output, Some) {
            lease.upstream.links.record(output, cx.caller());
        }
        call.explain(result)
    }

    /// The JSON-RPC parameters of a call with these arguments.
    fn params(&self, arguments: Arguments) -> Value {
        match self.list {
            List::Tools | List::Prompts => Value::from_iter([
                ("name", self.spec.remote_name.as_deref().into()),
                ("arguments", arguments.into_value()),
            ]),
            List::Resources | List::Templates => arguments.into_value(),
        }
    }
}

impl Call<'_> {
    async fn run(&self, params: Value, cx: &Context) -> Result<Output, ToolError> {
        let resumption = cx.resume_remote(self.spec.name());
        if let Resumption::Continue(work) | Resumption::Release(Some(work), _) = &resumption {
            for request in work.requests() {
                self.upstream.release(request.id());
            }
        }
        let mut work = match resumption {
            Resumption::Begin => None,
            Resumption::Continue(work) => Some(work),
            Resumption::Release(work, error) => {
                if let Some(work) = work {
                    Box::pin(self.abandon(work)).await;
                }
                return Err(error);
            }
        };
        #[cfg(feature = "oauth")]
        let earlier_logins = match &work {
            Some(RemoteWork::Login { round, .. }) => *round,
            _ => 0,
        };

        let earlier_visits = match &work {
            Some(RemoteWork::Visit { round, .. }) => *round,
            _ => 0,
        };

        for _ in 0..MAX_ROUNDS {
            let result = match work.take() {
                None => self.attempt(&params, cx).await,
                Some(work) => Box::pin(self.advance(params.clone(), work, cx)).await,
            };
            let result = match result {
                Ok(json) => parse_result(&json, cx).await,
                Err(halt) => Err(halt),
            };
            let result = result.map_err(|halt| self.examine(halt, earlier_visits, cx));
            match result {
                Ok(RoundResult::Finished(output)) => return Ok(output),
                Ok(RoundResult::Unfinished(next)) => work = Some(next),
                Err(Halt::Error(error)) => return Err(error),
                #[cfg(feature = "oauth")]
                Err(Halt::Fault(Fault::Login(_))) => {
                    let login = LoginStep::new(self.lease, self.spec.name(), cx);
                    return Err(Box::pin(login.ask(earlier_logins)).await);
                }
                Err(Halt::Fault(fault)) => return Err(self.upstream.server.error(fault)),
            }
        }

        let cause = format!("it asked for {MAX_ROUNDS} retries and gave no result");
        Err(self.upstream.server.error(Fault::Invalid(cause)))
    }

    /// Acts on the faults that mean more than that this call has failed.
    fn examine(&self, halt: Halt, earlier_visits: usize, cx: &Context) -> Halt {
        match &halt {
            Halt::Fault(Fault::Timeout(_)) => self.upstream.note_timeout(),
            Halt::Fault(Fault::Rpc(error)) => {
                let requests = demanded_visits(error);
                if !requests.is_empty() {
                    return self.ask_to_visit(requests, earlier_visits + 1, cx);
                }
            }
            _ => {}
        }
        halt
    }

    /// Adds to a result that a question was put to nobody, if one was. The server may well say that
    /// the question was declined.
    fn explain(&self, result: Result<Output, ToolError>) -> Result<Output, ToolError> {
        let Some(cause) = self.unasked.get() else {
            return result;
        };
        let note = format!(
            "the MCP server `{}` asked a question that nobody saw or declined, since {cause}",
            self.upstream.server.name
        );
        match result {
            Ok(output) if self.list == List::Tools => {
                Ok(output.with(Content::text(format!("Note: {note}."))))
            }
            Err(error) if error.kind() == ErrorKind::Failed => Err(error.with_note(&note)),
            result => result,
        }
    }

    /// Runs the next round of a call that has already begun.
    async fn advance(
        &self,
        mut params: Value,
        work: RemoteWork,
        cx: &Context,
    ) -> Result<RawJson, Halt> {
        match work {
            RemoteWork::Task(task) => self.follow_task(task, cx).await,
            RemoteWork::Held { key, request } => self.resume_held(key, &request, cx).await,
            #[cfg(feature = "oauth")]
            RemoteWork::Login { request, round } => {
                let login = LoginStep::new(self.lease, self.spec.name(), cx);
                login.resume(&request, round).await.map_err(Halt::Error)?;
                self.attempt(&params, cx).await
            }
            RemoteWork::Visit { requests, round } => {
                self.await_visits(requests, round, cx)?;
                self.attempt(&params, cx).await
            }
            RemoteWork::Retry {
                state,
                open,
                mut responses,
            } => {
                let open = collect_responses(open, &mut responses, cx)?;
                if !open.is_empty() {
                    let work = RemoteWork::Retry {
                        state,
                        open,
                        responses,
                    };
                    return Err(self.suspend(work, cx));
                }

                if let Some(state) = state {
                    params["requestState"] = state.into();
                }
                if responses.is_empty() {
                    tokio::time::sleep(EMPTY_RETRY_DELAY).await;
                } else {
                    params["inputResponses"] = responses.into();
                }
                self.attempt(&params, cx).await
            }
            _ => {
                let cause = "the call was begun by another kind of tool of the same name";
                Err(Fault::Invalid(cause.into()).into())
            }
        }
    }

    /// Sends a legacy server the answer to its question, and waits for the held call's result.
    async fn resume_held(
        &self,
        key: String,
        request: &Request,
        cx: &Context,
    ) -> Result<RawJson, Halt> {
        let response = match resolve(request, cx) {
            Resolution::Respond(response) => response,
            Resolution::AskAgain(request) => {
                let request = *request;
                return Err(self.suspend(RemoteWork::Held { key, request }, cx));
            }
        };

        let Some(call) = self.upstream.take_held(&key) else {
            let cause = "the call that asked is no longer open, since it expired, the program \
                         restarted, or it is held by another replica";
            return Err(Fault::Closed(cause.into()).into());
        };
        let response = call.exchange.connection.fit_response(request, response);
        self.wait_for_result(call.reply(response), cx).await
    }

    /// Tells the server that a suspended call is abandoned. A held call's question gets an
    /// error, which lets the next call to a serial server start.
    async fn abandon(&self, work: RemoteWork) {
        match work {
            RemoteWork::Task(task) => {
                let params = json!({ "taskId": task.id });
                let _ = self.request("tasks/cancel", params).await;
            }
            RemoteWork::Held { key, .. } => {
                if let Some(call) = self.upstream.take_held(&key) {
                    call.reply(Err(questions::unanswered("its call was given up")));
                }
            }
            // The server keeps nothing open for these.
            RemoteWork::Retry { .. }
            | RemoteWork::Login { .. }
            | RemoteWork::Visit { .. }
            | RemoteWork::Peer(_)
            | RemoteWork::Relayed(_) => {}
        }
    }
}

/// Adds the response to each answered question to `responses`. Returns the questions that are
/// still open.
fn collect_responses(
    open: Vec<(String, Request)>,
    responses: &mut Map<String, Value>,
    cx: &Context,
) -> Result<Vec<(String, Request)>, Halt> {
    let mut still_open = Vec::new();
    for (key, request) in open {
        match resolve(&request, cx) {
            Resolution::Respond(response) => {
                responses.insert(key, response.map_err(declined)?);
            }
            Resolution::AskAgain(request) => still_open.push((key, *request)),
        }
    }
    Ok(still_open)
}
