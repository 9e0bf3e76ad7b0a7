//! Takes a request to the code for its method.

use std::sync::Arc;

use serde_json::json;

use super::client::Client;
use super::request::{self, Request};
use super::response::Page;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::clip;
use crate::support::trace;
use crate::toolkit::resources::List;
use crate::wire::mcp::REVISIONS;

impl Service {
    /// The response to any request but `initialize`, which the transport answers with a session.
    pub(super) async fn respond(
        self: &Arc<Self>,
        mut request: Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let parent = request.lineage(client);
        match request.method.as_str() {
            "tools/call" => {
                let request::Params {
                    name, arguments, ..
                } = &mut *request.params;
                name.iter_mut()
                    .for_each(|name| self.toolkit.unwrap_call(name, arguments));
                let calling = std::pin::pin!(self.call_tool(&request, client));
                trace::serve("mcp", "tools/call", parent, calling).await
            }
            // Boxed, so that a call does not carry the state of every other method.
            method => {
                trace::serve(
                    "mcp",
                    &clip(method, 64),
                    parent,
                    Box::pin(self.respond_to_other(&request, client)),
                )
                .await
            }
        }
    }

    async fn respond_to_other(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        if let Some(list) = List::ALL
            .into_iter()
            .find(|list| list.wire().0 == request.method)
        {
            let catalog = self.toolkit.catalog();
            let (entries, next) = request.page(
                catalog.listing(list),
                self.profile.page_size.unwrap_or(1000),
            )?;
            return Ok(self.success(
                request,
                Page {
                    member: list.wire().1,
                    entries,
                    next,
                    modern: request.modern,
                },
            ));
        }
        let empty = |()| self.success(request, json!({}));
        match (request.method.as_str(), request.modern) {
            ("prompts/get", _) => self.get_prompt(request, client).await,
            ("resources/read", _) => self.read_resource(request, client).await,
            ("completion/complete", _) => self.complete(request).await,
            ("skills/list", _) => self.list_skills(request).await,
            ("skills/get" | "resources/directory/read", _) => self.browse_skill(request).await,
            ("server/discover", true) => {
                let discovery =
                    json!({ "supportedVersions": REVISIONS, "ttlMs": 0, "cacheScope": "private" });
                Ok(self.success(request, self.described(discovery, true)))
            }
            ("subscriptions/listen", true) => self.listen(request, client).await,
            ("tasks/get" | "tasks/update" | "tasks/cancel", true) => {
                self.manage_task(request, client).await
            }
            ("resources/subscribe" | "resources/unsubscribe", false) => {
                self.subscribe(request, client).map(empty)
            }
            ("logging/setLevel", false) => {
                let level = request::required(request.params.level, "level")?;
                client
                    .session
                    .iter()
                    .for_each(|session| *session.log_level.lock() = level);
                Ok(empty(()))
            }
            ("ping", false) => Ok(empty(())),
            (method, _) => Err(RpcError::method_not_found(method)),
        }
    }
}
