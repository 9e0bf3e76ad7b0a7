//! The models of a config: their names, their fallbacks and their settings.

use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{A2aProfile, Agent, App, Service, Toolkit, Value, json};

use super::helpers::client_of;
use super::provider::{Provider, calls, http_error, says, says_ok, says_using, whole};
use crate::a2a::task;
use crate::support::{Ended, assert_has, builder, http, program, run, serve, write};

/// Answers quickly.
#[toolnexus::agent(model = "fast")]
struct Sprinter;

fn app(settings: Value) -> App {
    let builder = builder()
        .agent_of::<Sprinter>()
        .config(json!({ "toolnexus": settings }));
    App::new(builder).a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
}

async fn ask(service: &Service, agent: &str) -> toolnexus::a2a::Task {
    let agent = a2a_client(service, &format!("/a2a/{agent}")).await.unwrap();
    task(agent.send("hi").await)
}

async fn start_up_error(app: App) -> String {
    app.build().await.unwrap_err().to_string()
}

#[tokio::test]
async fn a_named_model_without_a_url_has_the_server_the_key_and_the_limits_of_the_default() {
    let provider = Provider::start([calls("skill", "{}"), says_ok()]).await;
    let llm = json!({
        "baseUrl": provider.url, "model": "big", "apiKey": "k", "temperature": 1, "maxTurns": 1,
    });
    let settings = json!({ "llm": llm, "models": { "fast": { "model": "small" } } });
    let service = app(settings).build().await.unwrap();

    let of_sprinter = ask(&service, "sprinter").await;
    ask(&service, "desk").await;

    assert_has(of_sprinter.text(), &["limit of turns"]);
    assert_eq!(provider.header("authorization").unwrap(), "Bearer k");
    let bodies = provider.bodies();
    let sent: Vec<_> = bodies
        .iter()
        .map(|it| (&it["model"], &it["temperature"]))
        .collect();
    assert_eq!(
        sent,
        [
            (&json!("small"), &Value::Null),
            (&json!("big"), &json!(1.0))
        ]
    );
}

#[tokio::test]
async fn a_model_at_another_url_is_not_sent_the_key_or_the_headers_of_the_default() {
    let first = Provider::start([http_error(503, "down")]).await;
    let fallback = Provider::start([says_ok()]).await;
    let named = Provider::start([says_ok()]).await;
    let llm = json!({
        "baseUrl": first.url, "model": "m", "apiKey": "k", "headers": { "X-Team": "a" },
        "retries": 0, "fallback": [{ "baseUrl": fallback.url, "model": "f", "style": "anthropic" }],
    });
    let models = json!({ "fast": { "baseUrl": named.url, "model": "n" } });
    let service = app(json!({ "llm": llm, "models": models }))
        .build()
        .await
        .unwrap();

    assert_eq!(
        ask(&service, "desk").await.metadata["usage"]["models"][0]["model"],
        "f"
    );
    ask(&service, "sprinter").await;

    for provider in [fallback, named] {
        for header in ["authorization", "x-api-key", "x-team"] {
            assert_eq!(provider.header(header), None);
        }
    }
}

#[tokio::test]
async fn a_base_url_on_the_command_line_leaves_the_fallbacks_on_the_configured_server() {
    let configured = Provider::start([says("configured")]).await;
    let flagged = Provider::start([http_error(503, "down")]).await;
    let fallback = json!([{ "model": "f", "apiKey": "k" }]);
    let llm =
        json!({ "baseUrl": configured.url, "model": "m", "retries": 0, "fallback": fallback });
    let folder = tempfile::tempdir().unwrap();
    let settings = json!({ "toolnexus": { "llm": llm } });
    write(folder.path(), "mcp.json", settings.to_string());

    let arguments = ["chat", "--once", "hi", "--base-url", &flagged.url];
    let ended = run(&mut program(folder.path(), &arguments), "").await;

    assert_eq!(ended.stdout.trim(), "configured", "{}", ended.stderr);
    assert_eq!(flagged.bodies().len(), 1);
}

#[tokio::test]
async fn a_name_that_no_model_has_stops_start_up() {
    let models = json!({ "fats": { "baseUrl": "http://127.0.0.1:1", "model": "m" } });
    let subagents = json!({ "helper": { "model": "cheap" } });
    let team = Agent::new("Boss").team(Agent::new("Deputy").team(Agent::new("Intern").model("x")));
    let settings = json!({ "models": models, "subagents": subagents });

    let error = start_up_error(app(settings).a2a(A2aProfile::new().agent(team))).await;

    assert_has(
        error,
        &[
            "`Sprinter`",
            "`fast`",
            "did you mean `fats`",
            "`helper`",
            "`cheap`",
            "`Intern`",
        ],
    );
}

