//! Parses a request, and decides whether it is of the modern revision or a legacy one.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::client::Client;
use super::request_meta::Meta;
use crate::support::json::or_default;
use crate::support::jsonrpc::{self, RpcError};
use crate::support::messages::quoted;
use crate::support::trace::{Lineage, Parent};
use crate::tool::{Capabilities, Given, LogLevel, Unparsed};
use crate::wire::mcp::{HEADER_MISMATCH, Revision, UNSUPPORTED_VERSION, fit};

/// A request whose protocol revision has been checked.
pub(super) struct Request {
    pub(super) id: Value,
    pub(super) method: String,
    pub(super) params: Box<Params>,
    /// Whether the request is of the modern revision, which has no sessions.
    pub(super) is_modern: bool,
    /// The revision of the request's session, or else the one that it states. A legacy request with
    /// neither counts as of the latest legacy revision.
    pub(super) revision: Revision,
    /// The last progress that the client was sent for this call.
    last_progress: OnceLock<Arc<Mutex<Option<f64>>>>,
}

/// The parameters of every method in one struct, so that a request is parsed once.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Params {
    #[serde(rename = "_meta", deserialize_with = "or_default")]
    pub(super) meta: Meta,
    pub(super) name: Option<String>,
    /// These stay as text, from which each run of the call takes its own.
    pub(super) arguments: Option<Box<RawValue>>,
    pub(super) request_state: Option<String>,
    pub(super) input_responses: Option<Map<String, Value>>,
    cursor: Option<String>,
    pub(super) uri: Option<String>,
    pub(super) task_id: Option<String>,
    /// Present if a legacy client wants its call run as a task.
    task: Option<IgnoredAny>,
    pub(super) level: Option<LogLevel>,
    #[serde(rename = "ref")]
    pub(super) reference: Value,
    pub(super) argument: Value,
    pub(super) context: Value,
    pub(super) notifications: Value,
    pub(super) protocol_version: Option<String>,
    pub(super) capabilities: Capabilities,
}

impl Params {
    /// Returns the arguments for the call path, as text if that is all the same. A `requestState`
    /// is valid for the arguments as they are parsed, so a call that has one gets those.
    pub(super) fn given_arguments(&self) -> Result<Given<'_>, RpcError> {
        let text = self.arguments.as_deref().and_then(Unparsed::new);
        match text.filter(|_| self.request_state.is_none()) {
            Some(text) => Ok(Given::Unparsed(text)),
            None => self.parse_arguments().map(Given::Parsed),
        }
    }

    /// Parses the arguments. They are `null` if there are none.
    pub(super) fn parse_arguments(&self) -> Result<Value, RpcError> {
        let json = self.arguments.as_deref().map_or("null", RawValue::get);
        serde_json::from_str(json).map_err(|error| {
            RpcError::invalid_params(format!("invalid params: `arguments`: {error}"))
        })
    }
}

impl Request {
    /// Parses the parameters of a request that has no version header, as on stdio or in a batch.
    pub(super) fn from_untyped(request: jsonrpc::Request) -> Result<Self, RpcError> {
        let request = request.typed().map_err(|malformed| malformed.error)?;
        Self::new(request, None)
    }

    /// Checks the revision that a request states, in its body and in `version_header`.
    pub(super) fn new(
        request: jsonrpc::Request<Box<Params>>,
        version_header: Option<&str>,
    ) -> Result<Self, RpcError> {
        let version = stated_version(&request, version_header)?;
        let revision = match version {
            _ if request.method == "server/discover" => Revision::MODERN,
            version => version.unwrap_or(Revision::LATEST_LEGACY),
        };
        let is_modern = revision.is_modern();
        if is_modern {
            request.params.meta.check_modern_members()?;
        }
        Ok(Self {
            id: request.id,
            method: request.method,
            params: request.params,
            is_modern,
            revision,
            last_progress: OnceLock::new(),
        })
    }

    /// The client's capabilities. A modern client states them in each request, and a legacy client
    /// stated them in `initialize`.
    pub(super) fn capabilities(&self, client: &Client) -> Capabilities {
        if self.is_modern {
            let declared = self.params.meta.capabilities.unwrap_or_default();
            return fit::capabilities(declared, self.revision);
        }
        let session = client.session.as_ref();
        session.map_or_else(Capabilities::default, |session| session.capabilities)
    }

    /// Whether this is a legacy call that asks to be run as a task.
    pub(super) fn asks_for_task(&self) -> bool {
        self.params.task.is_some() && self.revision.has_legacy_tasks()
    }

    pub(super) fn last_progress(&self) -> &Arc<Mutex<Option<f64>>> {
        self.last_progress.get_or_init(Arc::default)
    }

    /// Returns the page of `entries` that the cursor points to, and the offset of the next page if
    /// there is one.
    pub(super) fn page<'a, T>(
        &self,
        entries: &'a [T],
        size: usize,
    ) -> Result<(&'a [T], Option<usize>), RpcError> {
        let start = match self.params.cursor.as_deref() {
            None | Some("") => 0,
            Some(cursor) => cursor.parse::<usize>().map_err(|_| {
                RpcError::invalid_params("`cursor` is not one that this server gave")
            })?,
        };

        // The list may have shrunk since the previous page.
        let rest = entries.get(start..).unwrap_or_default();
        if rest.len() > size {
            Ok((&rest[..size], Some(start + size)))
        } else {
            Ok((rest, None))
        }
    }

    /// The caller's trace context. MCP carries it in `_meta`, which takes precedence over the
    /// headers that an instrumented HTTP client adds.
    pub(super) fn lineage(&self, client: &Client) -> Lineage {
        let meta = &self.params.meta;
        let traceparent = meta.traceparent.as_deref().and_then(Value::as_str);
        let tracestate = meta.tracestate.as_deref().and_then(Value::as_str);
        let parent = traceparent.and_then(|traceparent| Parent::new(traceparent, tracestate));
        client.lineage.clone().with_parent(parent)
    }

    pub(super) fn opens_session(&self) -> bool {
        self.method == "initialize" && !self.is_modern
    }
}

/// The revision that a request states, if any. The body and the header must agree on a known one.
fn stated_version(
    request: &jsonrpc::Request<Box<Params>>,
    in_header: Option<&str>,
) -> Result<Option<Revision>, RpcError> {
    let in_body = request.params.meta.version.as_deref();
    if let (Some(in_body), Some(in_header)) = (in_body, in_header)
        && in_body != in_header
    {
        let message = format!(
            "the header MCP-Protocol-Version says {}, but `_meta` says {}",
            quoted(in_header),
            quoted(in_body)
        );
        return Err(RpcError::new(HEADER_MISMATCH, message));
    }

    // A legacy handshake negotiates the revision itself, whatever its header says.
    if request.method == "initialize" && in_body.is_none() {
        return Ok(None);
    }

    let Some(version) = in_body.or(in_header) else {
        return Ok(None);
    };
    Revision::parse(version).map(Some).ok_or_else(|| {
        let message = format!("unsupported protocol version {}", quoted(version));
        let data = json!({ "supported": Revision::ALL, "requested": version });
        RpcError::new(UNSUPPORTED_VERSION, message).with_data(data)
    })
}

/// Unwraps the parameter called `name`, or fails with "invalid params".
pub(super) fn required<T>(member: Option<T>, name: &str) -> Result<T, RpcError> {
    member.ok_or_else(|| RpcError::invalid_params(format!("`{name}` is missing")))
}
