//! What the errors of hosted providers mean, and who is told what of them.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolnexus::llm::{
    Failure, Limit, ModelError, ModelErrorKind, ModelHooks, RunError, Status, Style,
};
use toolnexus::testing::{McpClient, Simulation, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Client, FnTool, TaskContext, ToolError, ToolSpec, Toolkit, Value, json,
};

use super::provider::{
    Provider, ScriptedResponse, delta_event, done_event, event, http_error, says_ok, streamed,
    whole, with_status,
};
use crate::a2a::task;
use crate::support::{
    Log, assert_has, closed_port, listening, mcp_and_a2a, program, wait_until, write,
};

fn cause(error: &RunError) -> &ModelError {
    let Failure::Model(cause) = error.failure() else {
        panic!("the model has not failed: {error}");
    };
    cause
}

/// A chat reply with a call of `add`, which ends for this reason.
fn call_ending_with(reason: &str) -> ScriptedResponse {
    let call = json!({ "function": { "name": "add", "arguments": r#"{"a":1,"b":2}"# } });
    whole(json!({ "choices": [{ "message": { "tool_calls": [call] }, "finish_reason": reason }] }))
}

#[tokio::test]
async fn a_withheld_reply_fails_with_its_reason_and_runs_no_call() {
    let block = json!({ "type": "tool_use", "id": "t", "name": "add", "input": {} });
    let details = json!({ "type": "refusal", "category": "cyber", "explanation": "Not that." });
    let stop = json!({ "stop_reason": "refusal", "stop_details": details });
    let part = json!({ "type": "refusal", "refusal": "Not that." });
    let cases = [
        (
            Style::Anthropic,
            whole(json!({ "content": [block], "stop_reason": "schema_enforcement_failed" })),
            "`schema_enforcement_failed`",
        ),
        (
            Style::Anthropic,
            streamed([event(json!({ "type": "message_delta", "delta": stop }))]),
            "`refusal`: cyber: Not that.",
        ),
        (
            Style::OpenAi,
            call_ending_with("content_filter: PROHIBITED_CONTENT"),
            "`content_filter: PROHIBITED_CONTENT`",
        ),
        (Style::OpenAi, call_ending_with("SAFETY"), "`SAFETY`"),
        (
            Style::OpenAi,
            whole(json!({ "choices": [{ "finish_reason": "content_filter: RECITATION" }] })),
            "RECITATION",
        ),
        (
            Style::OpenAi,
            streamed([delta_event(json!({ "refusal": "Not that." })), done_event()]),
            "`refusal`: Not that.",
        ),
        (
            Style::Responses,
            whole(json!({ "output": [{ "type": "message", "content": [part] }] })),
            "`refusal`: Not that.",
        ),
    ];
    for (style, reply, reason) in cases {
        let provider = Provider::start([reply, says_ok()]).await;

        let error = provider.run(style).await.expect_err(reason);

        assert_has(&error, &[reason]);
        assert_eq!(cause(&error).kind(), ModelErrorKind::Refused, "{reason}");
        assert_eq!(error.messages().len(), 1, "{reason}");
    }
}

/// Records what the loop plans to do after each failure, and then gives up.
#[derive(Clone, Default)]
struct Plans(Arc<Mutex<Vec<Option<Duration>>>>);

impl ModelHooks for Plans {
    fn retry(&self, _: &ModelError, _: u32, planned: Option<Duration>) -> Option<Duration> {
        self.0.lock().unwrap().push(planned);
        None
    }
}

/// How long the loop would wait after `response` before it asks again.
async fn planned_delay(response: ScriptedResponse) -> Option<Duration> {
    let provider = Provider::start([response]).await;
    let plans = Plans::default();
    let client = Client::with_provider(provider.endpoint(Style::OpenAi)).model_hooks(plans.clone());
    client.run("hi", &Toolkit::default()).await.unwrap_err();
    plans.0.lock().unwrap()[0]
}

#[tokio::test]
async fn the_statuses_that_the_official_sdks_retry_are_retried() {
    for status in [409, 520, 522, 524] {
        assert!(
            planned_delay(http_error(status, "busy")).await.is_some(),
            "{status}"
        );
    }
    assert_eq!(planned_delay(http_error(404, "gone")).await, None);
}

#[tokio::test]
async fn the_header_x_should_retry_overrides_the_status() {
    for (status, header, is_retried) in [(400, "true", true), (503, "false", false)] {
        let mut response = http_error(status, "busy");
        response.headers.push(("x-should-retry", header));

        assert_eq!(
            planned_delay(response).await.is_some(),
            is_retried,
            "{status}"
        );
    }
}

#[tokio::test]
async fn geminis_delay_in_the_body_is_honoured() {
    let details = json!([{ "links": [] }, { "retryDelay": "34.5s" }]);
    let body = json!([{ "error": { "code": 429, "message": "quota", "details": details } }]);

    let delay = planned_delay(with_status(429, body)).await;

    assert_eq!(delay, Some(Duration::from_millis(34_500)));
}

#[tokio::test]
async fn an_error_has_the_upstream_cause_and_the_id_of_its_request() {
    let metadata = json!({ "provider_name": "Acme", "raw": "{\n \"why\": \"bad image\"\n}" });
    let body = json!({ "error": { "message": "Provider returned error", "metadata": metadata } });
    for status in [200, 400] {
        let mut response = with_status(status, body.clone());
        response.headers.push(("x-request-id", "req_7"));
        let provider = Provider::start([response]).await;

        let error = provider.run(Style::OpenAi).await.unwrap_err();

        assert_has(
            error,
            &[r#"Acme said: { "why": "bad image" }"#, "(request req_7)"],
        );
    }

    let body = json!({ "error": { "message": "no" }, "request_id": "req_8" });
    let provider = Provider::start([with_status(400, body)]).await;
    assert_has(
        provider.run(Style::Anthropic).await.unwrap_err(),
        &["(request req_8)"],
    );
}

const PRIVATE: &str = "the account org-acme owes 4,000";
const PUBLIC: &str =
    "the model failed: its provider's rate limit or quota has been reached (HTTP 402)";

#[tokio::test]
async fn a_remote_caller_is_told_the_kind_of_failure_however_the_model_was_reached() {
    let provider = Provider::answering(|_| http_error(402, PRIVATE)).await;
    let client = provider.client(Style::OpenAi);
    let app = move || {
        let own = client.clone();
        let handler = move |task: TaskContext| {
            let run = own.run("hi", task.toolkit());
            async move {
                // The replay after this question gets the error from the journal.
                let failed = run.await.map_err(anyhow::Error::from);
                task.approval("Go on?").await?;
                Ok::<_, ToolError>(failed?.text)
            }
        };
        let profile = A2aProfile::new()
            .agent(Agent::new("Model"))
            .agent(Agent::new("Handler").durable().handler(handler));
        let toolkit = Toolkit::builder().tool(Agent::new("Member").into_tool());
        App::new(toolkit).a2a(profile).client(client.clone())
    };
    let mut simulation = Simulation::start(app).await.unwrap();

    let of_model = simulation.send("model", "hi").await.unwrap();
    let of_member = simulation
        .call("member", json!({ "task": "hi" }))
        .await
        .unwrap();
    let asked = simulation.send("handler", "hi").await.unwrap();
    let yes = asked.question().unwrap().approve();
    let of_handler = simulation.answer(&asked.id, yes).await.unwrap();

    for task in [of_model, of_member, of_handler] {
        let whole = serde_json::to_string(&task).unwrap();
        assert_has(&whole, &[PUBLIC]);
        assert!(!whole.contains("org-acme"), "{whole}");
    }
}

#[tokio::test]
async fn the_log_has_the_providers_own_words() {
    let provider = Provider::answering(|_| http_error(402, PRIVATE)).await;
    let folder = tempfile::tempdir().unwrap();
    let config: Value = json!({
        "a2a": { "name": "Desk" },
        "toolnexus": { "llm": { "baseUrl": provider.url, "model": "m" } },
    });
    write(folder.path(), "mcp.json", config.to_string());
    let (_child, url, lines) = listening(&mut program(folder.path(), &[])).await;
    let log = Log::of(lines);

    let agent = toolnexus::a2a::Client::connect(url).await.unwrap();
    let sent = agent.send("hi").await.unwrap();

    assert_eq!(sent.text(), PUBLIC);
    wait_until(async || !log.lines_with(&["HTTP 402", PRIVATE]).is_empty()).await;
    assert!(log.lines_with(&[PRIVATE, PUBLIC]).is_empty());
}

#[tokio::test]
async fn a_delay_of_more_than_two_minutes_is_not_waited_for() {
    for (seconds, expected) in [("120", Some(Duration::from_secs(120))), ("121", None)] {
        let mut response = http_error(429, "later");
        response.headers.push(("retry-after", seconds));

        assert_eq!(planned_delay(response).await, expected);
    }
}

#[tokio::test]
async fn an_error_under_the_status_200_is_retried_only_if_it_says_that_it_may_pass() {
    for (error, is_retried) in [
        (json!({ "type": "overloaded_error" }), true),
        (json!({ "type": "server_error" }), true),
        (json!({ "type": "timeout" }), true),
        (json!({ "code": 429 }), true),
        (json!({ "type": "invalid_request_error" }), false),
        (json!({ "message": "no" }), false),
    ] {
        let delay = planned_delay(whole(json!({ "error": error }))).await;

        assert_eq!(delay.is_some(), is_retried, "{error}");
    }
}

#[tokio::test]
async fn a_turn_that_anthropic_pauses_leaves_the_run_incomplete() {
    let text = json!({ "type": "text", "text": "Searching" });
    let paused = whole(json!({ "content": [text], "stop_reason": "pause_turn" }));
    let provider = Provider::start([paused, says_ok()]).await;

    let result = provider.run(Style::Anthropic).await.unwrap();

    assert_eq!(result.status, Status::Incomplete(Limit::Output));
}

#[tokio::test]
async fn a_failed_connection_names_the_origin_and_nothing_else_of_the_url() {
    let origin = closed_port();
    let url = format!("{}/hush/v1?key=hush", origin.replace("//", "//hush:hush@"));
    let client = Client::new(url, Style::OpenAi, "m").retries(0);

    let error = client
        .run("hi", &Toolkit::default())
        .await
        .unwrap_err()
        .to_string();

    assert_has(
        &error,
        &[&format!("no response from `{origin}`: cannot connect")],
    );
    assert!(!error.contains("hush"), "{error}");
}

#[tokio::test]
async fn a_remote_caller_is_not_told_the_address_of_a_failed_connection() {
    let client = Client::new(closed_port(), Style::OpenAi, "m").retries(0);
    let app = App::default().a2a(A2aProfile::new().agent(Agent::new("Desk")));
    let service = app.client(client).build().await.unwrap();

    let failed = task(a2a_client(&service, "/").await.unwrap().send("hi").await);

    assert_eq!(
        failed.text(),
        "the model failed: its provider is unavailable"
    );
    let whole = serde_json::to_string(&failed).unwrap();
    assert!(!whole.contains("127.0.0.1"), "{whole}");
}

#[tokio::test]
async fn each_status_gives_its_kind_of_failure() {
    for (status, kind) in [
        (400, ModelErrorKind::InvalidRequest),
        (401, ModelErrorKind::Unauthorized),
        (402, ModelErrorKind::RateLimited),
        (413, ModelErrorKind::ContextTooLong),
        (429, ModelErrorKind::RateLimited),
        (503, ModelErrorKind::Unavailable),
    ] {
        let provider = Provider::answering(move |_| http_error(status, "no")).await;

        let error = provider.run(Style::OpenAi).await.unwrap_err();

        assert_eq!(cause(&error).kind(), kind, "{status}");
    }
}

#[tokio::test]
async fn the_providers_words_reach_the_caller_of_a_tool_only_if_it_makes_a_string_of_them() {
    let provider = Provider::answering(|_| http_error(402, PRIVATE)).await;
    let client = provider.client(Style::OpenAi);
    let think = FnTool::new(ToolSpec::new("think", ""), move |arguments, _| {
        let run = client.run("hi", &Toolkit::default());
        async move {
            if arguments.take("as_string")? {
                return Ok(run.await.map_err(|error| error.to_string())?.text);
            }
            Ok(run.await?.text)
        }
    });
    let app = mcp_and_a2a(Toolkit::builder().tool(think));
    let service = app.build().await.unwrap();
    let caller = McpClient::new(&service);

    let passed_on = caller.call("think", json!({ "as_string": false })).await;
    let as_string = caller.call("think", json!({ "as_string": true })).await;

    assert_eq!(passed_on.text(), PUBLIC);
    assert_has(as_string.text(), &[PRIVATE]);
}

#[tokio::test]
async fn a_delay_of_geminis_that_is_over_two_minutes_is_not_waited_for() {
    let body = json!({ "error": { "message": "quota", "details": [{ "retryDelay": "121s" }] } });

    assert_eq!(planned_delay(with_status(429, body)).await, None);
}
