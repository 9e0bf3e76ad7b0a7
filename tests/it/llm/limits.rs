//! What bounds a run: parallel calls, turns, tokens, the length of a result, and cancellation.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tokio::sync::Barrier;
use toolnexus::llm::{Completion, Limit, RunResult, Status, Style, ToolCall};
use toolnexus::testing::ScriptedModel;
use toolnexus::{CancellationToken, Client, FnTool, ToolError, ToolSpec, Toolkit, json};

use super::helpers::{call_using_15_tokens, client_of, result_texts};
use crate::support::{assert_has, spawn, spawn_silent, toolkit, with_timeout};

/// Returns a toolkit whose tool `meet` waits until three calls of it are running. Each call then
/// sleeps for its `seconds`, and returns that number.
fn toolkit_that_needs_three_parallel_calls() -> Toolkit {
    let barrier = Arc::new(Barrier::new(3));
    let meet = FnTool::new(ToolSpec::new("meet", ""), move |arguments, _| {
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            let seconds = arguments.take("seconds")?;
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            Ok(seconds)
        }
    });
    let toolkit = Toolkit::default();
    toolkit.register(meet).unwrap();
    toolkit
}

fn model_with_three_parallel_calls() -> ScriptedModel {
    ScriptedModel::new()
        .calls([
            ("meet", json!({ "seconds": 3 })),
            ("meet", json!({ "seconds": 1 })),
            ("meet", json!({ "seconds": 2 })),
        ])
        .text("ok")
}

#[tokio::test(start_paused = true)]
async fn the_results_of_parallel_calls_keep_the_order_of_the_calls() {
    let toolkit = toolkit_that_needs_three_parallel_calls();
    let client = client_of(&model_with_three_parallel_calls()).parallel_calls(3);

    let run = client.run("Go", &toolkit).await.unwrap();

    let results = run.messages[2].results();
    let texts: Vec<_> = results.map(|result| &result.text).collect();
    assert_eq!(texts, ["3", "1", "2"]);
}

#[tokio::test(start_paused = true)]
async fn no_more_calls_run_in_parallel_than_the_limit_allows() {
    let toolkit = toolkit_that_needs_three_parallel_calls();
    let client = client_of(&model_with_three_parallel_calls())
        .parallel_calls(2)
        .timeout(Duration::from_secs(60));

    let run = client.run("Go", &toolkit).await.unwrap();

    // The third call never starts, so the first two wait for it until the run times out.
    assert_eq!(run.status, Status::Incomplete(Limit::Time));
    assert_eq!(run.calls.len(), 3);
    assert!(run.calls.iter().all(|(_, result)| result.is_error));
}

/// Returns a client whose model calls a tool in each of 20 turns.
fn client_that_never_answers() -> Client {
    let mut model = ScriptedModel::new();
    for _ in 0..20 {
        model = model.reply(call_using_15_tokens());
    }
    client_of(&model)
}

#[track_caller]
fn assert_stopped_after(run: &RunResult, limit: Limit, turns: u32) {
    assert_eq!(run.status, Status::Incomplete(limit));
    assert_eq!(run.turns, turns);
    assert_eq!(run.calls.len(), turns as usize);
}

#[tokio::test]
async fn a_run_stops_after_ten_turns_by_default() {
    let client = client_that_never_answers();

    let run = client.run("Go", &toolkit().await).await.unwrap();

    assert_stopped_after(&run, Limit::Turns, 10);
}

#[tokio::test]
async fn a_run_stops_at_max_turns() {
    let client = client_that_never_answers().max_turns(2);

    let run = client.run("Go", &toolkit().await).await.unwrap();

    assert_stopped_after(&run, Limit::Turns, 2);
}

#[tokio::test]
async fn a_run_stops_after_the_turn_that_passes_max_tokens() {
    let client = client_that_never_answers().max_tokens(40);

    let run = client.run("Go", &toolkit().await).await.unwrap();

    assert_stopped_after(&run, Limit::Tokens, 3);
}

