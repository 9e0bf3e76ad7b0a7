//! The promises of the guide to testing that its own example does not test.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::Stdio;
use std::sync::Mutex;

use tokio::process::Command;
use toolnexus::llm::{Endpoint, Provider};
use toolnexus::testing::{
    Cassette, McpClient, ScriptedModel, Simulation, a2a_client, check_lock, each_crash,
};
use toolnexus::{
    A2aProfile, Agent, App, Approval, Context, FnTool, ModelClient, Skill, State, TaskContext,
    ToolError, ToolSpec, Toolkit, agent, json, tool,
};

use crate::support::{
    Ended, MINUTE, assert_has, builder, closed_port, mcp_and_a2a, mock, run, serve, suspended,
};
use crate::toolkit::Meddler;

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

#[tokio::test]
async fn a_declined_question_is_an_error_for_the_in_process_client() {
    let service = mcp_and_a2a(builder()).build().await.unwrap();
    let client = McpClient::new(&service);
    let arguments = json!({ "id": "7" });
    let mut suspension = suspended(client.call("delete", arguments.clone()).await);

    suspension
        .answer(suspension.request().decline("a reason"))
        .unwrap();
    let cx = Context::default().resuming(suspension);
    let outcome = client.call_with("delete", arguments, cx).await;

    assert!(outcome.is_error(), "{outcome:?}");
}

