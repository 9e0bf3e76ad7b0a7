//! The keys that declare tools or change them: `http`, `openapi`, `builtins`, `subagents`,
//! `toolSearch` and `overrides`.

use axum::{Json, Router};
use tempfile::TempDir;
use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{Hint, ModelClient, Toolkit, Value, json};

use super::{Recorder, run_with, toolkit_of, with};
use crate::mcp::{modern, result};
use crate::support::{
    assert_has, builder, mcp_and_a2a, names, program, run, serve, spawn, with_timeout, write,
};

/// Starts a server that answers every request with a token.
async fn shop() -> Recorder {
    let token = json!({ "access_token": "issued-token", "token_type": "Bearer" });
    Recorder::start(move |_| Json(token.clone())).await
}

async fn with_http_tool(url: &str, more: Value) -> Toolkit {
    let tool = with(json!({ "url": format!("{url}/orders") }), &more);
    toolkit_of(json!({ "toolnexus": { "http": { "order": tool } } })).await
}

fn two_arguments() -> Value {
    json!({ "type": "object", "properties": { "shop": {}, "item": {} } })
}

#[tokio::test]
async fn the_method_the_query_and_the_body_decide_where_the_arguments_go() {
    for (settings, line, body) in [
        (json!({}), "GET /orders?shop=a&item=tea", ""),
        (
            json!({ "method": "HEAD" }),
            "HEAD /orders?shop=a&item=tea",
            "",
        ),
        (
            json!({ "method": "DELETE" }),
            "DELETE /orders?shop=a&item=tea",
            "",
        ),
        (
            json!({ "method": "PUT" }),
            "PUT /orders?shop=a",
            r#"{"item":"tea"}"#,
        ),
        (
            json!({ "method": "POST", "body": "form" }),
            "POST /orders?shop=a",
            "item=tea",
        ),
    ] {
        let shop = shop().await;
        let tool = json!({ "inputSchema": two_arguments(), "query": ["shop"] });
        let toolkit = with_http_tool(&shop.url, with(tool, &settings)).await;

        let _ = toolkit
            .execute("order", json!({ "shop": "a", "item": "tea" }))
            .await;

        let request = shop.first("");
        assert_eq!([request.line, request.body], [line, body]);
    }
}

#[tokio::test]
async fn without_a_schema_each_placeholder_and_each_name_in_the_query_is_a_string() {
    let shop = shop().await;
    let tool = json!({ "url": format!("{}/{{id}}", shop.url), "query": ["page"] });

    let toolkit = with_http_tool(&shop.url, tool).await;

    let tool = toolkit.get("order").unwrap();
    let expected = json!({ "id": { "type": "string" }, "page": { "type": "string" } });
    assert_eq!(tool.spec().input_schema()["properties"], expected);
}

#[tokio::test]
async fn a_token_is_fetched_with_the_scopes_and_the_audience_of_its_client() {
    let shop = shop().await;
    let client = json!({
        "clientId": "me",
        "clientSecret": "s3cret",
        "tokenUrl": format!("{}/token", shop.url),
        "scopes": ["read", "write"],
        "audience": "shop",
    });
    let toolkit = with_http_tool(&shop.url, json!({ "clientCredentials": client })).await;

    let _ = toolkit.execute("order", json!({})).await;

    let form = shop.first("POST /token").form();
    assert_eq!([&form["scope"], &form["audience"]], ["read write", "shop"]);
    let request = shop.first("GET /orders");
    assert_eq!(request.headers["authorization"], "Bearer issued-token");
}

/// Imports the API `shop` at `url`, whose operations `list` and `add` have the tag `pets`, and
/// `close` has none.
async fn with_api(url: &str, more: Value) -> (TempDir, Toolkit) {
    let folder = tempfile::tempdir().unwrap();
    let operations = json!({
        "get": { "operationId": "list", "tags": ["pets"] },
        "post": { "operationId": "add", "tags": ["pets"] },
        "delete": { "operationId": "close" },
    });
    let document = json!({ "openapi": "3.1.0", "paths": { "/orders": operations } });
    let file = write(folder.path(), "api.json", document.to_string());
    let api = with(json!({ "document": file, "baseUrl": url }), &more);
    let config = json!({ "toolnexus": { "openapi": { "shop": api } } });
    (folder, toolkit_of(config).await)
}

#[tokio::test]
async fn each_filter_selects_the_operations_of_an_api() {
    let shop = shop().await;

    for filter in [
        json!({ "tags": ["pets"] }),
        json!({ "includeTools": ["list", "a*"] }),
        json!({ "excludeTools": ["close"] }),
    ] {
        let (_folder, toolkit) = with_api(&shop.url, filter.clone()).await;

        let mut imported = names(&toolkit);
        imported.sort();
        assert_eq!(imported, ["shop_add", "shop_list"], "{filter}");
    }
}

/// Calls an HTTP tool and an operation of an API, both at `url` and with these settings.
async fn call_both(url: &str, settings: Value) -> [String; 2] {
    let by_hand = with_http_tool(url, settings.clone()).await;
    let (_folder, imported) = with_api(url, settings).await;
    [
        with_timeout(by_hand.execute("order", json!({})))
            .await
            .text(),
        with_timeout(imported.execute("shop_list", json!({})))
            .await
            .text(),
    ]
}

#[tokio::test]
async fn an_http_tool_and_an_api_send_their_headers() {
    let shop = shop().await;

    call_both(&shop.url, json!({ "headers": { "X-Team": "a" } })).await;

    let requests = shop.requests("GET /orders");
    let teams: Vec<_> = requests.iter().map(|it| &it.headers["x-team"]).collect();
    assert_eq!(teams, ["a", "a"]);
}

