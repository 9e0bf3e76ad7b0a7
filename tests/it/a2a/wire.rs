//! The server's exact JSON, with no client of ours in between.

use futures_util::StreamExt as _;
use reqwest::RequestBuilder;
use toolnexus::{Server, Value, json};

use super::common::agents::{self, serve_agents};
use super::common::client::json_rpc;
use super::common::codes::{
    INVALID_PARAMS, METHOD_NOT_FOUND, PARSE_ERROR, TASK_NOT_FOUND, UNSUPPORTED_OPERATION,
    VERSION_NOT_SUPPORTED,
};
use crate::support::{assert_has, events, http, reply, wait_until};

/// A server with the agent `Echo`, for which raw requests can be built.
struct EchoServer {
    server: Server,
    agent_url: String,
}

impl EchoServer {
    async fn start() -> Self {
        let server = serve_agents([agents::echo()]).await;
        let agent_url = format!("{}/a2a/echo", server.url());
        Self { server, agent_url }
    }

    /// Builds a JSON-RPC request with an `A2A-Version` header.
    fn versioned(&self, version: &str, method: &str, params: Value) -> RequestBuilder {
        json_rpc(&self.agent_url, Some(version), method, params)
    }

    /// Builds a JSON-RPC request with no `A2A-Version` header.
    fn unversioned(&self, method: &str, params: Value) -> RequestBuilder {
        json_rpc(&self.agent_url, None, method, params)
    }

    fn rest_get(&self, path: &str) -> RequestBuilder {
        http().get(format!("{}/{path}", self.agent_url))
    }

    fn rest_post(&self, path: &str) -> RequestBuilder {
        http().post(format!("{}/{path}", self.agent_url))
    }
}

/// Returns the parameters that send `hi` in the form of A2A 1.0.
fn v1_message() -> Value {
    json!({ "message": { "role": "ROLE_USER", "messageId": "1", "parts": [{ "text": "hi" }] } })
}

/// Returns the parameters that send `hi` in the form of A2A 0.3.
fn v03_message() -> Value {
    json!({
        "message": {
            "role": "user",
            "messageId": "1",
            "parts": [{ "kind": "text", "text": "hi" }],
        },
    })
}

async fn result_of(request: RequestBuilder) -> Value {
    let (_, mut body) = reply(request).await;
    body["result"].take()
}

#[tokio::test]
async fn a_v1_task_is_wrapped_and_has_upper_case_enums() {
    let echo = EchoServer::start().await;

    let result = result_of(echo.versioned("1.0", "SendMessage", v1_message())).await;

    let task = &result["task"];
    assert_eq!(task["status"]["state"], "TASK_STATE_COMPLETED");
    let parts = json!([{ "text": "echo: hi" }]);
    assert_eq!(task["artifacts"][0]["parts"], parts);
}

#[tokio::test]
async fn a_v03_task_has_kinds_and_lower_case_enums() {
    let echo = EchoServer::start().await;

    let task = result_of(echo.unversioned("message/send", v03_message())).await;

    assert_eq!(task["kind"], "task");
    assert_eq!(task["status"]["state"], "completed");
    assert_eq!(task["history"][0]["role"], "user");
    assert_eq!(task["history"][0]["kind"], "message");
}

#[tokio::test]
async fn a_v03_stream_marks_its_last_status_update_as_final() {
    let echo = EchoServer::start().await;

    let request = echo.versioned("0.3", "message/stream", v03_message());
    let events: Vec<Value> = events(request.send().await.unwrap()).collect().await;

    let mut kinds = Vec::new();
    for event in events {
        let result = &event["result"];
        kinds.push(json!({ "kind": result["kind"], "final": result["final"] }));
    }
    let expected = [
        json!({ "kind": "task", "final": null }),
        json!({ "kind": "status-update", "final": false }),
        json!({ "kind": "artifact-update", "final": null }),
        json!({ "kind": "status-update", "final": true }),
    ];
    assert_eq!(kinds, expected);
}

#[tokio::test]
async fn a_hybrid_task_is_returned_at_once_and_then_polled() {
    let echo = EchoServer::start().await;

    let task = result_of(echo.unversioned("SendMessage", v03_message())).await;
    assert_eq!(task["status"]["state"], "submitted");

    let poll = async || result_of(echo.unversioned("GetTask", json!({ "id": task["id"] }))).await;
    wait_until(async || poll().await["status"]["state"] == "completed").await;
    let parts = json!([{ "kind": "text", "text": "echo: hi" }]);
    assert_eq!(poll().await["artifacts"][0]["parts"], parts);
}

