//! What the app mounts, and whom it lets in.

use fixtures::agents::Echo;
use toolnexus::{A2aProfile, App, Caller, Denied, Limits, McpProfile, Toolkit, json};

use crate::mcp::{call, legacy, text_of};
use crate::support::{assert_has, both, builder, http, reply, serve, soon, spawn, tokens};

const PATHS: [&str; 7] = [
    "/mcp",
    "/a2a",
    "/a2a/tools/agent-card.json",
    "/.well-known/agent-card.json",
    "/healthz",
    "/readyz",
    "/metrics",
];

async fn statuses(app: App) -> Vec<u16> {
    let (server, mut statuses) = (serve(app).await, Vec::new());
    for path in PATHS {
        statuses.push(reply(http().get(format!("{}{path}", server.url()))).await.0);
    }
    statuses
}

#[tokio::test]
async fn only_what_is_asked_for_is_mounted() {
    let agent = || builder().agent_of::<Echo>();
    assert_eq!(statuses(App::new(agent())).await, [404; 7]);
    assert_eq!(
        statuses(App::new(agent()).mcp(McpProfile::new())).await,
        [405, 404, 404, 404, 200, 200, 200]
    );
    assert_eq!(
        statuses(App::new(agent()).a2a(A2aProfile::new()).without_probes()).await,
        [404, 200, 404, 200, 404, 404, 404]
    );
    assert_eq!(
        statuses(both(agent())).await,
        [405, 200, 200, 200, 200, 200, 200]
    );
    assert_eq!(
        statuses(both(builder())).await,
        [405, 200, 200, 404, 200, 200, 200]
    );
    assert_eq!(
        statuses(App::new(
            builder().config(json!({ "a2a": { "name": "desk" } }))
        ))
        .await,
        [404, 200, 404, 200, 200, 200, 200]
    );
    assert_eq!(
        statuses(App::new(builder().config(json!({ "mcpServer": {} })))).await,
        [405, 404, 404, 404, 200, 200, 200]
    );
}

#[tokio::test]
async fn the_handle_has_the_real_port_and_stops_the_listener() {
    let server = serve(both(builder())).await;
    let (url, addr) = (server.url().to_owned(), server.addr());
    assert_eq!(url, format!("http://127.0.0.1:{}", server.port()));
    assert_has(
        App::default().serve(addr).await.unwrap_err(),
        &["cannot listen on", "in use"],
    );
    soon(server.stop()).await;
    assert!(http().get(url).send().await.unwrap_err().is_connect());
}

#[tokio::test]
async fn start_up_lists_the_problems_of_every_part_together() {
    let twins = A2aProfile::new()
        .agent(toolnexus::Agent::new("Echo"))
        .agent(toolnexus::Agent::new("Tools"))
        .route("{a", async |_| None);
    let app = App::new(
        builder()
            .agent_of::<Echo>()
            .skills("/no/such/folder")
            .config(json!({ "toolnexus": { "x": 1 } })),
    )
    .a2a(twins)
    .public_url("nowhere");
    let report = app.serve("no port").await.unwrap_err();
    assert_has(
        report,
        &[
            "7 problems",
            "cannot listen",
            "unknown key",
            "skills folder",
            "public URL",
            "both have the path",
            "reserved",
            "the route",
        ],
    );
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let server = serve(both(builder()).allow_host("https://tools.example:8443")).await;
    for (header, value, status) in [
        ("host", "rebound.example", 403),
        ("origin", "https://evil.example", 403),
        ("origin", "null", 403),
        ("origin", "http://localhost:3000", 200),
        ("host", "tools.example", 200),
    ] {
        assert_eq!(
            reply(legacy(server.url(), "tools/list", json!({})).header(header, value))
                .await
                .0,
            status,
            "{value}"
        );
        assert_eq!(
            reply(
                http()
                    .get(format!("{}/a2a", server.url()))
                    .header(header, value)
            )
            .await
            .0,
            status,
            "{value}"
        );
    }
}

#[tokio::test]
async fn an_address_beyond_loopback_needs_authentication() {
    assert_has(
        both(builder()).serve("0.0.0.0:0").await.unwrap_err(),
        &["--allow-anonymous"],
    );
}

#[tokio::test]
async fn one_hook_names_the_caller_for_both_protocols() {
    let from_config = both(
        builder().config(json!({ "toolnexus": { "auth": { "tokens": { "ann": "ann-token" } } } })),
    );
    let closure = |token: Option<&str>| {
        token
            .filter(|token| *token == "ann-token")
            .map(|_| Caller::named("ann"))
            .ok_or(Denied::new("who?"))
    };
    for app in [
        both(builder()).authenticate(tokens()),
        both(builder()).authenticate(closure),
        from_config,
    ] {
        let server = serve(app).await;
        let whoami = || legacy(server.url(), "tools/call", json!({ "name": "whoami" }));
        assert_eq!(
            text_of(&reply(whoami().bearer_auth("ann-token")).await.1["result"]),
            "ann"
        );
        assert_eq!(
            whoami()
                .bearer_auth("wrong")
                .send()
                .await
                .unwrap()
                .headers()["www-authenticate"],
            "Bearer"
        );
        let bridge = toolnexus::Peer::new(format!("{}/a2a/tools", server.url()));
        assert_eq!(
            toolnexus::a2a::Client::connect(bridge.clone())
                .await
                .unwrap_err()
                .status(),
            Some(401)
        );
        let bridge =
            toolnexus::a2a::Client::connect(bridge.header("Authorization", "Bearer ann-token"))
                .await
                .unwrap();
        assert_eq!(
            bridge.send(r#"{"tool": "whoami"}"#).await.unwrap().text(),
            "ann"
        );
        for (path, status) in [("/metrics", 401), ("/a2a", 401), ("/healthz", 200)] {
            assert_eq!(
                reply(http().get(format!("{}{path}", server.url()))).await.0,
                status
            );
        }
    }
}

#[tokio::test]
async fn bodies_past_the_limits_get_each_protocols_error_and_the_server_goes_on() {
    let mut limits = Limits::default();
    limits.request_bytes = 5000;
    let server =
        serve(both(builder().limits(limits).config(
            json!({ "toolnexus": { "limits": { "jsonDepth": 20 } } }),
        )))
        .await;
    for path in ["/mcp", "/a2a/tools", "/a2a/tools/message:send"] {
        let post = |body: String| reply(http().post(format!("{}{path}", server.url())).body(body));
        let (status, body) = post("x".repeat(100_000)).await;
        assert_eq!(status, 413);
        assert_has(&body["error"]["message"], &["5000 bytes", "requestBytes"]);
        assert_has(
            &post(r#"{"a":"#.repeat(21)).await.1["error"]["message"],
            &["20 levels", "jsonDepth"],
        );
        assert_has(
            &post("{oops".into()).await.1["error"]["message"],
            &["line 1 column 2"],
        );
    }
    assert_eq!(
        text_of(&call(server.url(), "add", json!({ "a": 1, "b": 1 })).await),
        "2"
    );
}

#[tokio::test]
async fn the_router_nests_in_another_app_and_its_cards_follow() {
    let router = both(Toolkit::builder().agent_of::<Echo>())
        .router()
        .await
        .unwrap();
    let url = spawn(axum::Router::new().nest("/ai", router)).await;
    for path in ["/ai", "/ai/a2a/echo"] {
        let agent = toolnexus::a2a::Client::connect(format!("{url}{path}"))
            .await
            .unwrap();
        assert_eq!(agent.send("hi").await.unwrap().text(), "echo: hi");
    }
}
