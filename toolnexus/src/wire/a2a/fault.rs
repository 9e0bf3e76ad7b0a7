//! The protocol's errors, and how each binding writes them.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::jsonrpc::RpcError;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Parse,
    InvalidRequest,
    MethodNotFound,
    InvalidParams,
    Internal,
    TaskNotFound,
    TaskNotCancelable,
    PushNotSupported,
    Unsupported,
    ContentType,
    InvalidResponse,
    NoExtendedCard,
    ExtensionRequired,
    Version,
}

/// Each with its JSON-RPC code, its HTTP status, its gRPC status and its reason.
const KINDS: [(Kind, i64, u16, &str, &str); 14] = [
    (Kind::Parse, -32700, 400, "INVALID_ARGUMENT", "JSON_PARSE"),
    (
        Kind::InvalidRequest,
        -32600,
        400,
        "INVALID_ARGUMENT",
        "INVALID_REQUEST",
    ),
    (
        Kind::MethodNotFound,
        -32601,
        404,
        "NOT_FOUND",
        "METHOD_NOT_FOUND",
    ),
    (
        Kind::InvalidParams,
        -32602,
        400,
        "INVALID_ARGUMENT",
        "INVALID_PARAMS",
    ),
    (Kind::Internal, -32603, 500, "INTERNAL", "INTERNAL_ERROR"),
    (
        Kind::TaskNotFound,
        -32001,
        404,
        "NOT_FOUND",
        "TASK_NOT_FOUND",
    ),
    (
        Kind::TaskNotCancelable,
        -32002,
        400,
        "FAILED_PRECONDITION",
        "TASK_NOT_CANCELABLE",
    ),
    (
        Kind::PushNotSupported,
        -32003,
        400,
        "FAILED_PRECONDITION",
        "PUSH_NOTIFICATION_NOT_SUPPORTED",
    ),
    (
        Kind::Unsupported,
        -32004,
        400,
        "FAILED_PRECONDITION",
        "UNSUPPORTED_OPERATION",
    ),
    (
        Kind::ContentType,
        -32005,
        400,
        "INVALID_ARGUMENT",
        "CONTENT_TYPE_NOT_SUPPORTED",
    ),
    (
        Kind::InvalidResponse,
        -32006,
        500,
        "INTERNAL",
        "INVALID_AGENT_RESPONSE",
    ),
    (
        Kind::NoExtendedCard,
        -32007,
        400,
        "FAILED_PRECONDITION",
        "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
    ),
    (
        Kind::ExtensionRequired,
        -32008,
        400,
        "FAILED_PRECONDITION",
        "EXTENSION_SUPPORT_REQUIRED",
    ),
    (
        Kind::Version,
        -32009,
        400,
        "FAILED_PRECONDITION",
        "VERSION_NOT_SUPPORTED",
    ),
];

impl Kind {
    fn row(self) -> &'static (Self, i64, u16, &'static str, &'static str) {
        &KINDS[self as usize]
    }

    pub(crate) fn code(self) -> i64 {
        self.row().1
    }

    #[cfg(feature = "client")]
    pub(crate) fn of_reason(reason: &str) -> Option<Self> {
        KINDS.iter().find(|row| row.4 == reason).map(|row| row.0)
    }

    pub(crate) fn because(self, message: impl Into<String>) -> Fault {
        Fault {
            kind: self,
            message: message.into(),
            status: None,
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Fault {
    kind: Kind,
    message: String,
    /// For a refusal that belongs to HTTP, and so has its status under JSON-RPC too.
    pub(crate) status: Option<StatusCode>,
}

impl Fault {
    pub(crate) fn http(status: StatusCode, message: impl Into<String>) -> Self {
        let is_ours = status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS;
        Self {
            status: Some(status),
            ..if is_ours {
                Kind::Internal
            } else {
                Kind::InvalidRequest
            }
            .because(message)
        }
    }

    fn details(&self) -> Value {
        json!([{ "@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": self.kind.row().4, "domain": "a2a-protocol.org" }])
    }

    pub(crate) fn to_rpc(&self) -> RpcError {
        RpcError::new(self.kind.code(), &self.message).with_data(self.details())
    }

    pub(crate) fn to_rest(&self) -> (StatusCode, Value) {
        let (_, _, usual, name, _) = *self.kind.row();
        let status = self
            .status
            .or(StatusCode::from_u16(usual).ok())
            .unwrap_or_default();
        let name = match status.as_u16() {
            401 => "UNAUTHENTICATED",
            403 => "PERMISSION_DENIED",
            404 => "NOT_FOUND",
            429 => "RESOURCE_EXHAUSTED",
            503 => "UNAVAILABLE",
            _ => name,
        };
        (
            status,
            json!({ "error": { "code": status.as_u16(), "status": name, "message": self.message, "details": self.details() } }),
        )
    }
}

impl From<RpcError> for Fault {
    fn from(error: RpcError) -> Self {
        KINDS
            .iter()
            .find(|row| row.1 == error.code)
            .map_or(Kind::Internal, |row| row.0)
            .because(error.message)
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_table_is_in_the_order_of_the_kinds() {
        assert!(super::KINDS.iter().all(|row| row.0.row() == row));
    }
}
