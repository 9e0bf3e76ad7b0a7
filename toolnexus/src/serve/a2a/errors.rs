//! The errors that several operations or bindings share.

use axum::http::StatusCode;
use axum::http::header::ALLOW;
use axum::response::{IntoResponse, Response};

use crate::serve::admission::{Refused, with_status_headers};
use crate::support::net::reply;
use crate::tasks::runtime::Refusal;
use crate::wire::a2a::{CONTENT_TYPE, Fault, Kind};

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::NotFound(_) | Refusal::Dropped(_) => {
                Kind::TaskNotFound.with_message(refusal.to_string())
            }
            Refusal::WrongState(_) => Kind::Unsupported.with_message(format!(
                "{refusal}, and only a task that waits for input takes a message"
            )),
            Refusal::Unsupported => Kind::Unsupported.with_message(refusal.to_string()),
            Refusal::Invalid(cause) | Refusal::NotAnApprover { cause, .. } => {
                Kind::InvalidParams.with_message(cause)
            }
            Refusal::Busy(cause) => Self::http(StatusCode::TOO_MANY_REQUESTS, cause),
            Refusal::TooLarge(cause) => Self::http(StatusCode::PAYLOAD_TOO_LARGE, cause),
            Refusal::Unavailable(cause) => Self::http(StatusCode::SERVICE_UNAVAILABLE, cause),
        }
    }
}

impl From<Refused> for Fault {
    fn from(refused: Refused) -> Self {
        Self::http(refused.status, refused.message)
    }
}

impl IntoResponse for Fault {
    /// Responds in the error format of the HTTP+JSON binding.
    fn into_response(self) -> Response {
        let (status, body) = self.to_rest();
        with_status_headers(status, reply::typed(status, CONTENT_TYPE, body.to_string()))
    }
}

/// The error for a path with no agent. An agent that the caller may not use gets the same error,
/// so that its existence is not revealed.
pub(super) fn agent_not_found() -> Fault {
    Fault::http(
        StatusCode::NOT_FOUND,
        "there is no agent at this path; `GET /a2a` lists the agents",
    )
}

pub(super) fn unknown_page_token() -> Fault {
    Kind::InvalidParams.with_message("`pageToken` is not one that this server gave")
}

/// A 405 response, with the `allowed` methods in its `Allow` header.
pub(super) fn method_not_allowed(allowed: &'static str) -> Response {
    let fault = Fault::http(
        StatusCode::METHOD_NOT_ALLOWED,
        format!("this path takes {allowed}"),
    );
    ([(ALLOW, allowed)], fault).into_response()
}
