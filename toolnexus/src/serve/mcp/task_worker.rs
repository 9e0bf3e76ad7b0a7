//! Runs a tool call as a task.

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize as _;
use serde_json::{Value, json};

use super::call_result::CallResult;
use super::client::Client;
use super::errors::is_about_client;
use super::input::unanswerable;
use super::request::Request;
use super::service::Service;
use crate::auth::{Caller, Scope};
use crate::support::json::to_value;
use crate::support::jsonrpc::RpcError;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Origin, Refusal, Reply, TaskContext, TaskOwner, Worker};
use crate::tool::journal::{Ending, Journal, SCRIPT_KEY, Waits};
use crate::tool::{ErrorKind, Given, Outcome, Requester, ToolError};
use crate::toolkit::Toolkit;
use crate::wire::a2a::Task;
use crate::wire::mcp::questions;

/// The member of a stored result that holds a JSON-RPC error in its place.
const STORED_ERROR: &str = "toolnexus/error";

/// Runs the tool call that a task's message holds. The call's result becomes the task's only
/// artifact, even if it is an error result.
struct CallWorker {
    service: Arc<Service>,
    requester: Requester,
}

impl CallWorker {
    /// Runs the tool. If it asks a question that the client cannot answer, the call fails, after
    /// one more run if it has to clean up.
    async fn run(&self, task: &TaskContext) -> Result<Outcome, ToolError> {
        let call = task.message().data().ok_or("the task holds no call")?;
        let name = call["name"].as_str().unwrap_or_default();
        let service = match call["endpoint"].as_str() {
            Some(endpoint) => &self.service.at_endpoint(Some(endpoint.into())),
            None => &self.service,
        };
        let toolkit = &service.toolkit;
        toolkit.list_if_missing(name, task.caller()).await;
        let found = toolkit.find_for(name, task.caller());
        // The tool would have audited the decision that this run follows.
        let tool = found.inspect_err(|_| toolkit.audit_decisions(name, task))?;
        let mut cx = task.for_tool();
        cx.requester = self.requester.clone();
        cx.requester.meta = call["_meta"].as_object().cloned().map(Arc::new);
        let outcome = service
            .run_tool(&tool, Given::Parsed(call["arguments"].clone()), cx.clone())
            .await;

        let first_question = outcome.waits().and_then(Waits::first_for_caller);
        let Some(question) =
            first_question.filter(|question| !self.requester.capabilities.can_answer(question))
        else {
            return Ok(outcome);
        };

        let cause = format!(
            "this client does not support {}",
            questions::capability(question)
        );
        let error = unanswerable(tool.spec().name(), question, &cause);
        let error = ToolError::new(task.journal.with_effects(error.message(), SCRIPT_KEY));
        let cleanup = Journal::new(task.journal.log().clone());
        if !cleanup.has_anything_to_clean_up() {
            return Ok(Outcome::Failed(error));
        }
        cleanup.fail(error);
        Ok(service
            .run_tool(
                &tool,
                Given::Parsed(call["arguments"].clone()),
                cx.with_journal(cleanup),
            )
            .await)
    }
}

#[async_trait]
impl Worker for CallWorker {
    async fn work(&self, task: TaskContext) -> Ending<Reply> {
        let outcome = match self.run(&task).await {
            Ok(outcome) => outcome,
            Err(error) => return Ending::Failed(error),
        };
        if let Some(waits) = outcome.waits() {
            return Ending::Waiting(waits.clone());
        }
        match outcome.into_result() {
            Err(error) if error.kind() == ErrorKind::Panic => Ending::Failed(error),
            Err(error) if is_about_client(&error) => {
                Ending::Done(json!({ STORED_ERROR: RpcError::from(error) }).into())
            }
            result => Ending::Done(to_value(&CallResult::from(result)).into()),
        }
    }

    fn may_restart(&self, record: &TaskRecord, toolkit: &Toolkit) -> bool {
        let Some(name) = called_tool(record.task()) else {
            return false;
        };
        toolkit
            .get(name)
            .is_some_and(|tool| tool.spec().may_restart())
    }
}

/// The error with which a task's call has ended, if that is to be passed on as an error.
pub(super) fn error_of(task: &Task) -> Option<RpcError> {
    RpcError::deserialize(result_of(task)?.get(STORED_ERROR)?).ok()
}

/// The name of the tool that a task calls.
pub(super) fn called_tool(task: &Task) -> Option<&str> {
    task.history.first()?.data()?["name"].as_str()
}

#[async_trait]
impl TaskOwner for Service {
    fn serves(&self, scope: &Scope) -> bool {
        scope.is_mcp()
    }

    async fn origin(
        self: Arc<Self>,
        record: &TaskRecord,
        caller: Caller,
    ) -> Result<Option<Origin>, Refusal> {
        let caller = self.admission.with_roles(caller);
        let capabilities = record.request_metadata.get("capabilities").cloned();
        let requester = Requester {
            capabilities: capabilities.unwrap_or_default().into(),
            ..Requester::default()
        };
        Ok(Some(self.for_caller(&caller).origin_for(caller, requester)))
    }
}

/// The result of the call, once its task is completed.
pub(super) fn result_of(task: &Task) -> Option<&Value> {
    task.artifacts.first()?.parts.first()?.as_data()
}

impl Service {
    /// Describes to the runtime whose task this request starts or answers, and how to run it.
    pub(super) fn origin_of(self: &Arc<Self>, request: &Request, client: &Client) -> Origin {
        let requester = Requester {
            capabilities: request.capabilities(client),
            ..Requester::default()
        };
        self.origin_for(client.caller.clone(), requester)
    }

    fn origin_for(self: &Arc<Self>, caller: Caller, requester: Requester) -> Origin {
        // A task has been admitted at one endpoint, and may be answered or resumed through another.
        let service = self.at_endpoint(None);
        let toolkit = service.toolkit.clone();
        let worker = Arc::new(CallWorker { service, requester });
        Origin::new(
            Scope::new(&caller, None, Scope::MCP_AGENT),
            caller,
            worker,
            toolkit,
        )
    }
}
