//! The app's HTTP listener: the routes that it mounts, and the requests that it refuses.

use fixtures::agents::Echo;
use toolnexus::a2a::Client;
use toolnexus::{
    A2aProfile, Agent, App, Caller, Denied, Limits, McpProfile, Peer, Server, Toolkit,
    ToolkitBuilder, json,
};

use crate::mcp::{call, legacy, text_of};
use crate::support::{
    assert_has, builder, http, mcp_and_a2a, reply, serve, spawn, tokens, with_timeout,
};

fn get(server: &Server, path: &str) -> reqwest::RequestBuilder {
    http().get(format!("{}{path}", server.url()))
}

async fn status_of(request: reqwest::RequestBuilder) -> u16 {
    let (status, _) = reply(request).await;
    status
}

/// The status of a GET request to each route. A mounted `/mcp` responds with 405, because a GET
/// request needs a session.
#[derive(Debug, PartialEq)]
struct RouteStatuses {
    mcp: u16,
    agent_list: u16,
    bridge_card: u16,
    default_card: u16,
    healthz: u16,
    readyz: u16,
    metrics: u16,
}

const NOTHING_MOUNTED: RouteStatuses = RouteStatuses {
    mcp: 404,
    agent_list: 404,
    bridge_card: 404,
    default_card: 404,
    healthz: 404,
    readyz: 404,
    metrics: 404,
};

const ONLY_PROBES: RouteStatuses = RouteStatuses {
    healthz: 200,
    readyz: 200,
    metrics: 200,
    ..NOTHING_MOUNTED
};

async fn route_statuses(app: App) -> RouteStatuses {
    let server = serve(app).await;
    let status = async |path: &str| status_of(get(&server, path)).await;
    RouteStatuses {
        mcp: status("/mcp").await,
        agent_list: status("/a2a").await,
        bridge_card: status("/a2a/tools/agent-card.json").await,
        default_card: status("/.well-known/agent-card.json").await,
        healthz: status("/healthz").await,
        readyz: status("/readyz").await,
        metrics: status("/metrics").await,
    }
}

fn tools_and_agent() -> ToolkitBuilder {
    builder().agent_of::<Echo>()
}

#[tokio::test]
async fn without_a_profile_nothing_is_mounted() {
    let app = App::new(tools_and_agent());

    assert_eq!(route_statuses(app).await, NOTHING_MOUNTED);
}

#[tokio::test]
async fn the_mcp_profile_mounts_only_mcp_and_the_probes() {
    let app = App::new(tools_and_agent()).mcp(McpProfile::new());

    let expected = RouteStatuses {
        mcp: 405,
        ..ONLY_PROBES
    };
    assert_eq!(route_statuses(app).await, expected);
}

#[tokio::test]
async fn the_a2a_profile_without_probes_mounts_only_the_agents() {
    let app = App::new(tools_and_agent())
        .a2a(A2aProfile::new())
        .without_probes();

    let expected = RouteStatuses {
        agent_list: 200,
        default_card: 200,
        ..NOTHING_MOUNTED
    };
    assert_eq!(route_statuses(app).await, expected);
}

#[tokio::test]
async fn both_profiles_together_also_mount_the_bridge() {
    let app = mcp_and_a2a(tools_and_agent());

    let expected = RouteStatuses {
        mcp: 405,
        agent_list: 200,
        bridge_card: 200,
        default_card: 200,
        ..ONLY_PROBES
    };
    assert_eq!(route_statuses(app).await, expected);
}

#[tokio::test]
async fn the_bridge_is_not_the_default_agent() {
    let app_without_agent = mcp_and_a2a(builder());

    let expected = RouteStatuses {
        mcp: 405,
        agent_list: 200,
        bridge_card: 200,
        default_card: 404,
        ..ONLY_PROBES
    };
    assert_eq!(route_statuses(app_without_agent).await, expected);
}

