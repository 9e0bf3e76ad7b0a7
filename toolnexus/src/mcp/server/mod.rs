//! Serves a toolkit over MCP, in every revision. The transports are `http` and `stdio`.

mod call;
pub(crate) mod http;
mod profile;
mod request;
mod seal;
mod session;
pub(crate) mod stdio;

use std::sync::Arc;

use futures_util::FutureExt as _;
pub use profile::{CallEvent, McpProfile};
use request::Request;
use seal::Seal;
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use session::Session;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::wire::{self, LATEST_LEGACY, MODERN, REVISIONS, SERVER_INFO, SUBSCRIPTION_ID};
use crate::auth::Caller;
use crate::jsonrpc::{self, RpcError};
use crate::toolkit::Toolkit;

pub(crate) struct Service {
    toolkit: Toolkit,
    profile: McpProfile,
    info: Value,
    /// The `_meta` of a modern result.
    meta: Box<RawValue>,
    seal: Seal,
    /// Ends the streams that would otherwise stay open for ever.
    stopping: CancellationToken,
}

/// The client behind one request.
struct Client {
    caller: Caller,
    session: Option<Arc<Session>>,
    /// Takes messages that go to the client before the response does.
    outbox: Option<mpsc::Sender<String>>,
    cancellation: CancellationToken,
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

impl Service {
    pub(crate) fn new(toolkit: &Toolkit, profile: McpProfile, stopping: CancellationToken) -> Arc<Self> {
        let info = json!({
            "name": profile.name.as_deref().unwrap_or("toolnexus"),
            "version": profile.version.as_deref().unwrap_or(env!("CARGO_PKG_VERSION")),
        });
        Arc::new(Self {
            toolkit: toolkit.filtered(profile.tools.clone()),
            meta: serde_json::value::to_raw_value(&json!({ SERVER_INFO: info })).expect("JSON values serialise"),
            seal: Seal::new(&toolkit.settings().limits),
            info,
            profile,
            stopping,
        })
    }

    /// The response to any request but `initialize`, which the transport answers with a session.
    async fn respond(&self, request: Request, client: &Client) -> Result<String, RpcError> {
        match (request.method.as_str(), request.modern) {
            ("tools/call", _) => self.call(request, client).await,
            ("tools/list", _) => self.list(&request),
            ("server/discover", true) => {
                let discovery = json!({ "supportedVersions": REVISIONS, "ttlMs": 0, "cacheScope": "private" });
                Ok(self.success(&request, self.described(discovery)))
            }
            ("subscriptions/listen", true) => Ok(self.listen(&request, client).await),
            ("ping", false) => Ok(self.success(&request, json!({}))),
            (method, _) => Err(RpcError::method_not_found(method)),
        }
    }

    fn success(&self, request: &Request, result: impl Serialize) -> String {
        match request.modern {
            true => jsonrpc::success(&request.id, &Stamped { result, result_type: "complete", meta: Some(&self.meta) }),
            false => jsonrpc::success(&request.id, &result),
        }
    }

    fn initialize(&self, request: &Request, caller: Caller) -> (Arc<Session>, String) {
        let asked = request.params.protocol_version.as_deref().and_then(wire::known_revision);
        let revision = asked.filter(|revision| *revision != MODERN).unwrap_or(LATEST_LEGACY);
        let result = self.described(json!({ "protocolVersion": revision, "serverInfo": self.info }));
        (Session::new(caller, request.params.capabilities), jsonrpc::success(&request.id, &result))
    }

    /// Adds what both `initialize` and `server/discover` say of the server.
    fn described(&self, mut result: Value) -> Value {
        result["capabilities"] = json!({ "tools": { "listChanged": true } });
        let catalog = self.toolkit.catalog();
        let parts = [self.profile.instructions.as_str(), catalog.skills_prompt(), catalog.instructions()];
        let parts: Vec<_> = parts.into_iter().map(str::trim).filter(|part| !part.is_empty()).collect();
        if !parts.is_empty() {
            result["instructions"] = parts.join("\n\n").into();
        }
        result
    }

    fn list(&self, request: &Request) -> Result<String, RpcError> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Listing<'a> {
            tools: &'a RawValue,
            #[serde(skip_serializing_if = "Option::is_none")]
            ttl_ms: Option<u64>,
            #[serde(skip_serializing_if = "Option::is_none")]
            cache_scope: Option<&'a str>,
        }
        if request.params.cursor.as_ref().is_some_and(|cursor| !cursor.is_empty()) {
            return Err(RpcError::invalid_params("unknown `cursor`: the list has a single page"));
        }
        // Tools come and go at run time, so no client may keep the list.
        let (ttl_ms, cache_scope) = request.modern.then_some((0, "private")).unzip();
        Ok(self.success(request, Listing { tools: self.toolkit.catalog().definitions(), ttl_ms, cache_scope }))
    }

    async fn listen(&self, request: &Request, client: &Client) -> String {
        let meta = json!({ SUBSCRIPTION_ID: request.id });
        let wanted = request.params.notifications["toolsListChanged"] == true;
        let granted = if wanted { json!({ "toolsListChanged": true }) } else { json!({}) };
        let announcing =
            client.outbox.as_ref().map(|outbox| (outbox, self.announce_changes(outbox, json!({ "_meta": meta }))));
        if let Some((outbox, announcing)) = announcing {
            let params = json!({ "_meta": meta, "notifications": granted });
            let _ = outbox.send(jsonrpc::notification("notifications/subscriptions/acknowledged", &params)).await;
            if wanted { announcing.await } else { self.stopping.cancelled().await }
        }
        jsonrpc::success(&request.id, &json!({ "resultType": "complete", "_meta": meta }))
    }

    /// Tells a client of each real change to the list from now on, until it leaves or the server stops.
    fn announce_changes(&self, outbox: &mpsc::Sender<String>, params: Value) -> impl Future<Output = ()> + use<> {
        let (toolkit, outbox, stopping) = (self.toolkit.clone(), outbox.clone(), self.stopping.clone());
        let mut changes = toolkit.changes();
        let mut known = toolkit.catalog();
        let announce = async move {
            while changes.changed().await.is_ok() {
                let before = std::mem::replace(&mut known, toolkit.catalog());
                if before.definitions().get() != known.definitions().get()
                    && outbox.send(jsonrpc::notification("notifications/tools/list_changed", &params)).await.is_err()
                {
                    break;
                }
            }
        };
        stopping.run_until_cancelled_owned(announce).map(drop)
    }
}
