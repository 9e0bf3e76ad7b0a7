//! Numbers that JSON parsing would round, in arguments, replies and documents.

use toolnexus::testing::{McpClient, ScriptedModel};
use toolnexus::{Client, OpenApi, Toolkit, Value, json};

use super::helpers::{done, error_of, request_of, spawn_echo_server};
use super::openapi::{api_with, operation_with_body, toolkit_of};
use super::replies::{answering, call, tool_at};
use crate::support::{assert_has, http, mcp_and_a2a, reply, serve, write};

const HUGE: &str = "123456789012345678901234";

/// Returns an API whose tool `x_t` has the parameter `id`, and a body with more numbers.
fn api() -> OpenApi {
    let properties = json!({
        "counts": { "items": { "type": "integer" } },
        "amount": { "type": "number" },
        "any": {},
    });
    let mut operation =
        operation_with_body("application/json", &json!({ "properties": properties }));
    operation["operationId"] = "t".into();
    operation["parameters"] =
        json!([{ "name": "id", "in": "query", "schema": { "type": "integer" } }]);
    api_with(json!({ "/": { "post": operation } }))
}

fn parsed(json: &str) -> Value {
    json.replace("HUGE", HUGE).parse().unwrap()
}

#[tokio::test]
async fn an_argument_that_may_have_been_rounded_is_refused() {
    let toolkit = toolkit_of(api()).await;

    for (arguments, name) in [
        (r#"{"id": HUGE}"#, "`id`"),
        (r#"{"id": 100000000000000000000001}"#, "`id`"),
        (r#"{"id": -9223372036854775809}"#, "`id`"),
        (r#"{"id": 9007199254740993.0}"#, "`id`"),
        (r#"{"counts": [1, HUGE]}"#, "`counts.1`"),
        (r#"{"amount": HUGE}"#, "`amount`"),
        (r#"{"id": 1e20}"#, "`id`"),
        (r#"{"any": 1e20}"#, "`any`"),
        (r#"{"any": {"a": HUGE}}"#, "`any.a`"),
    ] {
        let error = error_of(&toolkit, "x_t", parsed(arguments)).await;

        assert_has(error, &["InvalidArguments", name, "exactly"]);
    }
}

#[tokio::test]
async fn a_number_that_is_held_exactly_is_sent_as_the_schema_asks() {
    let toolkit = toolkit_of(api()).await;
    let arguments =
        r#"{"id": 18446744073709551615, "counts": [2.0], "amount": 6.02e23, "any": "HUGE"}"#;

    let request = request_of(&toolkit, "x_t", parsed(arguments)).await;

    assert_eq!(request["line"], "POST /v1/?id=18446744073709551615");
    let body = format!(r#"{{"counts":[2],"amount":6.02e+23,"any":"{HUGE}"}}"#);
    assert_eq!(request["body"], body);
}

#[tokio::test]
async fn a_huge_integer_is_refused_over_mcp() {
    let api = api().base_url(spawn_echo_server().await);
    let service = mcp_and_a2a(Toolkit::builder().openapi(api))
        .build()
        .await
        .unwrap();

    let outcome = McpClient::new(&service)
        .call("x_t", parsed(r#"{"id": HUGE}"#))
        .await;

    assert_has(outcome.text(), &["`id`", "exactly"]);
}

#[tokio::test]
async fn a_huge_integer_is_refused_over_a2a() {
    let api = api().base_url(spawn_echo_server().await);
    let server = serve(mcp_and_a2a(Toolkit::builder().openapi(api))).await;
    let part = json!({ "data": { "tool": "x_t", "arguments": { "id": "HUGE" } } });
    let message = json!({ "messageId": "m", "role": "ROLE_USER", "parts": [part] });
    let request = json!({
        "jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": { "message": message },
    });

    let request = http()
        .post(format!("{}/a2a/tools", server.url()))
        .header("Content-Type", "application/json")
        .header("A2A-Version", "1.0")
        .body(request.to_string().replace("\"HUGE\"", HUGE));
    let (_, response) = reply(request).await;

    assert_has(response, &["`id`", "exactly"]);
}

#[tokio::test]
async fn a_huge_integer_is_refused_from_a_model_as_a_number_or_as_digits() {
    let toolkit = toolkit_of(api()).await;
    let calls = [r#"{"id": HUGE}"#, r#"{"id": "HUGE"}"#].map(|json| ("x_t", parsed(json)));
    let client = Client::with_provider(ScriptedModel::new().calls(calls).text("done"));

    let run = client.run("go", &toolkit).await.unwrap();

    assert_eq!(run.calls.len(), 2);
    for (_, result) in &run.calls {
        assert_has(&result.text, &["argument `id`"]);
    }
}

#[tokio::test]
async fn a_reply_with_a_number_that_would_be_rounded_stays_text() {
    for body in [
        format!(r#"{{"a": "\"", "id": {HUGE}}}"#),
        format!("[-{HUGE}]"),
        r#"{"price": 0.1234567890123456789012}"#.to_owned(),
    ] {
        let url = answering(
            200,
            &[("content-type", "application/json")],
            body.as_bytes(),
        )
        .await;

        let output = done(call(tool_at(&url)).await);

        assert_eq!(output.text(), body);
        assert_eq!(output.structured(), None);
    }
}

#[tokio::test]
async fn digits_in_a_string_do_not_keep_a_reply_from_being_structured() {
    let body = json!({ "a": format!("\"{HUGE}"), "b": u64::MAX, "c": 0.1 + 0.2 });
    let url = answering(200, &[], body.to_string().as_bytes()).await;

    let output = done(call(tool_at(&url)).await);

    assert_eq!(output.structured(), Some(&body));
}

#[tokio::test]
async fn a_huge_integer_in_a_document_keeps_its_digits() {
    let json = r#"{"openapi": "3.0.0", "paths": {"/a": {"get": {"description": "Such as: HUGE",
        "parameters": [{"name": "p", "in": "query",
        "schema": {"type": "string", "enum": [HUGE], "default": HUGE}}]}}}}"#;
    // After a comment, the same text is read as YAML.
    for text in [json.to_owned(), format!("# YAML\n{json}")] {
        let folder = tempfile::tempdir().unwrap();
        let file = write(folder.path(), "api", text.replace("HUGE", HUGE));
        let toolkit = toolkit_of(OpenApi::new("x", file.to_str().unwrap())).await;

        let spec = toolkit.get("x_get_a").unwrap().spec().clone();

        let expected = json!({ "type": "string", "enum": [HUGE], "default": HUGE });
        assert_eq!(spec.input_schema()["properties"]["p"], expected);
        assert_eq!(spec.description(), format!("Such as: {HUGE}"));
    }
}

#[tokio::test]
async fn a_large_number_passes_with_15_significant_digits_and_not_with_16() {
    let toolkit = toolkit_of(api()).await;

    request_of(
        &toolkit,
        "x_t",
        parsed(r#"{"amount": 1.23456789012345e23}"#),
    )
    .await;
    let error = error_of(
        &toolkit,
        "x_t",
        parsed(r#"{"amount": 1.234567890123456e23}"#),
    )
    .await;

    assert_has(error, &["`amount`", "exactly"]);
}

#[tokio::test]
async fn a_reply_is_structured_with_17_significant_digits_and_not_with_18() {
    for (number, is_structured) in [
        ("0.12345678901234567", true),
        ("0.123456789012345678", false),
    ] {
        let url = answering(200, &[], format!(r#"{{"a":{number}}}"#).as_bytes()).await;

        let output = done(call(tool_at(&url)).await);

        assert_eq!(output.structured().is_some(), is_structured, "{number}");
    }
}
