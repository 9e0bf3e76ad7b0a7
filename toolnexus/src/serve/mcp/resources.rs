//! Prompts, resources, their completion, and the skills extension.

use serde_json::{Map, Value, json};

use super::call::Reached;
use super::request::required;
use super::{Client, Page, Request, Service};
use crate::support::jsonrpc::{INTERNAL_ERROR, INVALID_PARAMS, RpcError};
use crate::support::messages::quoted;
use crate::tool::binding::run_blocking;
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::resources::{List, Primitive};
use crate::toolkit::skills::Skill;

/// Fewer than in other lists, since each entry has a digest of every file.
const SKILLS_PAGE: usize = 100;
/// What the revisions before 2026-07-28 call a missing resource.
const LEGACY_NOT_FOUND: i64 = -32002;
const LEGACY_NEEDS_URL: i64 = -32042;

impl From<ToolError> for RpcError {
    /// A server's own error is passed on as it is.
    fn from(error: ToolError) -> Self {
        let own = || {
            Self::new(
                if error.kind() == ErrorKind::InvalidArguments {
                    INVALID_PARAMS
                } else {
                    INTERNAL_ERROR
                },
                error.message(),
            )
        };
        error
            .source()
            .and_then(|cause| cause.downcast_ref())
            .cloned()
            .unwrap_or_else(own)
    }
}

fn not_found(request: &Request, uri: &str) -> RpcError {
    let code = if request.modern || request.method != "resources/read" {
        INVALID_PARAMS
    } else {
        LEGACY_NOT_FOUND
    };
    RpcError::new(code, format!("there is no resource {}", quoted(uri)))
        .with_data(json!({ "uri": uri }))
}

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

    /// A result that a modern client is told not to keep, unless its server said otherwise.
    fn fresh(&self, request: &Request, mut result: Map<String, Value>) -> String {
        if request.modern {
            result.entry("ttlMs").or_insert(0.into());
            // Whatever a server allows, this one may have let in only some callers.
            result.insert("cacheScope".into(), "private".into());
        } else {
            result.retain(|member, _| !matches!(member.as_str(), "ttlMs" | "cacheScope"));
        }
        self.success_with_meta(request, result, |result| result)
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

    pub(super) async fn list_skills(&self, request: &Request) -> Result<String, RpcError> {
        let (catalog, limit) = (
            self.toolkit.catalog(),
            self.toolkit.settings().limits.skill_bytes,
        );
        let skills: Vec<_> = catalog.published_skills().collect();
        let (page, next) = request.page(
            &skills,
            self.profile
                .page_size
                .unwrap_or(SKILLS_PAGE)
                .min(SKILLS_PAGE),
        )?;
        let page: Vec<Skill> = page.iter().copied().cloned().collect();
        let entries = run_blocking(move || {
            Ok(page
                .iter()
                .map(|skill| skill.to_entry(limit))
                .collect::<Vec<_>>())
        })
        .await?;
        Ok(self.success(
            request,
            Page {
                member: "skills",
                entries: &entries,
                next,
                modern: request.modern,
            },
        ))
    }

    /// `skills/get` and `resources/directory/read`.
    pub(super) async fn browse_skill(&self, request: &Request) -> Result<String, RpcError> {
        let uri = required(request.params.uri.as_deref(), "uri")?;
        let (member, found) = match request.method.as_str() {
            "skills/get" => (
                "skill",
                self.in_skill(uri, |skill, path, limit| {
                    (path == "SKILL.md").then(|| skill.to_entry(limit))
                })
                .await?,
            ),
            _ => (
                "resources",
                self.in_skill(uri, |skill, path, _| skill.to_children(path))
                    .await?,
            ),
        };
        Ok(self.fresh(
            request,
            Map::from_iter([(member.into(), found.ok_or_else(|| not_found(request, uri))?)]),
        ))
    }

    /// What `read` finds at `uri`, if that is in one of the skills. It may use the disk.
    async fn in_skill(
        &self,
        uri: &str,
        read: fn(&Skill, &str, usize) -> Option<Value>,
    ) -> Result<Option<Value>, ToolError> {
        let Some((skill, path)) = self.toolkit.catalog().skill_at(uri) else {
            return Ok(None);
        };
        let limit = self.toolkit.settings().limits.skill_bytes;
        run_blocking(move || Ok(read(&skill, &path, limit))).await
    }
}
