//! The list of elements and texts that the page gets for a reply in Markdown.

use toolnexus::{Server, json};

use super::Console;
use crate::support::{builder, mcp_and_a2a, serve, tokens};

async fn serve_console() -> Server {
    serve(mcp_and_a2a(builder()).console(true).authenticate(tokens())).await
}

#[tokio::test]
async fn html_is_text_and_a_picture_is_a_link() {
    let server = serve_console().await;
    let texts = json!({ "texts": ["*a* <b>", "![b](https://example.com/b.png)"] });

    let parsed = Console::of(&server, "bob")
        .get_with("markdown", &texts)
        .await;

    let paragraph = json!({ "open": "p" });
    let link = json!({ "open": "a", "url": "https://example.com/b.png" });
    assert_eq!(
        parsed[0],
        json!([paragraph, { "open": "em" }, "a", null, " ", "<b>", null])
    );
    assert_eq!(parsed[1], json!([paragraph, link, "b", null, null]));
}

#[tokio::test]
async fn too_much_text_is_refused() {
    let server = serve_console().await;
    let texts = json!({ "texts": ["a".repeat(200_000), "b".repeat(200_000)] });

    assert_eq!(
        Console::of(&server, "bob").status("markdown", &texts).await,
        413
    );
}

#[tokio::test]
async fn a_text_with_too_many_elements_is_left_as_it_is_written() {
    let server = serve_console().await;
    let texts = json!({ "texts": ["*a* ".repeat(10_000)] });

    let parsed = Console::of(&server, "bob")
        .get_with("markdown", &texts)
        .await;

    assert_eq!(parsed, json!([null]));
}
