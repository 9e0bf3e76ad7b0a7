//! Routes a request to the code for its method.

use std::sync::Arc;

use super::client::Client;
use super::request::{Request, required};
use super::response::Page;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::support::messages::clip;
use crate::support::trace;
use crate::toolkit::resources::List;

const DEFAULT_PAGE_SIZE: usize = 1000;

/// The most characters of a method's name that go into a trace, since the client chooses the name.
const MAX_TRACED_METHOD_CHARS: usize = 64;

impl Service {
    /// Responds to any request but `initialize`, which the transport handles because it keeps the
    /// sessions.
    pub(super) async fn respond(
        self: &Arc<Self>,
        mut request: Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let parent = request.lineage(client);
        if request.method == "tools/call" {
            let params = &mut *request.params;
            if let Some(name) = &mut params.name {
                self.toolkit.unwrap_call(name, &mut params.arguments);
            }
            let calling = std::pin::pin!(self.call_tool(&request, client));
            return trace::serve("mcp", "tools/call", parent, calling).await;
        }

        // The box keeps the state of every other method out of the future of a tool call.
        let responding = Box::pin(self.respond_to_other(&request, client));
        let method = clip(&request.method, MAX_TRACED_METHOD_CHARS);
        trace::serve("mcp", &method, parent, responding).await
    }

    async fn respond_to_other(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let is_about_lists = ["tools/", "prompts/", "resources/", "completion/"]
            .iter()
            .any(|start| request.method.starts_with(start));
        if is_about_lists {
            self.toolkit.list_for(&client.caller).await;
        }

        for list in List::ALL {
            if list.method() == request.method {
                return self.list(request, list, list.result_member());
            }
        }

        // The second element says whether a method is for modern or legacy clients only.
        match (request.method.as_str(), request.is_modern) {
            ("prompts/get", _) => self.get_prompt(request, client).await,
            ("resources/read", _) => self.read_resource(request, client).await,
            ("completion/complete", _) => self.complete(request, client).await,
            ("skills/list", _) => self.list_skills(request).await,
            ("skills/get", _) => self.get_skill(request).await,
            ("resources/directory/read", _) => self.read_skill_directory(request).await,
            ("server/discover", true) => Ok(self.discover(request)),
            ("subscriptions/listen", true) => self.listen(request, client).await,
            ("tasks/get" | "tasks/update" | "tasks/cancel", true) => {
                self.manage_task(request, client).await
            }
            ("resources/subscribe" | "resources/unsubscribe", false) => {
                self.subscribe(request, client)?;
                Ok(self.empty_success(request))
            }
            ("logging/setLevel", false) => {
                let level = required(request.params.level, "level")?;
                if let Some(session) = &client.session {
                    *session.log_level.lock() = level;
                }
                Ok(self.empty_success(request))
            }
            ("ping", false) => Ok(self.empty_success(request)),
            (method, _) => Err(RpcError::method_not_found(method)),
        }
    }

    /// Responds with one page of tools, prompts, resources or templates, under the name `member`.
    fn list(
        &self,
        request: &Request,
        list: List,
        member: &'static str,
    ) -> Result<String, RpcError> {
        let catalog = self.toolkit.catalog();
        let page_size = self.profile.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        let (entries, next) = request.page(catalog.listing(list), page_size)?;
        let page = Page {
            member,
            entries,
            next,
            is_modern: request.is_modern,
        };
        Ok(self.success(request, page))
    }
}
