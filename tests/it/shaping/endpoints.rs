//! Parts of the toolkit at `/mcp/{name}`.

use std::time::Duration;

use toolnexus::mcp::McpEndpoint;
use toolnexus::{
    App, Context, FnTool, Jwt, McpProfile, McpServer, Rule, Server, ToolSearch, ToolSpec, Toolkit,
    Value, json,
};

use super::site::{Site, reload, text};
use crate::mcp::everything;
use crate::support::{
    assert_has, closed_port, http, mcp_and_a2a, names, reply, serve, suspended, tokens, wait_until,
};

fn sums() -> McpProfile {
    McpProfile::new().endpoint("sums", McpEndpoint::tools(["add", "fl*", "enrol"]))
}

/// Connects to `path` as `caller`. The tools keep their names.
async fn connect(server: &Server, path: &str, caller: &str) -> Toolkit {
    let remote = McpServer::remote("up", format!("{}{path}", server.url()))
        .header("Authorization", format!("Bearer {caller}-token"))
        .prefix("");
    Toolkit::builder()
        .server(remote)
        .attended()
        .build()
        .await
        .unwrap()
}

/// Calls a tool at `path` without listing first, and returns the status and the body.
async fn post_call(server: &Server, path: &str, name: &str, arguments: Value) -> (u16, String) {
    let params = json!({ "name": name, "arguments": arguments });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let request = http().post(format!("{}{path}", server.url())).json(&call);
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.text().await.unwrap())
}

#[tokio::test]
async fn an_endpoint_lists_and_calls_only_what_it_names() {
    let server = serve(App::new(everything()).mcp(sums())).await;

    for path in ["/mcp/sums", "/mcp/sums/"] {
        let client = connect(&server, path, "ann").await;

        assert_eq!(names(&client), ["add", "enrol", "flip"]);
        assert_eq!(text(&client, "add", json!({ "a": 1, "b": 2 })).await, "3");
        assert!(client.resources().is_empty() && client.prompts().is_empty());
        let (_, refusal) = post_call(&server, path, "whoami", json!({})).await;
        assert_has(refusal, &["unknown tool"]);
    }
    assert!(names(&connect(&server, "/mcp", "ann").await).contains(&"whoami".into()));
}

#[tokio::test]
async fn an_endpoint_has_the_prompts_and_resources_that_it_names() {
    let endpoint = McpEndpoint::default().prompts(["review"]).resources(["*"]);
    let server =
        serve(App::new(everything()).mcp(McpProfile::new().endpoint("docs", endpoint))).await;

    let client = connect(&server, "/mcp/docs", "ann").await;

    assert!(names(&client).is_empty());
    assert_eq!(client.prompts().len(), 1);
    assert!(!client.resources().is_empty());
}

#[tokio::test]
async fn each_caller_gets_what_both_the_endpoint_and_their_rules_allow() {
    let app = App::new(everything())
        .mcp(sums())
        .authenticate(tokens())
        .allow(Rule::callers(["ann"]).tools(["add", "whoami"]))
        .allow(Rule::callers(["bob"]).tools(["flip"]));
    let server = serve(app).await;

    assert_eq!(names(&connect(&server, "/mcp/sums", "ann").await), ["add"]);
    assert_eq!(names(&connect(&server, "/mcp/sums", "bob").await), ["flip"]);
    for path in ["/mcp/sums", "/mcp/none"] {
        assert_eq!(post_call(&server, path, "add", json!({})).await.0, 401);
    }
}

#[tokio::test]
async fn tool_search_stays_within_the_endpoint() {
    let server = serve(App::new(everything()).mcp(sums().tool_search(ToolSearch::above(1)))).await;

    let (_, called) = post_call(
        &server,
        "/mcp/sums",
        "call_tool",
        json!({ "name": "whoami" }),
    )
    .await;
    let (_, found) = post_call(
        &server,
        "/mcp/sums",
        "search_tools",
        json!({ "query": "whoami" }),
    )
    .await;

    assert_has(called, &["unknown tool"]);
    assert_has(found, &["No tool matches"]);
}

#[tokio::test]
async fn an_unknown_endpoint_is_not_found() {
    let server = serve(App::new(everything()).mcp(sums())).await;

    let (status, body) = post_call(&server, "/mcp/sumz", "add", json!({})).await;

    assert_eq!(status, 404);
    assert_has(body, &["no endpoint `sumz`; did you mean `sums`"]);
}

#[tokio::test]
async fn a_question_is_answered_at_an_endpoint() {
    let server = serve(App::new(everything()).mcp(sums())).await;
    let client = connect(&server, "/mcp/sums", "ann").await;

    let mut cx = Context::default();
    for answer in [json!("Ann"), json!(40)] {
        let mut suspension = suspended(client.execute_with("enrol", json!({}), cx).await);
        let answer = suspension.request().reply(json!({ "value": answer }));
        suspension.answer(answer).unwrap();
        cx = Context::default().resuming(suspension);
    }

    assert_eq!(
        client.execute_with("enrol", json!({}), cx).await.text(),
        "Ann is 40"
    );
}

