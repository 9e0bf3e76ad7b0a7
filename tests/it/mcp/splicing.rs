//! Arguments and results stay text unless something reads them, and nobody can tell from a result.

use axum::response::IntoResponse as _;
use toolnexus::toolkit::Redaction;
use toolnexus::{
    App, Context, McpProfile, McpServer, Outcome, Server, ToolError, ToolHooks, ToolSpec, Toolkit,
    ToolkitBuilder, Value, async_trait, json, tool,
};

use super::requests::{LEGACY, MODERN, legacy, modern};
use super::scripted::{Script, Scripted, text};
use super::setup::{gateway_to, host};
use crate::support::{FIXTURE, assert_has, http, mcp_and_a2a, serve};

/// Reads every call's arguments and result, and changes nothing.
struct Reader;

#[async_trait]
impl ToolHooks for Reader {
    async fn before(&self, _: &ToolSpec, _: &mut Value, _: &Context) -> Result<(), ToolError> {
        Ok(())
    }

    async fn after(&self, _: &ToolSpec, outcome: &mut Outcome, _: &Context) {
        if let Outcome::Done(output) = outcome {
            assert!(!output.text().is_empty());
        }
    }
}

/// Calls a tool with arguments that are written out, and returns the body of the response.
async fn call_with_text(server: &Server, name: &str, arguments: &str) -> String {
    let params = format!(r#"{{"name":"{name}","arguments":{arguments}}}"#);
    let body = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
    let request = http().post(format!("{}/mcp", server.url())).body(body);
    let request = request.header("content-type", "application/json");
    request.send().await.unwrap().text().await.unwrap()
}

/// Starts a server whose tool `work` has a result that is written out.
async fn answering(result: &'static str) -> Scripted {
    let script = Script::new(LEGACY).work(move |call| {
        let id = &call.message["id"];
        let body = format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#);
        ([("content-type", "application/json")], body).into_response()
    });
    script.start().await
}

/// Returns one builder with a hook, and one with a secret to redact.
fn builders_that_read_results() -> [ToolkitBuilder; 2] {
    let redaction = Redaction::new().values(["hunter2-secret"]);
    [
        Toolkit::builder().hooks(Reader),
        Toolkit::builder().redact(redaction),
    ]
}

async fn gateway_with(builder: ToolkitBuilder, server: &Scripted) -> Server {
    serve(mcp_and_a2a(builder.server(server.up()))).await
}

#[toolnexus::data]
#[derive(Debug)]
struct Line {
    item: String,
    count: Option<u8>,
}

/// Show the parameters.
#[tool]
async fn show(
    id: i64,
    note: Option<String>,
    #[param(default = 1.5)] rate: f64,
    lines: Option<Vec<Line>>,
    anything: Option<Value>,
    wide: Option<u128>,
) -> String {
    format!("{id} {note:?} {rate} {lines:?} {anything:?} {wide:?}")
}

#[tokio::test]
async fn a_function_gets_the_same_parameters_and_errors_whether_or_not_a_hook_reads_them() {
    const KEYS: [&str; 8] = [
        "id", r"\u0069d", "note", "rate", "lines", "anything", "idd", "wide",
    ];
    const VALUES: [&str; 25] = [
        "7",
        "-0",
        "2.0",
        "2.5",
        "1e2",
        "18446744073709551616",
        "null",
        "1e999",
        r#""\u0037""#,
        r#""7\n""#,
        r#""t\u0072ue""#,
        r#""2027-01-01""#,
        r#""3e4f-a""#,
        r#""a\\""#,
        "true",
        r#""7""#,
        r#"" 7""#,
        r#""word""#,
        r#""a \"b\" \u00e9 é""#,
        r#""[{\"item\":\"pen\"}]""#,
        "[]",
        r#"[{"item":"pen","count":2}]"#,
        r#"[{"item":"pen","item":"ink"}]"#,
        r#"[{"item":"pen","count":"2"}]"#,
        r#"{"a":1,"a":2}"#,
    ];
    let builder = || Toolkit::builder().function(show);
    let unread = serve(mcp_and_a2a(builder())).await;
    let read = serve(mcp_and_a2a(builder().hooks(Reader))).await;

    let mut random = fastrand::Rng::with_seed(1);
    let mut successes = 0;
    for _ in 0..600 {
        let mut arguments = String::from(r#"{"id":1"#);
        for _ in 0..random.usize(..3) {
            let key = random.choice(KEYS).unwrap();
            arguments += &format!(r#", "{key}": {}"#, random.choice(VALUES).unwrap());
        }
        arguments += "}";

        let response = call_with_text(&unread, "show", &arguments).await;
        let expected = call_with_text(&read, "show", &arguments).await;
        assert_eq!(response, expected, "{arguments}");
        successes += usize::from(response.contains(r#""isError":false"#));
    }
    assert!((100..500).contains(&successes), "{successes}");
}

#[tokio::test]
async fn arguments_with_a_number_that_no_float_can_hold_reach_no_server() {
    let server = answering(r#"{"content":[]}"#).await;
    let gateway = gateway_to(server.up()).await;

    let response = call_with_text(&gateway, "up_work", r#"{"rate":[1E999]}"#).await;

    assert_has(response, &["out of range", "-32602"]);
    assert!(server.received("tools/call").is_empty());
}

const TWO_AMOUNTS: &str = r#"{"amount":9000,"day":"2027-01-01T00:00Z","rate":1.50,"amount":1}"#;

#[tokio::test]
async fn arguments_that_nothing_reads_reach_the_server_as_they_were_written() {
    let server = answering(r#"{"content":[]}"#).await;
    let gateway = gateway_to(server.up()).await;

    call_with_text(&gateway, "up_work", TWO_AMOUNTS).await;

    assert_has(&server.received("tools/call")[0].body, &[TWO_AMOUNTS]);
}

#[tokio::test]
async fn a_repeated_key_cannot_show_a_hook_or_the_audit_one_value_and_the_server_another() {
    let server = answering(r#"{"content":[{"type":"text","text":"ok"}]}"#).await;
    let audit = toolnexus::Audit::to(|_| {}).with_arguments();
    let audited = mcp_and_a2a(Toolkit::builder().server(server.up())).audit(audit);
    let hooked = gateway_with(Toolkit::builder().hooks(Reader), &server).await;

    for gateway in [hooked, serve(audited).await] {
        call_with_text(&gateway, "up_work", TWO_AMOUNTS).await;

        let call = server.received("tools/call").pop().unwrap();
        assert_eq!(call.params()["arguments"]["amount"], 1);
        assert!(!call.body.contains("9000"), "{}", call.body);
    }
}

#[tokio::test]
async fn arguments_on_several_lines_reach_a_server_on_stdio() {
    let gateway = gateway_to(McpServer::local("up", [FIXTURE, "--stdio"])).await;

    let response = call_with_text(&gateway, "up_add", "{\r\n\"a\":2,\n\"b\":3}").await;

    assert_has(response, &[r#""text":"5""#]);
}

const REPEATING: &str = r#"{"content":[{"text":"caf\u00e9","type":"text"}],
    "structuredContent":{"key":"hunter2-secret","key":"x","big":123456789012345678901234567890}}"#;

#[tokio::test]
async fn a_result_that_nothing_reads_reaches_the_client_as_it_was_written() {
    let gateway = gateway_to(answering(REPEATING).await.up()).await;

    let params = || json!({ "name": "up_work" });
    for request in [legacy, modern].map(|build| build(gateway.url(), "tools/call", params())) {
        let response = request.send().await.unwrap().text().await.unwrap();

        assert_has(&response, &[r"caf\u00e9", "123456789012345678901234567890"]);
        let response: Value = response.parse().unwrap();
        assert_eq!(response["result"]["content"], text("café")["content"]);
    }
}

#[tokio::test]
async fn a_repeated_key_cannot_carry_a_value_past_a_hook_or_redaction() {
    let server = answering(REPEATING).await;

    for builder in builders_that_read_results() {
        let gateway = gateway_with(builder, &server).await;
        let response = call_with_text(&gateway, "up_work", "{}").await;

        assert_has(&response, &[r#""key":"x""#]);
        assert!(!response.contains("hunter2"), "{response}");
    }
}

#[tokio::test]
async fn a_result_on_several_lines_is_passed_on_in_one() {
    let server = answering("{\"structuredContent\": {\r\n\"n\": [\n1]}}").await;
    let gateway = gateway_to(server.up()).await;

    let response = call_with_text(&gateway, "up_work", "{}").await;

    assert_has(response, &[r#""structuredContent":{"n":[1]}"#]);
}

const TOO_LARGE: &str = r#"{"structuredContent":{"key":"hunter2-secret","n":1e999}}"#;

#[tokio::test]
async fn a_result_that_must_be_read_and_cannot_be_is_an_error() {
    let server = answering(TOO_LARGE).await;

    for builder in builders_that_read_results() {
        let gateway = gateway_with(builder, &server).await;
        let response = call_with_text(&gateway, "up_work", "{}").await;

        assert_has(&response, &["out of range", r#""isError":true"#]);
        assert!(!response.contains("hunter2"), "{response}");
    }
    let outcome = host(server.up()).await.execute("up_work", json!({})).await;
    assert!(matches!(outcome, Outcome::Failed(_)), "{outcome:?}");
}

#[tokio::test]
async fn a_result_that_a_callback_may_read_and_cannot_is_an_error() {
    let server = answering(TOO_LARGE).await;
    let profile = McpProfile::new().on_call(|_| {});
    let gateway = serve(App::new(Toolkit::builder().server(server.up())).mcp(profile)).await;

    let response = call_with_text(&gateway, "up_work", "{}").await;

    assert_has(&response, &["out of range", r#""isError":true"#]);
}

#[tokio::test]
async fn a_result_that_must_be_wrapped_or_reported_and_cannot_be_read_is_invalid() {
    for result in [
        r#"{"structuredContent":[1e999]}"#,
        r#"{"structuredContent":{"n":1e999},"isError":true}"#,
    ] {
        let gateway = gateway_to(answering(result).await.up()).await;

        let response = call_with_text(&gateway, "up_work", "{}").await;

        assert_has(&response, &["its result is invalid", r#""isError":true"#]);
    }
}

#[tokio::test]
async fn a_client_that_knows_no_structured_content_gets_it_as_the_text_that_was_written() {
    let gateway = gateway_to(answering(r#"{"structuredContent":{"n":1e999}}"#).await.up()).await;

    let request = legacy(gateway.url(), "tools/call", json!({ "name": "up_work" }));
    let request = request.header("mcp-protocol-version", "2025-03-26");
    let response = request.send().await.unwrap().text().await.unwrap();

    assert_has(response, &[r#""text":"{\"n\":1e999}""#]);
}

#[tokio::test]
async fn every_member_of_a_result_is_passed_on() {
    let annotated = json!({ "type": "text", "text": "b", "annotations": { "priority": 1 } });
    let image = json!({ "type": "image", "data": "AA==", "mimeType": "image/png" });
    let result = json!({
        "content": [text("a \"quoted\"\n")["content"][0], annotated, image],
        "structuredContent": { "n": 1 },
        "com.example/\"odd\"": [1],
        "_meta": { "com.example/cost": 2 },
        "isError": false,
    });
    let script = Script::new(MODERN).tool(json!({ "name": "t" }), result.clone());
    let gateway = gateway_to(script.start().await.up()).await;

    let response = call_with_text(&gateway, "up_t", "{}").await;

    assert_eq!(response.parse::<Value>().unwrap()["result"], result);
}
