//! Sends requests over the network, with hyper's client.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use axum::BoxError;
use axum::http::header::{ACCEPT, ACCEPT_ENCODING, PROXY_AUTHORIZATION, USER_AGENT};
use axum::http::{self, HeaderName, HeaderValue, Uri};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt as _, StreamExt as _, stream};
use http_body_util::{BodyExt as _, Full};
use hyper_util::client::legacy::{Client, Error};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use reqwest::{Request, Response, ResponseBuilderExt as _};
use tower::ServiceExt as _;
use tower_http::decompression::Decompression;
use tower_http::follow_redirect::policy::{Limited, PolicyExt as _, SameOrigin, clone_body_fn};
use tower_http::follow_redirect::{FollowRedirect, RequestUri};
use url::Url;

use super::connect::{Connector, Lookup, Proxy, Stream, is_https, system_lookup};
use super::{Http, SendError, timed_out, tls};
use crate::support::net::next_stage;

pub(super) const MAX_REDIRECTS: usize = 5;
/// This is below the five seconds after which Node and uvicorn close an idle connection.
pub(super) const POOL_IDLE_TIMEOUT: Duration = Duration::from_secs(4);

/// A reply in gzip or deflate is decoded, but none is asked for, since a proxy that compresses an
/// event stream also holds its events back.
pub(super) static DEFAULT_HEADERS: [(HeaderName, HeaderValue); 3] = [
    (ACCEPT, HeaderValue::from_static("*/*")),
    (ACCEPT_ENCODING, HeaderValue::from_static("identity")),
    (
        USER_AGENT,
        HeaderValue::from_static(concat!("toolnexus/", env!("CARGO_PKG_VERSION"))),
    ),
];

type Body = Full<Bytes>;

/// Sets up a client. By default that uses the proxy which the environment names, follows redirects
/// within an origin, and reuses its connections.
pub(crate) struct HttpBuilder {
    connector: Connector,
    max_redirects: usize,
    max_idle_connections: usize,
}

impl Default for HttpBuilder {
    fn default() -> Self {
        Self {
            connector: Connector {
                lookup: Arc::new(system_lookup),
                proxy: Proxy::FromEnvironment(Matcher::from_system()),
                tls: None,
            },
            max_redirects: MAX_REDIRECTS,
            max_idle_connections: usize::MAX,
        }
    }
}

impl HttpBuilder {
    /// Sends every request through the proxy at `url`, even one to loopback.
    pub(crate) fn proxy(mut self, url: &Url) -> Result<Self, String> {
        let matcher = Matcher::builder().all(url.as_str()).build_strict();
        self.connector.proxy = Proxy::Always(matcher.map_err(|_| "its URL is invalid")?);
        Ok(self)
    }

    pub(crate) fn without_proxy(mut self) -> Self {
        self.connector.proxy = Proxy::None;
        self
    }

    /// Trusts the certificates in `pem`, as well as the system's.
    pub(crate) fn trusting(mut self, pem: &str) -> Result<Self, String> {
        self.connector.tls = Some(tls::trusting(pem)?);
        Ok(self)
    }

    /// Resolves names with `lookup`. It is not asked about a literal address.
    pub(crate) fn resolving(mut self, lookup: Lookup) -> Self {
        self.connector.lookup = lookup;
        self
    }

    pub(crate) fn without_redirects(mut self) -> Self {
        self.max_redirects = 0;
        self
    }

    pub(crate) fn without_reuse(mut self) -> Self {
        self.max_idle_connections = 0;
        self
    }

    pub(crate) fn build(self) -> Http {
        let connector = Arc::new(self.connector);
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(POOL_IDLE_TIMEOUT)
            .pool_max_idle_per_host(self.max_idle_connections)
            .build(Connect(connector.clone()));
        Http::Network(Arc::new(Network {
            client,
            connector,
            max_redirects: self.max_redirects,
        }))
    }
}

/// A [`Connector`] in the form that hyper's client takes.
#[derive(Clone)]
struct Connect(Arc<Connector>);

impl tower::Service<Uri> for Connect {
    type Response = Stream;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Stream, BoxError>>;

    fn poll_ready(&mut self, _: &mut std::task::Context<'_>) -> Poll<Result<(), BoxError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        Box::pin(self.0.clone().connect(uri))
    }
}

pub(crate) struct Network {
    client: Client<Connect, Body>,
    connector: Arc<Connector>,
    max_redirects: usize,
}