#[tokio::test]
async fn a_member_runs_on_the_model_that_it_names_and_not_on_its_leaders() {
    let leader = ScriptedModel::new()
        .call("helper", json!({ "task": "Go." }))
        .text("Done.");
    let fast = ScriptedModel::new().text("Quick.");
    let app = app(json!({ "subagents": { "helper": { "model": "fast" } } }));
    let app = app
        .client(client_of(&leader))
        .model("fast", client_of(&fast));

    let done = ask(&app.build().await.unwrap(), "desk").await;

    assert_eq!((done.text().as_str(), fast.requests().len()), ("Done.", 1));
}

#[tokio::test]
async fn the_options_and_the_profile_of_a_config_shape_the_request() {
    let provider = Provider::start([says_ok()]).await;
    let llm = json!({
        "baseUrl": provider.url, "model": "m", "profile": "mistral", "maxOutputTokens": 9,
        "profileOverrides": { "maxCompletionTokens": true },
        "temperature": 0.5, "reasoningEffort": "xhigh", "toolChoice": { "tool": "add" },
    });
    let service = app(json!({ "llm": llm, "models": { "fast": { "model": "n" } } }));

    ask(&service.build().await.unwrap(), "desk").await;

    let body = &provider.bodies()[0];
    assert_eq!(body["max_completion_tokens"], 9);
    assert_eq!(body["temperature"], 0.5);
    assert_eq!(body["reasoning_effort"], "xhigh");
    assert_eq!(body["tool_choice"]["function"]["name"], "add");
}

#[tokio::test]
async fn each_mistake_in_a_models_settings_is_named() {
    let priced = json!({ "input": 1, "output": 1 });
    let cases = [
        (json!({ "profile": "mistrall" }), "did you mean `mistral`"),
        (
            json!({ "profileOverrides": { "document": false } }),
            "did you mean `documents`",
        ),
        (
            json!({ "profileOverrides": { "pdfPart": "pdf" } }),
            "`documentUrl`",
        ),
        (
            json!({ "price": { "input": -1, "output": 1 } }),
            "an amount of 0 or more",
        ),
        (json!({ "price": { "input": 1 } }), "`output`"),
        (json!({ "price": { "output": 1 } }), "`input`"),
        (json!({ "reasoningEffort": "hard" }), "`medium`"),
        (
            json!({ "fallback": [{}] }),
            "`toolnexus.llm.fallback[0]` has no id",
        ),
        (json!({ "maxCost": 1 }), "the model `m` has no price"),
        (
            json!({ "maxCost": 1, "price": priced, "fallback": [{ "model": "f" }] }),
            "`f` has no price",
        ),
        (json!({ "proxy": "proxy.test" }), "the proxy"),
        (json!({ "caFile": "absent.pem" }), "`toolnexus.llm.caFile`"),
        (json!({ "caFile": "Cargo.toml" }), "BEGIN CERTIFICATE"),
    ];
    for (mut llm, expected) in cases {
        llm["baseUrl"] = "http://127.0.0.1:1".into();
        llm["model"] = "m".into();
        let builder = Toolkit::builder().config(json!({ "toolnexus": { "llm": llm } }));

        assert_has(start_up_error(App::new(builder)).await, &[expected]);
    }
}

#[tokio::test]
async fn the_metrics_have_the_cost_of_the_model_that_answered() {
    let provider = Provider::start([http_error(503, "down"), says_using("ok", 500_000, 0)]).await;
    let fallback = json!([{ "model": "f", "price": { "input": 1, "output": 1 } }]);
    let llm = json!({ "baseUrl": provider.url, "model": "m", "retries": 0, "fallback": fallback });
    let server = serve(app(
        json!({ "llm": llm, "models": { "fast": { "model": "n" } } }),
    ))
    .await;
    let agent = toolnexus::a2a::Client::connect(format!("{}/a2a/desk", server.url())).await;

    agent.unwrap().send("hi").await.unwrap();

    let response = http().get(format!("{}/metrics", server.url())).send().await;
    assert_has(
        response.unwrap().text().await.unwrap(),
        &[
            r#"toolnexus_model_cost_total{model="f"} 0.5"#,
            r#"toolnexus_model_requests_total{model="m",outcome="failed"} 1"#,
        ],
    );
}

