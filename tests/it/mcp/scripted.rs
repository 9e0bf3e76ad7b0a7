//! An MCP server over HTTP that does what a test tells it to. It is written without the library.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, Mutex};

use axum::body::{Body, Bytes};
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse as _, Response};
use axum::{Json, Router};
use futures_util::{StreamExt as _, stream};
use tokio::time::Instant;
use toolnexus::{McpServer, Value, json};

use super::requests::MODERN;
use crate::support::{spawn, wait_until};

/// What a server answers. Without a handler, a list is empty and any other method is unknown.
pub(super) struct Script {
    revision: &'static str,
    capabilities: Value,
    /// The definition of each tool, and the result of its calls.
    tools: Vec<(Value, Value)>,
    handlers: HashMap<&'static str, Box<Handler>>,
}

type Handler = dyn Fn(&Received) -> Response + Send + Sync;

/// A message that the server has received.
#[derive(Clone)]
pub(super) struct Received {
    /// The JSON-RPC method, or else that of the HTTP request.
    method: String,
    pub(super) message: Value,
    /// The message as it was written.
    pub(super) body: String,
    pub(super) headers: HeaderMap,
    /// How many messages of this method came before it.
    pub(super) earlier: usize,
    pub(super) at: Instant,
}

/// A running [`Script`].
pub(super) struct Scripted {
    pub(super) url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Script {
    pub(super) fn new(revision: &'static str) -> Self {
        Self {
            revision,
            capabilities: json!({ "tools": {} }),
            tools: Vec::new(),
            handlers: HashMap::new(),
        }
    }

    pub(super) fn capability(mut self, name: &str, settings: Value) -> Self {
        self.capabilities[name] = settings;
        self
    }

    /// Lists a tool, which takes any object unless its definition says otherwise.
    pub(super) fn tool(mut self, mut definition: Value, result: Value) -> Self {
        let members = definition.as_object_mut().unwrap();
        members
            .entry("inputSchema")
            .or_insert(json!({ "type": "object" }));
        self.tools.push((definition, result));
        self
    }

    /// Lists one tool, named `work`, whose calls go to `handler`.
    pub(super) fn work(
        self,
        handler: impl Fn(&Received) -> Response + Send + Sync + 'static,
    ) -> Self {
        self.tool(json!({ "name": "work" }), Value::Null)
            .on("tools/call", handler)
    }

    /// Answers every request of `method` with `result`.
    pub(super) fn always(self, method: &'static str, result: Value) -> Self {
        self.on(method, move |request| request.result(result.clone()))
    }

    pub(super) fn on(
        mut self,
        method: &'static str,
        handler: impl Fn(&Received) -> Response + Send + Sync + 'static,
    ) -> Self {
        self.handlers.insert(method, Box::new(handler));
        self
    }

    pub(super) async fn start(self) -> Scripted {
        let script = Arc::new(self);
        let received = Arc::<Mutex<Vec<Received>>>::default();
        let log = received.clone();
        let handle = async move |method: Method, headers: HeaderMap, body: Bytes| {
            let message: Value = serde_json::from_slice(&body).unwrap_or_default();
            let method = message["method"].as_str().unwrap_or(method.as_str());
            let mut log = log.lock().unwrap();
            let request = Received {
                earlier: log.iter().filter(|other| other.method == method).count(),
                method: method.to_owned(),
                message,
                body: String::from_utf8_lossy(&body).into_owned(),
                headers,
                at: Instant::now(),
            };
            log.push(request.clone());
            script.respond(&request)
        };
        let url = spawn(Router::new().fallback(handle)).await;
        Scripted { url, received }
    }

    fn respond(&self, request: &Received) -> Response {
        if let Some(handler) = self.handlers.get(&*request.method) {
            return handler(request);
        }
        let capabilities = &self.capabilities;
        let result = match &*request.method {
            "GET" | "DELETE" => return StatusCode::METHOD_NOT_ALLOWED.into_response(),
            "POST" => return StatusCode::ACCEPTED.into_response(),
            _ if request.message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
            "server/discover" if self.revision == MODERN => {
                json!({ "supportedVersions": [MODERN], "capabilities": capabilities })
            }
            "initialize" => {
                json!({ "protocolVersion": self.revision, "capabilities": capabilities })
            }
            "tools/list" => {
                let tools: Vec<_> = self.tools.iter().map(|(tool, _)| tool).collect();
                json!({ "tools": tools, "ttlMs": 3_600_000 })
            }
            "tools/call" => {
                let is_called = |tool: &Value| tool["name"] == request.params()["name"];
                let (_, result) = self.tools.iter().find(|(tool, _)| is_called(tool)).unwrap();
                result.clone()
            }
            _ => return request.error(json!({ "code": -32601, "message": "unknown method" })),
        };
        request.result(result)
    }
}

impl Received {
    pub(super) fn params(&self) -> &Value {
        &self.message["params"]
    }

    pub(super) fn header(&self, name: &str) -> Option<&str> {
        Some(self.headers.get(name)?.to_str().unwrap())
    }

    /// The JSON-RPC response with this result.
    pub(super) fn success(&self, result: Value) -> Value {
        json!({ "jsonrpc": "2.0", "id": self.message["id"], "result": result })
    }

    pub(super) fn result(&self, result: Value) -> Response {
        Json(self.success(result)).into_response()
    }

    pub(super) fn error(&self, error: Value) -> Response {
        Json(json!({ "jsonrpc": "2.0", "id": self.message["id"], "error": error })).into_response()
    }
}

impl Scripted {
    pub(super) fn named(&self, name: &str) -> McpServer {
        McpServer::remote(name, &self.url)
    }

    /// Describes it as the server `up`, whose tools get the prefix `up_`.
    pub(super) fn up(&self) -> McpServer {
        self.named("up")
    }

    /// The messages of one method so far.
    pub(super) fn received(&self, method: &str) -> Vec<Received> {
        let mut received = self.received.lock().unwrap().clone();
        received.retain(|message| message.method == method);
        received
    }

    /// Waits until there have been `count` messages of one method, and returns them.
    pub(super) async fn wait_for(&self, count: usize, method: &str) -> Vec<Received> {
        wait_until(async || self.received(method).len() >= count).await;
        self.received(method)
    }
}

/// The result of a tool that gives one text.
pub(super) fn text(text: &str) -> Value {
    json!({ "content": [{ "type": "text", "text": text }] })
}

pub(super) fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}

/// An event stream that ends after `events`.
pub(super) fn ending_stream(events: String) -> Response {
    ([("content-type", "text/event-stream")], events).into_response()
}

/// An event stream that stays open after `events`.
pub(super) fn open_stream(events: String) -> Response {
    let chunks = stream::iter([Ok::<_, Infallible>(events)]).chain(stream::pending());
    let body = Body::from_stream(chunks);
    ([("content-type", "text/event-stream")], body).into_response()
}
