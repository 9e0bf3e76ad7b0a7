//! How a response becomes a result: its headers, its redirects and its charset.

use axum::http::{HeaderMap, HeaderName, StatusCode};
use axum::response::Redirect;
use axum::routing::get;
use toolnexus::{HttpTool, Outcome, ToolSpec, Toolkit, json};

use super::helpers::done;
use super::openapi::api_with;
use crate::support::{assert_has, closed_port, spawn};

/// Starts a server that gives this response to every request, and returns its URL.
pub(super) async fn answering(status: u16, headers: &[(&str, &str)], body: &[u8]) -> String {
    let header = |(name, value): &(&str, &str)| {
        (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
    };
    let headers: HeaderMap = headers.iter().map(header).collect();
    let response = (
        StatusCode::from_u16(status).unwrap(),
        headers,
        body.to_vec(),
    );
    spawn(axum::Router::new().fallback(async move || response.clone())).await
}

pub(super) fn tool_at(url: &str) -> HttpTool {
    HttpTool::new(ToolSpec::new("t", ""), "GET", url)
}

pub(super) async fn call(tool: HttpTool) -> Outcome {
    tool.build().unwrap().execute(json!({})).await
}

/// Calls an operation at `url` that declares these headers, and has an API key.
async fn call_declaring(url: &str, headers: &[&str]) -> Outcome {
    let headers: toolnexus::Value = headers.iter().map(|name| (*name, json!({}))).collect();
    let responses = json!({ "2XX": { "headers": headers } });
    let operation = json!({ "responses": responses, "security": [{ "key": [] }] });
    let api = api_with(json!({ "/a": { "get": operation } }));
    let api = api.base_url(url).credential("key", "top-secret");
    let toolkit = Toolkit::builder().openapi(api).build().await.unwrap();
    toolkit.execute("x_get_a", json!({})).await
}

fn texts_of(outcome: Outcome) -> Vec<String> {
    let output = done(outcome);
    let texts = output.content().iter().filter_map(|piece| piece.as_text());
    texts.map(str::to_owned).collect()
}

#[tokio::test]
async fn the_declared_headers_follow_the_body_without_secrets_or_cookies() {
    let headers = [
        ("link", "</a?page=2&k=top-secret>; rel=\"next\""),
        ("link", "</a?page=9>; rel=\"last\""),
        ("set-cookie", "session=1"),
        ("x-undeclared", "1"),
    ];
    for body in ["[1]", r#"{"a":1}"#] {
        let url = answering(200, &headers, body.as_bytes()).await;

        let outcome = call_declaring(&url, &["Link", "Set-Cookie", "X-Absent"]).await;

        let links = "Link: </a?page=2&k=***>; rel=\"next\"\nLink: </a?page=9>; rel=\"last\"";
        assert_eq!(texts_of(outcome), [body, links]);
    }
}

#[tokio::test]
async fn an_error_has_the_declared_headers_too() {
    let url = answering(429, &[("retry-after", "7")], b"").await;

    let outcome = call_declaring(&url, &["Retry-After"]).await;

    assert_has(
        outcome.text(),
        &["HTTP 429: Too Many Requests\nRetry-After: 7"],
    );
}

#[tokio::test]
async fn a_hand_written_tool_shows_the_headers_that_it_names() {
    let url = answering(201, &[("location", "/a/7"), ("etag", "x")], b"made").await;

    let plain = call(tool_at(&url)).await;
    let naming = call(tool_at(&url).response_header("Location")).await;

    assert_eq!(texts_of(plain), ["made"]);
    assert_eq!(texts_of(naming), ["made", "Location: /a/7"]);
}

#[tokio::test]
async fn a_location_is_shown_unasked_if_there_is_no_body() {
    let url = answering(201, &[("location", "/a/7")], b"").await;

    assert_eq!(call(tool_at(&url)).await.text(), "HTTP 201\nLocation: /a/7");
}

#[tokio::test]
async fn a_redirect_to_another_origin_is_named_and_not_followed() {
    let target = format!("{}/file?signature=1", closed_port());
    for status in [301, 302, 303, 307] {
        let url = answering(status, &[("location", &target)], b"").await;

        let text = call(tool_at(&url)).await.text();

        assert_has(
            text,
            &[&format!("HTTP {status}"), &target, "another origin"],
        );
    }
}

#[tokio::test]
async fn text_is_decoded_by_its_charset() {
    for (content_type, body, expected) in [
        ("text/plain; charset=ISO-8859-1", &b"caf\xe9"[..], "café"),
        (
            "application/xml;Charset=\"latin1\"",
            b"<caf\xe9/>",
            "<café/>",
        ),
        (
            "application/json; charset=windows-1252",
            b"{ \"a\": \"\x80\" }",
            r#"{"a":"€"}"#,
        ),
        (
            "application/json",
            b"\xef\xbb\xbf{ \"a\": 1 }",
            r#"{"a":1}"#,
        ),
        ("text/csv; charset=utf-16le", b"a\0\xe9\0", "aé"),
        ("text/html; charset=Shift_JIS", b"\x92\x83", "茶"),
        ("text/plain; charset=unheard-of", b"caf\xc3\xa9", "café"),
    ] {
        let url = answering(200, &[("content-type", content_type)], body).await;

        assert_eq!(call(tool_at(&url)).await.text(), expected);
    }
}

#[tokio::test]
async fn the_text_of_an_error_is_decoded_by_its_charset() {
    let url = answering(
        404,
        &[("content-type", "text/html; charset=latin1")],
        b"caf\xe9",
    )
    .await;

    assert_has(call(tool_at(&url)).await.text(), &["HTTP 404: café"]);
}

#[tokio::test]
async fn xml_in_an_unnamed_charset_keeps_its_bytes() {
    let url = answering(200, &[("content-type", "application/xml")], b"\xe9").await;

    let output = done(call(tool_at(&url)).await);

    assert_eq!(
        output.content()[0].as_media(),
        Some(("application/xml", "6Q=="))
    );
}

#[tokio::test]
async fn a_charset_on_a_binary_type_leaves_the_bytes_alone() {
    let url = answering(
        200,
        &[("content-type", "application/pdf; charset=latin1")],
        b"\0\xff",
    )
    .await;

    let output = done(call(tool_at(&url)).await);

    assert_eq!(
        output.content()[0].as_media(),
        Some(("application/pdf", "AP8="))
    );
}

#[tokio::test]
async fn an_image_and_a_sound_are_content_of_their_types() {
    for (media_type, expected) in [("image/png", "image"), ("audio/wav", "audio")] {
        let url = answering(200, &[("content-type", media_type)], b"\0\xff").await;

        let output = json!(done(call(tool_at(&url)).await));

        assert_eq!(output["content"][0]["type"], expected);
    }
}

#[tokio::test]
async fn a_redirect_within_the_origin_is_followed() {
    let router = axum::Router::new().route("/old", get(Redirect::to("/new")));
    let url = spawn(router.route("/new", get("arrived"))).await;

    assert_eq!(call(tool_at(&format!("{url}/old"))).await.text(), "arrived");
}

#[tokio::test]
async fn a_declared_header_about_the_transfer_is_not_shown() {
    let url = answering(200, &[("content-type", "text/plain")], b"hi").await;

    let outcome = call_declaring(&url, &["Content-Type", "Content-Length"]).await;

    assert_eq!(texts_of(outcome), ["hi"]);
}