#[tokio::test]
async fn the_key_of_a_named_model_goes_only_to_a_server_of_its_own_file() {
    let provider = Provider::start([says_ok()]).await;
    let llm = json!({ "baseUrl": provider.url, "model": "m" });
    let models = json!({ "fast": { "model": "f", "apiKey": "k" } });
    let own = json!({ "toolnexus": { "models": models, "llm": llm } });
    let builder = || builder().agent_of::<Sprinter>().config(own.clone());
    let with_later_file = builder().config(json!({ "toolnexus": { "llm": llm } }));

    let error = start_up_error(App::new(with_later_file)).await;
    let app = App::new(builder()).a2a(A2aProfile::new());
    let service = app.build().await.unwrap();
    let sprinter = a2a_client(&service, "/").await.unwrap();
    sprinter.send("hi").await.unwrap();

    assert_has(error, &["`toolnexus.models.fast`", "set its `baseUrl`"]);
    assert_eq!(provider.header("authorization").unwrap(), "Bearer k");
}

#[tokio::test]
async fn check_warns_of_a_missing_key_and_of_names_that_match_nothing() {
    let llm = json!({
        "baseUrl": "http://127.0.0.1:1", "model": "m", "apiKey": "${UNSET_MODEL_KEY}",
        "toolChoice": { "tool": "whoam" },
    });
    let settings = json!({
        "llm": llm,
        "auth": { "tokens": { "ann": "a-token-that-is-long-enough-to-pass" } },
        "budgets": { "callers": { "anne": { "tokens": 1 } } },
    });
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": settings });
    write(folder.path(), "mcp.json", config.to_string());

    let ended = run(&mut program(folder.path(), &["check"]), "").await;

    assert_has(
        ended.stdout + &ended.stderr,
        &[
            "`toolnexus.llm.apiKey`",
            "`toolChoice`",
            "`whoam`",
            "`budgets.callers`",
            "`anne`",
        ],
    );
}

#[tokio::test]
async fn a_provider_that_stays_silent_gives_way_to_the_fallback() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let fallback = Provider::start([says("second")]).await;
    let llm = json!({
        "baseUrl": format!("http://{}", silent.local_addr().unwrap()), "model": "m",
        "idleTimeoutMs": 50, "retries": 0, "fallback": [{ "baseUrl": fallback.url, "model": "f" }],
    });
    let settings = json!({ "llm": llm, "models": { "fast": { "model": "small" } } });
    let service = app(settings).build().await.unwrap();

    assert_eq!(ask(&service, "desk").await.text(), "second");
}

#[tokio::test]
async fn a_named_model_of_the_code_wins_over_that_of_the_config() {
    let configured = Provider::start([says("configured")]).await;
    let models = json!({ "fast": { "baseUrl": configured.url, "model": "n" } });
    let in_code = client_of(&ScriptedModel::new().text("in code"));
    let app = app(json!({ "models": models })).model("fast", in_code);

    let done = ask(&app.build().await.unwrap(), "sprinter").await;

    assert_eq!(done.text(), "in code");
}

#[tokio::test]
async fn a_named_model_inherits_no_tool_choice_no_price_and_no_fallback() {
    let provider = Provider::start([says_using("ok", 10, 1), http_error(503, "down")]).await;
    let llm = json!({
        "baseUrl": provider.url, "model": "big", "toolChoice": "required",
        "price": { "input": 1, "output": 1 }, "fallback": [{ "model": "spare" }],
    });
    let models = json!({ "fast": { "model": "small", "retries": 0 } });
    let desk = Agent::over_toolkit("Desk").model("fast");
    let config = json!({ "toolnexus": { "llm": llm, "models": models } });
    let app = App::new(builder().config(config)).a2a(A2aProfile::new().agent(desk));
    let service = app.build().await.unwrap();

    let answered = ask(&service, "desk").await;
    ask(&service, "desk").await;

    assert_eq!(answered.text(), "ok");
    assert_eq!(answered.metadata["usage"].get("cost"), None);
    let bodies = provider.bodies();
    assert_eq!(bodies[0].get("tool_choice"), None);
    assert_eq!(bodies.len(), 2, "no fallback is asked");
}

/// Runs `chat --once` with these settings under `toolnexus`, and these further arguments.
async fn chat(settings: Value, arguments: &[&str]) -> Ended {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": settings });
    write(folder.path(), "mcp.json", config.to_string());
    let mut command = program(folder.path(), &["chat", "--once", "hi"]);
    run(command.args(arguments), "").await
}

#[tokio::test]
async fn each_budget_of_a_run_in_the_config_stops_it_and_is_named() {
    let call = json!({ "id": "c", "function": { "name": "whoami", "arguments": "{}" } });
    let reply = whole(json!({
        "choices": [{ "message": { "tool_calls": [call] } }],
        "usage": { "prompt_tokens": 1_000_000, "completion_tokens": 1 },
    }));
    let provider = Provider::answering(move |_| reply.clone()).await;
    for key in ["maxCost", "maxTokens", "maxToolCalls"] {
        let price = json!({ "input": 1, "output": 1 });
        let llm = json!({ "baseUrl": provider.url, "model": "m", "price": price, key: 1 });

        let ended = chat(json!({ "llm": llm }), &[]).await;

        assert_has(ended.stderr, &[&format!("`toolnexus.llm.{key}`")]);
    }
}

