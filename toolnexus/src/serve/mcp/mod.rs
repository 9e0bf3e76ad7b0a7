//! Serves a toolkit over MCP, in every revision. The transports are `http`, `sse` and `stdio`.

mod batch;
mod call;
mod duplex;
pub(crate) mod http;
mod notifications;
mod profile;
mod request;
mod resources;
mod seal;
mod session;
pub(crate) mod sse;
pub(crate) mod stdio;
mod tasks;
mod waiting;

use std::sync::Arc;

use axum::http::HeaderMap;
pub use profile::{CallEvent, McpProfile};
use request::Request;
use serde::Serialize;
use serde::ser::SerializeMap as _;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use session::Session;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::serve::admission::Admission;
use crate::support::jsonrpc::{self, RpcError};
use crate::support::messages::clip;
use crate::support::trace::{self, Lineage};
use crate::tasks::runtime::Runtime;
use crate::tool::TASKS_EXTENSION;
use crate::toolkit::Toolkit;
use crate::toolkit::resources::List;
use crate::wire::mcp::{
    LATEST_LEGACY, MISSING_CAPABILITY, MODERN, REVISIONS, SERVER_INFO, known_revision,
};

#[derive(Clone)]
pub(crate) struct Service {
    toolkit: Toolkit,
    profile: McpProfile,
    runtime: Arc<Runtime>,
    info: Value,
    /// The `_meta` of a modern result.
    meta: Box<RawValue>,
    admission: Arc<Admission>,
    /// Ends the streams that would otherwise stay open for ever.
    stopping: CancellationToken,
}

/// The client behind one request.
#[derive(Clone, Default)]
struct Client {
    caller: Caller,
    session: Option<Arc<Session>>,
    /// Takes messages that go to the client before the response does.
    outbox: Option<mpsc::Sender<String>>,
    cancellation: CancellationToken,
    headers: Option<Arc<HeaderMap>>,
    /// As its HTTP request states it.
    lineage: Lineage,
}

/// A result with the members that the modern revision adds to it.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Stamped<'a, T> {
    #[serde(flatten)]
    result: T,
    result_type: &'static str,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<&'a RawValue>,
}

/// One page of a list, under the name `member`.
struct Page<'a, T> {
    member: &'static str,
    entries: &'a [T],
    next: Option<usize>,
    modern: bool,
}

impl<T: Serialize> Serialize for Page<'_, T> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut page = serializer.serialize_map(None)?;
        page.serialize_entry(self.member, self.entries)?;
        if let Some(next) = self.next {
            page.serialize_entry("nextCursor", &next.to_string())?;
        }
        if self.modern {
            // Entries come and go at run time, so no client may keep a list.
            page.serialize_entry("ttlMs", &0)?;
            page.serialize_entry("cacheScope", "private")?;
        }
        page.end()
    }
}

impl Service {
    pub(crate) fn new(
        toolkit: &Toolkit,
        profile: McpProfile,
        runtime: Arc<Runtime>,
        admission: Arc<Admission>,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        let info = json!({ "name": profile.name, "version": profile.version });
        Arc::new(Self {
            toolkit: profile.search.iter().fold(
                toolkit.filtered(profile.tools.clone()),
                |toolkit, search| toolkit.searchable(search),
            ),
            meta: serde_json::value::to_raw_value(&json!({ SERVER_INFO: info }))
                .expect("JSON values serialise"),
            admission,
            info,
            profile,
            runtime,
            stopping,
        })
    }

    /// The server as one caller sees it.
    fn for_caller(self: &Arc<Self>, caller: &Caller) -> Arc<Self> {
        match self.admission.access.0.is_empty() {
            true => self.clone(),
            false => Arc::new(Self {
                toolkit: self.admission.access.view(&self.toolkit, caller),
                ..Self::clone(self)
            }),
        }
    }

    /// A client over HTTP. Its headers are slices of the connection's buffer, which cannot be used
    /// again while they live, so they are kept only if some server is sent them.
    fn client(&self, caller: Caller, session: Option<Arc<Session>>, headers: HeaderMap) -> Client {
        let (lineage, is_needed) = (
            Lineage::in_headers(&headers),
            self.toolkit
                .forwards_headers()
                .load(std::sync::atomic::Ordering::Relaxed),
        );
        Client {
            caller,
            session,
            lineage,
            headers: is_needed.then(|| headers.into()),
            ..Client::default()
        }
    }

    /// The response to any request but `initialize`, which the transport answers with a session.
    async fn respond(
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

    fn success(&self, request: &Request, result: impl Serialize) -> String {
        match request.modern {
            true => jsonrpc::success(
                &request.id,
                &Stamped {
                    result,
                    result_type: "complete",
                    meta: Some(&self.meta),
                },
            ),
            false => jsonrpc::success(&request.id, &result),
        }
    }

    /// The same for a result that may have a `_meta` of its own, among `members`.
    fn success_with_meta<T: Serialize>(
        &self,
        request: &Request,
        mut result: T,
        members: fn(&mut T) -> &mut serde_json::Map<String, Value>,
    ) -> String {
        match members(&mut result).get_mut("_meta") {
            Some(Value::Object(meta)) if request.modern => {
                meta.insert(SERVER_INFO.into(), self.info.clone());
                jsonrpc::success(
                    &request.id,
                    &Stamped {
                        result,
                        result_type: "complete",
                        meta: None,
                    },
                )
            }
            _ => self.success(request, result),
        }
    }

    fn initialize(&self, request: &Request, caller: Caller) -> (Arc<Session>, String) {
        let asked = request
            .params
            .protocol_version
            .as_deref()
            .and_then(known_revision);
        let revision = asked
            .filter(|revision| *revision != MODERN)
            .unwrap_or(LATEST_LEGACY);
        let result = self.described(
            json!({ "protocolVersion": revision, "serverInfo": self.info }),
            false,
        );
        (
            Session::new(caller, request.params.capabilities),
            jsonrpc::success(&request.id, &result),
        )
    }

    /// Adds what both `initialize` and `server/discover` say of the server.
    ///
    /// It claims every capability, since a server that joins later may bring the first resource or
    /// prompt.
    fn described(&self, mut result: Value, modern: bool) -> Value {
        let changing = json!({ "listChanged": true });
        result["capabilities"] = json!({
            "tools": changing,
            "prompts": changing,
            "resources": { "listChanged": true, "subscribe": true },
            "completions": {},
            "logging": {},
            "extensions": { "io.modelcontextprotocol/skills": { "directoryRead": true } },
        });
        if modern {
            result["capabilities"]["extensions"][TASKS_EXTENSION] = json!({});
        }
        let catalog = self.toolkit.catalog();
        let parts = [
            self.profile.instructions.as_str(),
            catalog.skills_prompt(),
            catalog.instructions(),
        ];
        let parts: Vec<_> = parts
            .into_iter()
            .map(str::trim)
            .filter(|part| !part.is_empty())
            .collect();
        if !parts.is_empty() {
            result["instructions"] = parts.join("\n\n").into();
        }
        result
    }
}

fn missing_capability(required: Value) -> RpcError {
    let error = RpcError::new(
        MISSING_CAPABILITY,
        format!("this needs a client with the capabilities {required}"),
    );
    error.with_data(json!({ "requiredCapabilities": required }))
}
