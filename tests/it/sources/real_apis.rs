//! A FastAPI service and GitHub's API description, which `tests/interop/run` starts and installs.

use std::sync::{Arc, Mutex};

use toolnexus::llm::Style;
use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{Client, OpenApi, ToolSearch, Toolkit, Value, json};

use crate::interop::variable;
use crate::support::{assert_has, both, spawn};

#[tokio::test]
#[ignore = "needs the service that tests/interop/run starts"]
async fn the_operations_of_a_fastapi_service_work_through_mcp() {
    let api = json!({ "document": format!("{}/openapi.json", variable("SHOP")), "credentials": { "APIKeyHeader": "let-me-in" } });
    let service =
        both(Toolkit::builder().config(json!({ "toolnexus": { "openapi": { "shop": api } } })))
            .build()
            .await
            .unwrap();
    let client = McpClient::new(&service);
    let parts = json!([{ "name": "lid", "parts": [{ "name": "knob" }] }]);
    for (name, arguments, expected) in [
        (
            "shop_put_item",
            json!({ "key": "tea pot", "name": "pot", "price": 9.5, "parts": parts }),
            r#"{"pieces":3}"#,
        ),
        (
            "shop_get_item",
            json!({ "key": "tea pot" }),
            r#""price":9.5"#,
        ),
        (
            "shop_get_item",
            json!({ "key": "cup" }),
            r#"HTTP 404: {"detail":"no such item"}"#,
        ),
        (
            "shop_put_item",
            json!({ "key": "k", "name": "n", "parts": [{ "name": 7 }] }),
            "argument `parts.0.name`",
        ),
        (
            "shop_search",
            json!({ "word": ["a&b", "c"], "order": "newest", "x-team": "red" }),
            r#"{"word":["a&b","c"],"order":"newest","team":"red"}"#,
        ),
        (
            "shop_search",
            json!({ "word": ["a"], "order": "random" }),
            "argument `order`",
        ),
        (
            "shop_sign_up",
            json!({ "email": "a+b@example.com" }),
            "a+b@example.com",
        ),
        ("shop_delete_item", json!({ "key": "tea pot" }), "HTTP 204"),
    ] {
        assert_has(client.call(name, arguments).await.text(), &[expected]);
    }
    assert_has(
        service.toolkit().status()[0].skipped.concat(),
        &["`POST /photos`", "multipart"],
    );
}

#[tokio::test]
#[ignore = "needs the description that tests/interop/run installs"]
async fn a_thousand_tools_make_a_small_request_and_can_be_found() {
    let imported = OpenApi::new("github", variable("GITHUB_API"))
        .import()
        .await
        .unwrap();
    println!(
        "{} tools; left out: {:?}",
        imported.tools.len(),
        imported.skipped
    );
    assert!(imported.skipped.is_empty());
    let queries: Vec<_> = include_str!("../../interop/queries.tsv")
        .lines()
        .filter_map(|line| line.split_once('\t'))
        .collect();
    let wanted: Vec<_> = queries
        .iter()
        .map(|(_, id)| format!("github_{}", toolnexus::sanitize(id)))
        .collect();
    let (mut others, toolkit) = (0..1000 - wanted.len(), Toolkit::default());
    for tool in imported.tools {
        // A refusal of arguments shows that the schema compiles, and sends nothing.
        assert_has(
            tool.execute(json!({ "no such": 1 }))
                .await
                .text()
                .replace("required", "argument"),
            &["argument"],
        );
        if wanted.iter().any(|name| name == tool.spec().name()) || others.next().is_some() {
            toolkit.register(tool).unwrap();
        }
    }
    assert!(toolkit.tools().len() == 1000 && wanted.iter().all(|name| toolkit.get(name).is_some()));

    let sizes = Arc::new(Mutex::new(Vec::new()));
    let noted = sizes.clone();
    let note = async move |body: axum::body::Bytes| {
        noted.lock().unwrap().push(body.len());
        axum::Json::<Value>(
            json!({ "choices": [{ "message": { "content": "hi" }, "finish_reason": "stop" }] }),
        )
    };
    let client = Client::new(
        spawn(
            axum::Router::new()
                .fallback(note)
                .layer(axum::extract::DefaultBodyLimit::disable()),
        )
        .await,
        Style::OpenAi,
        "m",
    );
    for search in [ToolSearch::off(), ToolSearch::default()] {
        client
            .clone()
            .tool_search(search)
            .run("Open an issue.", &toolkit)
            .await
            .unwrap();
    }
    let model = ScriptedModel::new()
        .calls(
            queries
                .iter()
                .map(|(query, _)| ("search_tools", json!({ "query": query, "limit": 5 }))),
        )
        .text("done");
    let found = Client::with_provider(model)
        .run("go", &toolkit)
        .await
        .unwrap()
        .calls;
    let hits = found
        .iter()
        .zip(&wanted)
        .filter(|((_, result), name)| {
            result
                .text
                .lines()
                .any(|line| line.starts_with(&format!("{name}:")))
        })
        .count();
    let sizes = sizes.lock().unwrap();
    println!(
        "the first request has {} bytes, and with the search {}; {hits} of {} are in the top five",
        sizes[0],
        sizes[1],
        wanted.len()
    );
    assert!(sizes[1] * 20 <= sizes[0] && hits * 2 > wanted.len());
}