#[tokio::test]
async fn an_a2a_section_in_the_config_mounts_an_agent() {
    let app = App::new(builder().config(json!({ "a2a": { "name": "desk" } })));

    let expected = RouteStatuses {
        agent_list: 200,
        default_card: 200,
        ..ONLY_PROBES
    };
    assert_eq!(route_statuses(app).await, expected);
}

#[tokio::test]
async fn an_mcp_server_section_in_the_config_mounts_mcp() {
    let app = App::new(builder().config(json!({ "mcpServer": {} })));

    let expected = RouteStatuses {
        mcp: 405,
        ..ONLY_PROBES
    };
    assert_eq!(route_statuses(app).await, expected);
}

#[tokio::test]
async fn the_servers_url_has_the_real_port() {
    let server = serve(mcp_and_a2a(builder())).await;

    assert_eq!(server.url(), format!("http://127.0.0.1:{}", server.port()));
}

#[tokio::test]
async fn an_address_that_is_in_use_stops_start_up() {
    let server = serve(mcp_and_a2a(builder())).await;

    let error = App::default().serve(server.addr()).await.unwrap_err();

    assert_has(error, &["cannot listen on", "in use"]);
}

#[tokio::test]
async fn stopping_the_server_closes_its_listener() {
    let server = serve(mcp_and_a2a(builder())).await;
    let url = server.url().to_owned();

    with_timeout(server.stop()).await;

    let error = http().get(url).send().await.unwrap_err();
    assert!(error.is_connect(), "{error}");
}

#[tokio::test]
async fn start_up_lists_the_problems_of_every_part_together() {
    let toolkit = tools_and_agent()
        .skills("/no/such/folder")
        .config(json!({ "toolnexus": { "x": 1 } }));
    // The toolkit already has an agent `Echo`, and the path of `Tools` belongs to the bridge.
    let profile = A2aProfile::new()
        .agent(Agent::new("Echo"))
        .agent(Agent::new("Tools"))
        .route("{a", async |_| None);
    let app = App::new(toolkit).a2a(profile).public_url("nowhere");

    let report = app.serve("no port").await.unwrap_err();

    let expected = [
        "7 problems",
        "cannot listen",
        "unknown key",
        "skills folder",
        "public URL",
        "both have the path",
        "reserved",
        "the route",
    ];
    assert_has(report, &expected);
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let server = serve(mcp_and_a2a(builder()).allow_host("https://tools.example:8443")).await;
    for (header, value, expected) in [
        ("host", "rebound.example", 403),
        ("origin", "https://evil.example", 403),
        ("origin", "null", 403),
        ("origin", "http://localhost:3000", 200),
        ("host", "tools.example", 200),
    ] {
        let mcp = legacy(server.url(), "tools/list", json!({})).header(header, value);
        let a2a = get(&server, "/a2a").header(header, value);

        assert_eq!(status_of(mcp).await, expected, "MCP, {header}: {value}");
        assert_eq!(status_of(a2a).await, expected, "A2A, {header}: {value}");
    }
}

#[tokio::test]
async fn an_address_beyond_loopback_needs_authentication() {
    let error = mcp_and_a2a(builder()).serve("0.0.0.0:0").await.unwrap_err();

    assert_has(error, &["--allow-anonymous"]);
}

