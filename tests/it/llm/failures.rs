//! Responses that must fail a run. Most have the status 200, and could pass for an empty answer.

use toolnexus::llm::{Failure, Style};
use toolnexus::{Client, Toolkit, json};

use super::provider::{
    Provider, ScriptedResponse, delta_event, done_event, event, http_error, says_ok, streamed,
    whole,
};
use crate::support::assert_has;

/// Checks that a run fails with `cause` if the first request and both retries get `response`.
async fn assert_run_fails(style: Style, response: ScriptedResponse, cause: &str) {
    let body = String::from_utf8(response.chunks.concat()).unwrap();
    let provider = Provider::start(vec![response; 3]).await;

    let Err(error) = provider.run(style).await else {
        panic!("{style:?} took this for an answer: {body}");
    };

    assert_has(error, &["the model `Some/Model:1` failed", cause]);
}

#[tokio::test]
async fn an_error_in_a_body_with_the_status_200_fails_the_run() {
    let response = whole(json!({ "error": { "message": "no credit" } }));

    assert_run_fails(Style::OpenAi, response, "no credit").await;
}

#[tokio::test]
async fn an_error_in_a_stream_fails_the_run() {
    let error = json!({ "message": "no credit" });

    let in_data = streamed([event(json!({ "error": error })), done_event()]);
    assert_run_fails(Style::OpenAi, in_data, "no credit").await;

    let named_event = streamed(["event: error\ndata: no credit\n\n".to_owned()]);
    assert_run_fails(Style::OpenAi, named_event, "no credit").await;

    let typed_event = streamed([event(json!({ "type": "error", "error": error }))]);
    assert_run_fails(Style::Anthropic, typed_event, "no credit").await;

    let failed = event(json!({ "type": "response.failed", "response": { "error": error } }));
    assert_run_fails(Style::Responses, streamed([failed]), "no credit").await;
}

#[tokio::test]
async fn a_response_without_a_message_fails_the_run() {
    let no_choices = whole(json!({ "choices": [] }));
    assert_run_fails(Style::OpenAi, no_choices, "no message").await;

    let empty_stream = streamed([done_event()]);
    assert_run_fails(Style::OpenAi, empty_stream, "no message").await;
}

#[tokio::test]
async fn an_answer_that_the_provider_withheld_fails_the_run() {
    let filtered = whole(json!({
        "choices": [{ "message": { "content": "Ha" }, "finish_reason": "content_filter" }],
    }));
    assert_run_fails(Style::OpenAi, filtered, "withheld").await;

    let refused = whole(json!({
        "content": [{ "type": "tool_use", "name": "add" }],
        "stop_reason": "refusal",
    }));
    assert_run_fails(Style::Anthropic, refused, "withheld").await;

    let incomplete = whole(json!({
        "output": [],
        "incomplete_details": { "reason": "content_filter" },
    }));
    assert_run_fails(Style::Responses, incomplete, "withheld").await;
}

#[tokio::test]
async fn a_stream_that_stops_before_its_end_fails_the_run() {
    let text = delta_event(json!({ "content": "Half" }));
    assert_run_fails(Style::OpenAi, streamed([text]), "stopped before").await;

    let start = event(json!({ "type": "message_start", "message": {} }));
    assert_run_fails(Style::Anthropic, streamed([start]), "stopped before").await;

    let text = event(json!({ "type": "response.output_text.delta", "delta": "Half" }));
    assert_run_fails(Style::Responses, streamed([text]), "stopped before").await;
}

#[tokio::test]
async fn a_body_that_is_not_json_fails_the_run() {
    let html = ScriptedResponse {
        chunks: vec!["<html>".into()],
        ..says_ok()
    };

    assert_run_fails(Style::OpenAi, html, "not JSON").await;
}

#[tokio::test]
async fn a_client_error_fails_at_once_with_the_providers_message_and_the_key_redacted() {
    for status in [400, 401, 402, 403] {
        let refusal = http_error(status, "the key sk-hunter2 is no good");
        let provider = Provider::start([refusal, says_ok()]).await;
        let endpoint = provider.endpoint(Style::OpenAi).api_key("sk-hunter2");
        let client = Client::with_provider(endpoint);

        let error = client.run("hi", &Toolkit::default()).await.unwrap_err();

        assert_has(
            &error,
            &[&format!("HTTP {status}"), ": the key *** is no good"],
        );
        let Failure::Model(cause) = error.failure() else {
            panic!("HTTP {status} is not reported as a failure of the model: {error:?}");
        };
        assert_eq!(cause.status(), Some(status));
        assert_eq!(provider.bodies().len(), 1, "HTTP {status}");
        assert_eq!(error.messages().len(), 1, "HTTP {status}");
    }
}