#[tokio::test]
async fn an_http_tool_and_an_api_show_the_headers_of_a_reply_that_they_name() {
    let shop = Recorder::start(|_| ([("etag", "v7")], "ordered")).await;

    for text in call_both(&shop.url, json!({ "responseHeaders": ["ETag"] })).await {
        assert_has(text, &["tag: v7"]);
    }
}

#[tokio::test]
async fn an_http_tool_and_an_api_end_a_call_at_their_timeout() {
    let url = spawn(Router::new().fallback(std::future::pending::<()>)).await;

    for text in call_both(&url, json!({ "timeoutMs": 50 })).await {
        assert_has(text, &["50ms"]);
    }
}

#[tokio::test]
async fn webfetch_reaches_loopback_only_if_private_urls_are_allowed() {
    let url = spawn(Router::new().fallback("the menu")).await;

    for (settings, is_reached) in [
        (json!({}), false),
        (json!({ "allowPrivateUrls": true }), true),
    ] {
        let config = json!({ "builtins": true, "toolnexus": { "builtins": settings } });
        let toolkit = toolkit_of(config).await;

        let outcome = toolkit.execute("webfetch", json!({ "url": url })).await;

        assert_eq!(outcome.text().contains("the menu"), is_reached);
    }
}

#[tokio::test]
async fn the_root_of_the_file_tools_is_by_default_the_working_directory() {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "note", "remember");
    write(folder.path(), "elsewhere/mcp.json", r#"{"builtins": true}"#);
    let mut command = program(folder.path(), &["--config", "elsewhere/mcp.json"]);
    command.args(["call", "read", "--args", r#"{"path": "note"}"#]);

    assert_has(run(&mut command, "").await.stdout, &["remember"]);
}

#[tokio::test]
async fn the_settings_of_the_built_in_tools_do_not_turn_them_on() {
    let config = json!({ "toolnexus": { "builtins": { "root": "." } } });

    let listed = run_with(&config, &["tools"]).await.stdout;

    assert!(
        listed.contains("native") && !listed.contains("builtin"),
        "{listed}"
    );
}

/// The system prompt and the names of the tools that a sub-agent with these settings gives its
/// model. The toolkit has the skill `packing`.
async fn shown_to_model_of(subagent: Value) -> (String, Vec<String>) {
    let skills = concat!(env!("CARGO_MANIFEST_DIR"), "/skills");
    let settings = json!({ "skills": skills, "subagents": { "critic": subagent } });
    let toolkit = builder().config(json!({ "toolnexus": settings }));
    let toolkit = toolkit.build().await.unwrap();
    let model = ScriptedModel::new()
        .call("critic", json!({ "task": "Look." }))
        .text("flawless")
        .text("done");

    let client = ModelClient::with_provider(model.clone());
    client.run("Go.", &toolkit).await.unwrap();

    let request = model.requests().remove(1);
    let tools = request.tools().iter().map(|it| it.spec().name().to_owned());
    (request.system.clone(), tools.collect())
}

#[tokio::test]
async fn a_sub_agent_has_by_default_its_description_as_its_prompt_and_no_tools_or_skills() {
    let (system, tools) = shown_to_model_of(json!({ "description": "Finds faults." })).await;

    assert_has(&system, &["Finds faults."]);
    assert!(
        tools.is_empty() && !system.contains("packing"),
        "{tools:?} {system}"
    );
}

#[tokio::test]
async fn a_sub_agent_has_the_instructions_the_tools_and_the_skills_that_are_set() {
    let subagent = json!({ "instructions": "Be harsh.", "tools": ["ad*"], "skills": ["packing"] });

    let (system, tools) = shown_to_model_of(subagent).await;

    assert_has(system, &["Be harsh.", "packing"]);
    assert_eq!(tools, ["add", "skill"]);
}

#[tokio::test]
async fn clients_are_shown_the_search_and_the_pinned_tools_only_with_gateway() {
    for is_gateway in [true, false] {
        let mut search = json!({ "threshold": 1, "pinned": ["add"] });
        if is_gateway {
            search["gateway"] = true.into();
        }
        let toolkit = builder().config(json!({ "toolnexus": { "toolSearch": search } }));
        let service = mcp_and_a2a(toolkit).build().await.unwrap();

        let shown = names(McpClient::new(&service).toolkit().await.unwrap());

        let is_shown = ["add", "search_tools", "flip"].map(|it| shown.contains(&it.to_owned()));
        assert_eq!(is_shown, [true, is_gateway, !is_gateway]);
    }
}

#[tokio::test]
async fn an_override_sets_each_hint_and_leaves_the_others() {
    let hints = [
        ("readOnly", Hint::ReadOnly),
        ("destructive", Hint::Destructive),
        ("idempotent", Hint::Idempotent),
        ("openWorld", Hint::OpenWorld),
    ];

    for (key, changed) in hints {
        let overrides = json!({ "whoami": { "hints": { key: true } } });
        let toolkit = builder().config(json!({ "toolnexus": { "overrides": overrides } }));

        let tool = toolkit.build().await.unwrap().get("whoami").unwrap();

        for (_, hint) in hints {
            assert_eq!(
                tool.spec().hint(hint) == Some(true),
                hint == changed,
                "{key}"
            );
        }
    }
}

#[tokio::test]
async fn an_override_sets_the_title_that_clients_are_shown() {
    let overrides = json!({ "add": { "title": "Sum up" } });
    let toolkit = builder().config(json!({ "toolnexus": { "overrides": overrides } }));
    let server = serve(mcp_and_a2a(toolkit)).await;

    let listed = result(modern(server.url(), "tools/list", json!({}))).await;

    assert_eq!(listed["tools"][0]["title"], "Sum up");
}
