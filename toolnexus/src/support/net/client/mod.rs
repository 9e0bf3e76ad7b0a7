//! Outgoing HTTP: bounded replies, no redirect to another origin, and no secret in an error.

mod body;
mod errors;
mod secrets;

use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub(crate) use body::{
    ServerEvent, is_event_stream, media_type, read_all_events, read_body, read_events,
};
pub(crate) use errors::{ReadError, Refusal, describe};
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Response};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt as _;
pub(crate) use secrets::{expand_headers, expand_url, with_basic_auth, without_secrets};
use url::Url;

use super::hosts::is_loopback;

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
