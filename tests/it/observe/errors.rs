//! The log of failed calls, and the masking of errors that are not meant for callers.

use std::io;

use anyhow::Context as _;
use tokio::process::Command;
use toolnexus::llm::ModelError;
use toolnexus::testing::{ScriptedModel, Simulation, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Client, Context, ErrorKind, HttpTool, Limits, Outcome, TaskContext,
    ToolError, Toolkit, ToolkitBuilder, json, resource, tool,
};

use crate::cli::with_own_flags;
use crate::mcp::{call, legacy, text_of};
use crate::support::{
    Log, assert_has, listening, mcp_and_a2a, reply, serve, spawn, with_timeout, write,
};

const SECRET: &str = "SELECT number FROM cards";

fn query() -> io::Result<()> {
    Err(io::Error::other(SECRET))
}

#[track_caller]
fn assert_masked(text: &str) {
    assert!(
        text.contains("internal error (error id ") && !text.contains("SELECT"),
        "{text}"
    );
}

/// Fails in the way that `how` names.
#[tool]
async fn fail(how: &str, cx: Context) -> Result<(), ToolError> {
    let on_purpose = || ToolError::invalid_arguments("no such order");
    let through_anyhow = |result: anyhow::Result<()>| Ok(result?);
    match how {
        "converted" => Ok(query()?),
        "anyhow" => through_anyhow(Err(anyhow::anyhow!(SECRET))),
        "panic" => panic!("{SECRET}"),
        "step" => cx.step("read", async |_| query()).await,
        "step, anyhow" => through_anyhow(Err(ToolError::from(query().unwrap_err()).into())),
        "nested" => {
            let error = cx
                .call("fail", json!({ "how": "converted" }))
                .await
                .unwrap_err();
            Err(ToolError::new(format!("it said: {error}")))
        }
        "on purpose" => Err(on_purpose()),
        "str" => Err("no such order".into()),
        "string" => Err(String::from("no such order").into()),
        "on purpose, anyhow" => through_anyhow(Err(on_purpose().into())),
        "on purpose, context" => {
            through_anyhow(Err(anyhow::Error::from(on_purpose()).context(SECRET)))
        }
        _ => unreachable!(),
    }
}

fn masking() -> ToolkitBuilder {
    Toolkit::builder().function(fail).mask_errors(true)
}

async fn error_of(toolkit: &Toolkit, how: &str) -> ToolError {
    match toolkit.execute("fail", json!({ "how": how })).await {
        Outcome::Failed(error) => error,
        other => panic!("{how}: {other:?}"),
    }
}

#[tokio::test]
async fn an_error_that_was_not_meant_for_the_caller_is_masked_only_with_the_setting() {
    let masking = masking().build().await.unwrap();
    let by_default = Toolkit::builder().function(fail).build().await.unwrap();

    for how in [
        "converted",
        "anyhow",
        "panic",
        "step",
        "step, anyhow",
        "nested",
    ] {
        assert_masked(error_of(&masking, how).await.message());
        assert!(
            error_of(&by_default, how).await.message().ends_with(SECRET),
            "{how}"
        );
    }
}

#[tokio::test]
async fn an_error_that_was_made_on_purpose_reaches_the_caller() {
    let toolkit = masking().build().await.unwrap();

    for how in ["on purpose", "str", "string", "on purpose, anyhow"] {
        assert_eq!(
            error_of(&toolkit, how).await.message(),
            "no such order",
            "{how}"
        );
    }
}

#[tokio::test]
async fn a_context_around_such_an_error_is_left_out_and_its_kind_is_kept() {
    let error = error_of(&masking().build().await.unwrap(), "on purpose, context").await;

    assert!(
        error.message().starts_with("no such order (error id "),
        "{error}"
    );
    assert!(!error.message().contains("SELECT"));
    assert_eq!(error.kind(), ErrorKind::InvalidArguments);
}

#[tokio::test]
async fn a_model_reads_the_error_on_purpose_and_bad_arguments_but_not_the_cause() {
    let calls = [
        json!({ "how": "on purpose" }),
        json!({}),
        json!({ "how": "converted" }),
    ];
    let model = ScriptedModel::new()
        .calls(calls.map(|it| ("fail", it)))
        .text("ok");
    let toolkit = masking().build().await.unwrap();

    Client::with_provider(model.clone())
        .run("Go.", &toolkit)
        .await
        .unwrap();

    let request = model.requests().remove(1);
    let results: Vec<_> = request.messages.last().unwrap().results().collect();
    assert_has(&results[0].text, &["no such order"]);
    assert_has(&results[1].text, &["`how`"]);
    assert_masked(&results[2].text);
}

