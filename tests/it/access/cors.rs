//! Pages on other origins.

use axum::Router;
use axum::response::Html;
use reqwest::Method;
use tokio::process::Command;
use toolnexus::{Server, json};

use crate::interop::variable;
use crate::mcp::legacy;
use crate::support::{assert_has, builder, closed_port, http, mcp_and_a2a, serve, spawn};

const APP: &str = "https://app.example";

async fn serve_allowing(origin: &str) -> Server {
    let jwt = json!({ "issuer": closed_port(), "audience": "us" });
    let auth = json!({ "tokens": { "ann": "ann-token" }, "jwt": jwt });
    let config = json!({ "toolnexus": { "auth": auth, "cors": { "origins": [origin] } } });
    serve(mcp_and_a2a(builder().config(config)).console(true)).await
}

/// Whether the preflight request for `path` lets a page on `origin` go on.
async fn allows(server: &Server, path: &str, origin: &str) -> bool {
    let preflight = http()
        .request(Method::OPTIONS, format!("{}{path}", server.url()))
        .header("origin", origin)
        .header("access-control-request-method", "POST");
    let response = preflight.send().await.unwrap();
    assert!(
        !response
            .headers()
            .contains_key("access-control-allow-credentials")
    );
    response
        .headers()
        .contains_key("access-control-allow-origin")
}

#[tokio::test]
async fn only_the_named_origins_may_use_only_the_protocols() {
    let server = serve_allowing("https://*.app.example").await;

    for path in [
        "/mcp",
        "/a2a/tools",
        "/approvals",
        "/.well-known/oauth-protected-resource/mcp",
    ] {
        assert!(
            allows(&server, path, "https://eu.app.example").await,
            "{path}"
        );
        for origin in [
            "https://eu.app.example.evil",
            "http://eu.app.example",
            "null",
        ] {
            assert!(!allows(&server, path, origin).await, "{path} {origin}");
        }
    }
    for path in ["/console/api/tools", "/metrics", "/toolnexus/login"] {
        assert!(
            !allows(&server, path, "https://eu.app.example").await,
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_request_from_another_origin_is_refused_even_with_a_token() {
    let server = serve_allowing(APP).await;
    for (origin, status) in [(APP, 200), ("https://other.example", 403)] {
        let ping = legacy(server.url(), "ping", json!({})).bearer_auth("ann-token");

        let response = ping.header("origin", origin).send().await.unwrap();

        assert_eq!(response.status(), status, "{origin}");
    }
}

#[tokio::test]
async fn every_origin_cannot_be_allowed_without_authentication() {
    let built = mcp_and_a2a(builder()).allow_origin("*").build().await;

    assert_has(built.unwrap_err(), &["any web page could call every tool"]);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs the browser that tests/interop/console installs"]
async fn a_page_in_chromium_connects_from_another_origin() {
    let site = || spawn(Router::new().fallback(Html("<title>App</title>")));
    let allowed = site().await;
    let other = site().await;
    let server = serve_allowing(&allowed).await;

    let mut script = Command::new("node");
    script.args([&variable("ORIGIN_TEST"), server.url(), &allowed, &other]);

    assert!(script.kill_on_drop(true).status().await.unwrap().success());
}
