//! The methods that get a prompt, read a resource, and complete their arguments.

use serde_json::{Map, Value, json};

use super::client::Client;
use super::errors::{error_for_revision, not_found};
use super::replay::CallState;
use super::request::{Request, required};
use super::service::Service;
use crate::support::jsonrpc::{INTERNAL_ERROR, RpcError};
use crate::support::messages::quoted;
use crate::toolkit::resources::{List, Primitive};
use crate::wire::mcp::fit;

impl Service {
    pub(super) async fn get_prompt(
        &self,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let name = required(request.params.name.as_deref(), "name")?;
        let prompt = self.toolkit.find_prompt(name, &client.caller)?;
        let arguments = prompt.typed(request.params.parse_arguments()?);
        self.respond_with_primitive(request, client, &prompt, name, arguments)
            .await
    }

    pub(super) async fn read_resource(
        &self,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let uri = required(request.params.uri.as_deref(), "uri")?;
        if let Some(contents) = self.toolkit.read_skill_file(uri, &client.caller).await? {
            let result = Map::from_iter([("contents".into(), json!([contents]))]);
            return Ok(self.uncached_success(request, result));
        }

        let (resource, arguments) = self
            .toolkit
            .find_resource(uri, &client.caller)
            .ok_or_else(|| not_found(request, uri))?;
        self.respond_with_primitive(request, client, &resource, uri, arguments)
            .await
    }

    /// Runs a prompt or a resource, and writes its response.
    async fn respond_with_primitive(
        &self,
        request: &Request,
        client: &Client,
        primitive: &Primitive,
        name: &str,
        arguments: Value,
    ) -> Result<String, RpcError> {
        let run = |cx| {
            self.toolkit
                .run_primitive(primitive, name, arguments.clone(), cx)
        };
        match self.run_with_replay(request, client, name, run).await? {
            CallState::Ended(Ok(output)) => {
                let mut result = primitive.result(name, &arguments, output);
                if primitive.list == List::Prompts {
                    fit::prompt_result(&mut result, request.revision);
                    Ok(self.success_with_meta(request, result, |result| result))
                } else {
                    fit::resource_result(&mut result, name);
                    Ok(self.uncached_success(request, result))
                }
            }
            CallState::Ended(Err(error)) => Err(error_for_revision(error, request)),
            CallState::InputRequired { response } => Ok(response),
            CallState::NeedsTask { .. } | CallState::RunningAsTask { .. } => Err(RpcError::new(
                INTERNAL_ERROR,
                "only a tool's call can become a task",
            )),
        }
    }

    /// Responds to `completion/complete`.
    pub(super) async fn complete(
        &self,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let catalog = self.toolkit.catalog();
        let params = &request.params;
        let (lists, key): (&[List], _) = match params.reference["name"].as_str() {
            Some(name) => (&[List::Prompts], name),
            None => {
                let uri = required(params.reference["uri"].as_str(), "ref")?;
                (&[List::Templates, List::Resources], uri)
            }
        };
        let found = lists
            .iter()
            .find_map(|list| catalog.primitives.get(*list, key));
        let Some(primitive) = found else {
            let message = format!("there is no prompt or template {}", quoted(key));
            return Err(RpcError::invalid_params(message));
        };

        let mut query = json!({ "ref": params.reference, "argument": params.argument });
        if params.context.is_object() {
            query["context"] = params.context.clone();
        }
        let result = primitive.complete(query, &client.caller).await?;
        let completion = fit::completion(&result["completion"]);
        Ok(self.success(request, json!({ "completion": completion })))
    }
}