impl Network {
    /// Sends `request`. Its timeout, if it has one, also covers the body of the response.
    pub(super) async fn send(&self, request: Request) -> Result<Response, SendError> {
        let url = request.url().clone();
        let Some(&timeout) = request.timeout() else {
            return Ok(with_url(self.exchange(request).await?, url));
        };

        let mut expiry = Box::pin(tokio::time::sleep(timeout));
        let response = tokio::select! {
            response = Box::pin(self.exchange(request)) => response?,
            () = &mut expiry => return Err(SendError::new(&timed_out(), false)),
        };
        let response = response.map(|body| {
            let mut chunks = body.into_data_stream();
            reqwest::Body::wrap_stream(stream::poll_fn(move |cx| match expiry.poll_unpin(cx) {
                Poll::Ready(()) => Poll::Ready(Some(Err(timed_out().into()))),
                Poll::Pending => chunks.poll_next_unpin(cx).map_err(BoxError::from),
            }))
        });
        Ok(with_url(response, url))
    }

    async fn exchange(&self, request: Request) -> Result<http::Response<reqwest::Body>, SendError> {
        let mut request = whole(request).await?;
        for (name, value) in &DEFAULT_HEADERS {
            let header = request.headers_mut().entry(name);
            header.or_insert_with(|| value.clone());
        }
        // The credentials for a tunnel are sent as it is opened.
        if !is_https(request.uri())
            && let Some(proxy) = self.connector.proxy_for(request.uri())
            && let Some(credentials) = proxy.basic_auth()
        {
            let header = request.headers_mut().entry(PROXY_AUTHORIZATION);
            header.or_insert_with(|| credentials.clone());
        }

        let policy = SameOrigin::new()
            .and::<_, Body, Error>(Limited::new(self.max_redirects))
            .and::<_, Body, Error>(clone_body_fn(|body: &Body| Some(body.clone())));
        let client = Decompression::new(FollowRedirect::with_policy(&self.client, policy));
        next_stage().await;
        match client.oneshot(request).await {
            Ok(response) => Ok(response.map(reqwest::Body::wrap)),
            Err(error) => Err(SendError::new(&error, error.is_connect())),
        }
    }
}

/// Converts a request to one whose body is in one piece, so that it can follow a redirect.
async fn whole(request: Request) -> Result<http::Request<Body>, SendError> {
    let (head, body) = http::Request::<reqwest::Body>::try_from(request)?.into_parts();
    let body = Body::new(body.collect().await?.to_bytes());
    Ok(http::Request::from_parts(head, body))
}

/// Converts the response to a request for `url`, which redirects may have led elsewhere.
fn with_url(mut response: http::Response<reqwest::Body>, mut url: Url) -> Response {
    if let Some(RequestUri(last)) = response.extensions().get()
        && *last != *url.as_str()
    {
        url = last.to_string().parse().unwrap_or(url);
    }
    // reqwest takes the URL of a response only from an extension that its builder sets.
    if let Some(extensions) = http::Response::builder().url(url).extensions_mut() {
        response.extensions_mut().extend(std::mem::take(extensions));
    }
    response.into()
}

#[cfg(test)]
mod tests {
    use axum::Router;
    use axum::http::HeaderMap;
    use axum::response::Redirect;
    use axum::routing::get;

    use super::*;
    use crate::support::net::client;

    async fn serve(router: Router) -> Url {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        url.parse().unwrap()
    }

    fn request(url: Url) -> Request {
        client::get(url, HeaderMap::new())
    }

    #[tokio::test]
    async fn a_proxy_gets_the_whole_url_and_its_credentials() {
        let echo = async |uri: Uri, headers: HeaderMap| {
            format!("{uri} {:?}", headers[PROXY_AUTHORIZATION])
        };
        let mut proxy = serve(Router::new().fallback(echo)).await;
        proxy.set_username("ann").unwrap();
        proxy.set_password(Some("p@ss")).unwrap();
        let http = HttpBuilder::default().proxy(&proxy).unwrap().build();

        let response = http
            .send(request("http://api.test/a?b".parse().unwrap()))
            .await;

        let text = response.unwrap().text().await.unwrap();
        assert_eq!(text, r#"http://api.test/a?b "Basic YW5uOnBAc3M=""#);
    }

    #[tokio::test]
    async fn a_response_has_the_url_that_a_redirect_has_led_to() {
        let router = Router::new().route("/", get(Redirect::temporary("/new")));
        let url = serve(router).await;
        let staying = HttpBuilder::default().without_redirects().build();

        let followed = Http::default().send(request(url.clone())).await.unwrap();
        let stayed = staying.send(request(url.clone())).await.unwrap();

        assert_eq!(followed.url().path(), "/new");
        assert_eq!(stayed.status(), 307);
        assert_eq!(*stayed.url(), url);
    }

    #[tokio::test]
    async fn the_timeout_of_a_request_covers_the_body_of_its_response() {
        let endless =
            async || axum::body::Body::from_stream(stream::pending::<Result<Bytes, BoxError>>());
        let url = serve(Router::new().fallback(endless)).await;
        let http = Http::default();
        let response = http
            .send_within(Duration::from_secs(60), request(url))
            .await;

        tokio::time::pause();
        let error = response.unwrap().bytes().await.unwrap_err();

        assert!(client::describe(error).ends_with("timed out"));
    }
}
