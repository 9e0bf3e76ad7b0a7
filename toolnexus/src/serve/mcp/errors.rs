//! The JSON-RPC errors that several methods share.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::request::Request;
use crate::support::jsonrpc::{INTERNAL_ERROR, INVALID_PARAMS, RpcError};
use crate::support::messages::quoted;
use crate::tasks::runtime::Refusal;
use crate::tool::{ErrorKind, TASKS_EXTENSION, ToolError};
use crate::wire::mcp::{MISSING_CAPABILITY, URL_REQUIRED};

/// The code of a missing resource in the revisions before 2026-07-28.
const LEGACY_NOT_FOUND: i64 = -32002;

/// The error for a client that lacks the `required` capabilities.
pub(super) fn missing_capability(required: Value) -> RpcError {
    let message = format!("this needs a client with the capabilities {required}");
    RpcError::new(MISSING_CAPABILITY, message)
        .with_data(json!({ "requiredCapabilities": required }))
}

/// The error for a client that lacks the tasks extension.
pub(super) fn missing_tasks_capability() -> RpcError {
    missing_capability(json!({ "extensions": { TASKS_EXTENSION: {} } }))
}

/// The error for a URI at which there is no resource.
pub(super) fn not_found(request: &Request, uri: &str) -> RpcError {
    let code = if request.is_modern || request.method != "resources/read" {
        INVALID_PARAMS
    } else {
        LEGACY_NOT_FOUND
    };
    RpcError::new(code, format!("there is no resource {}", quoted(uri)))
        .with_data(json!({ "uri": uri }))
}

/// Converts an error for the client. An error from a legacy upstream server may have a code that
/// the modern revision has retired, which a modern client must not get.
pub(super) fn error_for_revision(error: ToolError, request: &Request) -> RpcError {
    let mut error = RpcError::from(error);
    if request.is_modern {
        error.code = match error.code {
            LEGACY_NOT_FOUND => INVALID_PARAMS,
            URL_REQUIRED => INTERNAL_ERROR,
            code => code,
        };
    }
    error
}

/// Whether a call has failed with an upstream server's error about the client. It is the client
/// and not its model that can act on that, so it is passed on as an error and not as a result.
pub(super) fn is_about_client(error: &ToolError) -> bool {
    upstream_error(error).is_some_and(|error| error.code == MISSING_CAPABILITY)
}

fn upstream_error(error: &ToolError) -> Option<&RpcError> {
    error.source()?.downcast_ref()
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy(cause) => Self {
                status: Some(StatusCode::TOO_MANY_REQUESTS),
                ..Self::new(INTERNAL_ERROR, cause)
            },
            Refusal::TooLarge(cause) => Self {
                status: Some(StatusCode::PAYLOAD_TOO_LARGE),
                ..Self::invalid_request(cause)
            },
            Refusal::Unavailable(cause) => Self {
                status: Some(StatusCode::SERVICE_UNAVAILABLE),
                ..Self::new(INTERNAL_ERROR, cause)
            },
            _ => Self::invalid_params(refusal.to_string()),
        }
    }
}

impl From<ToolError> for RpcError {
    /// Passes the JSON-RPC error of an upstream server on unchanged, if that is the cause.
    fn from(error: ToolError) -> Self {
        if let Some(upstream) = upstream_error(&error) {
            return upstream.clone();
        }
        let code = if error.kind() == ErrorKind::InvalidArguments {
            INVALID_PARAMS
        } else {
            INTERNAL_ERROR
        };
        Self::new(code, error.message())
    }
}
