//! Reads a request, and decides which era of the protocol it belongs to.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::jsonrpc::{self, RpcError};
use crate::mcp::wire::elicitation::Abilities;
use crate::mcp::wire::{HEADER_MISMATCH, MODERN, REVISIONS, UNSUPPORTED_VERSION, known_revision};
use crate::task::or_default;
use crate::text::quoted;

pub(super) struct Request {
    pub(super) id: Value,
    pub(super) method: String,
    pub(super) params: Params,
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
    pub(super) cursor: Option<String>,
    pub(super) notifications: Value,
    pub(super) protocol_version: Option<String>,
    pub(super) capabilities: Abilities,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Meta {
    #[serde(rename = "io.modelcontextprotocol/protocolVersion")]
    version: Option<String>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub(super) capabilities: Option<Abilities>,
    #[serde(rename = "progressToken")]
    pub(super) progress_token: Option<Value>,
}

impl Request {
    /// `header` is the revision that the transport names, if it has a place for one.
    pub(super) fn read(request: jsonrpc::Request, header: Option<&str>) -> Result<Self, RpcError> {
        let params: Params = request.params.parse()?;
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
            let error = RpcError::new(UNSUPPORTED_VERSION, format!("unsupported protocol version {}", quoted(version)));
            return Err(error.with_data(json!({ "supported": REVISIONS, "requested": version })));
        }
        let modern = version == Some(MODERN) || request.method == "server/discover";
        let missing = match (in_body, params.meta.capabilities) {
            (None, _) => Some("protocolVersion"),
            (_, None) => Some("clientCapabilities"),
            _ => None,
        };
        if let Some(key) = missing.filter(|_| modern) {
            return Err(RpcError::invalid_params(format!("`_meta` must have `io.modelcontextprotocol/{key}`")));
        }
        Ok(Self { id: request.id, method: request.method, params, modern })
    }

    pub(super) fn opens_session(&self) -> bool {
        self.method == "initialize" && !self.modern
    }
}