#[tokio::test]
async fn cancellation_closes_the_request_to_the_provider() {
    let cancel_run = CancellationToken::new();
    let request_closed = CancellationToken::new();
    let cancel_and_never_answer = {
        let cancel_run = cancel_run.clone();
        let request_closed = request_closed.clone();
        async move || {
            // The server drops this handler, and the guard with it, when the client disconnects.
            let _guard = request_closed.drop_guard();
            cancel_run.cancel();
            std::future::pending::<()>().await;
        }
    };
    let url = spawn(axum::Router::new().fallback(cancel_and_never_answer)).await;
    let client = Client::new(url, Style::OpenAi, "m");
    let toolkit = Toolkit::default();

    let run = client.run("hi", &toolkit).cancellation(cancel_run);
    let result = with_timeout(run).await.unwrap();

    assert_eq!(result.status, Status::Incomplete(Limit::Cancelled));
    with_timeout(request_closed.cancelled()).await;
}

#[tokio::test]
async fn a_long_result_is_truncated_for_the_model_which_can_read_the_rest() {
    let dump = FnTool::new(ToolSpec::new("dump", ""), async |_, _| {
        Ok(format!("{}end", "é".repeat(2000)))
    });
    let toolkit = Toolkit::default();
    toolkit.register(dump).unwrap();
    let mut call = ToolCall::new("dump", json!({}));
    call.id = "d".into();
    let model = ScriptedModel::new()
        .reply(Completion::new([call]))
        .call("read_output", json!({ "id": "d", "offset": 1999 }))
        .text("ok");
    let client = client_of(&model).output_chars(100);

    let run = client.run("Go", &toolkit).await.unwrap();

    let second_request = &model.requests()[1];
    let sent_to_model = second_request.messages[2].results().next().unwrap();
    assert_has(
        &sent_to_model.text,
        &["é\n[1903 more characters: call `read_output`"],
    );
    let results = result_texts(&run);
    assert_eq!(results[0].chars().count(), 2003);
    assert_eq!(results[1], "éend");
}

#[tokio::test(start_paused = true)]
async fn by_default_eight_calls_run_in_parallel() {
    let started = Arc::new(AtomicUsize::new(0));
    let counter = started.clone();
    let hang = FnTool::new(ToolSpec::new("hang", ""), move |_, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        std::future::pending::<Result<(), ToolError>>()
    });
    let toolkit = Toolkit::default();
    toolkit.register(hang).unwrap();
    let model = ScriptedModel::new().calls((0..9).map(|n| ("hang", json!({ "n": n }))));
    let client = client_of(&model).timeout(Duration::from_secs(1));

    client.run("Go", &toolkit).await.unwrap();

    assert_eq!(started.load(Ordering::Relaxed), 8);
}

#[tokio::test]
async fn by_default_a_model_sees_100_000_characters_of_a_result() {
    let dump = FnTool::new(ToolSpec::new("dump", ""), async |_, _| {
        Ok("x".repeat(101_000))
    });
    let toolkit = Toolkit::default();
    toolkit.register(dump).unwrap();
    let model = ScriptedModel::new().call("dump", json!({})).text("ok");

    client_of(&model).run("Go", &toolkit).await.unwrap();

    let second_request = &model.requests()[1];
    let sent_to_model = second_request.messages[2].results().next().unwrap();
    let note = sent_to_model.text.trim_start_matches('x');
    assert_has(note, &["[1000 more characters"]);
}

#[tokio::test]
async fn by_default_a_provider_may_be_silent_for_ten_minutes() {
    let client = Client::new(spawn_silent().await, Style::OpenAi, "m").retries(0);

    let error = client.run("hi", &Toolkit::default()).await.unwrap_err();

    assert_has(error, &["sent nothing for 600s"]);
}
