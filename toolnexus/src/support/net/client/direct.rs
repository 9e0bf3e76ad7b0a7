//! A client on hyper itself, for the one server to which a gateway sends every call.
//!
//! It behaves like the clients of [`builder`](super::builder), but has no proxy and no retries, and
//! does not parse a request's URL again. That saves a third of the work of an exchange.

use std::io;
use std::time::Duration;

use axum::http::header::{ACCEPT, ACCEPT_ENCODING, USER_AGENT};
use axum::http::{self, HeaderValue, Uri};
use bytes::Bytes;
use http_body_util::Full;
use hyper_rustls::{HttpsConnector, MaybeHttpsStream};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use reqwest::{Request, Response, ResponseBuilderExt as _};
use tokio::net::TcpStream;
use tower::ServiceExt as _;
use tower::timeout::Timeout;
use tower::util::BoxCloneSyncService;
use tower_http::decompression::Decompression;
use tower_http::follow_redirect::FollowRedirect;
use tower_http::follow_redirect::policy::{Limited, PolicyExt as _, SameOrigin, clone_body_fn};
use url::Url;

use super::errors::describe_cause;
use super::{
    CONNECT_TIMEOUT, MAX_REDIRECTS, OUR_USER_AGENT, POOL_IDLE_TIMEOUT, TLS, is_local,
    tls_without_roots, with_basic_auth,
};
use crate::support::net::next_stage;

/// A connection whose peer has vanished is found within this many probes.
const KEEPALIVE_PROBES: u32 = 3;
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(15);
/// How long data that has been sent may stay unacknowledged.
#[cfg(target_os = "linux")]
const UNACKNOWLEDGED_TIMEOUT: Duration = Duration::from_secs(30);

type Body = Full<Bytes>;
type Connector = BoxCloneSyncService<Uri, MaybeHttpsStream<TokioIo<TcpStream>>, io::Error>;
type Error = hyper_util::client::legacy::Error;

#[derive(Clone)]
pub(crate) struct Direct(Client<Connector, Body>);

impl Direct {
    /// Creates the client for `url`, unless the environment names a proxy for that.
    pub(super) fn to(url: &Url) -> Option<Self> {
        let uri = url.origin().ascii_serialization().parse().ok()?;
        if !is_local(url) && Matcher::from_system().intercept(&uri).is_some() {
            return None;
        }

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
        tcp.set_keepalive(Some(KEEPALIVE_INTERVAL));
        tcp.set_keepalive_interval(Some(KEEPALIVE_INTERVAL));
        tcp.set_keepalive_retries(Some(KEEPALIVE_PROBES));
        #[cfg(target_os = "linux")]
        tcp.set_tcp_user_timeout(Some(UNACKNOWLEDGED_TIMEOUT));
        // No redirect to another scheme is followed, so plain `http` needs no certificates.
        let tls = match url.scheme() {
            "http" => tls_without_roots(),
            _ => TLS.clone(),
        };

        // This limit also covers the lookup of the name and the handshake of TLS.
        let connector = Timeout::new(HttpsConnector::from((tcp, tls)), CONNECT_TIMEOUT);

        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .build(Connector::new(connector.map_err(io::Error::other)));
        Some(Self(client))
    }

    /// Sends `request` with `body` in place of its own.
    pub(super) async fn send(&self, request: Request, body: Bytes) -> Result<Response, String> {
        let mut request = with_basic_auth(request);
        let mut outgoing = http::Request::new(Body::new(body));
        let uri = request.url().as_str().parse();
        *outgoing.uri_mut() = uri.map_err(|error| format!("its URL is invalid: {error}"))?;
        *outgoing.method_mut() = request.method().clone();
        *outgoing.headers_mut() = std::mem::take(request.headers_mut());
        let defaults = [
            (ACCEPT, const { HeaderValue::from_static("*/*") }),
            (
                ACCEPT_ENCODING,
                const { HeaderValue::from_static("identity") },
            ),
            (
                USER_AGENT,
                const { HeaderValue::from_static(OUR_USER_AGENT) },
            ),
        ];
        for (name, value) in defaults {
            outgoing.headers_mut().entry(name).or_insert(value);
        }

        let policy = SameOrigin::new()
            .and::<_, Body, Error>(Limited::new(MAX_REDIRECTS))
            .and::<_, Body, Error>(clone_body_fn(|body: &Body| Some(body.clone())));
        let client = Decompression::new(FollowRedirect::with_policy(&self.0, policy));
        next_stage().await;
        let response = client.oneshot(outgoing).await;
        let response = response.map_err(|error| describe_cause(&error, error.is_connect()))?;

        // reqwest takes the URL of a response only from an extension that its builder sets.
        let mut with_url = http::Response::builder().url(request.url().clone());
        let mut response = response.map(reqwest::Body::wrap);
        if let Some(extensions) = with_url.extensions_mut() {
            response.extensions_mut().extend(std::mem::take(extensions));
        }
        Ok(response.into())
    }
}
