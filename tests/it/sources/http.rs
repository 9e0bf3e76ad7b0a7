//! Tools that make one HTTP request.

use std::time::Duration;

use toolnexus::{FnTool, Hint, HttpBody, HttpTool, ToolSpec, Toolkit, Value, json};

use super::helpers::{error_of, output_of, request_of, spawn_echo_server};
use crate::support::{assert_has, closed_port, spawn_silent, write};

/// The name of the one tool in each test.
const TOOL: &str = "t";

fn spec_with_properties(properties: Value) -> ToolSpec {
    ToolSpec::new(TOOL, "").with_input_schema(json!({ "properties": properties }))
}

async fn toolkit_of(tool: HttpTool) -> Toolkit {
    Toolkit::builder().http(tool).build().await.unwrap()
}

/// Returns a tool with no schema of its own, which gets `path` from the echo server.
async fn get_tool(path: &str) -> HttpTool {
    let url = format!("{}{path}", spawn_echo_server().await);
    HttpTool::new(ToolSpec::new(TOOL, ""), "GET", url)
}

/// Returns a tool that puts `id` in the path and `q` in the query, and has a third argument `body`.
async fn tool_with_three_arguments(method: &str) -> HttpTool {
    let spec = spec_with_properties(json!({ "id": {}, "q": {}, "body": {} }));
    let url = format!("{}/a/{{id}}?fixed=1", spawn_echo_server().await);
    HttpTool::new(spec, method, url).query(["q"])
}

async fn send_three_arguments(tool: HttpTool) -> Value {
    let arguments = json!({ "id": 7, "q": ["x y", "&"], "body": "a=b" });
    request_of(&toolkit_of(tool).await, TOOL, arguments).await
}

#[tokio::test]
async fn a_get_puts_the_remaining_arguments_in_the_query() {
    let tool = tool_with_three_arguments("get").await;

    let request = send_three_arguments(tool).await;

    let expected = "GET /a/7?fixed=1&q=x%20y&q=%26&body=a%3Db";
    assert_eq!(request["line"], expected);
    assert_eq!(request["headers"].get("content-type"), None);
    assert_eq!(request["body"], "");
}

