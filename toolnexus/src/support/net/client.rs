//! Outgoing HTTP: bounded replies, no redirect to another origin, and no secret in an error.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use percent_encoding::percent_decode_str;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, LOCATION};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Response};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt as _;
use sse_stream::SseByteStream;
use url::Url;

use super::hosts::is_loopback;
use crate::support::limits::exceeded;
use crate::support::messages::{clip, quoted, with_causes};
use crate::support::vars::Vars;

/// A TLS setup of our own leaves the process-wide crypto provider for the program to choose.
#[allow(deprecated, reason = "the other provider needs cmake to build")]
fn tls() -> rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default protocol versions")
}

fn trusting_nobody() -> ClientConfig {
    tls()
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth()
}

static TLS: LazyLock<ClientConfig> = LazyLock::new(|| match tls().with_platform_verifier() {
    Ok(verifying) => verifying.with_no_client_auth(),
    Err(error) => {
        tracing::warn!(
            "https will fail, since the system's root certificates cannot be loaded: {error}"
        );
        trusting_nobody()
    }
});

pub(crate) fn builder() -> ClientBuilder {
    builder_with(TLS.clone())
}

/// The same for requests that never leave plain `http`. Reading the system's certificates takes
/// longer than all the rest of a start.
pub(crate) fn plain_builder() -> ClientBuilder {
    builder_with(trusting_nobody())
}

fn builder_with(tls: ClientConfig) -> ClientBuilder {
    let same_origin = Policy::custom(|attempt| match attempt.previous() {
        [first, rest @ ..] if rest.len() < 5 && first.origin() == attempt.url().origin() => {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("toolnexus/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        // Below the five seconds after which Node and uvicorn close an idle connection.
        .pool_idle_timeout(Duration::from_secs(4))
        .redirect(same_origin)
        .referer(false)
}

/// A client for `url`. It uses the proxy that the environment names, but not for loopback.
pub(crate) fn client_for(url: &Url) -> Result<Client, String> {
    builder_for(url).build().map_err(describe)
}

pub(crate) fn builder_for(url: &Url) -> ClientBuilder {
    match url.host_str().is_some_and(is_loopback) {
        true if url.scheme() == "http" => plain_builder().no_proxy(),
        true => builder().no_proxy(),
        false => builder(),
    }
}

/// What carries a request: the network, or in tests a router in this process.
#[derive(Clone)]
pub(crate) enum Http {
    Network(Client),
    #[cfg(feature = "testing")]
    Local(axum::Router),
}

impl Http {
    pub(crate) fn to(url: &Url) -> Result<Self, String> {
        client_for(url).map(Self::Network)
    }

    pub(crate) async fn send(&self, request: reqwest::Request) -> Result<Response, String> {
        match self {
            Self::Network(client) => client
                .execute(with_basic_auth(request))
                .await
                .map_err(describe),
            #[cfg(feature = "testing")]
            Self::Local(router) => {
                let request =
                    axum::http::Request::<reqwest::Body>::try_from(request).map_err(describe)?;
                let Ok(response) = tower::ServiceExt::oneshot(router.clone(), request).await;
                Ok(response
                    .map(|body| reqwest::Body::wrap_stream(body.into_data_stream()))
                    .into())
            }
        }
    }
}

/// The user and the password in a URL, as basic authentication spells them.
fn basic_credentials(url: &Url) -> Option<String> {
    (!url.username().is_empty() || url.password().is_some()).then(|| {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<_>>())
    })
}

/// Moves them to a header. Left in the URL they would never be sent, and hyper would log them.
pub(crate) fn with_basic_auth(mut request: reqwest::Request) -> reqwest::Request {
    if let Some(Ok(mut value)) =
        basic_credentials(request.url()).map(|pair| HeaderValue::try_from(format!("Basic {pair}")))
    {
        let _ = (
            request.url_mut().set_username(""),
            request.url_mut().set_password(None),
        );
        value.set_sensitive(true);
        request.headers_mut().entry(AUTHORIZATION).or_insert(value);
    }
    request
}

/// Expands and parses a configured URL. An error quotes it as it was written.
pub(crate) fn expand_url(template: &str, vars: &Vars) -> Result<Url, String> {
    let text = vars.expand(template).map_err(|error| error.to_string())?;
    let url = Url::parse(text.trim())
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"));
    url.as_ref()
        .and_then(basic_credentials)
        .map(|pair| vars.hidden(pair));
    let cause = || match Url::parse(text.trim()) {
        Err(error) if text.trim().starts_with("http") && text.contains("://") => error.to_string(),
        _ => "it must start with `http://` or `https://`".to_owned(),
    };
    url.ok_or_else(|| {
        format!(
            "{} is no URL; {}",
            quoted(&without_secrets(template)),
            cause()
        )
    })
}

/// A URL without the places where keys are put: its user, password and query, and a segment that
/// looks like one.
pub(crate) fn without_secrets(url: &str) -> String {
    let (address, query) = url
        .split_once('?')
        .map_or((url, ""), |(address, _)| (address, "?***"));
    let hide_key = |(position, segment): (usize, &str)| {
        if position > 2 && !segment.contains(['.', ':']) {
            crate::support::vars::name_only(segment)
        } else {
            segment.to_owned()
        }
    };
    let address = address
        .split('/')
        .enumerate()
        .map(hide_key)
        .collect::<Vec<_>>()
        .join("/");
    let (scheme, rest) = address.split_at(address.find("://").map_or(0, |at| at + 3));
    match rest
        .rsplit_once('@')
        .filter(|(user, _)| !user.contains('/'))
    {
        Some((_, host)) => format!("{scheme}***@{host}{query}"),
        None => format!("{address}{query}"),
    }
}

/// Expands configured headers. Their values are secrets from then on, written out or not.
pub(crate) fn expand_headers(
    headers: &[(String, String)],
    vars: &Vars,
) -> Result<HeaderMap, String> {
    let mut map = HeaderMap::new();
    for (name, template) in headers {
        let failed = |cause: &dyn std::fmt::Display| {
            format!(
                "header {}: {cause}",
                quoted(&crate::support::vars::name_only(name))
            )
        };
        let text = vars.expand(template).map_err(|error| failed(&error))?;
        let mut value = HeaderValue::from_str(text.trim())
            .map_err(|_| failed(&"its value has a line break or a control character"))?;
        value.set_sensitive(true);
        if crate::support::vars::sounds_secret(name) {
            vars.hidden(
                text.split_whitespace()
                    .last()
                    .unwrap_or_default()
                    .to_owned(),
            );
        }
        let name =
            HeaderName::try_from(name.trim()).map_err(|_| failed(&"that is no header name"))?;
        map.try_insert(name, value)
            .map_err(|error| failed(&error))?;
    }
    Ok(map)
}

pub(crate) fn describe(error: reqwest::Error) -> String {
    let what = if error.is_connect() {
        "cannot connect"
    } else {
        "the connection failed"
    };
    let error = error.without_url();
    let root = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    })
    .last();
    format!("{what}: {}", root.map(with_causes).unwrap_or_default())
}

/// What to say of an unwanted response, after its body has been read.
pub(crate) struct Refusal(String);

impl Refusal {
    pub(crate) fn of(response: &Response) -> Self {
        let target = response
            .headers()
            .get(LOCATION)
            .and_then(|to| response.url().join(to.to_str().ok()?).ok());
        Self(
            match target.filter(|_| response.status().is_redirection()) {
                Some(to) => format!(
                    "HTTP {} to {}, which is not followed; configure that address",
                    response.status(),
                    to.origin().ascii_serialization()
                ),
                None => format!("HTTP {}", response.status()),
            },
        )
    }

    /// Hides secrets before the body is cut short, which could otherwise leave half of one.
    pub(crate) fn with_body(self, body: &[u8], vars: &Vars) -> String {
        let text = vars.redact(&String::from_utf8_lossy(&body[..body.len().min(16 * 1024)]));
        match text.split_whitespace().collect::<Vec<_>>().join(" ") {
            text if text.is_empty() => self.0,
            text => format!("{}: {}", self.0, clip(&text, 300)),
        }
    }
}

/// Why a body could not be read.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ReadError {
    #[error("{}", exceeded("the reply", *.0, "bytes", "messageBytes"))]
    TooLarge(usize),
    #[error("{0}")]
    Broken(String),
}

