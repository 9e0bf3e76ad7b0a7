//! Routes a request to the code for its method.

use std::sync::Arc;

use serde_json::value::to_raw_value;

use super::client::Client;
use super::listing::ListFormat;
use super::request::{Params, Request, required};
use super::response::Page;
use super::service::Service;
use crate::support::jsonrpc::RpcError;
use crate::support::memory;
use crate::support::messages::{clip, quoted};
use crate::support::trace;
use crate::tasks::runtime::Refusal;
use crate::tool::{ErrorKind, ToolError};
use crate::toolkit::Wanted;
use crate::toolkit::resources::List;

const DEFAULT_PAGE_SIZE: usize = 1000;
const CUT_OFF: &str = "the server stopped before the call was done, so its outcome is unknown";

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
        let is_call = request.method == "tools/call";
        if is_call {
            if let Some(name) = &request.params.name
                && self.toolkit.may_be_a_bare_name(name)
            {
                Box::pin(self.toolkit.list_own(&client.caller)).await;
            }
            self.resolve_name(&mut request.params)?;
        }
        if let Some(session) = client.session.as_ref().filter(|_| !request.is_modern) {
            request.revision = session.revision;
        }

        let response = tokio::select! {
            biased;
            response = self.dispatch(&request, client) => response?,
            () = self.cut_off.cancelled() => {
                if !is_call {
                    return Err(Refusal::Unavailable("the server is stopping; try again").into());
                }
                return Ok(self.call_error(&request, ErrorKind::Unavailable, CUT_OFF.into()));
            }
        };

        // The response is held until the client has read it, which may be slow.
        match memory::hold_response(response.len()) {
            Ok(()) => Ok(response),
            // The status 429 would invite the client to make the call again.
            Err(refusal) if is_call => {
                let message = format!("the call has run, but its result is lost: {refusal}");
                Ok(self.call_error(&request, ErrorKind::Failed, message))
            }
            Err(refusal) => Err(Refusal::Busy(refusal.message).into()),
        }
    }

    fn call_error(&self, request: &Request, kind: ErrorKind, message: String) -> String {
        self.call_result(request, Err(ToolError::of(kind, message)).into(), None)
    }

    /// Rewrites a call that stands for another, so that every later step sees the real tool.
    fn resolve_name(&self, params: &mut Params) -> Result<(), RpcError> {
        let catalog = self.toolkit.catalog();
        if let Some(name) = &mut params.name
            && let Some(served) = catalog
                .resolve_bare_name(name)
                .map_err(RpcError::invalid_params)?
        {
            served.clone_into(name);
            return Ok(());
        }
        if self.toolkit.has_search() {
            self.unwrap_search_call(params)?;
        }
        Ok(())
    }

    /// Rewrites a call of tool search's `call_tool` into the call that it stands for.
    fn unwrap_search_call(&self, params: &mut Params) -> Result<(), RpcError> {
        let mut arguments = params.parse_arguments()?;
        if let Some(name) = &mut params.name {
            let written = name.clone();
            self.toolkit.unwrap_call(name, &mut arguments);
            // It is a model that calls `call_tool`.
            let tool = self.toolkit.get(name).filter(|_| *name != written);
            if tool.is_some_and(|tool| !tool.spec().is_for_models()) {
                let message = format!("unknown tool {}", quoted(name));
                return Err(RpcError::invalid_params(message));
            }
            params.arguments = to_raw_value(&arguments).ok();
        }
        Ok(())
    }

    async fn dispatch(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        let parent = request.lineage(client);
        if request.method == "tools/call" {
            let calling = std::pin::pin!(self.call_tool(request, client));
            return trace::serve("mcp", "tools/call", parent, calling).await;
        }

        // The box keeps the state of every other method out of the future of a tool call.
        let responding = Box::pin(self.respond_to_other(request, client));
        let method = clip(&request.method, MAX_TRACED_METHOD_CHARS);
        trace::serve("mcp", &method, parent, responding).await
    }

    async fn respond_to_other(
        self: &Arc<Self>,
        request: &Request,
        client: &Client,
    ) -> Result<String, RpcError> {
        self.bring_lists_up_to_date(request, client).await;
        for list in List::ALL {
            if list.method() == request.method {
                return self.list(request, client, list);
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
            ("tasks/get" | "tasks/result" | "tasks/cancel", false)
                if request.revision.has_legacy_tasks() =>
            {
                self.manage_legacy_task(request, client).await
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

    /// Waits for the lists that a request depends on. One about something that is known already
    /// does not wait for lists that have only expired.
    async fn bring_lists_up_to_date(&self, request: &Request, client: &Client) {
        let starts = ["tools/", "prompts/", "resources/", "completion/"];
        if !starts.iter().any(|start| request.method.starts_with(start)) {
            return;
        }
        let params = &request.params;
        let wanted = params.uri.as_deref().map(Wanted::Resource);
        let wanted = wanted.or(params.name.as_deref().map(Wanted::Prompt));
        if wanted.is_some_and(|wanted| self.toolkit.catalog().has(wanted, &client.caller)) {
            self.toolkit.list_own(&client.caller).await;
        } else {
            self.toolkit.list_for(&client.caller).await;
        }
    }

    /// Responds with one page of tools, prompts, resources or templates.
    fn list(&self, request: &Request, client: &Client, list: List) -> Result<String, RpcError> {
        let format = ListFormat {
            revision: request.revision,
            shows_apps: request.capabilities(client).apps,
        };
        let all = format.entries(&self.toolkit.catalog(), list);
        let page_size = self.profile.page_size.unwrap_or(DEFAULT_PAGE_SIZE);
        let (entries, next) = request.page(&all, page_size)?;
        let page = Page {
            member: list.result_member(),
            entries,
            next,
            is_modern: request.is_modern,
        };
        Ok(self.success(request, page))
    }
}
