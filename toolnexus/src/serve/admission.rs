//! Admission control: the checks that an HTTP request passes before a protocol handles it.
//!
//! The checks are in one place so that no protocol can be a way around another's. They are methods
//! that each handler calls, and not middleware, for two reasons. Each protocol reports a refusal in
//! its own error format. And some routes need only part of the checks: an agent card is public, and
//! the URL of a signal is its own credential.
//!
//! `Admission::admit` checks the host, the hop count, the credentials and the rate limit, in that
//! order and from the headers alone. A handler then calls `Admission::read_body`, which limits the
//! body's size and the time that it takes to arrive.
//!
//! The rules themselves are elsewhere: hosts in `support::net::hosts`, credentials and rate limits
//! in `auth`, and access rules in `toolkit`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::{Body, BodyDataStream, Bytes, HttpBody as _};
use axum::extract::OriginalUri;
use axum::http::header::{CONNECTION, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt as _, StreamExt as _};

use crate::auth::rate::RateLimiter;
use crate::auth::{Authenticator, Caller};
use crate::support::limits::{Limits, exceeded, millis};
use crate::support::net::hosts::Hosts;
use crate::support::trace;
use crate::toolkit::{Access, Rule};

/// How long the rest of an oversized body is read and discarded.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Who may call the servers, and within which limits.
pub(crate) struct Admission {
    pub(crate) hosts: Hosts,
    /// Identifies callers. Without one, every caller is anonymous.
    pub(crate) authenticator: Option<Arc<dyn Authenticator>>,
    pub(crate) access: Access,
    /// The rules that name the operators. Only their callers and scopes count, not what they allow.
    pub(crate) operators: Vec<Rule>,
    pub(crate) rates: RateLimiter,
    pub(crate) limits: Limits,
}

impl Admission {
    /// Checks only the host, for a route that needs no credentials.
    pub(crate) fn check_host(&self, request: &Parts) -> Result<(), Refused> {
        self.hosts
            .check(request)
            .map_err(|message| Refused::new(StatusCode::FORBIDDEN, message))
    }

    /// Runs every check that needs only the headers, and returns the caller.
    pub(crate) async fn admit(&self, request: &Parts) -> Result<Caller, Refused> {
        self.check_host(request)?;
        self.check_hops(request)?;
        let caller = self.authenticate(request).await?;
        self.rates
            .charge(&caller)
            .map_err(|message| Refused::new(StatusCode::TOO_MANY_REQUESTS, message))?;
        Ok(caller)
    }

    fn check_hops(&self, request: &Parts) -> Result<(), Refused> {
        if trace::hops(&request.headers) <= self.limits.hops {
            return Ok(());
        }
        let message = exceeded(
            "the chain of programs that call one another, which may be a circle,",
            self.limits.hops,
            "hops",
            "hops",
        );
        Err(Refused::new(StatusCode::LOOP_DETECTED, message))
    }

    async fn authenticate(&self, request: &Parts) -> Result<Caller, Refused> {
        let Some(authenticator) = &self.authenticator else {
            return Ok(Caller::default());
        };
        authenticator.authenticate(request).await.map_err(|denied| {
            let status = if denied.is_outage {
                StatusCode::SERVICE_UNAVAILABLE
            } else {
                StatusCode::UNAUTHORIZED
            };
            Refused::new(status, denied.to_string())
        })
    }

    /// Whether there are access rules.
    pub(crate) fn has_access_rules(&self) -> bool {
        !self.access.0.is_empty()
    }

    pub(crate) fn is_operator(&self, caller: &Caller) -> bool {
        self.operators.iter().any(|rule| rule.is_for(caller))
    }

    /// The authorization server that issues the callers' tokens, if the authenticator names one.
    pub(crate) fn issuer(&self) -> Option<&str> {
        self.authenticator.as_ref()?.issuer()
    }

    /// The URL at which this request's sender reaches the router.
    pub(crate) fn base_url(&self, request: &Parts) -> String {
        self.hosts.base_url(request, mount_path(request))
    }

