//! Starts a request on a connection.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use reqwest::header::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::connection::{Connection, Wire};
use super::exchange::{Exchange, Step};
use super::fault::Fault;
use crate::support::jsonrpc;
use crate::support::trace::Parent;
use crate::tool::{Capabilities, LogLevel};
use crate::wire::mcp::{MODERN, headers};

/// What a request says of its caller. An older server is sent only the forwarded headers.
#[derive(Clone, Default)]
pub(super) struct Extras {
    pub(super) capabilities: Capabilities,
    pub(super) log_level: Option<LogLevel>,
    pub(super) mirrored: HeaderMap,
    pub(super) forwarded: HeaderMap,
}

#[derive(Serialize)]
pub(super) struct ClientInfo {
    name: &'static str,
    version: &'static str,
}

pub(super) const CLIENT_INFO: ClientInfo = ClientInfo {
    name: "toolnexus",
    version: env!("CARGO_PKG_VERSION"),
};

#[derive(Serialize)]
struct Stamped<'a> {
    #[serde(flatten)]
    params: &'a Value,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta>,
}

#[derive(Serialize)]
struct Meta {
    #[serde(rename = "progressToken", skip_serializing_if = "Option::is_none")]
    progress_token: Option<u64>,
    #[serde(flatten)]
    parent: Option<Arc<Parent>>,
    #[serde(flatten)]
    caller: Option<Modern>,
}

/// What each request says of itself, where there is no handshake.
#[derive(Serialize)]
struct Modern {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: &'static str,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    client: ClientInfo,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    capabilities: Capabilities,
    #[serde(
        rename = "io.modelcontextprotocol/logLevel",
        skip_serializing_if = "Option::is_none"
    )]
    log_level: Option<LogLevel>,
}

impl Connection {
    pub(super) async fn start(
        self: &Arc<Self>,
        method: &str,
        params: &Value,
        extras: Extras,
    ) -> Result<Exchange, Fault> {
        let (id, mut sent) = (
            self.next_id.fetch_add(1, Ordering::Relaxed),
            extras.forwarded,
        );
        let is_call = matches!(
            method,
            "tools/call" | "prompts/get" | "resources/read" | "tasks/result"
        );
        let is_modern = self.is_modern() || method == "server/discover";
        let caller = is_modern.then_some(Modern {
            version: MODERN,
            client: CLIENT_INFO,
            log_level: extras.log_level,
            capabilities: Capabilities {
                tasks: extras.capabilities.tasks || method.starts_with("tasks/"),
                ..extras.capabilities
            },
        });
        let meta = (is_call || is_modern).then(|| Meta {
            progress_token: is_call.then_some(id),
            parent: crate::support::trace::current().filter(|_| is_call),
            caller,
        });
        let message = jsonrpc::request(&id.into(), method, &Stamped { params, meta });
        if is_modern && !matches!(self.wire, Wire::Pipe(_)) {
            sent.reserve(8);
            sent.extend(extras.mirrored);
            sent.insert(headers::VERSION, HeaderValue::from_static(MODERN));
            sent.insert(headers::METHOD, headers::encode(method));
            sent.extend(
                headers::named_by(method)
                    .and_then(|member| params[member].as_str())
                    .map(|name| (headers::NAME, headers::encode(name))),
            );
        }
        let task = params["taskId"]
            .as_str()
            .filter(|_| is_call)
            .map(Into::into);
        let mut exchange = Exchange::expect(self.clone(), id, is_call, task)?;
        exchange.is_cancellable = is_call || method == "subscriptions/listen";
        exchange.read(self.send(message, sent).await?);
        Ok(exchange)
    }

    /// A request of which only the result matters.
    pub(super) async fn request<T: DeserializeOwned>(
        self: &Arc<Self>,
        method: &str,
        params: Value,
    ) -> Result<T, Fault> {
        // Whoever follows a task passes its questions on, whatever their kind.
        let capabilities = if method.starts_with("tasks/") {
            Capabilities::RELAY
        } else {
            Capabilities::default()
        };
        let mut exchange = self
            .start(
                method,
                &params,
                Extras {
                    capabilities,
                    ..Extras::default()
                },
            )
            .await?;
        loop {
            if let Step::Done(result) = exchange.next().await? {
                let invalid =
                    |cause| Fault::Invalid(format!("its reply to `{method}` is invalid: {cause}"));
                return crate::support::json::from_json(result.as_bytes()).map_err(invalid);
            }
        }
    }
}
