//! Builds a request, with its `_meta` and its HTTP headers, and sends it on a connection.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use reqwest::header::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::connection::{Channel, Connection};
use super::exchange::{Exchange, Step};
use super::fault::Fault;
use super::router::Purpose;
use crate::support::json::from_json;
use crate::support::jsonrpc;
use crate::support::memory;
use crate::support::trace::{self, Parent};
use crate::tool::{Capabilities, LogLevel};
use crate::wire::mcp::{Revision, headers};

/// Room for the headers that a modern request adds, so that the map grows only once.
const EXPECTED_HEADERS: usize = 8;

/// What a request tells the server about our caller. A legacy server is sent only `meta` and the
/// forwarded headers.
#[derive(Clone, Default)]
pub(super) struct RequestOptions<'a> {
    /// The member `arguments`, if the parameters leave it out.
    pub(super) raw_arguments: Option<&'a RawValue>,
    pub(super) capabilities: Capabilities,
    pub(super) log_level: Option<LogLevel>,
    /// The members of our caller's `_meta` that are passed on.
    pub(super) meta: Option<Arc<Map<String, Value>>>,
    /// The arguments that the tool's schema marks with `x-mcp-header`, as headers.
    pub(super) mirrored_headers: HeaderMap,
    /// The headers of our caller's own HTTP request that are passed on.
    pub(super) forwarded_headers: HeaderMap,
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
struct ParamsWithMeta<'a> {
    #[serde(flatten)]
    params: &'a Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    arguments: Option<&'a RawValue>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<Meta>,
}

#[derive(Serialize)]
struct Meta {
    #[serde(rename = "progressToken", skip_serializing_if = "Option::is_none")]
    progress_token: Option<u64>,
    #[serde(flatten)]
    trace_parent: Option<Arc<Parent>>,
    #[serde(flatten)]
    modern: Option<ModernMeta>,
    #[serde(flatten)]
    passed_on: Option<Arc<Map<String, Value>>>,
}

/// What every modern request says about the client, since that revision has no handshake.
#[derive(Serialize)]
struct ModernMeta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Revision,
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

impl ModernMeta {
    fn new(method: &str, options: &RequestOptions<'_>, declares_apps: bool) -> Self {
        Self {
            version: Revision::MODERN,
            client: CLIENT_INFO,
            log_level: options.log_level,
            capabilities: Capabilities {
                tasks: options.capabilities.tasks || method.starts_with("tasks/"),
                apps: declares_apps,
                ..options.capabilities
            },
        }
    }
}

impl Connection {
    /// Sends a request, and returns the exchange on which its signals and its result arrive.
    pub(super) async fn start(
        self: &Arc<Self>,
        method: &str,
        params: &Value,
        options: RequestOptions<'_>,
    ) -> Result<Exchange, Fault> {
        let id = self.next_id.fetch_add(1, Ordering::Relaxed);
        let purpose = match method {
            "tools/call" | "prompts/get" | "resources/read" | "tasks/result" => Purpose::Call,
            "subscriptions/listen" => Purpose::Listen,
            _ => Purpose::Other,
        };
        let is_call = purpose == Purpose::Call;
        let is_modern = self.is_modern() || method == "server/discover";

        let meta = (is_call || is_modern).then(|| Meta {
            progress_token: is_call.then_some(id),
            trace_parent: trace::current().filter(|_| is_call),
            modern: is_modern.then(|| ModernMeta::new(method, &options, self.declares_apps)),
            passed_on: options.meta.clone(),
        });
        let all_params = ParamsWithMeta {
            params,
            arguments: options.raw_arguments,
            meta,
        };
        let message = jsonrpc::request(&id.into(), method, &all_params);

        let mut http_headers = options.forwarded_headers;
        if is_modern && !matches!(self.channel, Channel::Stdio(_)) {
            http_headers.reserve(EXPECTED_HEADERS);
            http_headers.extend(options.mirrored_headers);
            add_modern_headers(&mut http_headers, method, params);
        }

        let task_id = params["taskId"].as_str().filter(|_| is_call);
        let mut exchange = Exchange::register(self.clone(), id, purpose, task_id.map(Into::into))?;
        // A task outlives a request for its result that cannot be sent.
        exchange.is_cancellable = purpose != Purpose::Other && task_id.is_none();
        exchange.http_response = self.send(message, http_headers).await?;
        exchange.is_cancellable = purpose != Purpose::Other;
        Ok(exchange)
    }

    /// Sends a request and waits for its result, ignoring any signals.
    pub(super) async fn request<T: DeserializeOwned>(
        self: &Arc<Self>,
        method: &str,
        params: Value,
    ) -> Result<T, Fault> {
        self.request_with(method, params, HeaderMap::new()).await
    }

    /// Does what [`request`](Self::request) does, with headers from a caller's own request.
    pub(super) async fn request_with<T: DeserializeOwned>(
        self: &Arc<Self>,
        method: &str,
        params: Value,
        forwarded_headers: HeaderMap,
    ) -> Result<T, Fault> {
        let mut options = RequestOptions {
            forwarded_headers,
            ..RequestOptions::default()
        };
        if method.starts_with("tasks/") {
            // The code that polls a task passes on its questions, whatever their kind.
            options.capabilities = Capabilities::RELAY;
        }

        let requesting = pin!(async {
            let mut exchange = self.start(method, &params, options).await?;
            loop {
                if let Step::Done(result) = exchange.next().await? {
                    memory::hold_json(result.as_bytes()).await?;
                    return from_json(result.as_bytes()).map_err(|cause| {
                        Fault::Invalid(format!("its reply to `{method}` is invalid: {cause}"))
                    });
                }
            }
        });
        // A request that is part of no call has no scope yet.
        self.memory.scope(memory::caller(), requesting).await
    }
}

/// Adds the headers in which a modern request repeats its version, its method and its target.
fn add_modern_headers(http_headers: &mut HeaderMap, method: &str, params: &Value) {
    http_headers.insert(
        headers::VERSION,
        HeaderValue::from_static(Revision::MODERN.as_str()),
    );
    http_headers.insert(headers::METHOD, headers::encode(method));
    if let Some(member) = headers::named_by(method)
        && let Some(name) = params[member].as_str()
    {
        http_headers.insert(headers::NAME, headers::encode(name));
    }
}