    /// Reads a request's body, within the limits `requestBytes` and `readTimeoutMs`.
    pub(crate) async fn read_body(&self, body: Body) -> Result<Bytes, Refused> {
        let max_bytes = self.limits.request_bytes;
        let declared_bytes = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut chunks = body.into_data_stream();
        let mut buffer = BodyBuffer::default();
        // The clock starts at the first wait, so a body that has already arrived needs no timer.
        let mut first_wait = None;

        while declared_bytes <= max_bytes && buffer.len() <= max_bytes {
            let next = match chunks.next().now_or_never() {
                Some(ready) => ready,
                None => {
                    let waited = first_wait.get_or_insert_with(Instant::now).elapsed();
                    let timeout = self.chunk_timeout(buffer.len(), waited);
                    tokio::time::timeout(timeout, chunks.next())
                        .await
                        .map_err(|_| self.read_timed_out())?
                }
            };
            match next {
                Some(Ok(chunk)) => buffer.push(chunk),
                Some(Err(error)) => {
                    let message = format!("the request broke off: {error}");
                    return Err(Refused::new(StatusCode::BAD_REQUEST, message));
                }
                None => return Ok(buffer.into_bytes()),
            }
        }

        drain_in_background(chunks);
        let message = exceeded("the request", max_bytes, "bytes", "requestBytes");
        Err(Refused::new(StatusCode::PAYLOAD_TOO_LARGE, message))
    }

    /// How long to wait for the next chunk of a body.
    ///
    /// No single wait exceeds the read timeout. The body as a whole gets the read timeout plus a
    /// millisecond for each byte received, so that a trickle cannot hold the connection for ever.
    fn chunk_timeout(&self, received_bytes: usize, waited: Duration) -> Duration {
        let read_timeout = millis(self.limits.read_timeout_ms);
        let total = read_timeout + millis(received_bytes as u64);
        read_timeout.min(total.saturating_sub(waited))
    }

    fn read_timed_out(&self) -> Refused {
        let limit = self.limits.read_timeout_ms as usize;
        let message = exceeded("the wait for the request", limit, "ms", "readTimeoutMs");
        Refused::new(StatusCode::REQUEST_TIMEOUT, message)
    }
}

/// Collects the chunks of a body. Most bodies arrive in one chunk, which is kept without a copy.
#[derive(Default)]
struct BodyBuffer {
    /// The first chunk, until a second one arrives.
    only_chunk: Bytes,
    /// All the chunks, once there are several.
    joined: Vec<u8>,
}

impl BodyBuffer {
    fn len(&self) -> usize {
        self.only_chunk.len() + self.joined.len()
    }

    fn push(&mut self, chunk: Bytes) {
        if self.len() == 0 {
            self.only_chunk = chunk;
        } else {
            self.joined
                .extend_from_slice(&std::mem::take(&mut self.only_chunk));
            self.joined.extend_from_slice(&chunk);
        }
    }

    fn into_bytes(self) -> Bytes {
        if self.joined.is_empty() {
            self.only_chunk
        } else {
            self.joined.into()
        }
    }
}

/// Reads and discards the rest of a body, for a short while. Closing the connection while the
/// client is still sending would reset it before the client has read the refusal.
fn drain_in_background(chunks: BodyDataStream) {
    let draining = chunks
        .take_while(|chunk| std::future::ready(chunk.is_ok()))
        .count();
    tokio::spawn(tokio::time::timeout(DRAIN_TIMEOUT, draining));
}

/// Why a request was refused. Each protocol puts the message in its own error format.
#[derive(Debug)]
pub(crate) struct Refused {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl Refused {
    pub(crate) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
        }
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
        with_status_headers(self.status, (self.status, self.message).into_response())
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

/// The path at which the router is nested in another router. It is empty if it is not nested.
pub(crate) fn mount_path(request: &Parts) -> &str {
    let Some(original) = request.extensions.get::<OriginalUri>() else {
        return "";
    };
    let full_path = original.path();
    full_path
        .strip_suffix(request.uri.path())
        .unwrap_or(full_path)
}
