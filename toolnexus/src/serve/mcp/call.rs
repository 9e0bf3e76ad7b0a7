//! `tools/call`: runs a tool within the request, or starts a task for it.

use std::sync::Arc;

use serde_json::Value;

use super::client::Client;
use super::errors::is_about_client;
use super::replay::CallState;
use super::request::{Request, required};
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::tool::journal::TaskNeed;
use crate::tool::{ErrorKind, Given};

impl Service {
    pub(super) async fn call_tool(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let name = required(request.params.name.as_deref(), "name")?;
        self.toolkit.list_if_missing(name, &client.caller).await;
        let tool = match self.toolkit.find_for(name, &client.caller) {
            Ok(tool) => tool,
            // The request is right, and it is the model that should learn why it cannot be served.
            Err(error) if error.kind() == ErrorKind::Unavailable => {
                return Ok(self.call_result(request, Err(error).into(), None));
            }
            Err(error) => return Err(RpcError::invalid_params(error.message())),
        };

        let supports_tasks = request.capabilities(client).tasks;
        let spec = tool.spec();
        let starts_as_task = spec.is_durable()
            || (spec.is_long_running() && supports_tasks)
            || request.asks_for_task();
        let state = if starts_as_task && request.params.request_state.is_none() {
            CallState::NeedsTask {
                journal: Vec::new(),
                need: TaskNeed::Any,
            }
        } else {
            let params = &request.params;
            let mut first = Some(params.given_arguments()?);
            let run = |cx| {
                let arguments = first.take().or_else(|| params.given_arguments().ok());
                self.run_tool(&tool, arguments.unwrap_or(Given::Parsed(Value::Null)), cx)
            };
            self.run_with_replay(request, client, name, run).await?
        };

        match state {
            CallState::Ended(Err(error)) if is_about_client(&error) => Err(error.into()),
            CallState::Ended(result) => Ok(self.call_result(request, result.into(), Some(spec))),
            CallState::InputRequired { response } => Ok(response),
            CallState::NeedsTask { journal, need } => {
                Box::pin(self.start_task(request, client, journal, need)).await
            }
            CallState::RunningAsTask { task_id } => {
                Box::pin(self.resume_waiting(request, client, &task_id)).await
            }
        }
    }
}
