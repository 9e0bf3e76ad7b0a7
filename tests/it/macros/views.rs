//! The forms of `icon` and `ui` that the tests of MCP Apps do not use.

use toolnexus::mcp::AppView;
use toolnexus::{FnTool, ToolSpec, Toolkit, json, tool};

use super::tool_of;
use crate::mcp::{modern, result};
use crate::support::{mcp_and_a2a, serve};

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
