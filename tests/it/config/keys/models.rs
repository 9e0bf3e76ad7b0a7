//! The keys of `toolnexus.llm`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use toolnexus::a2a::Task;
use toolnexus::testing::a2a_client;
use toolnexus::{A2aProfile, Agent, App, FnTool, ToolSpec, ToolkitBuilder, Value, json};

use super::{run_with, with};
use crate::a2a::task;
use crate::config::check_json;
use crate::llm::provider::{Provider, calls, says, says_ok, whole};
use crate::support::{assert_has, builder, closed_port, program, run, spawn, with_timeout, write};

/// Sends a message to an agent over `toolkit`, whose model is at `url` and has these settings.
async fn ask(toolkit: ToolkitBuilder, url: &str, settings: Value) -> Task {
    let llm = with(json!({ "baseUrl": url, "model": "m" }), &settings);
    let toolkit = toolkit.config(json!({ "toolnexus": { "llm": llm } }));
    let app = App::new(toolkit).a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")));
    let service = app.build().await.unwrap();
    let desk = a2a_client(&service, "/a2a/desk").await.unwrap();
    task(with_timeout(desk.send("hi")).await)
}

async fn request_with(settings: Value) -> Value {
    let provider = Provider::start([says_ok()]).await;
    ask(builder(), &provider.url, settings).await;
    provider.bodies().remove(0)
}

