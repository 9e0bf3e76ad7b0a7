//! The methods that get a prompt, read a resource, and complete their arguments.

use serde_json::{Map, Value, json};

use super::client::Client;
use super::errors::{LEGACY_NOT_FOUND, not_found};
use super::replay::CallState;
use super::request::{Request, required};
use super::service::Service;
use crate::support::jsonrpc::{INTERNAL_ERROR, INVALID_PARAMS, RpcError};
use crate::support::messages::quoted;
use crate::tool::ToolError;
use crate::toolkit::resources::{List, Primitive};

/// The code by which a legacy server says that the user must visit a URL first.
const LEGACY_NEEDS_URL: i64 = -32042;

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
                let result = primitive.result(name, output);
                if primitive.list == List::Prompts {
                    Ok(self.success_with_meta(request, result, |result| result))
                } else {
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
        Ok(self.success(request, json!({ "completion": result["completion"] })))
    }
}

/// Converts an error for the client. An error from a legacy upstream server may have a code that
/// the modern revision has retired, which a modern client must not get.
fn error_for_revision(error: ToolError, request: &Request) -> RpcError {
    let mut error = RpcError::from(error);
    if request.is_modern {
        error.code = match error.code {
            LEGACY_NOT_FOUND => INVALID_PARAMS,
            LEGACY_NEEDS_URL => INTERNAL_ERROR,
            code => code,
        };
    }
    error
}