#[resource(uri = "cards://all")]
async fn cards(cx: Context) -> anyhow::Result<()> {
    let hold = cx.step("hold", async |_| anyhow::Ok(()));
    hold.undo(async |()| query()).await?;
    Ok(query()?)
}

#[tokio::test]
async fn the_errors_of_a_resource_and_of_its_undo_are_masked() {
    let server = serve(mcp_and_a2a(masking().function(cards))).await;

    let (_, body) = reply(legacy(
        server.url(),
        "resources/read",
        json!({ "uri": "cards://all" }),
    ))
    .await;

    assert_masked(&body.to_string());
    assert_has(body, &["the undo of the step `hold` failed"]);
}

#[tokio::test]
async fn the_error_of_a_programs_own_provider_is_masked_for_an_agent_and_for_a_member() {
    let client = || Client::with_provider(ScriptedModel::new().fail(ModelError::new(SECRET)));
    let member = Agent::new("Clerk").client(client()).into_tool();
    let profile = A2aProfile::new().agent(Agent::new("Desk").client(client()));
    let app = App::new(masking().tool(member)).a2a(profile);
    let service = app.build().await.unwrap();
    let desk = a2a_client(&service, "/a2a/desk").await.unwrap();

    let of_member = service
        .toolkit()
        .execute("clerk", json!({ "task": "hi" }))
        .await;

    assert_masked(&desk.send("hi").await.unwrap().text());
    assert_masked(&of_member.text());
}

#[tokio::test]
async fn a_limit_that_a_reply_has_passed_is_named() {
    let api = spawn(axum::Router::new().fallback(async || "x".repeat(2000))).await;
    let mut limits = Limits::default();
    limits.message_bytes = 1000;
    let builder = masking().limits(limits).http(HttpTool::new(
        toolnexus::ToolSpec::new("page", ""),
        "GET",
        api,
    ));

    let outcome = builder
        .build()
        .await
        .unwrap()
        .execute("page", json!({}))
        .await;

    assert_has(outcome.text(), &["messageBytes"]);
}

async fn handle(task: TaskContext) -> anyhow::Result<String> {
    match task.text().as_str() {
        "own error" => query().context("in the handler")?,
        "own panic" => panic!("{SECRET}"),
        how => drop(task.call("fail", json!({ "how": how })).await?),
    }
    Ok(String::new())
}

#[tokio::test]
async fn a_handler_that_returns_anyhow_errors_masks_the_same_ones() {
    let agent = Agent::over_toolkit("Desk").handler(handle);
    let app = App::new(masking()).a2a(A2aProfile::new().agent(agent));
    let service = app.build().await.unwrap();
    let desk = a2a_client(&service, "/a2a/desk").await.unwrap();

    for how in ["own error", "own panic", "converted"] {
        assert_masked(&desk.send(how).await.unwrap().text());
    }
    assert_eq!(
        desk.send("on purpose").await.unwrap().text(),
        "no such order"
    );
}

/// Has a step that fails, and an undo that does. It returns the step's error after a question.
#[tool(durable)]
async fn order(cx: Context) -> anyhow::Result<()> {
    let hold = cx.step("hold", async |_| anyhow::Ok(()));
    hold.undo(async |()| query()).await?;
    let read = cx.step("read", async |_| query()).await;
    cx.approve("Go on?")?;
    Ok(read?)
}

async fn order_answered(is_approved: bool) -> String {
    let app = || mcp_and_a2a(masking().function(order));
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = simulation.call("order", json!({})).await.unwrap();
    let question = task.question().unwrap();
    let answer = if is_approved {
        question.approve()
    } else {
        question.decline("no")
    };

    simulation.restart().await.unwrap();
    simulation.answer(&task.id, answer).await.unwrap().text()
}

#[tokio::test]
async fn the_error_of_a_step_is_masked_in_a_replay_and_a_failed_undo_is_still_reported() {
    let text = order_answered(true).await;

    assert_masked(&text);
    assert!(text.starts_with("internal error"), "{text}");
    assert_has(
        text,
        &["; the undo of the step `hold` failed: internal error (error id "],
    );
}

