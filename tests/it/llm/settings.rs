//! The keys of a model in a config, and which of them hold for a fallback and for a named model.

use toolnexus::a2a::Task;
use toolnexus::testing::a2a_client;
use toolnexus::{A2aProfile, Agent, App, FnTool, Message, Service, ToolSpec, Value, json};

use super::provider::{Provider, calls, http_error, says_ok, says_using, whole};
use crate::a2a::task;
use crate::support::{assert_has, builder, program, run, spawn, with_timeout, write};

/// Returns `settings` as those of the model `m` at `url`.
fn at(url: &str, mut settings: Value) -> Value {
    settings["baseUrl"] = json!(url);
    settings["model"] = json!("m");
    settings
}

/// Serves `agent` over the fixture's tools, `dump`, and the member `helper`.
async fn serve(settings: Value, agent: Agent) -> Service {
    let dump = FnTool::new(ToolSpec::new("dump", ""), async |_, _| Ok("x".repeat(3000)));
    let builder = builder()
        .tool(dump)
        .tool(Agent::new("Helper").into_tool())
        .config(json!({ "toolnexus": settings }));
    let app = App::new(builder).a2a(A2aProfile::new().agent(agent));
    app.build().await.unwrap()
}

/// Sends `prompt` in the one conversation of `service`.
async fn send(service: &Service, prompt: &str) -> Task {
    let desk = a2a_client(service, "/a2a/desk").await.unwrap();
    task(with_timeout(desk.send(Message::user(prompt).in_context("c"))).await)
}

async fn serve_default(llm: Value) -> Service {
    serve(json!({ "llm": llm }), Agent::over_toolkit("Desk")).await
}

/// Serves an agent on a named model with the settings `own`, beside the default model `llm`.
async fn serve_named(llm: Value, mut own: Value) -> Service {
    own["model"] = json!("small");
    let settings = json!({ "llm": llm, "models": { "fast": own } });
    serve(settings, Agent::over_toolkit("Desk").model("fast")).await
}

async fn request_with(settings: Value) -> Value {
    let provider = Provider::start([says_ok()]).await;
    send(&serve_default(at(&provider.url, settings)).await, "hi").await;
    provider.bodies().remove(0)
}

#[tokio::test]
async fn each_reasoning_effort_is_sent_by_its_name() {
    for effort in ["none", "minimal", "low", "medium", "high", "xhigh", "max"] {
        let request = request_with(json!({ "reasoningEffort": effort })).await;

        assert_eq!(request["reasoning_effort"], effort);
    }
}

#[tokio::test]
async fn anthropics_default_limit_on_output_has_room_for_the_reasoning() {
    let request = request_with(json!({
        "style": "anthropic", "reasoningEffort": "high",
        "profileOverrides": { "reasoning": "budget" },
    }))
    .await;

    let for_reasoning = request["thinking"]["budget_tokens"].as_u64().unwrap();
    assert_eq!(request["max_tokens"], 8192 + for_reasoning);
}

#[tokio::test]
async fn a_task_that_nobody_streams_asks_for_no_stream() {
    assert_eq!(request_with(json!({})).await.get("stream"), None);
}

#[tokio::test]
async fn the_input_and_the_output_each_have_the_price_of_the_config() {
    let provider = Provider::start([says_using("ok", 1_000_000, 2_000_000)]).await;
    let price = json!({ "price": { "input": 1, "output": 10 } });

    let done = send(&serve_default(at(&provider.url, price)).await, "hi").await;

    assert_eq!(done.metadata["usage"]["cost"], 21.0);
}

#[tokio::test]
async fn a_call_is_forced_in_the_first_turn_of_each_run_and_forbidden_in_every_turn() {
    for (choice, expected) in [
        (json!("auto"), [false; 4]),
        (json!("none"), [true; 4]),
        (json!("required"), [true, false, true, false]),
        (json!({ "tool": "whoami" }), [true, false, true, false]),
    ] {
        let call = calls("whoami", "{}");
        let provider = Provider::start([call.clone(), says_ok(), call, says_ok()]).await;
        let service = serve_default(at(&provider.url, json!({ "toolChoice": choice }))).await;

        send(&service, "hi").await;
        send(&service, "Again.").await;

        let bodies = provider.bodies();
        let has_choice = bodies.iter().map(|it| it.get("tool_choice").is_some());
        assert_eq!(Vec::from_iter(has_choice), expected, "{choice}");
    }
}

#[tokio::test]
async fn a_fallback_has_its_own_options_and_retries_but_no_say_in_the_loop() {
    let mut busy = http_error(503, "down");
    busy.headers.push(("retry-after", "0"));
    let provider = Provider::answering(move |_| busy.clone()).await;
    let fallback = json!({
        "model": "f", "temperature": 0.5, "fields": { "seed": [7] }, "retries": 3,
        "system": "Unheard.", "toolChoice": "required", "maxTurns": 0,
    });
    let llm = at(
        &provider.url,
        json!({ "retries": 1, "fallback": [fallback] }),
    );

    send(&serve_default(llm).await, "hi").await;

    let bodies = provider.bodies();
    let models = Vec::from_iter(bodies.iter().map(|it| it["model"].as_str().unwrap()));
    assert_eq!(models, ["m", "m", "f", "f", "f", "f"]);
    assert_eq!(bodies[2]["temperature"], 0.5);
    assert_eq!(bodies[2]["seed"], json!([7]));
    assert_eq!(bodies[2]["messages"], bodies[0]["messages"]);
    assert_eq!(bodies[2].get("tool_choice"), None);
}

