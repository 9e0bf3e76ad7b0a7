//! Builds the clients for outgoing HTTP.
//!
//! A request often carries credentials, and its server is not trusted. So a response is read only
//! up to a limit, a redirect to another origin is not followed, and errors leave secrets out.

mod body;
mod direct;
mod errors;
mod secrets;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub(crate) use body::{
    ServerEvent, is_event_stream, media_type, read_all_events, read_body, read_events, read_json,
};
use bytes::Bytes;
use direct::Direct;
pub(crate) use errors::{ReadError, Refusal, describe};
use reqwest::header::{ACCEPT_ENCODING, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Response};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject as _;
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::{BuilderVerifierExt as _, Verifier};
pub(crate) use secrets::{expand_headers, expand_url, with_basic_auth, without_secrets};
use url::Url;

use super::hosts::is_loopback;

const OUR_USER_AGENT: &str = concat!("toolnexus/", env!("CARGO_PKG_VERSION"));
const MAX_REDIRECTS: usize = 5;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// This is below the five seconds after which Node and uvicorn close an idle connection.
const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// Starts a TLS config that names its own crypto provider, which leaves the process-wide provider
/// for the program to choose.
#[allow(deprecated, reason = "the other provider needs cmake to build")]
fn tls_builder() -> rustls::ConfigBuilder<ClientConfig, rustls::WantsVerifier> {
    ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .expect("ring supports the default protocol versions")
}

/// A TLS config that trusts no certificate, so every `https` request fails.
fn tls_without_roots() -> ClientConfig {
    tls_builder()
        .with_root_certificates(RootCertStore::empty())
        .with_no_client_auth()
}

/// The TLS config that trusts the system's root certificates, which are loaded on first use.
static TLS: LazyLock<ClientConfig> =
    LazyLock::new(|| match tls_builder().with_platform_verifier() {
        Ok(verifying) => verifying.with_no_client_auth(),
        Err(error) => {
            tracing::warn!(
                "https will fail, since the system's root certificates cannot be loaded: {error}"
            );
            tls_without_roots()
        }
    });

/// A client builder for `http` and `https`.
pub(crate) fn builder() -> ClientBuilder {
    builder_with(TLS.clone())
}

/// A client builder like [`builder_for`] that also trusts the certificates in `pem`.
pub(crate) fn builder_trusting(pem: &str, url: &Url) -> Result<ClientBuilder, String> {
    let roots: Vec<_> = CertificateDer::pem_slice_iter(pem.as_bytes())
        .collect::<Result<_, _>>()
        .map_err(|error| format!("it is not PEM: {error}"))?;
    if roots.is_empty() {
        return Err("it has no block that starts with `-----BEGIN CERTIFICATE-----`".into());
    }

    let tls = tls_builder();
    let verifier = Verifier::new_with_extra_roots(roots, tls.crypto_provider().clone())
        .map_err(|error| error.to_string())?;
    // `dangerous` is rustls's way to any verifier but its own. This one makes all the checks.
    let verifying = tls
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let builder = builder_with(verifying.with_no_client_auth());
    if is_local(url) {
        return Ok(builder.no_proxy());
    }
    Ok(builder)
}

/// A client builder for plain `http` only. It does not load the system's certificates, which takes
/// longer than all the rest of start-up.
pub(crate) fn plain_builder() -> ClientBuilder {
    builder_with(tls_without_roots())
}

fn builder_with(tls: ClientConfig) -> ClientBuilder {
    let same_origin = Policy::custom(|attempt| match attempt.previous() {
        [first, rest @ ..]
            if rest.len() < MAX_REDIRECTS && first.origin() == attempt.url().origin() =>
        {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(OUR_USER_AGENT)
        // A reply in gzip or deflate is decoded, but none is asked for, since a proxy that
        // compresses an event stream also holds its events back.
        .default_headers(HeaderMap::from_iter([(
            ACCEPT_ENCODING,
            HeaderValue::from_static("identity"),
        )]))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .redirect(same_origin)
        .referer(false)
}

fn is_local(url: &Url) -> bool {
    url.host_str().is_some_and(is_loopback)
}

/// A client for `url`. It uses the proxy that the environment names, but not for loopback.
pub(crate) fn client_for(url: &Url) -> Result<Client, String> {
    builder_for(url).build().map_err(describe)
}

/// A client builder for `url`. It uses the proxy that the environment names, but not for loopback.
pub(crate) fn builder_for(url: &Url) -> ClientBuilder {
    if !is_local(url) {
        builder()
    } else if url.scheme() == "http" {
        plain_builder().no_proxy()
    } else {
        builder().no_proxy()
    }
}

/// The transport of requests that all go to one origin, and have no streamed body.
pub(crate) enum OriginClient {
    Direct(Box<Direct>),
    General(Http),
}

impl OriginClient {
    pub(crate) fn to(url: &Url) -> Result<Self, String> {
        match Direct::to(url) {
            Some(direct) => Ok(Self::Direct(Box::new(direct))),
            None => Http::to(url).map(Self::General),
        }
    }

    /// Sends `request`, which has no body yet, with `body`.
    pub(crate) async fn send(
        &self,
        mut request: reqwest::Request,
        body: Option<Bytes>,
    ) -> Result<Response, String> {
        match self {
            Self::Direct(direct) => direct.send(request, body.unwrap_or_default()).await,
            Self::General(http) => {
                *request.body_mut() = body.map(Into::into);
                Box::pin(http.send(request)).await
            }
        }
    }
}

/// The transport of a request: the network, or in tests a router in this process.
#[derive(Clone)]
pub(crate) enum Http {
    Network(Client),
    #[cfg(feature = "testing")]
    Local(axum::Router),
}

impl Http {
    /// The network transport for requests to `url`.
    pub(crate) fn to(url: &Url) -> Result<Self, String> {
        client_for(url).map(Self::Network)
    }

    pub(crate) async fn send(&self, request: reqwest::Request) -> Result<Response, String> {
        self.execute(request).await.map_err(describe)
    }

    /// Sends a request, and keeps the kind of its error.
    pub(crate) async fn execute(&self, request: reqwest::Request) -> reqwest::Result<Response> {
        match self {
            Self::Network(client) => client.execute(with_basic_auth(request)).await,
            #[cfg(feature = "testing")]
            Self::Local(router) => {
                let request = axum::http::Request::<reqwest::Body>::try_from(request)?;
                let Ok(response) = tower::ServiceExt::oneshot(router.clone(), request).await;
                Ok(response
                    .map(|body| reqwest::Body::wrap_stream(body.into_data_stream()))
                    .into())
            }
        }
    }
}
