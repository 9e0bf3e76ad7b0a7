//! The media type that is chosen for the body of an operation, and how the body is then encoded.

use toolnexus::{Toolkit, Value, json};

use super::helpers::{error_of, request_of};
use super::http_bodies::parts_of;
use super::openapi::{api_with, toolkit_of};
use crate::support::assert_has;

const FORM: &str = "application/x-www-form-urlencoded";
const MULTIPART: &str = "multipart/form-data";

/// Returns a toolkit whose tool `x_t` has an optional body with this `content`.
async fn toolkit_with(content: Value) -> Toolkit {
    let operation = json!({ "operationId": "t", "requestBody": { "content": content } });
    toolkit_of(api_with(json!({ "/": { "post": operation } }))).await
}

async fn send(content: Value, arguments: Value) -> Value {
    request_of(&toolkit_with(content).await, "x_t", arguments).await
}

fn binary() -> Value {
    json!({ "type": "string", "format": "binary" })
}

#[tokio::test]
async fn each_field_of_a_form_is_sent_as_its_encoding_says() {
    let deep = json!({ "style": "deepObject", "explode": true });
    for (encoding, value, expected) in [
        (&deep, json!([{ "price": "p" }]), "f[0][price]=p"),
        (&deep, json!({ "a": { "b": ["c"] } }), "f[a][b][0]=c"),
        (&deep, json!([]), "f="),
        (&deep, json!(""), "f="),
        (&json!({ "explode": false }), json!([1, 2]), "f=1,2"),
        (&json!({ "style": "form" }), json!({ "a": 1 }), "a=1"),
        (&json!({}), json!([1, 2]), "f=1&f=2"),
        (&json!({}), json!({ "a": 1 }), "f=%7B%22a%22%3A1%7D"),
    ] {
        let form =
            json!({ "schema": { "properties": { "f": {} } }, "encoding": { "f": encoding } });

        let request = send(json!({ FORM: form }), json!({ "f": value })).await;

        assert_eq!(
            request["body"],
            expected.replace('[', "%5B").replace(']', "%5D")
        );
    }
}

#[tokio::test]
async fn a_file_is_recognised_in_the_words_of_each_version() {
    for (schema, encoding) in [
        (binary(), json!({ "contentType": "image/png, image/jpeg" })),
        (
            json!({ "allOf": [binary()] }),
            json!({ "contentType": "image/png" }),
        ),
        (
            json!({ "type": "string", "contentMediaType": "image/png" }),
            json!({}),
        ),
        (json!({}), json!({ "contentType": "image/png" })),
    ] {
        let form =
            json!({ "schema": { "properties": { "f": schema } }, "encoding": { "f": encoding } });

        let request = send(json!({ MULTIPART: form }), json!({ "f": "AP8=" })).await;

        let expected = "name=\"f\"; filename=\"f\"\nContent-Type: image/png\n\n\0ÿ";
        assert_eq!(parts_of(&request), [expected]);
    }
}

#[tokio::test]
async fn an_array_of_files_in_a_composed_body_has_a_part_for_each() {
    let files = json!({ "properties": { "f": { "type": "array", "items": binary() } } });
    let form = json!({ "schema": { "allOf": [files] } });

    let named = json!({ "filename": "b.png", "base64": "Yg==" });
    let request = send(
        json!({ MULTIPART: form }),
        json!({ "body": { "f": ["YQ==", named] } }),
    )
    .await;

    assert_eq!(
        parts_of(&request),
        [
            "name=\"f\"; filename=\"f\"\nContent-Type: application/octet-stream\n\na",
            "name=\"f\"; filename=\"b.png\"\nContent-Type: image/png\n\nb",
        ]
    );
}

#[tokio::test]
async fn a_string_stays_text_in_a_part_that_takes_text_or_base64_itself() {
    let properties = json!({
        "url": { "oneOf": [binary(), { "type": "string" }] },
        "encoded": { "type": "string", "format": "byte" },
    });
    let form = json!({ "schema": { "properties": properties } });

    let request = send(
        json!({ MULTIPART: form }),
        json!({ "url": "abcd", "encoded": "YQ==" }),
    )
    .await;

    assert_eq!(
        parts_of(&request),
        ["name=\"url\"\n\nabcd", "name=\"encoded\"\n\nYQ=="]
    );
}

#[tokio::test]
async fn another_multipart_type_keeps_its_name() {
    let request = send(
        json!({ "multipart/mixed": {} }),
        json!({ "body": { "a": 1 } }),
    )
    .await;

    assert_has(
        &request["headers"]["content-type"],
        &["multipart/mixed; boundary="],
    );
    assert_eq!(parts_of(&request), ["name=\"a\"\n\n1"]);
}

