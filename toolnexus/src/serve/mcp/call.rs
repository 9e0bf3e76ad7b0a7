//! Runs a tool, a prompt or a resource for a client, with its progress, its log and its questions.

use std::sync::Arc;

use super::client::Client;
use super::replay::Reached;
use super::request::{Request, required};
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::tool::journal::TaskNeed;

impl Service {
    pub(super) async fn call_tool(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let name = required(request.params.name.as_deref(), "name")?;
        let tool = self
            .toolkit
            .find_for(name, &client.caller)
            .map_err(|error| RpcError::invalid_params(error.message()))?;
        let follows_tasks = request.capabilities(client).tasks;
        let is_task = tool.spec().is_durable() || tool.spec().is_long_running() && follows_tasks;
        let reached = if is_task && request.params.request_state.is_none() {
            Reached::Task {
                begun: Vec::new(),
                need: TaskNeed::Any,
            }
        } else {
            self.converse(request, client, name, |cx| {
                self.run_tool(&*tool, request.params.arguments.clone(), cx)
            })
            .await?
        };
        match reached {
            Reached::End(result) => Ok(self.call_result(request, result.into())),
            Reached::Questions(response) => Ok(response),
            Reached::Task { begun, need } => {
                Box::pin(self.start_task(request, client, begun, need)).await
            }
            Reached::WaitsFor(id) => Box::pin(self.resume_waiting(request, client, &id)).await,
        }
    }
}