/// Makes one app for each way to set up authentication. Each takes `ann-token` to mean Ann.
fn apps_with_authentication() -> [(&'static str, App); 3] {
    let closure = |token: Option<&str>| match token {
        Some("ann-token") => Ok(Caller::named("ann")),
        _ => Err(Denied::new("who?")),
    };
    let config = json!({ "toolnexus": { "auth": { "tokens": { "ann": "ann-token" } } } });
    [
        (
            "BearerTokens",
            mcp_and_a2a(builder()).authenticate(tokens()),
        ),
        ("a closure", mcp_and_a2a(builder()).authenticate(closure)),
        ("the config", mcp_and_a2a(builder().config(config))),
    ]
}

fn mcp_whoami(server: &Server) -> reqwest::RequestBuilder {
    legacy(server.url(), "tools/call", json!({ "name": "whoami" }))
}

fn bridge_peer(server: &Server) -> Peer {
    Peer::new(format!("{}/a2a/tools", server.url()))
}

#[tokio::test]
async fn one_authenticator_names_the_caller_for_both_protocols() {
    for (case, app) in apps_with_authentication() {
        let server = serve(app).await;

        let (_, body) = reply(mcp_whoami(&server).bearer_auth("ann-token")).await;
        assert_eq!(text_of(&body["result"]), "ann", "{case}");

        let peer = bridge_peer(&server).header("Authorization", "Bearer ann-token");
        let bridge = Client::connect(peer).await.unwrap();
        let response = bridge.send(r#"{"tool": "whoami"}"#).await.unwrap();
        assert_eq!(response.text(), "ann", "{case}");
    }
}

#[tokio::test]
async fn a_wrong_token_gets_a_bearer_challenge() {
    for (case, app) in apps_with_authentication() {
        let server = serve(app).await;

        let request = mcp_whoami(&server).bearer_auth("wrong");
        let response = request.send().await.unwrap();

        assert_eq!(response.headers()["www-authenticate"], "Bearer", "{case}");
    }
}

#[tokio::test]
async fn a_caller_without_a_token_gets_only_the_health_check() {
    for (case, app) in apps_with_authentication() {
        let server = serve(app).await;

        let error = Client::connect(bridge_peer(&server)).await.unwrap_err();
        assert_eq!(error.status(), Some(401), "{case}");
        assert_eq!(status_of(get(&server, "/metrics")).await, 401, "{case}");
        assert_eq!(status_of(get(&server, "/a2a")).await, 401, "{case}");
        assert_eq!(status_of(get(&server, "/healthz")).await, 200, "{case}");
    }
}

/// Posts `body` to MCP and to both bindings of A2A, and returns each status and error message.
///
/// The server takes at most 5000 bytes and 20 levels of JSON. One limit is set in code and the
/// other in the config, so that both have to apply.
async fn post_bad_body(body: String) -> Vec<(u16, String)> {
    let mut limits = Limits::default();
    limits.request_bytes = 5000;
    let config = json!({ "toolnexus": { "limits": { "jsonDepth": 20 } } });
    let server = serve(mcp_and_a2a(builder().limits(limits).config(config))).await;

    let mut errors = Vec::new();
    for path in ["/mcp", "/a2a/tools", "/a2a/tools/message:send"] {
        let request = http().post(format!("{}{path}", server.url()));
        let (status, response) = reply(request.body(body.clone())).await;
        errors.push((status, response["error"]["message"].to_string()));
    }

    let sum = call(server.url(), "add", json!({ "a": 1, "b": 1 })).await;
    assert_eq!(text_of(&sum), "2", "the server goes on after a bad body");
    errors
}

#[tokio::test]
async fn a_body_that_is_too_large_is_a_413_that_names_the_limit() {
    for (status, message) in post_bad_body("x".repeat(100_000)).await {
        assert_eq!(status, 413, "{message}");
        assert_has(message, &["5000 bytes", "requestBytes"]);
    }
}

#[tokio::test]
async fn json_that_is_too_deep_gets_an_error_that_names_the_limit() {
    for (_, message) in post_bad_body(r#"{"a":"#.repeat(21)).await {
        assert_has(message, &["20 levels", "jsonDepth"]);
    }
}

#[tokio::test]
async fn malformed_json_gets_an_error_with_its_position() {
    for (_, message) in post_bad_body("{oops".into()).await {
        assert_has(message, &["line 1 column 2"]);
    }
}

#[tokio::test]
async fn cards_have_the_right_urls_when_the_router_is_nested_in_another_app() {
    let app = mcp_and_a2a(Toolkit::builder().agent_of::<Echo>());
    let router = app.router().await.unwrap();
    let url = spawn(axum::Router::new().nest("/ai", router)).await;
    for path in ["/ai", "/ai/a2a/echo"] {
        let client = Client::connect(format!("{url}{path}")).await.unwrap();

        let response = client.send("hi").await.unwrap();

        assert_eq!(response.text(), "echo: hi", "{path}");
    }
}
