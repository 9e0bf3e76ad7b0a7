//! Reads a request, and decides which era of the protocol it belongs to.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::client::Client;
use crate::support::jsonrpc::{self, RpcError};
use crate::support::messages::quoted;
use crate::support::trace::{Lineage, Parent};
use crate::tool::{Capabilities, LogLevel};
use crate::wire::a2a::or_default;
use crate::wire::mcp::{HEADER_MISMATCH, MODERN, REVISIONS, UNSUPPORTED_VERSION, known_revision};

pub(super) struct Request {
    pub(super) id: Value,
    pub(super) method: String,
    pub(super) params: Box<Params>,
    pub(super) modern: bool,
}

/// The parameters of every method in one struct, so that a request is parsed once.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Params {
    #[serde(rename = "_meta", deserialize_with = "or_default")]
    pub(super) meta: Meta,
    pub(super) name: Option<String>,
    pub(super) arguments: Value,
    pub(super) request_state: Option<String>,
    pub(super) input_responses: Option<Map<String, Value>>,
    cursor: Option<String>,
    pub(super) uri: Option<String>,
    pub(super) task_id: Option<String>,
    pub(super) level: Option<LogLevel>,
    #[serde(rename = "ref")]
    pub(super) reference: Value,
    pub(super) argument: Value,
    pub(super) context: Value,
    pub(super) notifications: Value,
    pub(super) protocol_version: Option<String>,
    pub(super) capabilities: Capabilities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub(super) capabilities: Option<Capabilities>,
    #[serde(rename = "io.modelcontextprotocol/logLevel")]
    pub(super) log_level: Option<LogLevel>,
    #[serde(rename = "progressToken")]
    pub(super) progress_token: Option<Value>,
    /// The progress that the client has last been told of.
    #[serde(skip)]
    pub(super) reported: OnceLock<Arc<Mutex<Option<f64>>>>,
    traceparent: Option<Box<Value>>,
    tracestate: Option<Box<Value>>,
}

impl Request {
    /// `header` is the revision that the transport names, if it has a place for one.
    pub(super) fn read(request: jsonrpc::Request, header: Option<&str>) -> Result<Self, RpcError> {
        Self::new(
            request.typed().map_err(|malformed| malformed.error)?,
            header,
        )
    }

    pub(super) fn new(
        request: jsonrpc::Request<Box<Params>>,
        header: Option<&str>,
    ) -> Result<Self, RpcError> {
        let params = request.params;
        let in_body = params.meta.version.as_deref();
        if let (Some(in_body), Some(header)) = (in_body, header)
            && in_body != header
        {
            let message = format!(
                "the header MCP-Protocol-Version says {}, but `_meta` says {}",
                quoted(header),
                quoted(in_body)
            );
            return Err(RpcError::new(HEADER_MISMATCH, message));
        }
        // A handshake settles the revision itself, whatever its header says.
        let opens_session = request.method == "initialize" && in_body.is_none();
        let version = in_body.or(header).filter(|_| !opens_session);
        if let Some(version) = version.filter(|version| known_revision(version).is_none()) {
            let error = RpcError::new(
                UNSUPPORTED_VERSION,
                format!("unsupported protocol version {}", quoted(version)),
            );
            return Err(error.with_data(json!({ "supported": REVISIONS, "requested": version })));
        }
        let modern = version == Some(MODERN) || request.method == "server/discover";
        let missing = match (in_body, params.meta.capabilities) {
            (None, _) => Some("protocolVersion"),
            (_, None) => Some("clientCapabilities"),
            _ => None,
        };
        if let Some(key) = missing.filter(|_| modern) {
            return Err(RpcError::invalid_params(format!(
                "`_meta` must have `io.modelcontextprotocol/{key}`"
            )));
        }
        Ok(Self {
            id: request.id,
            method: request.method,
            params,
            modern,
        })
    }

    /// What the client can do: in this request it says so itself, or else it did in its handshake.
    pub(super) fn capabilities(&self, client: &Client) -> Capabilities {
        match &client.session {
            Some(session) if !self.modern => Capabilities {
                tasks: false,
                ..session.capabilities
            },
            _ => self
                .params
                .meta
                .capabilities
                .filter(|_| self.modern)
                .unwrap_or_default(),
        }
    }

    /// The page of `entries` that the cursor names, and where the next one starts.
    pub(super) fn page<'a, T>(
        &self,
        entries: &'a [T],
        size: usize,
    ) -> Result<(&'a [T], Option<usize>), RpcError> {
        let cursor = self
            .params
            .cursor
            .as_deref()
            .filter(|cursor| !cursor.is_empty());
        let start = cursor
            .map_or(Ok(0), str::parse::<usize>)
            .map_err(|_| RpcError::invalid_params("`cursor` is not one that this server gave"))?;
        // The list may have shrunk since the page before.
        let rest = entries.get(start..).unwrap_or_default();
        Ok(if rest.len() > size {
            (&rest[..size], Some(start + size))
        } else {
            (rest, None)
        })
    }

    /// The caller's span. MCP carries it in `_meta`, and an instrumented HTTP client in headers.
    pub(super) fn lineage(&self, client: &Client) -> Lineage {
        let [id, state] = [&self.params.meta.traceparent, &self.params.meta.tracestate]
            .map(|member| member.as_ref()?.as_str());
        client
            .lineage
            .clone()
            .below(id.and_then(|id| Parent::new(id, state)))
    }

    pub(super) fn opens_session(&self) -> bool {
        self.method == "initialize" && !self.modern
    }
}

pub(super) fn required<T>(member: Option<T>, name: &str) -> Result<T, RpcError> {
    member.ok_or_else(|| RpcError::invalid_params(format!("`{name}` is missing")))
}
