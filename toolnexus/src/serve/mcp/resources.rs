//! Prompts, resources, their completion, and the skills extension.

use serde_json::{Map, Value, json};

use super::client::Client;
use super::errors::{LEGACY_NOT_FOUND, not_found};
use super::replay::Reached;
use super::request::{Request, required};
use super::service::Service;
use crate::support::jsonrpc::{INTERNAL_ERROR, INVALID_PARAMS, RpcError};
use crate::support::messages::quoted;
use crate::tool::ToolError;
use crate::toolkit::resources::{List, Primitive};

const LEGACY_NEEDS_URL: i64 = -32042;

impl Service {
    pub(super) async fn get_prompt(
        &self,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let name = required(request.params.name.as_deref(), "name")?;
        let prompt = self.toolkit.find_prompt(name, &client.caller)?;
        self.give(
            request,
            client,
            &prompt,
            name,
            prompt.typed(request.params.arguments.clone()),
        )
        .await
    }

    pub(super) async fn read_resource(
        &self,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let uri = required(request.params.uri.as_deref(), "uri")?;
        if let Some(contents) = self.toolkit.read_skill_file(uri, &client.caller).await? {
            return Ok(self.fresh(
                request,
                Map::from_iter([("contents".into(), json!([contents]))]),
            ));
        }
        let (resource, arguments) = self
            .toolkit
            .find_resource(uri, &client.caller)
            .ok_or_else(|| not_found(request, uri))?;
        self.give(request, client, &resource, uri, arguments).await
    }

    async fn give(
        &self,
        request: &Request,
        client: &Client,
        primitive: &Primitive,
        name: &str,
        arguments: Value,
    ) -> Result<String, RpcError> {
        // An older server's own error may have a code that the modern revision has retired.
        let current = |error: ToolError| match RpcError::from(error) {
            error if request.modern && error.code == LEGACY_NOT_FOUND => RpcError {
                code: INVALID_PARAMS,
                ..error
            },
            error if request.modern && error.code == LEGACY_NEEDS_URL => RpcError {
                code: INTERNAL_ERROR,
                ..error
            },
            error => error,
        };
        match self
            .converse(request, client, name, |cx| {
                self.toolkit
                    .run_primitive(primitive, name, arguments.clone(), cx)
            })
            .await?
        {
            Reached::End(Err(error)) => Err(current(error)),
            Reached::End(Ok(output)) if primitive.list == List::Prompts => Ok(
                self.success_with_meta(request, primitive.result(name, output), |result| result)
            ),
            Reached::End(Ok(output)) => Ok(self.fresh(request, primitive.result(name, output))),
            Reached::Questions(response) => Ok(response),
            Reached::Task { .. } | Reached::WaitsFor(_) => Err(RpcError::new(
                INTERNAL_ERROR,
                "only a tool's call can become a task",
            )),
        }
    }

    pub(super) async fn complete(&self, request: &Request) -> Result<String, RpcError> {
        let (catalog, params) = (self.toolkit.catalog(), &request.params);
        let (lists, key) = match params.reference["name"].as_str() {
            Some(name) => (&[List::Prompts][..], name),
            None => (
                &[List::Templates, List::Resources][..],
                required(params.reference["uri"].as_str(), "ref")?,
            ),
        };
        let primitive = lists
            .iter()
            .find_map(|list| catalog.primitives.get(*list, key));
        let primitive = primitive.ok_or_else(|| {
            RpcError::invalid_params(format!("there is no prompt or template {}", quoted(key)))
        })?;
        let mut asked = json!({ "ref": params.reference, "argument": params.argument });
        if params.context.is_object() {
            asked["context"] = params.context.clone();
        }
        Ok(self.success(
            request,
            json!({ "completion": primitive.complete(asked).await?["completion"] }),
        ))
    }
}
