//! Runs a call again until its questions are answered.

use serde_json::json;

use super::client::Client;
use super::context::context;
use super::errors::{missing_capability, missing_tasks};
use super::input::{binding, key, record, take, unanswerable};
use super::request::Request;
use super::request_state::Carried;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::tool::journal::{Carrier, Entry, Journal, Log, TaskNeed};
use crate::tool::{self, Context, Outcome, Output, ToolError};
use crate::wire::mcp::questions;

/// Where a request has come to.
pub(super) enum Reached {
    End(Result<Output, ToolError>),
    /// The response that puts its questions to the client.
    Questions(String),
    /// It goes on only as a task, from this journal.
    Task {
        begun: Vec<Entry>,
        need: TaskNeed,
    },
    /// It has become the task with this id already, and the client has come back to answer.
    WaitsFor(String),
}

impl Service {
    /// Runs `run` until it ends or a modern client must answer. An older client is asked in
    /// between.
    pub(super) async fn converse<F: Future<Output = Outcome>>(
        &self,
        request: &Request,
        client: &Client,
        name: &str,
        run: impl Fn(Context) -> F,
    ) -> Result<Reached, RpcError> {
        let capabilities = request.capabilities(client);
        let responses = request
            .params
            .input_responses
            .as_ref()
            .filter(|_| request.modern);
        let mut entries = Vec::new();
        // Responses that come with no state were written in advance, which no approval may be.
        let mut early = responses;
        if let Some(state) = request
            .params
            .request_state
            .as_deref()
            .filter(|_| request.modern)
        {
            let answer = |carried: &mut Carried| match carried {
                Carried::Call(suspension) => record(suspension, responses, |_| true).map(drop),
                Carried::Task { .. } => Ok(()),
            };
            match Box::pin(self.unseal(state, &binding(request, client), answer)).await? {
                Carried::Call(suspension) => entries = suspension.into_journal(),
                Carried::Task { task_id } => return Ok(Reached::WaitsFor(task_id)),
            }
            early = None;
        }
        let may_become_task =
            request.method == "tools/call" && self.runtime.store.timers().is_some();
        let carrier = if may_become_task {
            Carrier::Server
        } else {
            Carrier::Caller
        };
        // It is set once the call has been given up, and is run only to clean up.
        let mut refusal = None;
        loop {
            let log = Log::new(carrier.clone(), entries);
            let outcome = run(context(request, client, Journal::new(log.clone()))).await;
            if let Some(refusal) = refusal {
                return Err(refusal);
            }
            let need = outcome
                .waits()
                .filter(|waits| waits.needs_task())
                .map(|waits| waits.task.unwrap_or(TaskNeed::Any));
            let mut suspension = match (outcome, need) {
                (_, Some(TaskNeed::Followed)) if !capabilities.tasks && log.needs_cleanup() => {
                    refusal = Some(missing_tasks());
                    entries = log.entries();
                    entries.push(Entry::giving_up(&"the client cannot follow a task".into()));
                    continue;
                }
                (_, Some(need)) => {
                    return Ok(Reached::Task {
                        begun: log.entries(),
                        need,
                    });
                }
                (Outcome::Suspended(suspension), None) => suspension,
                (ended, None) => return Ok(Reached::End(ended.into_result())),
            };
            let question = suspension.request().clone();
            let capability = questions::capability(&question);
            let asked = match (
                questions::to_call(&question, capabilities),
                &client.session,
                &client.outbox,
            ) {
                (Some(_), ..)
                    if record(&mut suspension, early.take(), tool::Request::wants_value)? =>
                {
                    Ok(())
                }
                // Only a task is sure to be undone if its client never answers.
                (Some(_), ..) if may_become_task && log.has_undos() => {
                    return Ok(Reached::Task {
                        begun: log.entries(),
                        need: TaskNeed::Any,
                    });
                }
                (Some(_), ..) if request.modern => {
                    let requests = suspension.waits().requests.clone();
                    let state = Carried::Call(suspension);
                    let asking = self.input_required(
                        request,
                        client,
                        &requests,
                        |question| key(question).to_owned(),
                        &state,
                    );
                    return Box::pin(asking).await.map(Reached::Questions);
                }
                (Some(call), Some(session), Some(outbox)) => {
                    let limits = &self.toolkit.settings().limits;
                    let asking = async {
                        let clock = log.clock();
                        let answer = tokio::select! {
                            answer = session.ask(outbox, &question, call, limits) => answer?,
                            () = clock.sleep_until_any(suspension.waits().deadline()) => return Ok(()),
                            () = client.cancellation.cancelled() => return Err("the call was cancelled".to_owned()),
                        };
                        take(&mut suspension, answer)
                    };
                    Box::pin(asking).await
                }
                _ if request.modern && capability != "elicitation" => {
                    refusal = Some(missing_capability(json!({ capability: {} })));
                    Err(format!("this client does not support {capability}"))
                }
                _ => Err(format!("this client does not support {capability}")),
            };
            if let Err(cause) = asked {
                let error = unanswerable(name, &question, &cause);
                if !log.needs_cleanup() {
                    return refusal.map_or(Ok(Reached::End(Err(error))), Err);
                }
                suspension.give_up(&error);
            }
            entries = suspension.into_journal();
        }
    }
}