#[tokio::test]
async fn a_refusal_that_passes_through_anyhow_reaches_the_caller() {
    let text = order_answered(false).await;

    assert!(
        text.starts_with("declined: Go on? (no); the undo"),
        "{text}"
    );
}

/// Serves the fixture with these settings, and returns its URL and its log.
async fn fixture(settings: toolnexus::Value) -> (impl Sized, String, Log) {
    let folder = tempfile::tempdir().unwrap();
    write(
        folder.path(),
        "mcp.json",
        json!({ "toolnexus": settings }).to_string(),
    );
    let (child, url, lines) = listening(&mut with_own_flags(folder.path(), &[])).await;
    ((child, folder), url, Log::of(lines))
}

#[tokio::test]
async fn the_log_has_the_cause_of_each_failed_call_on_one_line() {
    let (_server, url, log) = fixture(json!({})).await;

    for (tool, level, cause) in [
        (
            "query",
            "WARN",
            "SELECT number FROM cards: no table `cards`",
        ),
        ("refuse", "WARN", "out of stock"),
        ("explode", "WARN", "panicked: boom"),
        ("add", "INFO", "argument `a`"),
        ("nothing", "INFO", "no such tool"),
    ] {
        reply(legacy(&url, "tools/call", json!({ "name": tool }))).await;

        log.wait_for(&[level, &format!("the call of `{tool}` failed"), cause])
            .await;
    }
}

#[tokio::test]
async fn each_masked_error_has_an_id_of_its_own_which_finds_its_cause_in_the_log() {
    let (_server, url, log) = fixture(json!({ "maskErrors": true })).await;

    for _ in 0..2 {
        let result = call(&url, "query", json!({})).await;

        assert_masked(&result.to_string());
        let id = text_of(&result)
            .rsplit(' ')
            .next()
            .unwrap()
            .trim_end_matches(')');
        log.wait_for(&[id, SECRET]).await;
        assert_eq!(log.lines_with(&[id]).len(), 1);
    }
}

#[tokio::test]
async fn a_secret_is_redacted_from_the_logged_cause() {
    let settings = json!({ "maskErrors": true, "redact": ["FROM cards"] });
    let (_server, url, log) = fixture(settings).await;

    let result = call(&url, "query", json!({})).await;

    assert_masked(text_of(&result));
    let line = log
        .wait_for(&["the call of `query` failed", "SELECT"])
        .await;
    assert!(!line.contains("FROM cards"), "{line}");
}

#[tokio::test]
async fn a_masked_error_for_bad_arguments_is_logged_as_a_warning() {
    // A subscriber is global, so the calls are made in a process that runs only this test.
    if std::env::var_os("IS_CHILD_TEST").is_some() {
        let log = tracing_subscriber::fmt().with_ansi(false);
        log.with_writer(io::stderr).init();
        let toolkit = masking().build().await.unwrap();
        error_of(&toolkit, "on purpose").await;
        error_of(&toolkit, "on purpose, context").await;
        return;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .arg("a_masked_error_for_bad_arguments_is_logged_as_a_warning")
        .env("IS_CHILD_TEST", "1")
        .kill_on_drop(true);

    let output = with_timeout(child.output()).await.unwrap();

    let log = String::from_utf8(output.stderr).unwrap();
    let lines: Vec<_> = log
        .lines()
        .filter(|line| line.contains("`fail` failed"))
        .collect();
    assert_eq!(lines.len(), 2, "{log}");
    assert_has(lines[0], &["INFO"]);
    assert_has(lines[1], &["WARN", "error_id"]);
}

#[tokio::test]
async fn the_context_around_an_error_that_was_made_on_purpose_is_logged() {
    // A subscriber is global, so the call is made in a process that runs only this test.
    if std::env::var_os("IS_CHILD_TEST").is_some() {
        let log = tracing_subscriber::fmt().with_ansi(false);
        log.with_writer(io::stderr).init();
        error_of(&masking().build().await.unwrap(), "on purpose, context").await;
        return;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .arg("the_context_around_an_error_that_was_made_on_purpose_is_logged")
        .env("IS_CHILD_TEST", "1")
        .kill_on_drop(true);

    let output = with_timeout(child.output()).await.unwrap();

    let log = String::from_utf8(output.stderr).unwrap();
    assert_has(log, &["`fail` failed", "no such order", SECRET]);
}
