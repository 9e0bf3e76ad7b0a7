//! A plain HTTP proxy, which copies each request to the URL in its argument and the response back.

use axum::body::Body;
use axum::extract::Request;
use axum::http::{StatusCode, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let upstream: Uri = std::env::args().nth(1).ok_or("no URL")?.parse()?;
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    let client = Client::builder(TokioExecutor::new()).build(connector);

    let forward = async move |mut request: Request| {
        *request.uri_mut() = upstream;
        match client.request(request).await {
            Ok(response) => Ok(response.map(Body::new)),
            Err(_) => Err(StatusCode::BAD_GATEWAY),
        }
    };
    Ok(bench_peers::serve(axum::Router::new().fallback(forward)).await?)
}