#[tokio::test]
async fn each_key_of_the_loop_in_a_fallback_gets_a_warning() {
    let provider = Provider::start([]).await;
    let keys = json!({
        "system": "Hi.", "toolChoice": "none", "maxTurns": 1, "maxCost": 1, "maxTokens": 1,
        "maxToolCalls": 1, "timeoutMs": 1, "maxDepth": 1, "parallelCalls": 1, "outputChars": 1,
        "compactAbove": 1,
    });
    let fallback = at(&provider.url, keys.clone());
    let llm = at(&provider.url, json!({ "fallback": [fallback] }));
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": { "llm": llm } });
    write(folder.path(), "mcp.json", config.to_string());

    let ended = run(&mut program(folder.path(), &["check"]), "").await;

    let report = ended.stdout + &ended.stderr;
    for key in keys.as_object().unwrap().keys() {
        assert_has(&report, &[&format!("fallback[0].{key}` is ignored")]);
    }
}

#[tokio::test]
async fn a_named_model_inherits_each_limit_that_it_does_not_set() {
    let function = json!({ "name": "helper", "arguments": r#"{"task":"Go."}"# });
    let delegating = whole(json!({
        "choices": [{ "message": { "tool_calls": [{ "function": function }] } }],
        "usage": { "prompt_tokens": 1_000_000, "completion_tokens": 1 },
    }));
    let price = json!({ "input": 1, "output": 1 });

    for (key, low) in [
        ("maxTurns", 1),
        ("maxCost", 1),
        ("maxTokens", 1),
        ("maxToolCalls", 0),
        ("maxDepth", 0),
    ] {
        for (own, expected) in [
            (json!({ "price": price }), key),
            (json!({ "price": price, key: 9_000_000 }), "ok"),
        ] {
            let provider = Provider::start([delegating.clone(), says_ok(), says_ok()]).await;
            let llm = at(&provider.url, json!({ "price": price, key: low }));

            let ended = send(&serve_named(llm, own).await, "hi").await;

            assert_eq!(ended.text() == "ok", expected == "ok", "{key}: {ended:?}");
            assert_has(ended.text(), &[expected]);
        }
    }
}

#[tokio::test]
async fn a_named_model_inherits_the_timeout() {
    let url = spawn(axum::Router::new().fallback(std::future::pending::<()>)).await;
    let service = serve_named(at(&url, json!({ "timeoutMs": 50 })), json!({})).await;

    assert_has(send(&service, "hi").await.text(), &["limit of time"]);
}

#[tokio::test]
async fn a_named_model_inherits_the_system_prompt_the_truncation_and_the_compaction() {
    for (setting, piece) in [
        (json!({ "system": "Be brief." }), "Be brief."),
        (json!({ "outputChars": 1000 }), "[2000 more characters"),
        (json!({ "compactAbove": 500 }), "Sum up"),
    ] {
        let provider = Provider::answering(|body| match body["messages"].as_array() {
            Some(messages) if messages.last().unwrap()["content"] == "Dump." => calls("dump", "{}"),
            _ => says_ok(),
        })
        .await;
        let service = serve_named(at(&provider.url, setting), json!({})).await;

        send(&service, "Dump.").await;
        send(&service, "Go on.").await;

        assert_has(Value::from(provider.bodies()), &[piece]);
    }
}

#[tokio::test]
async fn a_named_model_inherits_the_limit_on_parallel_calls() {
    let call = |name: &str| json!({ "function": { "name": name, "arguments": "{}" } });
    let message = json!({ "tool_calls": [call("count"), call("count")] });
    let two_calls = whole(json!({ "choices": [{ "message": message }] }));
    let provider = Provider::start([two_calls, says_ok()]).await;
    let lock = std::sync::Arc::new(tokio::sync::Mutex::new(()));
    let count = FnTool::new(ToolSpec::new("count", ""), move |_, _| {
        let lock = lock.clone();
        async move {
            let guard = lock.try_lock();
            for _ in 0..10 {
                tokio::task::yield_now().await;
            }
            Ok(if guard.is_ok() { "alone" } else { "crowded" })
        }
    });
    let llm = at(&provider.url, json!({ "parallelCalls": 1 }));
    let settings = json!({ "llm": llm, "models": { "fast": { "model": "small" } } });
    let desk = Agent::over_toolkit("Desk").tool(count).model("fast");

    send(&serve(settings, desk).await, "hi").await;

    let request = provider.bodies()[1].to_string();
    assert_eq!(request.matches(r#""alone""#).count(), 2, "{request}");
}
