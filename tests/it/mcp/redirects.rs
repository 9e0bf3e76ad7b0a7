//! How the requests to a remote server find their way: through redirects and proxies.

use axum::Router;
use axum::response::Redirect;
use axum::routing::any;
use toolnexus::{McpServer, json};

use super::requests::MODERN;
use super::scripted::{Script, text};
use super::setup::{execute_text, host};
use crate::support::{assert_has, builder, mcp_and_a2a, program, run, spawn, write};

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed_with_its_body() {
    let service = mcp_and_a2a(builder()).build().await.unwrap();
    let moved = any(async || Redirect::temporary("/mcp"));
    let url = spawn(service.router().route("/old", moved)).await;

    let toolkit = host(McpServer::remote("up", format!("{url}/old"))).await;

    assert_eq!(execute_text(&toolkit, "up_whoami").await, "anonymous");
}

#[tokio::test]
async fn a_circle_of_redirects_is_given_up() {
    let url = spawn(Router::new().fallback(async || Redirect::temporary("/again"))).await;

    let toolkit = host(McpServer::remote("up", url)).await;

    assert_has(format!("{:?}", toolkit.status()), &["HTTP 307"]);
}

#[tokio::test]
async fn a_request_names_its_sender_and_asks_for_no_compression() {
    let script = Script::new(MODERN).tool(json!({ "name": "t" }), text("ok"));
    let server = script.start().await;
    let url = server.url.replace("://", "://ann:secret@");

    execute_text(&host(McpServer::remote("up", url)).await, "up_t").await;

    let call = &server.received("tools/call")[0];
    assert!(call.header("user-agent").unwrap().starts_with("toolnexus/"));
    assert_eq!(call.header("accept-encoding"), Some("identity"));
    assert_eq!(call.header("authorization"), Some("Basic YW5uOnNlY3JldA=="));
    assert_eq!(call.header("host"), server.url.strip_prefix("http://"));
}

#[tokio::test]
async fn a_server_beyond_loopback_is_reached_through_the_proxy_of_the_environment() {
    let script = Script::new(MODERN).tool(json!({ "name": "t" }), text("by proxy"));
    let proxy = script.start().await;
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "mcpServers": { "up": { "url": "http://mcp.invalid/mcp" } } });
    write(folder.path(), "mcp.json", config.to_string());

    let mut command = program(folder.path(), &["call", "up_t"]);
    let ended = run(command.env("HTTP_PROXY", &proxy.url), "").await;

    assert_eq!(ended.stdout.trim(), "by proxy", "{}", ended.stderr);
    let call = &proxy.received("tools/call")[0];
    assert_eq!(call.header("host"), Some("mcp.invalid"));
}

#[tokio::test(start_paused = true)]
async fn a_handshake_of_tls_that_stalls_is_a_failure_to_connect() {
    // The kernel accepts the connection, and nothing ever answers on it.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("https://{}/mcp", silent.local_addr().unwrap());
    let mut limits = toolnexus::Limits::default();
    limits.startup_wait_ms = 60_000;

    let builder = toolnexus::Toolkit::builder().limits(limits);
    let toolkit = builder.server(McpServer::remote("up", url)).build().await;

    assert_has(
        format!("{:?}", toolkit.unwrap().status()),
        &["cannot connect"],
    );
}