#[tokio::test]
async fn each_setting_adds_to_the_request_what_it_lacks_by_default() {
    for (style, setting, piece) in [
        ("openai", json!({ "system": "Be brief." }), "Be brief."),
        ("openai", json!({ "strict": true }), r#""strict":true"#),
        (
            "openai",
            json!({ "toolChoice": "none" }),
            r#""tool_choice":"none""#,
        ),
        (
            "openai",
            json!({ "toolChoice": "required" }),
            r#""tool_choice":"required""#,
        ),
        ("openai", json!({ "maxOutputTokens": 9 }), "max_tokens"),
        (
            "anthropic",
            json!({ "promptCaching": true }),
            "cache_control",
        ),
    ] {
        let style = json!({ "style": style });

        let by_default = request_with(style.clone()).await.to_string();
        let with_setting = request_with(with(style, &setting)).await;

        assert!(!by_default.contains(piece), "{by_default}");
        assert_has(with_setting, &[piece]);
    }
}

#[tokio::test]
async fn the_style_anthropic_is_by_default_sent_a_limit_of_8192_tokens() {
    let request = request_with(json!({ "style": "anthropic" })).await;

    assert_eq!(request["max_tokens"], 8192);
}

#[tokio::test]
async fn a_field_that_is_null_removes_its_member() {
    let request = request_with(json!({ "fields": { "model": null } })).await;

    assert_eq!(request.get("model"), None);
}

#[tokio::test]
async fn tokens_of_the_cache_have_their_own_prices_or_else_that_of_the_input() {
    let usage = json!({
        "input_tokens": 0,
        "output_tokens": 0,
        "cache_read_input_tokens": 1_000_000,
        "cache_creation_input_tokens": 2_000_000,
    });
    let reply = json!({ "content": [{ "type": "text", "text": "ok" }], "usage": usage });

    for (of_cache, cost) in [
        (json!({}), 30.0),
        (json!({ "cached": 1, "cacheWrite": 20 }), 41.0),
    ] {
        let provider = Provider::start([whole(reply.clone())]).await;
        let price = with(json!({ "input": 10, "output": 0 }), &of_cache);
        let settings = json!({ "style": "anthropic", "price": price });

        let task = ask(builder(), &provider.url, settings).await;

        assert_eq!(task.metadata["usage"]["cost"], cost);
    }
}

#[tokio::test]
async fn a_run_ends_at_its_timeout() {
    let url = spawn(Router::new().fallback(std::future::pending::<()>)).await;

    let task = ask(builder(), &url, json!({ "timeoutMs": 50 })).await;

    assert_has(task.text(), &["limit of time"]);
}

#[tokio::test]
async fn a_member_that_calls_itself_is_stopped_at_max_depth() {
    let provider = Provider::answering(|_| calls("again", r#"{"task":"Go."}"#)).await;
    let toolkit = builder().tool(Agent::new("again").tools_named(["again"]).into_tool());

    ask(toolkit, &provider.url, json!({ "maxDepth": 1 })).await;

    assert_eq!(provider.bodies().len(), 2);
}

#[tokio::test]
async fn no_more_calls_run_at_once_than_parallel_calls() {
    let running = Arc::new(AtomicUsize::new(0));
    let count_running = FnTool::new(ToolSpec::new("count", ""), move |_, _| {
        let running = running.clone();
        async move {
            running.fetch_add(1, Ordering::Relaxed);
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
            Ok(running.fetch_sub(1, Ordering::Relaxed))
        }
    });
    let call = |id: &str| json!({ "id": id, "function": { "name": "count", "arguments": "{}" } });
    let message = json!({ "tool_calls": [call("a"), call("b")] });
    let two_calls = whole(json!({ "choices": [{ "message": message }] }));
    let provider = Provider::start([two_calls, says_ok()]).await;

    let toolkit = builder().tool(count_running);
    ask(toolkit, &provider.url, json!({ "parallelCalls": 1 })).await;

    let request = provider.bodies().remove(1);
    let mut results = request["messages"].as_array().unwrap().clone();
    results.retain(|message| message["role"] == "tool");
    assert_eq!([&results[0]["content"], &results[1]["content"]], ["1", "1"]);
}

#[tokio::test]
async fn a_model_sees_only_output_chars_of_a_result() {
    let dump = FnTool::new(ToolSpec::new("dump", ""), async |_, _| Ok("x".repeat(3000)));
    let provider = Provider::start([calls("dump", "{}"), says_ok()]).await;

    let settings = json!({ "outputChars": 1000 });
    ask(builder().tool(dump), &provider.url, settings).await;

    assert_has(&provider.bodies()[1], &["[2000 more characters"]);
}

#[tokio::test]
async fn a_conversation_is_summarised_only_past_compact_above() {
    for (setting, is_summarised) in [(json!({}), false), (json!({ "compactAbove": 100 }), true)] {
        let provider = Provider::answering(|_| says("ok")).await;
        let llm = with(json!({ "baseUrl": provider.url, "model": "m" }), &setting);
        let folder = tempfile::tempdir().unwrap();
        let config = json!({ "toolnexus": { "llm": llm } });
        write(folder.path(), "mcp.json", config.to_string());
        let prompts = format!("{}\nGo on.\n", "word ".repeat(200));

        run(&mut program(folder.path(), &["chat"]), &prompts).await;

        // A summary takes requests beyond the one for each prompt.
        assert_eq!(provider.bodies().len() > 2, is_summarised, "{setting}");
    }
}

#[tokio::test]
async fn a_key_of_the_loop_in_a_fallback_gets_a_warning() {
    let fallback = json!([{ "model": "f", "maxTurns": 1 }]);
    let llm = json!({ "baseUrl": closed_port(), "model": "m", "fallback": fallback });

    let report = check_json(json!({ "toolnexus": { "llm": llm } })).await;

    assert_has(
        report.problems,
        &["warning", "fallback[0].maxTurns` is ignored"],
    );
}

#[tokio::test]
async fn the_flag_style_wins_over_the_config() {
    let provider = Provider::start([says_ok()]).await;
    let llm = json!({ "baseUrl": provider.url, "model": "m", "style": "openai" });
    let arguments = ["chat", "--once", "hi", "--style", "responses"];

    run_with(&json!({ "toolnexus": { "llm": llm } }), &arguments).await;

    assert_eq!(provider.paths(), ["/responses"]);
}
