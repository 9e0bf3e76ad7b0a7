//! The promises of the guide to testing that its own example does not test.

use std::process::Stdio;
use std::sync::Mutex;

use tokio::process::Command;
use toolnexus::llm::{Endpoint, Provider};
use toolnexus::testing::{Cassette, ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Context, ModelClient, State, ToolError, Toolkit, json, tool,
};

use crate::support::{assert_has, closed_port, run};

type Diary = Mutex<Vec<&'static str>>;

#[tool]
async fn book(
    #[param(max = 4)] seats: u8,
    diary: State<Diary>,
    cx: Context,
) -> Result<(), ToolError> {
    let for_undo = diary.clone();
    cx.step("hold", async |_| {
        diary.lock().unwrap().push("held");
        Ok::<_, ToolError>(())
    })
    .undo(async move |(): ()| for_undo.lock().unwrap().push("released"))
    .await?;
    Err(format!("no table for {seats}").into())
}

#[tokio::test]
async fn a_direct_call_runs_its_step_but_checks_no_bound_and_runs_no_undo() {
    let diary = State::new(Diary::default());

    let result = book(9, diary.clone(), Context::default()).await;

    assert_eq!(result.unwrap_err().message(), "no table for 9");
    assert_eq!(*diary.lock().unwrap(), ["held"]);
}

#[tokio::test]
async fn a_default_context_answers_no_question_and_calls_no_tool() {
    assert!(Context::default().approve("Go on?").is_err());
    assert!(Context::default().call("add", json!({})).await.is_err());
}

/// The recording of the guide, whose requests are not streamed.
const RECORDING: &str = concat!(
    env!("CARGO_MANIFEST_DIR"),
    "/../examples/shop.cassette.json"
);

fn recorded_model() -> Endpoint {
    let cassette = Cassette::replay(RECORDING).unwrap();
    cassette.wrap(Endpoint::at(closed_port(), "local"))
}

#[tokio::test]
async fn a_streamed_request_differs_from_a_recorded_one_that_was_not() {
    let client = ModelClient::with_provider(recorded_model());
    let toolkit = Toolkit::default();

    let result = client.run("Hi.", &toolkit).on_text(|_| {}).await;

    assert_has(result.unwrap_err(), &["the request differs", "stream"]);
}

async fn ask_clerk(model: impl Provider) -> String {
    let app = App::default()
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Clerk")))
        .client(ModelClient::with_provider(model));
    let service = app.build().await.unwrap();
    let clerk = a2a_client(&service, "/").await.unwrap();
    clerk.send("Hi.").await.unwrap().text()
}

#[tokio::test]
async fn a_request_after_the_end_of_a_script_fails() {
    let answer = ask_clerk(ScriptedModel::new()).await;

    assert_eq!(answer, "the script has no reply to request 1");
}

/// An agent keeps an endpoint's error from its caller, and a test has no log. This test runs itself
/// in a child process, in order to read what it prints.
#[tokio::test]
async fn a_test_of_an_agent_prints_how_a_request_differs_from_its_cassette() {
    if std::env::var_os("IS_CHILD_TEST").is_some() {
        assert_has(ask_clerk(recorded_model()).await, &["the model failed"]);
        return;
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["--nocapture", "prints_how_a_request_differs"])
        .env("IS_CHILD_TEST", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());

    let ended = run(&mut child, "").await;

    assert_eq!(ended.status, 0, "{}", ended.stderr);
    assert_has(ended.stderr, &["the request differs", r#"sent "Hi.""#]);
}
