//! The client for outgoing HTTP.
//!
//! A request often carries credentials, and its server is not trusted. So a response is read only
//! up to a limit, a redirect to another origin is not followed, and errors leave secrets out.
//!
//! Requests and responses are reqwest's, but they are sent with hyper's client. Cargo would turn
//! reqwest's TLS on for the whole program, and either form of it breaks other code there. With no
//! crypto provider, the program's own `reqwest::Client::new()` panics. With reqwest's provider
//! beside ring, `rustls::ClientConfig::builder()` does.

mod body;
mod connect;
mod errors;
pub(crate) mod given;
mod network;
mod secrets;
mod tls;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use body::{
    ServerEvent, is_event_stream, media_type, read_all_events, read_body, read_events, read_json,
};
pub(crate) use connect::{Lookup, system_lookup};
use errors::timed_out;
pub(crate) use errors::{ReadError, Refusal, SendError, describe};
pub(crate) use network::HttpBuilder;
use network::Network;
use reqwest::header::HeaderMap;
use reqwest::{Body, Method, Request, Response};
use secrets::with_basic_auth;
pub(crate) use secrets::{expand_headers, expand_url, without_secrets};
use url::Url;

/// The transport of a request. Clones share their connections.
#[derive(Clone)]
pub(crate) enum Http {
    Network(Arc<Network>),
    /// A client that the program has set up itself.
    Given(reqwest::Client),
    /// A router in this process.
    #[cfg(feature = "testing")]
    Local(axum::Router),
}

impl Default for Http {
    fn default() -> Self {
        HttpBuilder::default().build()
    }
}

impl Http {
    pub(crate) async fn send(&self, request: Request) -> Result<Response, String> {
        self.execute(request).await.map_err(|error| error.message)
    }

    /// Sends a request that may take `timeout`, up to the end of its response's body.
    pub(crate) async fn send_within(
        &self,
        timeout: Duration,
        mut request: Request,
    ) -> Result<Response, String> {
        *request.timeout_mut() = Some(timeout);
        self.send(request).await
    }

    /// Sends a request, and keeps the kind of its error.
    pub(crate) async fn execute(&self, request: Request) -> Result<Response, SendError> {
        let request = with_basic_auth(request);
        match self {
            Self::Network(network) => network.send(request).await,
            Self::Given(client) => Ok(Box::pin(client.execute(request)).await?),
            #[cfg(feature = "testing")]
            Self::Local(router) => {
                let request = axum::http::Request::<Body>::try_from(request)?;
                let responding = tower::ServiceExt::oneshot(router.clone(), request);
                let Ok(response) = Box::pin(responding).await;
                Ok(response
                    .map(|body| Body::wrap_stream(body.into_data_stream()))
                    .into())
            }
        }
    }
}

pub(crate) fn get(url: Url, headers: HeaderMap) -> Request {
    let mut request = Request::new(Method::GET, url);
    *request.headers_mut() = headers;
    request
}

pub(crate) fn post(url: Url, headers: HeaderMap, body: impl Into<Body>) -> Request {
    let mut request = Request::new(Method::POST, url);
    *request.headers_mut() = headers;
    *request.body_mut() = Some(body.into());
    request
}
