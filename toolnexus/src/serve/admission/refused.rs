//! The refusal of a request, and the headers that go with it.

use axum::http::header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};

use crate::support::budget::Exhausted;
use crate::tasks::runtime::Refusal;

/// Why a request was refused. Each protocol puts the message in its own error format.
#[derive(Debug)]
pub(crate) struct Refused {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
    /// The header `WWW-Authenticate`, if it has more to say than `Bearer`.
    pub(super) challenge: Option<HeaderValue>,
}

impl Refused {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            challenge: None,
        }
    }

    /// Responds in a protocol's own error format, which `format` writes.
    pub(crate) fn respond_as<T: IntoResponse>(
        mut self,
        format: impl FnOnce(Self) -> T,
    ) -> Response {
        let challenge = self.challenge.take();
        let mut response = format(self).into_response();
        if let Some(challenge) = challenge {
            response.headers_mut().insert(WWW_AUTHENTICATE, challenge);
        }
        response
    }

    pub(super) fn busy(message: String) -> Self {
        Self::new(StatusCode::TOO_MANY_REQUESTS, message)
    }

    pub(crate) fn not_an_operator() -> Self {
        Self::new(
            StatusCode::FORBIDDEN,
            "this is for operators; name them in `toolnexus.operators` or `App::operator`",
        )
    }
}

impl IntoResponse for Refused {
    /// Responds with the message as plain text, for the routes that belong to no protocol.
    fn into_response(self) -> Response {
        self.respond_as(
            |Self {
                 status, message, ..
             }| { with_status_headers(status, (status, message).into_response()) },
        )
    }
}

impl From<Exhausted> for Refused {
    fn from(refusal: Exhausted) -> Self {
        Refusal::from(refusal).into()
    }
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::NotFound(_) | Refusal::Dropped(_) => StatusCode::NOT_FOUND,
            Refusal::WrongState(_) => StatusCode::CONFLICT,
            Refusal::Invalid(_) | Refusal::NotAnApprover { .. } => StatusCode::BAD_REQUEST,
            Refusal::Unsupported => StatusCode::NOT_IMPLEMENTED,
            Refusal::Busy(_) => StatusCode::TOO_MANY_REQUESTS,
            Refusal::TooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            Refusal::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
        };
        Self::new(status, refusal.to_string())
    }
}

/// Adds the header that a response with this status calls for, if there is one.
pub(crate) fn with_status_headers(status: StatusCode, mut response: Response) -> Response {
    let (name, value) = match status {
        StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
        StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT => (CONNECTION, "close"),
        StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => (RETRY_AFTER, "1"),
        _ => return response,
    };
    response
        .headers_mut()
        .insert(name, HeaderValue::from_static(value));
    response
}