#[tokio::test]
async fn a_post_puts_the_remaining_arguments_in_a_json_body() {
    let tool = tool_with_three_arguments("POST").await;

    let request = send_three_arguments(tool).await;

    assert_eq!(request["line"], "POST /a/7?fixed=1&q=x%20y&q=%26");
    assert_eq!(request["headers"]["content-type"], "application/json");
    assert_eq!(request["body"], r#"{"body":"a=b"}"#);
}

#[tokio::test]
async fn a_form_body_has_the_remaining_arguments_url_encoded() {
    let tool = tool_with_three_arguments("PUT").await.body(HttpBody::Form);

    let request = send_three_arguments(tool).await;

    assert_eq!(request["line"], "PUT /a/7?fixed=1&q=x%20y&q=%26");
    let content_type = &request["headers"]["content-type"];
    assert_eq!(content_type, "application/x-www-form-urlencoded");
    assert_eq!(request["body"], "body=a%3Db");
}

#[tokio::test]
async fn a_raw_body_is_the_argument_body_as_it_is() {
    let tool = tool_with_three_arguments("PATCH").await.body(HttpBody::Raw);

    let request = send_three_arguments(tool).await;

    assert_eq!(request["line"], "PATCH /a/7?fixed=1&q=x%20y&q=%26");
    let content_type = &request["headers"]["content-type"];
    assert_eq!(content_type, "text/plain; charset=utf-8");
    assert_eq!(request["body"], "a=b");
}

#[tokio::test]
async fn a_get_is_marked_read_only_and_a_method_that_writes_is_not() {
    for (method, read_only) in [
        ("get", Some(true)),
        ("POST", None),
        ("PUT", None),
        ("PATCH", None),
    ] {
        let toolkit = toolkit_of(tool_with_three_arguments(method).await).await;

        let tool = toolkit.get(TOOL).unwrap();

        assert_eq!(tool.spec().hint(Hint::ReadOnly), read_only, "{method}");
    }
}

#[tokio::test]
async fn an_argument_in_the_path_is_percent_encoded() {
    let toolkit = toolkit_of(get_tool("/a/{x}/b").await).await;
    for (value, encoded) in [
        ("@evil.example/?#", "%40evil.example%2F%3F%23"),
        ("a\r\nX: y", "a%0D%0AX%3A%20y"),
        ("${HOME}", "%24%7BHOME%7D"),
        ("%2e", "%252e"),
    ] {
        let request = request_of(&toolkit, TOOL, json!({ "x": value })).await;

        assert_eq!(request["line"], format!("GET /a/{encoded}/b"));
    }
}

#[tokio::test]
async fn an_argument_that_could_lead_to_another_path_is_refused() {
    let toolkit = toolkit_of(get_tool("/a/{x}/b").await).await;
    for value in ["..", ".", "", "../admin", "a\\..\\b", "..;"] {
        let error = error_of(&toolkit, TOOL, json!({ "x": value })).await;

        assert_has(error, &["InvalidArguments"]);
    }
}

#[tokio::test]
async fn a_tool_without_a_schema_takes_exactly_the_placeholders_of_its_url() {
    let toolkit = toolkit_of(get_tool("/a/{x}/b").await).await;

    let extra = error_of(&toolkit, TOOL, json!({ "x": "1", "admin": true })).await;
    assert_has(extra, &["InvalidArguments", "admin"]);

    let missing = error_of(&toolkit, TOOL, json!({})).await;
    assert_has(missing, &["InvalidArguments", r#""x" is a required"#]);
}

#[tokio::test]
async fn a_secret_in_a_header_is_sent_but_redacted_from_a_result_and_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let token_file = write(folder.path(), "token", "hunter2!");
    let header = format!("Bearer {{file:{}}}", token_file.display());
    let tool = get_tool("/status/{status}").await;
    let toolkit = toolkit_of(tool.header("Authorization", header)).await;

    // Only the secret itself would be masked, so it has been sent.
    let request = request_of(&toolkit, TOOL, json!({ "status": "200" })).await;
    assert_eq!(request["headers"]["authorization"], "Bearer ***");

    // The error quotes the body of the response, in which the server has echoed the header.
    let error = error_of(&toolkit, TOOL, json!({ "status": "404" })).await;
    assert_has(error, &[r#"Failed: HTTP 404: {"line":"#, "Bearer ***"]);
}

#[tokio::test]
async fn a_response_without_a_body_gives_its_status() {
    let toolkit = toolkit_of(get_tool("/status/204").await).await;

    let output = output_of(&toolkit, TOOL, json!({})).await;

    assert_eq!(output, "HTTP 204");
}

#[tokio::test]
async fn a_server_that_never_answers_is_a_timeout() {
    let spec = ToolSpec::new(TOOL, "").with_timeout(Duration::from_millis(50));
    let url = format!("{}/slow", spawn_echo_server().await);
    let toolkit = toolkit_of(HttpTool::new(spec, "GET", url)).await;

    let error = error_of(&toolkit, TOOL, json!({})).await;

    assert_has(error, &["Timeout"]);
}

#[tokio::test]
async fn a_server_that_is_down_is_unavailable() {
    let spec = ToolSpec::new(TOOL, "").with_timeout(Duration::from_secs(30));
    let toolkit = toolkit_of(HttpTool::new(spec, "GET", closed_port())).await;

    let error = error_of(&toolkit, TOOL, json!({})).await;

    assert_has(error, &["Unavailable: cannot connect"]);
}

#[tokio::test]
async fn a_tool_that_could_not_work_stops_start_up() {
    let url = "http://api.example/";
    for (entry, cause) in [
        (
            json!({ "url": "http://{host}/a" }),
            "cannot stand in the host",
        ),
        (
            json!({ "url": "http://api.example{suffix}" }),
            "cannot stand in the host",
        ),
        (
            json!({ "url": "ftp://api.example/" }),
            "must start with `http://`",
        ),
        (json!({ "url": url, "method": "GTE" }), "did you mean `GET`"),
        (
            json!({ "url": "http://api.example/{id}", "schema": { "properties": { "ID": {} } } }),
            "no property `id`",
        ),
        (
            json!({ "url": url, "schema": { "properties": { "a": { "type": "text" } } } }),
            "is invalid",
        ),
        (
            json!({ "url": url, "headers": { "K": "${NOT_SET_ANYWHERE}" } }),
            "is not set",
        ),
        (
            json!({ "url": url, "heders": {} }),
            "did you mean `headers`",
        ),
    ] {
        let config = json!({ "toolnexus": { "http": { TOOL: entry } } });

        let error = Toolkit::builder().config(config).build().await.unwrap_err();

        assert_has(error, &[cause]);
    }
}

#[tokio::test]
async fn a_placeholder_may_appear_twice_in_a_url() {
    let toolkit = toolkit_of(get_tool("/{n}/of/{n}").await).await;

    let request = request_of(&toolkit, TOOL, json!({ "n": "7" })).await;

    assert_eq!(request["line"], "GET /7/of/7");
}

/// Returns a toolkit whose tool has a schema written by hand, and returns its arguments.
async fn toolkit_with_handwritten_schema() -> Toolkit {
    let spec = spec_with_properties(json!({
        "n": { "type": "integer", "minimum": 1 },
        "tags": { "items": { "enum": ["a"] } },
        "note": { "type": "string" },
    }));
    let tool = FnTool::new(spec, async |arguments, _| Ok(arguments.into_value()));
    Toolkit::builder().tool(tool).build().await.unwrap()
}

#[tokio::test]
async fn a_null_for_an_optional_argument_is_dropped() {
    let toolkit = toolkit_with_handwritten_schema().await;

    let output = output_of(&toolkit, TOOL, json!({ "n": 1, "note": null })).await;

    assert_eq!(output, r#"{"n":1}"#);
}

#[tokio::test]
async fn a_schema_written_by_hand_is_enforced() {
    let toolkit = toolkit_with_handwritten_schema().await;

    let error = error_of(&toolkit, TOOL, json!({ "n": "two", "tags": ["a", "b"] })).await;

    assert_has(
        error,
        &[
            "InvalidArguments",
            r#"argument `n`: "two" is not of type "integer""#,
            "argument `tags.1`",
        ],
    );
}

#[tokio::test]
async fn the_body_of_an_error_is_cut_at_10_000_characters() {
    let url = format!("{}/status/500", spawn_echo_server().await);
    let tool = HttpTool::new(spec_with_properties(json!({ "body": {} })), "POST", url);
    let arguments = json!({ "body": "x".repeat(20_000) });

    let error = error_of(&toolkit_of(tool).await, TOOL, arguments).await;

    assert!((10_000..10_200).contains(&error.len()), "{}", error.len());
}

#[tokio::test]
async fn by_default_a_request_times_out_after_30_seconds() {
    let url = spawn_silent().await;
    let config = json!({ "toolnexus": { "http": { TOOL: { "url": url } } } });
    let toolkit = Toolkit::builder().config(config).build().await.unwrap();

    let outcome = toolkit.execute(TOOL, json!({})).await;

    assert_has(outcome.text(), &["30s"]);
}