#[tokio::test]
async fn a_body_of_one_string_is_decoded_only_if_it_is_binary() {
    let text = json!({ "type": "string" });
    let encoded = json!({ "type": "string", "format": "byte" });
    for (media_type, schema, sent_type, sent) in [
        (
            "application/octet-stream",
            &text,
            "application/octet-stream",
            "\0ÿ",
        ),
        ("image/png", &json!({}), "image/png", "\0ÿ"),
        (
            "application/x-custom",
            &binary(),
            "application/x-custom",
            "\0ÿ",
        ),
        ("*/*", &binary(), "application/octet-stream", "\0ÿ"),
        (
            "application/octet-stream",
            &encoded,
            "application/octet-stream",
            "AP8=",
        ),
        ("text/csv", &binary(), "text/csv", "AP8="),
        (
            "application/x-ndjson",
            &text,
            "application/x-ndjson",
            "AP8=",
        ),
        ("application/sql", &text, "application/sql", "AP8="),
    ] {
        let content = json!({ media_type: { "schema": schema } });

        let request = send(content, json!({ "body": "AP8=" })).await;

        assert_eq!(request["headers"]["content-type"], sent_type);
        assert_eq!(request["body"], sent, "{media_type}");
    }
}

#[tokio::test]
async fn the_model_is_told_where_a_body_is_base64() {
    for schema in [json!({}), json!({ "type": "string", "format": "byte" })] {
        let toolkit = toolkit_with(json!({ "image/png": { "schema": schema } })).await;

        let tool = toolkit.get("x_t").unwrap();

        let body = &tool.spec().input_schema()["properties"]["body"];
        assert_has(&body["description"], &["image/png", "base64"]);
    }
}

#[tokio::test]
async fn text_is_sent_in_the_charset_of_its_media_type_or_refused() {
    let toolkit = toolkit_with(json!({ "text/plain; charset=ISO-8859-1": {} })).await;

    let request = request_of(&toolkit, "x_t", json!({ "body": "café" })).await;
    let error = error_of(&toolkit, "x_t", json!({ "body": "茶" })).await;

    assert_eq!(request["headers"]["content-length"], "4");
    assert_has(error, &["InvalidArguments", "cannot be written in"]);
}

#[tokio::test]
async fn the_media_type_is_one_that_can_carry_the_arguments() {
    let plain = json!({ "schema": { "type": "object", "properties": { "f": {} } } });
    let with_file = json!({ "schema": { "properties": { "f": binary() } } });
    for (content, chosen) in [
        (
            json!({ MULTIPART: plain, "Application/JSON": plain }),
            "Application/JSON",
        ),
        (
            json!({ "application/json": with_file, FORM: with_file, MULTIPART: with_file }),
            MULTIPART,
        ),
        (
            json!({ "application/json-patch+json": plain, "application/merge-patch+json": plain }),
            "merge-patch",
        ),
    ] {
        let request = send(content, json!({ "f": "YQ==" })).await;

        assert_has(&request["headers"]["content-type"], &[chosen]);
    }
}

#[tokio::test]
async fn an_optional_body_is_left_out_where_an_empty_one_would_be_invalid() {
    for (required, expected) in [(json!(["a"]), ""), (json!([]), "{}")] {
        let schema = json!({ "properties": { "a": {} }, "required": required });

        let request = send(
            json!({ "application/json": { "schema": schema } }),
            json!({}),
        )
        .await;

        assert_eq!(request["body"], expected);
    }
}

#[tokio::test]
async fn only_a_method_that_expects_a_body_says_that_it_has_none() {
    let no_content = json!({ "requestBody": { "content": {} } });
    let item = json!({ "post": {}, "put": no_content, "patch": {}, "get": {} });
    let toolkit = toolkit_of(api_with(json!({ "/a": item }))).await;

    for (tool, length) in [
        ("x_post_a", Some("0")),
        ("x_put_a", Some("0")),
        ("x_patch_a", Some("0")),
        ("x_get_a", None),
    ] {
        let request = request_of(&toolkit, tool, json!({})).await;

        assert_eq!(
            request["headers"]["content-length"].as_str(),
            length,
            "{tool}"
        );
    }
}

#[tokio::test]
async fn json_comes_before_a_form_then_the_first_of_text_and_binary_and_then_multipart() {
    let media_types = [MULTIPART, "image/png", "text/csv", FORM, "application/json"];

    for (offered, chosen) in [(5, "application/json"), (4, FORM), (3, "image/png")] {
        let object = json!({ "schema": { "properties": { "body": { "type": "string" } } } });
        let offer = |name: &&'static str| match *name {
            "image/png" | "text/csv" => (*name, json!({})),
            _ => (*name, object.clone()),
        };
        let content = media_types[..offered].iter().map(offer).collect();

        let request = send(content, json!({ "body": "AP8=" })).await;

        assert_eq!(request["headers"]["content-type"], chosen);
    }
}

#[tokio::test]
async fn a_file_in_either_the_json_or_the_form_makes_the_body_multipart() {
    let with_file = json!({ "schema": { "properties": { "f": binary() } } });
    for other in ["application/json", FORM] {
        let content = json!({ other: with_file, MULTIPART: with_file });

        let request = send(content, json!({ "f": "YQ==" })).await;

        assert_has(&request["headers"]["content-type"], &[MULTIPART]);
    }
}

#[tokio::test]
async fn of_text_and_binary_the_one_that_is_offered_first_is_used() {
    for (first, second) in [("text/csv", "image/png"), ("image/png", "text/csv")] {
        let request = send(json!({ first: {}, second: {} }), json!({ "body": "AP8=" })).await;

        assert_eq!(request["headers"]["content-type"], first);
    }
}
