//! The bodies of hand-written HTTP tools. Operations of a document are encoded by the same code.

use toolnexus::{HttpBody, HttpTool, Limits, ToolSpec, Toolkit, Value, json};

use super::helpers::{error_of, request_of, spawn_echo_server};
use crate::support::assert_has;

/// Returns each part of the multipart body of an echoed request, from its `name=` on, with `\n` as
/// the line end.
pub(super) fn parts_of(request: &Value) -> Vec<String> {
    let content_type = request["headers"]["content-type"].as_str().unwrap();
    let (_, boundary) = content_type.split_once("; boundary=").unwrap();
    let body = request["body"].as_str().unwrap().replace("\r\n", "\n");
    let body = body.strip_suffix(&format!("--{boundary}--\n")).unwrap();

    let start = format!("--{boundary}\nContent-Disposition: form-data; ");
    let parts = body.split(&start).skip(1);
    parts
        .map(|part| part.strip_suffix('\n').unwrap().to_owned())
        .collect()
}

async fn tool_with(body: HttpBody) -> HttpTool {
    let mut spec = ToolSpec::new("t", "");
    if body == HttpBody::Multipart {
        let properties = json!({ "file": { "format": "binary" } });
        spec = spec
            .with_input_schema(json!({ "properties": properties, "additionalProperties": true }));
    }
    HttpTool::new(spec, "POST", spawn_echo_server().await).body(body)
}

async fn toolkit_with(body: HttpBody) -> Toolkit {
    let builder = Toolkit::builder().http(tool_with(body).await);
    builder.build().await.unwrap()
}

#[tokio::test]
async fn a_nested_field_of_a_form_has_brackets_at_every_level() {
    let toolkit = toolkit_with(HttpBody::Form).await;

    let arguments =
        json!({ "items": [{ "price": "p" }], "a": { "b": { "c": 1 } }, "tags": [1, 2] });
    let request = request_of(&toolkit, "t", arguments).await;

    assert_eq!(
        request["body"],
        "items%5B0%5D%5Bprice%5D=p&a%5Bb%5D%5Bc%5D=1&tags=1&tags=2"
    );
}

#[tokio::test]
async fn a_form_that_would_be_far_longer_than_its_arguments_is_refused() {
    let mut limits = Limits::default();
    limits.message_bytes = 100_000;
    let builder = Toolkit::builder()
        .limits(limits)
        .http(tool_with(HttpBody::Form).await);
    let toolkit = builder.build().await.unwrap();

    let error = error_of(&toolkit, "t", json!({ "k".repeat(1000): vec![0; 1000] })).await;

    assert_has(error, &["InvalidArguments", "messageBytes"]);
}

#[tokio::test]
async fn a_binary_body_is_decoded_from_any_usual_form_of_base64() {
    let toolkit = toolkit_with(HttpBody::Binary).await;

    for base64 in ["APv//g==", "APv//g", "APv__g", "APv/\r\n/g==\n"] {
        let request = request_of(&toolkit, "t", json!({ "body": base64 })).await;

        assert_eq!(
            request["headers"]["content-type"],
            "application/octet-stream"
        );
        assert_eq!(request["body"], "\0ûÿþ");
    }
}

#[tokio::test]
async fn a_binary_body_that_is_not_base64_is_refused() {
    let toolkit = toolkit_with(HttpBody::Binary).await;

    let error = error_of(&toolkit, "t", json!({ "body": "just some text" })).await;

    assert_has(error, &["InvalidArguments", "`body`", "base64"]);
}

#[tokio::test]
async fn a_multipart_body_has_a_part_for_each_field_item_and_file() {
    let toolkit = toolkit_with(HttpBody::Multipart).await;

    let file = json!({ "filename": "a b.csv", "text": "1,2" });
    let arguments =
        json!({ "n": 1, "none": null, "tags[]": ["a", "b"], "meta": { "k": 1 }, "file": file });
    let request = request_of(&toolkit, "t", arguments).await;

    assert_eq!(
        parts_of(&request),
        [
            "name=\"n\"\n\n1",
            "name=\"tags[]\"\n\na",
            "name=\"tags[]\"\n\nb",
            "name=\"meta\"\nContent-Type: application/json\n\n{\"k\":1}",
            "name=\"file\"; filename=\"a b.csv\"\nContent-Type: text/csv\n\n1,2",
        ]
    );
    assert!(request["headers"]["content-length"].is_string());
}

#[tokio::test]
async fn an_argument_cannot_add_a_header_to_a_part() {
    let toolkit = toolkit_with(HttpBody::Multipart).await;

    for arguments in [
        json!({ "a\"; filename=\"b": 1 }),
        json!({ "file": { "filename": "a\r\nX: y", "text": "" } }),
        json!({ "file": { "filename": "a", "contentType": "a/b\r\nX: y", "text": "" } }),
    ] {
        assert_has(
            error_of(&toolkit, "t", arguments).await,
            &["InvalidArguments"],
        );
    }
}

#[tokio::test]
async fn a_multipart_body_may_have_a_thousand_parts_and_no_more() {
    let toolkit = toolkit_with(HttpBody::Multipart).await;

    let request = request_of(&toolkit, "t", json!({ "n": vec![0; 1000] })).await;
    let error = error_of(&toolkit, "t", json!({ "n": vec![0; 1001] })).await;

    assert_eq!(parts_of(&request).len(), 1000);
    assert_has(error, &["at most 1000 parts"]);
}

#[tokio::test]
async fn a_post_without_a_body_has_a_length_of_zero() {
    for (body, arguments) in [
        (HttpBody::Raw, json!({})),
        (HttpBody::Raw, json!({ "body": "" })),
        (HttpBody::Form, json!({})),
    ] {
        let request = request_of(&toolkit_with(body).await, "t", arguments).await;

        assert_eq!(request["headers"]["content-length"], "0");
    }
}

#[tokio::test]
async fn a_string_is_a_file_only_if_its_schema_has_the_format_binary() {
    let toolkit = toolkit_with(HttpBody::Multipart).await;

    let request = request_of(&toolkit, "t", json!({ "file": "YQ==", "note": "YQ==" })).await;

    assert_eq!(
        parts_of(&request),
        [
            "name=\"file\"; filename=\"file\"\nContent-Type: application/octet-stream\n\na",
            "name=\"note\"\n\nYQ==",
        ]
    );
}

#[tokio::test]
async fn a_file_is_sent_with_the_content_type_that_it_names() {
    let toolkit = toolkit_with(HttpBody::Multipart).await;
    let file = json!({ "filename": "a.csv", "contentType": "text/x-own", "text": "1" });

    let request = request_of(&toolkit, "t", json!({ "file": file })).await;

    assert_has(&parts_of(&request)[0], &["Content-Type: text/x-own\n"]);
}

#[tokio::test]
async fn a_file_needs_either_base64_or_text() {
    let toolkit = toolkit_with(HttpBody::Multipart).await;

    for file in [
        json!({ "filename": "a" }),
        json!({ "filename": "a", "base64": "YQ==", "text": "a" }),
    ] {
        let error = error_of(&toolkit, "t", json!({ "file": file })).await;

        assert_has(error, &["either `base64` or `text`"]);
    }
}