#[tokio::test]
async fn a_task_at_an_endpoint_calls_tools_that_the_endpoint_lacks() {
    let outer = FnTool::new(
        ToolSpec::new("outer", "").durable(),
        async |_, cx: Context| {
            cx.sleep(Duration::from_millis(10)).await?;
            cx.call("add", json!({ "a": 1, "b": 2 })).await
        },
    );
    let profile = McpProfile::new().endpoint("flows", McpEndpoint::tools(["outer"]));
    let server = serve(App::new(everything().tool(outer)).mcp(profile)).await;

    let client = connect(&server, "/mcp/flows", "ann").await;

    assert_eq!(text(&client, "outer", json!({})).await, "3");
}

#[tokio::test]
async fn endpoints_come_change_and_go_with_a_reload() {
    let site = Site::with(json!({}), json!({}));
    let server = serve(mcp_and_a2a(site.builder())).await;
    let set = async |settings| {
        site.configure(json!({}), settings);
        reload(server.service().toolkit()).await;
    };
    let renamed = json!({ "up_get": { "name": "customer" } });

    set(json!({ "endpoints": { "sales": { "tools": ["up_g*"] } }, "overrides": renamed })).await;
    let client = connect(&server, "/mcp/sales", "ann").await;
    assert_eq!(names(&client), ["customer"]);

    set(json!({ "endpoints": { "sales": { "tools": ["up_*"], "exceptTools": ["up_get"] } } }))
        .await;
    wait_until(async || names(&client) == ["up_put"]).await;

    set(json!({})).await;
    assert_eq!(
        post_call(&server, "/mcp/sales", "up_put", json!({}))
            .await
            .0,
        404
    );
}

#[tokio::test]
async fn the_path_stays_free_in_a_router_whose_app_has_no_endpoint() {
    let routes = mcp_and_a2a(everything()).router().await.unwrap();
    let own = axum::Router::new().route("/mcp/{page}", axum::routing::get("mine"));
    let url = crate::support::spawn(own.merge(routes)).await;

    let response = http().get(format!("{url}/mcp/help")).send().await.unwrap();

    assert_eq!(response.text().await.unwrap(), "mine");
}

#[tokio::test]
async fn a_mistake_in_an_endpoint_is_reported() {
    for (endpoints, status, cause) in [
        (
            json!({ "sse": { "tools": ["*"] } }),
            1,
            "the path of the SSE transport",
        ),
        (
            json!({ "a/b": { "tools": ["*"] } }),
            1,
            "needs a name of letters",
        ),
        (json!({ "sales": {} }), 1, "has no `tools`"),
        (
            json!({ "sales": { "tool": ["*"] } }),
            1,
            "did you mean `tools`",
        ),
        (
            json!({ "sales": { "tools": ["crm_*"] } }),
            0,
            "the endpoint `sales` names `crm_*`",
        ),
    ] {
        let checked = Site::with(json!({}), json!({ "endpoints": endpoints }))
            .check()
            .await;

        assert_has(checked.problems, &[cause]);
        assert_eq!(checked.status, status);
    }

    let profile = McpProfile::new().endpoint("sse", McpEndpoint::tools(["*"]));
    assert!(App::new(everything()).mcp(profile).build().await.is_err());
}

#[tokio::test]
async fn an_endpoint_lacks_a_tool_that_the_server_as_a_whole_does_not_serve() {
    let config = json!({ "mcpServer": { "tools": ["add", "whoami"] } });
    let server = serve(App::new(everything().config(config)).mcp(sums())).await;

    assert_eq!(names(&connect(&server, "/mcp/sums", "ann").await), ["add"]);
}

#[tokio::test]
async fn the_discovery_metadata_of_an_endpoint_names_the_whole_server_as_the_resource() {
    let app = App::new(everything()).mcp(sums());
    let server = serve(app.authenticate(Jwt::new(closed_port(), "us"))).await;

    let request = http().post(format!("{}/mcp/sums", server.url()));
    let refusal = request.json(&json!({})).send().await.unwrap();
    let challenge = refusal.headers()["www-authenticate"].to_str().unwrap();
    let (_, metadata) = reply(http().get(challenge.split('"').nth(1).unwrap())).await;

    assert_eq!(metadata["resource"], format!("{}/mcp", server.url()));
}

#[tokio::test]
async fn an_endpoint_matches_a_renamed_tool_under_either_name() {
    let overrides = json!({ "up_get": { "name": "customer" } });
    let endpoints = json!({ "old": { "tools": ["up_get"] }, "new": { "tools": ["customer"] } });
    let site = Site::with(
        json!({}),
        json!({ "overrides": overrides, "endpoints": endpoints }),
    );
    let server = serve(mcp_and_a2a(site.builder())).await;
    server.service().toolkit().ready().await;

    for path in ["/mcp/old", "/mcp/new"] {
        assert_eq!(names(&connect(&server, path, "ann").await), ["customer"]);
    }
}