/// Runs the test that matches `filter` in a child process, in order to read what it prints.
async fn run_in_child(filter: &str) -> Ended {
    let mut child = Command::new(std::env::current_exe().unwrap());
    child
        .args(["--nocapture", filter])
        .env("IS_CHILD_TEST", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    run(&mut child, "").await
}

fn is_child_test() -> bool {
    std::env::var_os("IS_CHILD_TEST").is_some()
}

// The items below are those of the guide's shop, each with a mistake whose message the guide quotes.

const GUIDE: &str = include_str!("../../../docs/guides/testing.md");

/// Returns the guide's quotation that begins with `start`, up to its end or its ellipsis.
fn quotation(start: &str) -> String {
    let guide = GUIDE.replace('\r', "");
    let rest = &guide[guide.find(start).expect(start)..];
    let ends = ["\n```", "…", "`. "].map(|end| rest.find(end).unwrap_or(rest.len()));
    rest[..ends.into_iter().min().unwrap()].to_owned()
}

/// Give the price of an item, in cents.
#[tool(read_only)]
fn price(item: &str) -> usize {
    item.len()
}

/// Answers questions about our prices.
#[agent(tools(price))]
struct Clerk;

#[tokio::test]
async fn a_changed_prompt_fails_with_the_difference_that_the_guide_quotes() {
    if is_child_test() {
        let app = App::new(Toolkit::builder().agent_of::<Clerk>()).a2a(A2aProfile::new());
        let app = app.client(ModelClient::with_provider(recorded_model()));
        let service = app.build().await.unwrap();
        let clerk = a2a_client(&service, "/").await.unwrap();
        let answer = clerk.send("What is the price of tea?").await.unwrap();
        // An agent keeps an endpoint's error from its caller, and a test has no log.
        assert_has(answer.text(), &["the model failed"]);
        return;
    }

    let ended = run_in_child("the_difference_that_the_guide_quotes").await;

    assert_eq!(ended.status, 0, "{}", ended.stderr);
    let printed = ended.stderr.replace(RECORDING, "shop.cassette.json");
    assert_has(printed, &[&quotation("the request differs from")]);
}

#[tool(durable)]
async fn buy(cx: Context) -> Result<(), ToolError> {
    cx.step("reserve", async |step| {
        Ok::<_, ToolError>(step.key().to_owned())
    })
    .undo(async |_: String| ())
    .await?;
    cx.approval("Buy tea?").within(MINUTE).await?;
    Ok(())
}

#[tokio::test]
async fn a_step_that_is_not_idempotent_fails_at_the_crash_that_the_guide_quotes() {
    if is_child_test() {
        each_crash(async |crash| {
            let app = || mcp_and_a2a(Toolkit::builder().function(buy));
            let mut shop = Simulation::start_with(app, crash).await.unwrap();
            assert!(
                shop.call("buy", json!({}))
                    .await
                    .unwrap()
                    .question()
                    .is_some()
            );
        })
        .await;
        return;
    }

    let ended = run_in_child("the_crash_that_the_guide_quotes").await;

    assert_has(
        ended.stderr,
        &[&(quotation("the scenario failed with") + "\n")],
    );
}

/// Give the price of an item, in cents.
#[tool(name = "price", read_only)]
fn price_of_product(product: &str) -> usize {
    product.len()
}

#[tokio::test]
async fn a_renamed_argument_fails_the_lock_with_the_message_that_the_guide_quotes() {
    let toolkit = Toolkit::builder()
        .function(price_of_product)
        .build()
        .await
        .unwrap();
    let lock = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/shop.lock");

    let panic = catch_unwind(AssertUnwindSafe(|| check_lock(&toolkit, lock))).unwrap_err();

    let message = panic.downcast_ref::<String>().unwrap();
    assert_has(message, &[&quotation("the tool `price` would break")]);
}

#[tokio::test]
async fn a_renamed_argument_fails_the_call_of_the_clerks_script() {
    let toolkit = Toolkit::builder()
        .function(price_of_product)
        .build()
        .await
        .unwrap();
    let model = ScriptedModel::new()
        .call("price", json!({ "item": "tea" }))
        .text("Tea is 3.50.");

    let client = ModelClient::with_provider(model.clone());
    client.run("How much is tea?", &toolkit).await.unwrap();

    let request = &model.requests()[1];
    let result = request.messages.last().unwrap().results().next().unwrap();
    assert!(result.is_error, "{result:?}");
}

#[tokio::test]
async fn a_renamed_argument_fails_the_replay_of_the_clerks_recording() {
    let toolkit = Toolkit::builder()
        .function(price_of_product)
        .build()
        .await
        .unwrap();
    let client =
        ModelClient::with_provider(recorded_model()).system("Answers questions about prices.");

    let result = client.run("What is the price of tea?", &toolkit).await;

    let error = result.unwrap_err().to_string();
    assert_has(&error, &["the request differs from request 1", "product"]);
    assert!(!error.contains("messages["), "{error}");
}

#[tokio::test]
async fn a_changed_result_fails_the_replay_of_the_clerks_recording() {
    // This tool has the recorded definition, but gives another price.
    let toolkit = Toolkit::builder().function(price).build().await.unwrap();
    let client =
        ModelClient::with_provider(recorded_model()).system("Answers questions about prices.");

    let result = client.run("What is the price of tea?", &toolkit).await;

    assert_has(result.unwrap_err(), &["request 2", r#"recorded "350""#]);
}

#[tokio::test]
async fn a_tool_of_the_builder_hides_that_of_a_server_or_of_a_peer() {
    let desk = Agent::new("desk")
        .skill(Skill::new("help", "Helps.", ""))
        .handler(async |_: TaskContext| "real");
    let server = serve(App::default().a2a(A2aProfile::new().agent(desk))).await;
    let sources = || Toolkit::builder().server(mock(&[])).peer(server.url());
    let real = sources().build().await.unwrap();

    for name in ["up_ask", "desk_help"] {
        let fake = FnTool::new(ToolSpec::new(name, ""), async |_, _| Ok("fake"));
        let faked = sources().tool(fake).build().await.unwrap();

        assert!(real.get(name).is_some(), "{name}");
        assert_eq!(faked.execute(name, json!({})).await.text(), "fake");
        faked.close().await;
    }
    real.close().await;
}

#[tokio::test]
async fn the_in_process_client_meets_the_hooks_and_the_approval_rules() {
    let hooked = mcp_and_a2a(builder().hooks(Meddler)).build().await.unwrap();
    let guarded = mcp_and_a2a(builder().approval(Approval::tools(["add"])));
    let guarded = guarded.build().await.unwrap();
    let arguments = json!({ "a": 1, "b": 2 });

    let rewritten = McpClient::new(&hooked).call("add", arguments.clone()).await;
    let waiting = McpClient::new(&guarded).call("add", arguments).await;

    assert_has(rewritten.text(), &["101"]);
    assert_has(suspended(waiting).request().prompt(), &["Allow `add`"]);
}

#[tokio::test]
async fn the_in_process_client_meets_the_check_of_a_bound() {
    let toolkit = Toolkit::builder().function(book).state(Diary::default());
    let service = mcp_and_a2a(toolkit).build().await.unwrap();

    let outcome = McpClient::new(&service)
        .call("book", json!({ "seats": 9 }))
        .await;

    assert!(outcome.is_error(), "{outcome:?}");
    assert_has(outcome.text(), &["seats", "4"]);
}

#[tokio::test]
async fn each_crash_crashes_on_both_sides_of_each_commit_in_turn_and_at_last_not_at_all() {
    let mut runs = Vec::new();

    let crashes = each_crash(async |crash| {
        let app = || mcp_and_a2a(Toolkit::builder().function(buy));
        let mut shop = Simulation::start_with(app, crash.clone()).await.unwrap();
        shop.call("buy", json!({})).await.unwrap();
        runs.push(crash.has_happened().then(|| crash.to_string()));
    })
    .await;

    let mut expected = Vec::new();
    for commit in 1..=crashes / 2 {
        expected
            .extend(["before", "after"].map(|it| Some(format!("a crash {it} commit {commit}"))));
    }
    expected.push(None);
    assert_eq!(runs, expected);
}

#[tokio::test]
async fn the_clock_of_a_simulation_moves_only_when_it_is_advanced() {
    let app = || mcp_and_a2a(Toolkit::builder().function(buy));
    let mut shop = Simulation::start(app).await.unwrap();
    let start = shop.now();

    shop.call("buy", json!({})).await.unwrap();
    assert_eq!(shop.now(), start);

    shop.advance(MINUTE).await.unwrap();
    assert_eq!(shop.now(), start + MINUTE);
}