pub(crate) async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>, ReadError> {
    let mut body = Vec::new();
    while let Some(chunk) = response
        .chunk()
        .await
        .map_err(|error| ReadError::Broken(describe(error)))?
    {
        if body.len() + chunk.len() > limit {
            return Err(ReadError::TooLarge(limit));
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// In lower case, and without its parameters.
pub(crate) fn media_type(response: &Response) -> String {
    let stated = response
        .headers()
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok())
        .unwrap_or("application/octet-stream");
    stated
        .split(';')
        .next()
        .unwrap_or_default()
        .trim()
        .to_ascii_lowercase()
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    media_type(response) == "text/event-stream"
}

pub(crate) struct ServerEvent {
    pub(crate) name: Option<String>,
    /// Empty if there is none, or only blanks.
    pub(crate) data: String,
    pub(crate) id: Option<String>,
    pub(crate) retry: Option<u64>,
}

/// The events of a response that carry data, each of at most `limit` bytes.
pub(crate) fn read_events(
    response: Response,
    limit: usize,
) -> BoxStream<'static, Result<ServerEvent, ReadError>> {
    read_all_events(response, limit)
        .try_filter(|event| std::future::ready(!event.data.is_empty()))
        .boxed()
}

/// The same with those that only give an id or a time to wait.
pub(crate) fn read_all_events(
    response: Response,
    limit: usize,
) -> BoxStream<'static, Result<ServerEvent, ReadError>> {
    let since_event = Arc::new(AtomicUsize::new(0));
    let counter = since_event.clone();
    let chunks = response.bytes_stream().map(move |chunk| {
        let chunk = chunk.map_err(|error| ReadError::Broken(describe(error)))?;
        // A keep-alive comment belongs to no event, and a quiet stream may get any number of them.
        let is_comment = chunk.starts_with(b":") && chunk.len() < 256 && chunk.ends_with(b"\n\n");
        match counter.fetch_add(if is_comment { 0 } else { chunk.len() }, Ordering::Relaxed) > limit
        {
            true => Err(ReadError::TooLarge(limit)),
            false => Ok(chunk),
        }
    });
    // Some servers leave out the blank line after their last event.
    let chunks = chunks.chain(stream::iter([Ok(Bytes::from_static(b"\n\n"))]));
    SseByteStream::new(chunks)
        .map_err(|error| match error {
            sse_stream::Error::Body(error) => error
                .downcast()
                .map_or_else(|other| ReadError::Broken(other.to_string()), |own| *own),
            other => ReadError::Broken(format!("the event stream is malformed: {other}")),
        })
        .and_then(move |event| {
            since_event.store(0, Ordering::Relaxed);
            std::future::ready(match event.data.filter(|data| !data.trim().is_empty()) {
                Some(data) if data.len() > limit => Err(ReadError::TooLarge(limit)),
                data => Ok(ServerEvent {
                    name: event.event,
                    data: data.unwrap_or_default(),
                    id: event.id,
                    retry: event.retry,
                }),
            })
        })
        .boxed()
}
