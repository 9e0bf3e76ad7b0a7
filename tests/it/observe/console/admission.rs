//! Which requests the console admits, and when it takes an anonymous caller for an operator.

use axum::Router;
use reqwest::RequestBuilder;
use toolnexus::{App, Rule, Server, Toolkit, Value, json};

use super::request;
use crate::support::{assert_has, builder, http, mcp_and_a2a, reply, serve, spawn, tokens};

async fn serve_console() -> Server {
    serve(mcp_and_a2a(builder()).console(true).authenticate(tokens())).await
}

fn anns_overview(server: &Server) -> RequestBuilder {
    request(server.url(), "overview", &json!({})).bearer_auth("ann-token")
}

fn get(server: &Server, path: &str) -> RequestBuilder {
    http().get(format!("{}{path}", server.url()))
}

/// Sends a request, and returns its HTTP status. It also asserts that the response has the content
/// security policy, which even a refusal must have.
async fn status_of(request: RequestBuilder) -> u16 {
    let response = request.send().await.unwrap();
    let policy = &response.headers()["content-security-policy"];
    assert_has(policy.to_str().unwrap(), &["default-src 'none'"]);
    response.status().as_u16()
}

#[tokio::test]
async fn an_operation_needs_a_token() {
    let server = serve_console().await;
    let without_token = request(server.url(), "overview", &json!({}));

    assert_eq!(status_of(without_token).await, 401);
    assert_eq!(status_of(anns_overview(&server)).await, 200);
}

#[tokio::test]
async fn an_operation_from_another_site_is_refused() {
    let server = serve_console().await;

    for (header, value) in [
        ("sec-fetch-site", "same-site"),
        ("origin", "https://evil.example"),
        ("host", "evil.example"),
    ] {
        let request = anns_overview(&server).header(header, value);
        assert_eq!(status_of(request).await, 403, "{header}");
    }
}

#[tokio::test]
async fn an_operation_without_the_consoles_own_header_is_refused() {
    let server = serve_console().await;
    let request = http()
        .post(format!("{}/console/api/overview", server.url()))
        .bearer_auth("ann-token");

    assert_eq!(status_of(request).await, 403);
}

#[tokio::test]
async fn an_operation_with_a_malformed_body_is_refused() {
    let server = serve_console().await;
    let malformed = request(server.url(), "timeline", &json!({ "scope": 7 }));

    assert_eq!(status_of(malformed.bearer_auth("ann-token")).await, 400);
}

#[tokio::test]
async fn the_page_needs_no_token() {
    let server = serve_console().await;

    for path in ["/console", "/console/"] {
        assert_eq!(status_of(get(&server, path)).await, 200, "{path}");
    }
}

#[tokio::test]
async fn the_page_is_refused_under_another_host_name() {
    let server = serve_console().await;
    let request = get(&server, "/console").header("host", "evil.example");

    assert_eq!(status_of(request).await, 403);
}

#[tokio::test]
async fn the_page_is_served_under_an_allowed_host_and_under_that_of_the_public_url() {
    let app = mcp_and_a2a(builder()).console(true).authenticate(tokens());
    let app = app.allow_host("inside.example");
    let server = serve(app.public_url("https://agents.example")).await;

    for host in ["inside.example", "agents.example", "localhost"] {
        let request = get(&server, "/console").header("host", host);
        assert_eq!(status_of(request).await, 200, "{host}");
    }
}

#[tokio::test]
async fn a_file_outside_the_page_is_not_served() {
    let server = serve_console().await;
    let request = get(&server, "/console/..%2FCargo.toml");

    assert_eq!(status_of(request).await, 404);
}

/// Nests `app` under a path of another router, and returns the overview for an anonymous caller.
async fn anonymous_overview(app: App) -> Value {
    let router = Router::new().nest("/in", app.router().await.unwrap());
    let url = spawn(router).await + "/in";
    let (_, overview) = reply(request(&url, "overview", &json!({}))).await;
    overview
}

#[tokio::test]
async fn only_a_private_app_without_rules_makes_everyone_an_operator() {
    let app = || mcp_and_a2a(Toolkit::builder()).console(true);

    let private = anonymous_overview(app()).await;
    assert_eq!(private["operator"], true);

    let public = anonymous_overview(app().public_url("https://agents.example")).await;
    assert_eq!(public["operator"], false);

    let with_rules = anonymous_overview(app().allow(Rule::callers(["*"]))).await;
    assert_eq!(with_rules["operator"], false);
}

#[tokio::test]
async fn the_config_turns_off_a_console_that_the_code_turned_on() {
    let config = json!({ "toolnexus": { "console": false } });
    let app = mcp_and_a2a(Toolkit::builder().config(config)).console(true);

    let overview = anonymous_overview(app).await;

    assert_eq!(overview["operator"], Value::Null);
}

#[tokio::test]
async fn the_code_turns_off_a_console_that_was_on() {
    let server = serve(mcp_and_a2a(builder()).console(true).console(false)).await;

    assert_eq!(reply(get(&server, "/console")).await.0, 404);
}
