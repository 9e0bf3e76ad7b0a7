//! What every HTTP request passes before a protocol sees it: host, caller, rate and size.

use std::sync::Arc;

use axum::body::{Body, Bytes, HttpBody as _};
use axum::http::header::{CONNECTION, WWW_AUTHENTICATE};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{FutureExt as _, StreamExt as _};

use crate::auth::rate::Rates;
use crate::auth::{Authenticator, Caller};
use crate::support::limits::{Limits, exceeded, millis};
use crate::support::net::hosts::Hosts;
use crate::toolkit::{Access, Rule};

pub(crate) struct Admission {
    pub(crate) hosts: Hosts,
    pub(crate) authenticator: Option<Arc<dyn Authenticator>>,
    pub(crate) access: Access,
    /// Only whom they are for counts.
    pub(crate) operators: Vec<Rule>,
    pub(crate) rates: Rates,
    pub(crate) limits: Limits,
}

/// A request that is not let in. Each protocol puts the message in its own error shape.
#[derive(Debug)]
pub(crate) struct Refused {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl IntoResponse for Refused {
    /// As plain text, for the routes that belong to no protocol.
    fn into_response(self) -> Response {
        Self::decorate(self.status, (self.status, self.message).into_response())
    }
}

impl Refused {
    pub(crate) fn not_an_operator() -> Self {
        Self {
            status: StatusCode::FORBIDDEN,
            message: "this is for operators; name them in `toolnexus.operators` or `App::operator`"
                .into(),
        }
    }

    /// Adds the headers that go with the status.
    pub(crate) fn decorate(status: StatusCode, mut response: Response) -> Response {
        let header = match status {
            StatusCode::UNAUTHORIZED => (WWW_AUTHENTICATE, "Bearer"),
            StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT => (CONNECTION, "close"),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                (axum::http::header::RETRY_AFTER, "1")
            }
            _ => return response,
        };
        response
            .headers_mut()
            .insert(header.0, HeaderValue::from_static(header.1));
        response
    }
}

impl Admission {
    pub(crate) fn check_host(&self, request: &Parts) -> Result<(), Refused> {
        self.hosts.check(request).map_err(|message| Refused {
            status: StatusCode::FORBIDDEN,
            message,
        })
    }

    pub(crate) async fn admit(&self, request: &Parts) -> Result<Caller, Refused> {
        self.check_host(request)?;
        if crate::support::trace::hops(&request.headers) > self.limits.hops {
            let message = exceeded(
                "the chain of programs that call one another, which may be a circle,",
                self.limits.hops,
                "hops",
                "hops",
            );
            return Err(Refused {
                status: StatusCode::LOOP_DETECTED,
                message,
            });
        }
        let caller = match &self.authenticator {
            None => Caller::default(),
            Some(authenticator) => authenticator
                .authenticate(request)
                .await
                .map_err(|denied| Refused {
                    status: if denied.is_outage {
                        StatusCode::SERVICE_UNAVAILABLE
                    } else {
                        StatusCode::UNAUTHORIZED
                    },
                    message: denied.to_string(),
                })?,
        };
        self.rates.charge(&caller).map_err(|message| Refused {
            status: StatusCode::TOO_MANY_REQUESTS,
            message,
        })?;
        Ok(caller)
    }

    pub(crate) fn is_operator(&self, caller: &Caller) -> bool {
        self.operators.iter().any(|rule| rule.is_for(caller))
    }

    pub(crate) fn issuer(&self) -> Option<&str> {
        self.authenticator.as_ref()?.issuer()
    }

    /// The URL at which this request's sender reaches the router.
    pub(crate) fn base_url(&self, request: &Parts) -> String {
        self.hosts.base_url(request, prefix(request))
    }

    pub(crate) async fn read(&self, body: Body) -> Result<Bytes, Refused> {
        let limit = self.limits.request_bytes;
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        let mut chunks = body.into_data_stream();
        let (mut first, mut whole, mut length) = (Bytes::new(), Vec::new(), 0);
        let (patience, mut started) = (millis(self.limits.read_timeout_ms), None);
        while declared <= limit && length <= limit {
            let next = match chunks.next().now_or_never() {
                Some(ready) => ready,
                None => {
                    // Each byte buys a millisecond, so that a trickle cannot hold the connection
                    // for ever.
                    let left = (patience + millis(length as u64)).saturating_sub(
                        started
                            .get_or_insert_with(std::time::Instant::now)
                            .elapsed(),
                    );
                    tokio::time::timeout(patience.min(left), chunks.next())
                        .await
                        .map_err(|_| Refused {
                            status: StatusCode::REQUEST_TIMEOUT,
                            message: exceeded(
                                "the wait for the request",
                                self.limits.read_timeout_ms as usize,
                                "ms",
                                "readTimeoutMs",
                            ),
                        })?
                }
            };
            let Some(chunk) = next else {
                return Ok(if whole.is_empty() {
                    first
                } else {
                    whole.into()
                });
            };
            let chunk = chunk.map_err(|error| Refused {
                status: StatusCode::BAD_REQUEST,
                message: format!("the request broke off: {error}"),
            })?;
            length += chunk.len();
            // Most bodies come in one piece, which needs no copy.
            if length == chunk.len() {
                first = chunk;
            } else {
                whole.extend_from_slice(&std::mem::take(&mut first));
                whole.extend_from_slice(&chunk);
            }
        }
        // Closing on a client that is still sending resets the connection before it reads the
        // refusal. So the rest is read and thrown away, for a short while.
        tokio::spawn(tokio::time::timeout(
            std::time::Duration::from_secs(2),
            chunks
                .take_while(|chunk| std::future::ready(chunk.is_ok()))
                .count(),
        ));
        Err(Refused {
            status: StatusCode::PAYLOAD_TOO_LARGE,
            message: exceeded("the request", limit, "bytes", "requestBytes"),
        })
    }
}

/// The path at which the router is nested in another.
pub(crate) fn prefix(request: &Parts) -> &str {
    let whole = request
        .extensions
        .get::<axum::extract::OriginalUri>()
        .map(|uri| uri.path());
    whole.map_or("", |whole| {
        whole.strip_suffix(request.uri.path()).unwrap_or(whole)
    })
}
