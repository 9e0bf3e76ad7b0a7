//! The built-in tool `webfetch`.

use axum::http::Uri;
use axum::response::{Html, IntoResponse as _, Redirect};
use axum::routing::get;
use toolnexus::{Builtins, Toolkit, json};

use super::helpers::{Workspace, error_of, output_of};
use crate::support::{assert_has, spawn, spawn_silent};

const HOME_PAGE: &str = "<script>no()</script><h1>Tea</h1><p>Is <b>hot</b>.</p>";

/// Starts a web site on loopback, and returns its URL.
async fn spawn_site() -> String {
    let pages = axum::Router::new()
        .route("/", get(Html(HOME_PAGE)))
        .route("/moved", get(Redirect::to("/")))
        .route("/redirect-loop", get(Redirect::to("/redirect-loop")))
        .route("/deep", get(Html("<div>".repeat(3000) + "bottom")))
        .route("/large", get(async || "x".repeat(6 * 1024 * 1024)))
        .route("/slow", get(std::future::pending::<()>));
    spawn(pages).await
}

async fn toolkit_that_may_fetch_loopback() -> Toolkit {
    let builtins = Builtins::new(".").allow_private_urls(true);
    Toolkit::builder().builtins(builtins).build().await.unwrap()
}

/// Fetches a page of a new site in `format`.
async fn fetch(path: &str, format: &str) -> String {
    let url = format!("{}{path}", spawn_site().await);
    let toolkit = toolkit_that_may_fetch_loopback().await;
    output_of(
        &toolkit,
        "webfetch",
        json!({ "url": url, "format": format }),
    )
    .await
}

#[tokio::test]
async fn a_page_is_given_in_the_format_that_is_asked_for() {
    assert_eq!(fetch("/", "markdown").await, "# Tea\n\nIs **hot**.\n");
    assert_eq!(fetch("/", "text").await, "Tea\n\nIs hot.\n");
    assert_has(fetch("/", "html").await, &["<h1>"]);
}

#[tokio::test]
async fn a_redirect_is_followed() {
    assert_eq!(fetch("/moved", "markdown").await, "# Tea\n\nIs **hot**.\n");
}

#[tokio::test]
async fn deeply_nested_html_is_converted() {
    assert_eq!(fetch("/deep", "text").await, "bottom\n");
}

#[tokio::test]
async fn a_page_that_cannot_be_fetched_is_an_error_that_says_why() {
    let site = spawn_site().await;
    let toolkit = toolkit_that_may_fetch_loopback().await;
    for (path, timeout_seconds, cause) in [
        ("/missing", 30.0, "HTTP 404"),
        ("/redirect-loop", 30.0, "more than 10"),
        ("/large", 30.0, "5 MiB"),
        ("/slow", 0.05, "timed out"),
    ] {
        let arguments = json!({ "url": format!("{site}{path}"), "timeout": timeout_seconds });

        let error = error_of(&toolkit, "webfetch", arguments).await;

        assert_has(error, &[cause]);
    }
}

#[tokio::test]
async fn a_private_address_is_refused_by_default() {
    let workspace = Workspace::new(&[]).await;
    let url = spawn_site().await;

    let error = workspace.error_of("webfetch", json!({ "url": url })).await;

    assert_has(error, &["non-public address"]);
}

#[tokio::test]
async fn a_file_url_is_refused() {
    let workspace = Workspace::new(&[("note", "private")]).await;
    let url = format!("file://{}", workspace.path("note").display());

    let error = workspace.error_of("webfetch", json!({ "url": url })).await;

    assert_has(error, &["`http://` or `https://`"]);
}

#[tokio::test]
async fn by_default_a_page_is_given_as_markdown() {
    let toolkit = toolkit_that_may_fetch_loopback().await;

    let page = output_of(&toolkit, "webfetch", json!({ "url": spawn_site().await })).await;

    assert_eq!(page, "# Tea\n\nIs **hot**.\n");
}

#[tokio::test]
async fn by_default_a_fetch_times_out_after_30_seconds() {
    let toolkit = toolkit_that_may_fetch_loopback().await;

    let outcome = toolkit
        .execute("webfetch", json!({ "url": spawn_silent().await }))
        .await;

    assert_has(outcome.text(), &["timed out", "30s"]);
}

#[tokio::test]
async fn ten_redirects_are_followed_and_no_more() {
    let count_down = async |uri: Uri| match uri.path()[1..].parse::<u8>().unwrap() {
        0 => "arrived".into_response(),
        left => Redirect::to(&format!("/{}", left - 1)).into_response(),
    };
    let site = spawn(axum::Router::new().fallback(count_down)).await;
    let toolkit = toolkit_that_may_fetch_loopback().await;

    for (redirects, expected) in [(10, "arrived"), (11, "more than 10")] {
        let arguments = json!({ "url": format!("{site}/{redirects}") });

        assert_has(
            toolkit.execute("webfetch", arguments).await.text(),
            &[expected],
        );
    }
}

#[tokio::test]
async fn a_page_of_5_mib_is_given_whole() {
    const BYTES: usize = 5 * 1024 * 1024;
    let url = spawn(axum::Router::new().fallback(async || "x".repeat(BYTES))).await;
    let toolkit = toolkit_that_may_fetch_loopback().await;

    let page = output_of(&toolkit, "webfetch", json!({ "url": url })).await;

    assert_eq!(page.len(), BYTES);
}
