//! The hints, and the forms of `icon`, `meta` and `ui` that the tests of MCP Apps do not use.

use toolnexus::mcp::AppView;
use toolnexus::{FnTool, McpProfile, Rule, ToolSearch, ToolSpec, Toolkit, json, tool};

use super::tool_of;
use crate::mcp::{call, modern, result};
use crate::support::{assert_has, mcp_and_a2a, reply, serve, tokens};

#[tool(
    icon = "files/icon.png",
    icon = "files/icon.jpg",
    icon = "files/icon.webp",
    icon(src = "files/icon.ico", mime_type = "image/x-icon"),
    icon = "data:image/gif;base64,aWNvbgo="
)]
fn decorated() {}

#[tokio::test]
async fn an_icon_is_listed_as_a_data_url_of_its_files_type() {
    let server = serve(mcp_and_a2a(Toolkit::builder().function(decorated))).await;

    let listed = result(modern(server.url(), "tools/list", json!({}))).await;

    for (position, format) in ["png", "jpeg", "webp", "x-icon", "gif"].iter().enumerate() {
        let expected = format!("data:image/{format};base64,aWNvbgo=");
        assert_eq!(listed["tools"][0]["icons"][position]["src"], expected);
    }
}

#[tool(ui = "files/plain.html")]
fn plain() {}

#[tool(ui(
    html = "files/plain.html",
    visibility = "model",
    frame_domains("https://frames.example"),
    permissions(camera, microphone, clipboard_write),
    domain = "stable.example"
))]
fn framed() {}

#[tokio::test]
async fn a_view_is_a_resource_named_after_its_tool_and_has_only_the_settings_given() {
    let toolkit = Toolkit::builder().function(plain).function(framed);
    let toolkit = toolkit.build().await.unwrap();

    let plain = toolkit.read_resource("ui://plain/view.html").await.unwrap();
    let framed = toolkit
        .read_resource("ui://framed/view.html")
        .await
        .unwrap();

    assert_eq!(
        plain["contents"][0]["text"],
        include_str!("files/plain.html")
    );
    assert!(
        plain["contents"][0]["_meta"]["ui"]["csp"].is_null(),
        "{plain}"
    );
    let expected = json!({
        "csp": { "frameDomains": ["https://frames.example"] },
        "permissions": { "camera": {}, "microphone": {}, "clipboardWrite": {} },
        "domain": "stable.example",
    });
    assert_eq!(framed["contents"][0]["_meta"]["ui"], expected);
}

#[tokio::test]
async fn a_tool_can_be_for_the_model_alone() {
    let tool = tool_of(framed).await;

    assert_eq!(
        tool.spec().meta("ui").unwrap()["visibility"],
        json!(["model"])
    );
}

#[tool(ui(visibility = "app"))]
fn refresh() -> &'static str {
    "fresh"
}

#[tokio::test]
async fn a_client_that_shows_no_views_can_still_call_a_tool_for_views() {
    let server = serve(mcp_and_a2a(Toolkit::builder().function(refresh))).await;

    let called = result(modern(
        server.url(),
        "tools/call",
        json!({ "name": "refresh" }),
    ))
    .await;

    assert_eq!(called["content"][0]["text"], "fresh");
}

#[tokio::test]
async fn a_page_that_is_given_to_a_spec_is_not_checked() {
    let page = r#"<script src="app.js"></script>"#;
    let spec = ToolSpec::new("chart", "").with_view(AppView::new(page));
    let builder = Toolkit::builder().tool(FnTool::new(spec, async |_, _| Ok(())));
    let toolkit = builder.build().await.unwrap();

    let read = toolkit.read_resource("ui://chart/view.html").await.unwrap();

    assert_eq!(read["contents"][0]["text"], page);
}

/// This compiles only if what the page's script and style sheet fetch is not checked.
#[tool(ui(
    html = "files/fetching.html",
    visibility = "both",
    prefers_border = false
))]
fn fetching() {}

#[tokio::test]
async fn a_tool_can_be_for_both_and_its_view_can_do_without_a_border() {
    let toolkit = Toolkit::builder().function(fetching).build().await.unwrap();

    let read = toolkit
        .read_resource("ui://fetching/view.html")
        .await
        .unwrap();

    assert_eq!(read["contents"][0]["_meta"]["ui"]["prefersBorder"], false);
    let tool = toolkit.get("fetching").unwrap();
    assert_eq!(
        tool.spec().meta("ui").unwrap()["visibility"],
        json!(["model", "app"])
    );
}

#[tokio::test]
async fn only_a_caller_who_may_use_a_tool_of_the_program_reads_its_view() {
    let app = mcp_and_a2a(Toolkit::builder().function(plain).function(framed))
        .authenticate(tokens())
        .allow(Rule::callers(["ann"]).tools(["plain"]))
        .allow(Rule::callers(["bob"]).tools(["framed"]));
    let server = serve(app).await;

    for (token, member) in [("ann-token", "result"), ("bob-token", "error")] {
        let params = json!({ "uri": "ui://plain/view.html" });
        let read = modern(server.url(), "resources/read", params);

        let (_, body) = reply(read.bearer_auth(token)).await;

        assert!(body[member].is_object(), "{token}: {body}");
    }
}

#[tokio::test]
async fn a_search_does_not_find_a_tool_for_views() {
    let builder = Toolkit::builder().function(plain).function(refresh);
    let profile = McpProfile::new().tool_search(ToolSearch::above(0));
    let server = serve(mcp_and_a2a(builder).mcp(profile)).await;

    for (query, expected) in [("plain", "plain:"), ("refresh", "No tool matches")] {
        let found = call(server.url(), "search_tools", json!({ "query": query })).await;

        assert_has(found, &[expected]);
    }
}

#[tool(
    icon(src = "https://example.com/a", mime_type = "image/gif", sizes("16x16", "48x48"), theme = "light"),
    meta("com.example/origin" = fixtures::tools::Point { x: 1 + 1, y: 0 })
)]
fn labelled() {}

#[tokio::test]
async fn an_icon_has_each_of_its_settings_and_a_member_of_meta_is_any_expression() {
    let server = serve(mcp_and_a2a(Toolkit::builder().function(labelled))).await;

    let listed = result(modern(server.url(), "tools/list", json!({}))).await;

    let icon = json!({
        "src": "https://example.com/a",
        "mimeType": "image/gif",
        "sizes": ["16x16", "48x48"],
        "theme": "light",
    });
    let tool = &listed["tools"][0];
    assert_eq!(tool["icons"], json!([icon]));
    assert_eq!(
        tool["_meta"]["com.example/origin"],
        json!({ "x": 2, "y": 0 })
    );
}

#[tool(read_only, open_world)]
fn browse() {}

#[tool(destructive, idempotent)]
fn overwrite() {}

#[tokio::test]
async fn each_hint_is_listed_under_its_name_in_mcp() {
    let builder = Toolkit::builder().function(browse).function(overwrite);
    let server = serve(mcp_and_a2a(builder)).await;

    let listed = result(modern(server.url(), "tools/list", json!({}))).await;

    let of_browse = json!({ "readOnlyHint": true, "openWorldHint": true });
    let of_overwrite = json!({ "destructiveHint": true, "idempotentHint": true });
    assert_eq!(listed["tools"][0]["annotations"], of_browse);
    assert_eq!(listed["tools"][1]["annotations"], of_overwrite);
}
