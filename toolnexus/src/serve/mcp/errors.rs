//! The JSON-RPC errors that several methods share.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::request::Request;
use crate::support::jsonrpc::{INTERNAL_ERROR, INVALID_PARAMS, RpcError};
use crate::support::messages::quoted;
use crate::tasks::runtime::Refusal;
use crate::tool::{ErrorKind, TASKS_EXTENSION, ToolError};
use crate::wire::mcp::MISSING_CAPABILITY;

/// The code of a missing resource in the revisions before 2026-07-28.
pub(super) const LEGACY_NOT_FOUND: i64 = -32002;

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
        if let Some(upstream) = error
            .source()
            .and_then(|cause| cause.downcast_ref::<Self>())
        {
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
