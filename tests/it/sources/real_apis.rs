//! A FastAPI service and GitHub's API description, which `tests/interop/run` starts and installs.

use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use axum::extract::DefaultBodyLimit;
use toolnexus::llm::Style;
use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{Client, OpenApi, Service, ToolSearch, Toolkit, json, sanitize};

use crate::interop::variable;
use crate::manual::reference::page::Page;
use crate::support::{assert_has, closed_port, mcp_and_a2a, spawn};

/// Serves the operations of the FastAPI service as tools.
async fn serve_shop() -> Service {
    let api = json!({
        "document": format!("{}/openapi.json", variable("SHOP")),
        "credentials": { "APIKeyHeader": "let-me-in" },
    });
    let config = json!({ "toolnexus": { "openapi": { "shop": api } } });
    let app = mcp_and_a2a(Toolkit::builder().config(config));
    app.build().await.unwrap()
}

#[tokio::test]
#[ignore = "needs the service that tests/interop/run starts"]
async fn the_operations_of_a_fastapi_service_work_through_mcp() {
    let service = serve_shop().await;
    let client = McpClient::new(&service);
    let parts = json!([{ "name": "lid", "parts": [{ "name": "knob" }] }]);

    // The order matters: the first call stores the item that later calls read and delete.
    for (tool, arguments, expected) in [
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
        assert_has(client.call(tool, arguments).await.text(), &[expected]);
    }
}

#[tokio::test]
#[ignore = "needs the service that tests/interop/run starts"]
async fn a_fastapi_service_takes_an_uploaded_file() {
    let service = serve_shop().await;
    let photo = json!({ "filename": "tea pot.png", "base64": "iVBORw==" });

    let outcome = McpClient::new(&service)
        .call("shop_upload", json!({ "photo": photo }))
        .await;

    assert_eq!(outcome.text(), r#""tea pot.png""#);
}

/// A query for `search_tools`, and the tool that it should find.
struct Search {
    query: &'static str,
    wanted_tool: String,
}

fn searches() -> Vec<Search> {
    let mut searches = Vec::new();
    for line in include_str!("../../interop/queries.tsv").lines() {
        if let Some((query, operation_id)) = line.split_once('\t') {
            let wanted_tool = format!("github_{}", sanitize(operation_id));
            searches.push(Search { query, wanted_tool });
        }
    }
    searches
}

/// Imports GitHub's API, and checks that each operation becomes a tool whose schema compiles.
/// Returns 1000 of those tools, among them each one that `searches` should find.
async fn thousand_github_tools(searches: &[Search]) -> Toolkit {
    let api = OpenApi::new("github", variable("GITHUB_API")).base_url(closed_port());
    let imported = api.import().await.unwrap();
    let count = imported.tools.len();
    println!("{count} tools; left out: {:?}", imported.skipped);
    assert!(imported.skipped.is_empty());

    let toolkit = Toolkit::default();
    let mut room_for_others = 1000 - searches.len();
    for tool in imported.tools {
        // A refusal of the arguments shows that the schema compiles, and sends no request.
        let refusal = tool.execute(json!({ "no such": 1 })).await.text();
        assert!(
            refusal.contains("argument") || refusal.contains("required"),
            "{refusal}"
        );

        let name = tool.spec().name();
        if searches.iter().any(|search| search.wanted_tool == name) {
            toolkit.register(tool).unwrap();
        } else if room_for_others > 0 {
            room_for_others -= 1;
            toolkit.register(tool).unwrap();
        }
    }

    assert_eq!(toolkit.tools().len(), 1000);
    for Search { wanted_tool, .. } in searches {
        assert!(toolkit.get(wanted_tool).is_some(), "{wanted_tool}");
    }
    toolkit
}

/// Returns the size in bytes of the first request that a run sends to its provider.
async fn first_request_size(toolkit: &Toolkit, tool_search: ToolSearch) -> usize {
    let sizes = Arc::new(Mutex::new(Vec::new()));
    let recorded = sizes.clone();
    let record_size = async move |body: Bytes| {
        recorded.lock().unwrap().push(body.len());
        let choice = json!({ "message": { "content": "hi" }, "finish_reason": "stop" });
        axum::Json(json!({ "choices": [choice] }))
    };
    let provider = axum::Router::new()
        .fallback(record_size)
        .layer(DefaultBodyLimit::disable());
    let client = Client::new(spawn(provider).await, Style::OpenAi, "m").tool_search(tool_search);

    client.run("Open an issue.", toolkit).await.unwrap();

    sizes.lock().unwrap()[0]
}

/// Returns how many of `searches` have their tool among the first five results.
async fn count_top_five_hits(toolkit: &Toolkit, searches: &[Search]) -> usize {
    let calls = searches
        .iter()
        .map(|search| ("search_tools", json!({ "query": search.query, "limit": 5 })));
    let client = Client::with_provider(ScriptedModel::new().calls(calls).text("done"));
    let run = client.run("go", toolkit).await.unwrap();

    let mut hits = 0;
    for (search, (_, result)) in searches.iter().zip(&run.calls) {
        let prefix = format!("{}:", search.wanted_tool);
        if result.text.lines().any(|line| line.starts_with(&prefix)) {
            hits += 1;
        }
    }
    hits
}

/// One test makes both measurements, because the import is slow.
#[tokio::test]
#[ignore = "needs the description that tests/interop/run installs"]
async fn a_thousand_tools_make_a_small_request_and_can_be_found() {
    let searches = searches();
    let toolkit = thousand_github_tools(&searches).await;

    let full_size = first_request_size(&toolkit, ToolSearch::off()).await;
    let size_with_search = first_request_size(&toolkit, ToolSearch::default()).await;
    let hits = count_top_five_hits(&toolkit, &searches).await;

    println!(
        "the first request has {full_size} bytes, and with the search {size_with_search}; \
         {hits} of {} are in the top five",
        searches.len()
    );
    let rows = Page::reference("sources").rows(&["With 1,000 operations of GitHub's REST API"]);
    let figures: Vec<_> = rows
        .iter()
        .map(|row| row.cell(1).replace(',', ""))
        .collect();
    assert_eq!(
        figures,
        [
            format!("{full_size} bytes"),
            format!("{size_with_search} bytes"),
            format!("{hits} of {}", searches.len())
        ]
    );
}
