//! The errors of A2A, and how each binding writes them.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::support::jsonrpc::{self, RpcError};

/// The kinds of error that A2A defines, including those of JSON-RPC.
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

impl Kind {
    const ALL: [Self; 14] = [
        Self::Parse,
        Self::InvalidRequest,
        Self::MethodNotFound,
        Self::InvalidParams,
        Self::Internal,
        Self::TaskNotFound,
        Self::TaskNotCancelable,
        Self::PushNotSupported,
        Self::Unsupported,
        Self::ContentType,
        Self::InvalidResponse,
        Self::NoExtendedCard,
        Self::ExtensionRequired,
        Self::Version,
    ];

    /// The kind that has this JSON-RPC code.
    fn of_code(code: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.code() == code)
    }

    /// The kind that has this `reason` in its error details.
    #[cfg(feature = "client")]
    pub(crate) fn of_reason(reason: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.reason() == reason)
    }

    /// Creates an error of this kind.
    pub(crate) fn with_message(self, message: impl Into<String>) -> Fault {
        Fault {
            kind: self,
            message: message.into(),
            status: None,
        }
    }

    /// The error code in the JSON-RPC binding.
    pub(crate) fn code(self) -> i64 {
        match self {
            Self::Parse => jsonrpc::PARSE_ERROR,
            Self::InvalidRequest => jsonrpc::INVALID_REQUEST,
            Self::MethodNotFound => jsonrpc::METHOD_NOT_FOUND,
            Self::InvalidParams => jsonrpc::INVALID_PARAMS,
            Self::Internal => jsonrpc::INTERNAL_ERROR,
            Self::TaskNotFound => -32001,
            Self::TaskNotCancelable => -32002,
            Self::PushNotSupported => -32003,
            Self::Unsupported => -32004,
            Self::ContentType => -32005,
            Self::InvalidResponse => -32006,
            Self::NoExtendedCard => -32007,
            Self::ExtensionRequired => -32008,
            Self::Version => -32009,
        }
    }

    /// The `reason` in the error details of both bindings.
    fn reason(self) -> &'static str {
        match self {
            Self::Parse => "JSON_PARSE",
            Self::InvalidRequest => "INVALID_REQUEST",
            Self::MethodNotFound => "METHOD_NOT_FOUND",
            Self::InvalidParams => "INVALID_PARAMS",
            Self::Internal => "INTERNAL_ERROR",
            Self::TaskNotFound => "TASK_NOT_FOUND",
            Self::TaskNotCancelable => "TASK_NOT_CANCELABLE",
            Self::PushNotSupported => "PUSH_NOTIFICATION_NOT_SUPPORTED",
            Self::Unsupported => "UNSUPPORTED_OPERATION",
            Self::ContentType => "CONTENT_TYPE_NOT_SUPPORTED",
            Self::InvalidResponse => "INVALID_AGENT_RESPONSE",
            Self::NoExtendedCard => "EXTENDED_AGENT_CARD_NOT_CONFIGURED",
            Self::ExtensionRequired => "EXTENSION_SUPPORT_REQUIRED",
            Self::Version => "VERSION_NOT_SUPPORTED",
        }
    }

    /// The HTTP status and the name of the gRPC status in the HTTP+JSON binding.
    fn statuses(self) -> (StatusCode, &'static str) {
        match self {
            Self::Parse | Self::InvalidRequest | Self::InvalidParams | Self::ContentType => {
                (StatusCode::BAD_REQUEST, "INVALID_ARGUMENT")
            }
            Self::MethodNotFound | Self::TaskNotFound => (StatusCode::NOT_FOUND, "NOT_FOUND"),
            Self::Internal | Self::InvalidResponse => {
                (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL")
            }
            Self::TaskNotCancelable
            | Self::PushNotSupported
            | Self::Unsupported
            | Self::NoExtendedCard
            | Self::ExtensionRequired
            | Self::Version => (StatusCode::BAD_REQUEST, "FAILED_PRECONDITION"),
        }
    }
}

/// An error to send to an A2A client, in whichever binding it uses.
#[derive(Debug, Clone)]
pub(crate) struct Fault {
    kind: Kind,
    message: String,
    /// The status of an error at the level of HTTP, such as 401. It is used under JSON-RPC too.
    pub(crate) status: Option<StatusCode>,
}

impl Fault {
    /// Creates an error at the level of HTTP, for which A2A has no kind of its own.
    pub(crate) fn http(status: StatusCode, message: impl Into<String>) -> Self {
        let kind = if status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS {
            Kind::Internal
        } else {
            Kind::InvalidRequest
        };
        Self {
            kind,
            message: message.into(),
            status: Some(status),
        }
    }

    /// The error object for the JSON-RPC binding.
    pub(crate) fn to_rpc(&self) -> RpcError {
        RpcError::new(self.kind.code(), &self.message).with_data(self.details())
    }

    /// The status and the body of the response for the HTTP+JSON binding.
    pub(crate) fn to_rest(&self) -> (StatusCode, Value) {
        let (default_status, default_grpc_status) = self.kind.statuses();
        let status = self.status.unwrap_or(default_status);
        let grpc_status = match status {
            StatusCode::UNAUTHORIZED => "UNAUTHENTICATED",
            StatusCode::FORBIDDEN => "PERMISSION_DENIED",
            StatusCode::NOT_FOUND => "NOT_FOUND",
            StatusCode::TOO_MANY_REQUESTS => "RESOURCE_EXHAUSTED",
            StatusCode::SERVICE_UNAVAILABLE => "UNAVAILABLE",
            _ => default_grpc_status,
        };

        let body = json!({
            "error": {
                "code": status.as_u16(),
                "status": grpc_status,
                "message": self.message,
                "details": self.details(),
            }
        });
        (status, body)
    }

    fn details(&self) -> Value {
        json!([{
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": self.kind.reason(),
            "domain": "a2a-protocol.org",
        }])
    }
}

impl From<RpcError> for Fault {
    fn from(error: RpcError) -> Self {
        let kind = Kind::of_code(error.code).unwrap_or(Kind::Internal);
        kind.with_message(error.message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_a_code_of_its_own() {
        for kind in Kind::ALL {
            assert_eq!(Kind::of_code(kind.code()), Some(kind));
        }
    }
}
