//! The JSON-RPC errors that several methods share.

use axum::http::StatusCode;
use serde_json::{Value, json};

use super::request::Request;
use crate::support::jsonrpc::{INTERNAL_ERROR, INVALID_PARAMS, RpcError};
use crate::support::messages::quoted;
use crate::tasks::runtime::Refusal;
use crate::tool::{ErrorKind, TASKS_EXTENSION, ToolError};
use crate::wire::mcp::MISSING_CAPABILITY;

pub(super) fn missing_capability(required: Value) -> RpcError {
    let error = RpcError::new(
        MISSING_CAPABILITY,
        format!("this needs a client with the capabilities {required}"),
    );
    error.with_data(json!({ "requiredCapabilities": required }))
}

impl From<Refusal> for RpcError {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Busy(cause) => Self {
                status: Some(StatusCode::TOO_MANY_REQUESTS),
                ..Self::new(INTERNAL_ERROR, cause)
            },
            Refusal::Unavailable(cause) => Self {
                status: Some(StatusCode::SERVICE_UNAVAILABLE),
                ..Self::new(INTERNAL_ERROR, cause)
            },
            _ => Self::invalid_params(refusal.to_string()),
        }
    }
}

pub(super) fn missing_tasks() -> RpcError {
    missing_capability(json!({ "extensions": { TASKS_EXTENSION: {} } }))
}

impl From<ToolError> for RpcError {
    /// A server's own error is passed on as it is.
    fn from(error: ToolError) -> Self {
        let own = || {
            Self::new(
                if error.kind() == ErrorKind::InvalidArguments {
                    INVALID_PARAMS
                } else {
                    INTERNAL_ERROR
                },
                error.message(),
            )
        };
        error
            .source()
            .and_then(|cause| cause.downcast_ref())
            .cloned()
            .unwrap_or_else(own)
    }
}

pub(super) fn not_found(request: &Request, uri: &str) -> RpcError {
    let code = if request.modern || request.method != "resources/read" {
        INVALID_PARAMS
    } else {
        LEGACY_NOT_FOUND
    };
    RpcError::new(code, format!("there is no resource {}", quoted(uri)))
        .with_data(json!({ "uri": uri }))
}

/// What the revisions before 2026-07-28 call a missing resource.
pub(super) const LEGACY_NOT_FOUND: i64 = -32002;
