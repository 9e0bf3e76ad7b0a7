//! One live connection to a server, whatever carries it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::header::{HeaderMap, HeaderValue};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::mpsc;

use super::Fault;
use super::exchange::{Exchange, Step};
use super::http::{Endpoint, Messages};
use super::router::Router;
use crate::support::jsonrpc::{self, Message};
use crate::support::trace::Parent;
use crate::support::vars::Vars;
use crate::tool::{Capabilities, LogLevel};
use crate::wire::mcp::{MODERN, headers};

pub(super) enum Wire {
    /// Lines to a child's stdin. Everything comes back on its stdout.
    Pipe(mpsc::WeakSender<String>),
    /// A POST for each message, whose response carries the replies to it.
    Http(Arc<Endpoint>),
    /// A POST for each message. Everything comes back on one long GET.
    Sse(Arc<Endpoint>),
}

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

pub(super) struct Connection {
    pub(super) wire: Wire,
    pub(super) router: Router,
    /// Set when the handshake has settled it.
    pub(super) revision: OnceLock<&'static str>,
    name: String,
    vars: Vars,
    next_id: AtomicU64,
}

impl Connection {
    pub(super) fn new(wire: Wire, name: &str, vars: &Vars) -> Arc<Self> {
        let (name, vars) = (name.to_owned(), vars.clone());
        Arc::new(Self {
            wire,
            router: Router::new(),
            revision: OnceLock::new(),
            name,
            vars,
            next_id: AtomicU64::new(1),
        })
    }

    pub(super) fn is_modern(&self) -> bool {
        self.revision.get() == Some(&MODERN)
    }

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

    /// Sends any message, and gives what comes back on its own HTTP response.
    pub(super) async fn send(
        &self,
        message: String,
        mut extra: HeaderMap,
    ) -> Result<Option<Messages>, Fault> {
        let sent = match &self.wire {
            Wire::Pipe(stdin) => {
                let sent = async { stdin.upgrade()?.send(message).await.ok() }.await;
                sent.map(|()| None)
                    .ok_or_else(|| Fault::Closed("it closed its stdin".into()))
            }
            Wire::Sse(endpoint) => Box::pin(endpoint.post(message, extra)).await.map(|_| None),
            Wire::Http(endpoint) => {
                if let Some(revision) = self.revision.get() {
                    extra.insert(headers::VERSION, HeaderValue::from_static(revision));
                }
                Box::pin(endpoint.post(message, extra)).await.map(Some)
            }
        };
        if let Err(fault @ (Fault::Closed(_) | Fault::SessionExpired)) = &sent {
            self.router.retire(fault.clone());
        }
        sent
    }

    /// Sends a message that nothing waits for, from code that cannot wait either.
    pub(super) fn send_soon(self: &Arc<Self>, message: String) {
        match (&self.wire, tokio::runtime::Handle::try_current()) {
            // A server that floods us with requests and reads no replies gets none.
            (Wire::Pipe(stdin), _) => drop(stdin.upgrade().map(|stdin| stdin.try_send(message))),
            (Wire::Http(endpoint) | Wire::Sse(endpoint), Ok(runtime)) => {
                let Ok(permit) = endpoint.unattended_posts.clone().try_acquire_owned() else {
                    return;
                };
                let connection = self.clone();
                runtime.spawn(async move {
                    let _ = tokio::time::timeout(
                        Duration::from_secs(10),
                        connection.send(message, HeaderMap::new()),
                    )
                    .await;
                    drop(permit);
                });
            }
            (_, Err(_)) => {}
        }
    }

    /// Acts on one message from the server. Returns false if it was not JSON-RPC.
    pub(super) fn receive(self: &Arc<Self>, bytes: &[u8], origin: Option<u64>) -> bool {
        let Ok(message) = Message::parse(bytes, 128) else {
            let text = self
                .vars
                .redact(&String::from_utf8_lossy(&bytes[..bytes.len().min(4096)]));
            tracing::warn!(
                "the MCP server `{}` sent something that is not JSON-RPC: {}",
                self.name,
                crate::support::messages::quoted(&text)
            );
            return false;
        };
        if let Some(reply) = self.router.route(message, origin) {
            self.send_soon(reply);
        }
        true
    }
}