#[tokio::test]
async fn a_daily_budget_without_a_database_is_warned_of() {
    let provider = Provider::start([says_ok()]).await;
    let llm = json!({ "baseUrl": provider.url, "model": "m" });
    let budgets = json!({ "daily": { "tokens": 1000 } });

    let ended = chat(json!({ "llm": llm, "budgets": budgets }), &[]).await;

    assert_has(ended.stderr, &["counted in memory", "`toolnexus.store`"]);
}

#[tokio::test]
async fn the_budget_of_a_task_holds_for_chat() {
    let provider = Provider::start([calls("whoami", "{}"), says_ok()]).await;
    let llm = json!({ "baseUrl": provider.url, "model": "m" });
    let budgets = json!({ "task": { "toolCalls": 0 } });

    let ended = chat(json!({ "llm": llm, "budgets": budgets }), &[]).await;

    assert_has(ended.stderr, &["`toolnexus.budgets.task`"]);
}

#[tokio::test]
async fn another_model_on_the_command_line_does_not_get_the_configured_price() {
    let provider = Provider::start([says_ok()]).await;
    let price = json!({ "input": 1, "output": 1 });
    let llm = json!({ "baseUrl": provider.url, "model": "m", "price": price, "maxCost": 1 });

    let same = chat(json!({ "llm": llm }), &["--model", "m"]).await;
    let other = chat(json!({ "llm": llm }), &["--model", "other"]).await;

    assert_eq!(same.stdout, "ok\n", "{}", same.stderr);
    assert_has(other.stderr, &["`other` has no price"]);
}

#[tokio::test]
async fn another_origin_on_the_command_line_gets_neither_the_headers_nor_the_profile() {
    let configured = Provider::start([]).await;
    let flagged = Provider::start([says_ok()]).await;
    let llm = json!({
        "baseUrl": configured.url, "model": "m", "headers": { "X-Team": "a" },
        "profile": "openai", "maxOutputTokens": 9,
    });

    chat(json!({ "llm": llm }), &["--base-url", &flagged.url]).await;

    assert_eq!(flagged.header("x-team"), None);
    // The profile `openai` would have called this `max_completion_tokens`.
    assert_eq!(flagged.bodies()[0]["max_tokens"], 9);
}

#[tokio::test]
async fn a_key_in_a_file_is_read_again_for_each_request() {
    let folder = tempfile::tempdir().unwrap();
    let token = write(folder.path(), "token", "old");
    let provider = Provider::start([says_ok()]).await;
    let key = format!("{{file:{}}}", token.display());
    let llm = json!({ "baseUrl": provider.url, "model": "m", "apiKey": key });
    let settings = json!({ "llm": llm, "models": { "fast": { "model": "n" } } });
    let service = app(settings).build().await.unwrap();

    write(folder.path(), "token", "renewed");
    ask(&service, "desk").await;

    assert_eq!(provider.header("authorization").unwrap(), "Bearer renewed");
}

/// Chats once with the model at `url`, with a proxy in the environment that answers "by proxy".
async fn chat_with_proxy(url: &str, no_proxy: Option<&str>) -> Ended {
    let proxy = Provider::start([says("by proxy")]).await;
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["chat", "--once", "hi", "--model", "m", "--base-url", url];
    let mut command = program(folder.path(), &arguments);
    command
        .env("HTTP_PROXY", &proxy.url)
        .env_remove("NO_PROXY")
        .env_remove("no_proxy")
        .envs(no_proxy.map(|hosts| ("NO_PROXY", hosts)));
    run(&mut command, "").await
}

#[tokio::test]
async fn a_model_on_loopback_is_not_reached_through_the_proxy_of_the_environment() {
    let provider = Provider::start([says("direct")]).await;

    let ended = chat_with_proxy(&provider.url, None).await;

    assert_eq!(ended.stdout, "direct\n", "{}", ended.stderr);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_model_is_reached_through_the_proxy_unless_no_proxy_lists_its_host() {
    for (no_proxy, expected) in [("other.test", "by proxy\n"), ("0.0.0.0", "direct\n")] {
        let provider = Provider::start([says("direct")]).await;
        let url = crate::support::disguised(&provider.url);

        let ended = chat_with_proxy(&url, Some(no_proxy)).await;

        assert_eq!(ended.stdout, expected, "{}", ended.stderr);
    }
}