#[tokio::test]
async fn the_version_may_be_given_in_the_query() {
    let echo = EchoServer::start().await;
    let request = http()
        .post(format!("{}/?A2A-Version=1.0", echo.server.url()))
        .json(&json!({ "jsonrpc": "2.0", "id": 1, "method": "ListTasks" }));

    let result = result_of(request).await;

    let empty_list = json!({ "tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0 });
    assert_eq!(result, empty_list);
}

/// Asserts that a request gets HTTP 200 and a JSON-RPC error whose message contains `cause`.
async fn assert_rpc_error(request: RequestBuilder, code: i64, cause: &str) {
    let (status, body) = reply(request).await;
    assert_eq!(status, 200, "{cause}: {body}");
    assert_eq!(body["id"], "1", "{cause}: {body}");
    assert_eq!(body["error"]["code"], code, "{cause}: {body}");
    assert_has(&body["error"]["message"], &[cause]);
}

#[tokio::test]
async fn a_request_that_fits_no_dialect_is_version_not_supported() {
    let echo = EchoServer::start().await;

    let unknown_version = echo.versioned("2.0", "SendMessage", v1_message());
    assert_rpc_error(unknown_version, VERSION_NOT_SUPPORTED, "`2.0`").await;

    let v03_method_in_v1 = echo.versioned("1.0", "message/send", v03_message());
    assert_rpc_error(v03_method_in_v1, VERSION_NOT_SUPPORTED, "0.3").await;

    let v1_without_header = echo.unversioned("SendMessage", v1_message());
    assert_rpc_error(v1_without_header, VERSION_NOT_SUPPORTED, "A2A-Version").await;

    let v1_method_in_v03 = echo.versioned("0.3", "ListTasks", json!({}));
    assert_rpc_error(v1_method_in_v03, VERSION_NOT_SUPPORTED, "A2A-Version").await;
}

#[tokio::test]
async fn an_unknown_method_is_named_in_its_error() {
    let echo = EchoServer::start().await;

    let in_v1 = echo.versioned("1.0", "Nonsense", json!({}));
    assert_rpc_error(in_v1, METHOD_NOT_FOUND, "Nonsense").await;

    let in_v03 = echo.unversioned("tasks/nonsense", json!({}));
    assert_rpc_error(in_v03, METHOD_NOT_FOUND, "nonsense").await;
}

#[tokio::test]
async fn an_unknown_task_is_named_in_its_error() {
    let echo = EchoServer::start().await;

    let request = echo.unversioned("GetTask", json!({ "id": "x" }));

    assert_rpc_error(request, TASK_NOT_FOUND, "`x`").await;
}

#[tokio::test]
async fn a_missing_extended_card_is_named_in_its_error() {
    let echo = EchoServer::start().await;

    let request = echo.versioned("1.0", "GetExtendedAgentCard", json!({}));

    assert_rpc_error(request, UNSUPPORTED_OPERATION, "no extended card").await;
}

#[tokio::test]
async fn malformed_parameters_of_get_task_are_invalid_params_with_their_cause() {
    let echo = EchoServer::start().await;
    for (params, cause) in [
        (json!({}), "`id`"),
        (json!({ "id": "x", "historyLength": -1 }), "historyLength"),
        (json!([]), "object"),
    ] {
        let request = echo.versioned("1.0", "GetTask", params);

        assert_rpc_error(request, INVALID_PARAMS, cause).await;
    }
}

#[tokio::test]
async fn a_malformed_v1_message_is_invalid_params_with_its_cause() {
    let echo = EchoServer::start().await;
    let message_with = |field: &str, value: Value| {
        let mut params = v1_message();
        params["message"][field] = value;
        params
    };
    for (params, cause) in [
        (json!({}), "`message`"),
        (message_with("messageId", json!("")), "messageId"),
        (message_with("parts", json!([])), "parts"),
        (message_with("parts", json!([{ "raw": "?" }])), "base64"),
    ] {
        let request = echo.versioned("1.0", "SendMessage", params);

        assert_rpc_error(request, INVALID_PARAMS, cause).await;
    }
}

#[tokio::test]
async fn a_malformed_v03_message_is_invalid_params_with_its_cause() {
    let echo = EchoServer::start().await;

    let params = json!({ "message": { "role": 1, "parts": [7] } });
    let bad_members = echo.unversioned("message/send", params);
    assert_rpc_error(bad_members, INVALID_PARAMS, "message.role").await;

    let params = json!({ "message": [], "configuration": { "pushNotificationConfig": 1 } });
    let no_objects = echo.unversioned("message/send", params);
    assert_rpc_error(no_objects, INVALID_PARAMS, "message").await;
}

#[tokio::test]
async fn a_body_that_is_not_json_is_a_parse_error() {
    let echo = EchoServer::start().await;

    let (_, body) = reply(http().post(echo.server.url()).body("{")).await;

    assert_eq!(body["error"]["code"], PARSE_ERROR);
}

/// Asserts that a request gets `expected_status`, and an error body with that status and `reason`.
async fn assert_rest_error(request: RequestBuilder, expected_status: u16, reason: &str) {
    let (status, body) = reply(request).await;
    assert_eq!(status, expected_status, "{reason}: {body}");
    assert_eq!(body["error"]["code"], expected_status, "{reason}: {body}");
    assert_eq!(body["error"]["details"][0]["reason"], reason, "{body}");
}

#[tokio::test]
async fn rest_errors_have_their_status_and_reason() {
    let echo = EchoServer::start().await;
    let (_, body) = reply(echo.rest_post("message:send").json(&v1_message())).await;
    let completed_id = body["task"]["id"].as_str().unwrap();

    let unknown_task = echo.rest_get("tasks/none");
    assert_rest_error(unknown_task, 404, "TASK_NOT_FOUND").await;

    let cancel = echo.rest_post(&format!("tasks/{completed_id}:cancel"));
    assert_rest_error(cancel, 400, "TASK_NOT_CANCELABLE").await;

    let subscribe = echo.rest_get(&format!("tasks/{completed_id}:subscribe"));
    assert_rest_error(subscribe, 400, "UNSUPPORTED_OPERATION").await;

    let bad_query = echo.rest_get("tasks?pageSize=many");
    assert_rest_error(bad_query, 400, "INVALID_PARAMS").await;

    let unknown_version = echo.rest_get("tasks").header("A2A-Version", "9");
    assert_rest_error(unknown_version, 400, "VERSION_NOT_SUPPORTED").await;

    let xml = echo
        .rest_post("message:send")
        .header("content-type", "text/xml")
        .body("<a/>");
    assert_rest_error(xml, 415, "CONTENT_TYPE_NOT_SUPPORTED").await;

    let wrong_http_method = echo.rest_get("message:send");
    assert_rest_error(wrong_http_method, 405, "INVALID_REQUEST").await;

    let unknown_verb = echo.rest_post("tasks/x:explode");
    assert_rest_error(unknown_verb, 404, "METHOD_NOT_FOUND").await;
}

#[tokio::test]
async fn a_body_labelled_as_a_form_is_read_as_json_and_one_labelled_as_text_gets_415() {
    let echo = EchoServer::start().await;
    let call =
        json!({ "jsonrpc": "2.0", "id": 1, "method": "message/send", "params": v03_message() });

    for (content_type, expected) in [
        ("application/x-www-form-urlencoded", 200),
        ("text/plain", 415),
    ] {
        for request in [
            echo.rest_post("message:send")
                .body(v1_message().to_string()),
            http().post(&echo.agent_url).body(call.to_string()),
        ] {
            let (status, body) = reply(request.header("content-type", content_type)).await;

            assert_eq!(status, expected, "{content_type}: {body}");
            assert_eq!(body.to_string().contains("echo: hi"), expected == 200);
        }
    }
}

#[tokio::test]
async fn the_query_of_a_list_of_tasks_takes_each_of_its_parameters() {
    let echo = EchoServer::start().await;
    reply(echo.rest_post("message:send").json(&v1_message())).await;

    for (query, member, expected) in [
        ("", "/tasks/0/history/0", true),
        ("historyLength=0", "/tasks/0/history/0", false),
        ("", "/tasks/0/artifacts/0", false),
        ("includeArtifacts=true", "/tasks/0/artifacts/0", true),
        ("contextId=other", "/tasks/0", false),
        ("status=TASK_STATE_FAILED", "/tasks/0", false),
        (
            "statusTimestampAfter=2200-01-01T00:00:00Z",
            "/tasks/0",
            false,
        ),
    ] {
        let (status, page) = reply(echo.rest_get(&format!("tasks?{query}"))).await;

        assert_eq!(status, 200, "{query}: {page}");
        assert_eq!(page.pointer(member).is_some(), expected, "{query}: {page}");
    }
}
