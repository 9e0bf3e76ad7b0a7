//! Support for a reqwest client that the program builds itself.
//!
//! Whether reqwest has TLS is the program's choice, and no `cfg` here can test that. But a type's
//! own method comes before a trait's. So a trait stands in for the methods that reqwest may lack.

use reqwest::header::HeaderMap;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder};
use url::Url;

use super::connect::CONNECT_TIMEOUT;
use super::network::{DEFAULT_HEADERS, MAX_REDIRECTS, POOL_IDLE_TIMEOUT};
use super::tls::SYSTEM_ROOTS;

#[allow(dead_code, reason = "it is unused where reqwest has these methods")]
trait Missing: Sized {
    /// reqwest has this with any TLS.
    fn tls_sni(self, _: bool) {}

    /// reqwest has this with rustls.
    fn tls_backend_rustls(self) {}

    fn tls_backend_preconfigured(self, _: rustls::ClientConfig) -> Self {
        self
    }
}

impl Missing for ClientBuilder {}

/// Whether `method` is reqwest's own, which returns the builder where a stand-in returns nothing.
fn exists<Returned>(_method: impl Fn(ClientBuilder) -> Returned) -> bool {
    size_of::<Returned>() > 0
}

/// Returns a builder with the settings of this crate's own clients.
pub(crate) fn builder() -> ClientBuilder {
    let same_origin = Policy::custom(|attempt| match attempt.previous() {
        [first, rest @ ..]
            if rest.len() < MAX_REDIRECTS && first.origin() == attempt.url().origin() =>
        {
            attempt.follow()
        }
        _ => attempt.stop(),
    });
    let builder = Client::builder()
        .default_headers(HeaderMap::from_iter(DEFAULT_HEADERS.clone()))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(POOL_IDLE_TIMEOUT)
        .redirect(same_origin)
        .referer(false);

    if exists(|builder| builder.tls_backend_rustls()) {
        return builder.tls_backend_preconfigured(rustls::ClientConfig::clone(&SYSTEM_ROOTS));
    }
    builder
}

/// Fails if `url` needs TLS and reqwest has none. It would send such a request to a proxy in plain
/// text.
pub(crate) fn check_reaches(url: &Url) -> Result<(), String> {
    if url.scheme() == "https" && !exists(|builder| builder.tls_sni(true)) {
        return Err("the client given to `http_client` has no TLS; \
                    depend on reqwest with its feature `rustls` or `rustls-no-provider`"
            .into());
    }
    Ok(())
}
