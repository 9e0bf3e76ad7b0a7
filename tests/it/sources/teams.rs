//! Teams, in which one agent calls others as tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fixtures::agents::Echo;
use fixtures::tools::{add, delete};
use tokio::sync::Barrier;
use toolnexus::llm::{
    Completion, Limit, ModelError, ModelRequest, Provider, RunResult, Status, TextSink, ToolCall,
};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, CancellationToken, Client, FnTool, Message, Service, TaskContext,
    ToolError, ToolSpec, Toolkit, a2a, agent, async_trait, json,
};

use super::helpers::{error_of, offered_tools};
use crate::a2a::task;
use crate::support::{assert_has, builder, with_timeout};

/// Finds faults.
#[agent(tools(delete))]
struct Critic;

/// Leads.
#[agent(tools(add), team(Critic, Echo))]
struct Lead;

/// Is a member of its own team.
#[agent(team(Circular))]
struct Circular;

async fn serve_lead(model: &ScriptedModel) -> (Service, a2a::Client) {
    let app = App::new(builder().agent_of::<Lead>())
        .a2a(A2aProfile::new())
        .client(Client::with_provider(model.clone()));
    let service = app.build().await.unwrap();
    let lead = a2a_client(&service, "/a2a/lead").await.unwrap();
    (service, lead)
}

#[tokio::test]
async fn a_member_has_its_own_tools_and_prompt_and_sees_only_its_task() {
    let model = ScriptedModel::new()
        .call("critic", json!({ "task": "Check 7." }))
        .text("It is fine.")
        .text("All done.");
    let (_service, lead) = serve_lead(&model).await;

    lead.send("A private word.").await.unwrap();

    let requests = model.requests();
    let leads_request = &requests[0];
    assert_eq!(offered_tools(leads_request), ["critic", "echo", "add"]);
    let critics_request = &requests[1];
    assert_eq!(offered_tools(critics_request), ["delete"]);
    assert_eq!(critics_request.system, "Finds faults.");
    assert_eq!(critics_request.messages[..], ["Check 7.".into()]);
}

#[tokio::test]
async fn the_question_of_a_member_reaches_the_caller_of_the_lead() {
    // The first and the last reply are the lead's, and the two between them are the critic's.
    let model = ScriptedModel::new()
        .calls([
            ("echo", json!({ "task": "hi" })),
            ("critic", json!({ "task": "Check 7." })),
        ])
        .call("delete", json!({ "id": "7" }))
        .text("It is gone.")
        .text("All done.");
    let (_service, lead) = serve_lead(&model).await;

    let waiting = task(lead.send("Review 7.").await);
    assert_eq!(waiting.status.text(), "Delete 7?");

    let answer = Message::user("yes").in_task(waiting.id);
    assert_eq!(lead.send(answer).await.unwrap().text(), "All done.");
    let leads_last_request = &model.requests()[3];
    let results = leads_last_request.messages[2].results();
    let texts: Vec<_> = results.map(|result| &result.text).collect();
    assert_eq!(texts, ["echo: hi", "It is gone."]);
}

#[tokio::test]
async fn an_agent_in_its_own_team_stops_start_up() {
    let builder = Toolkit::builder().agent_of::<Circular>();

    let error = builder.build().await.unwrap_err();

    assert_has(error, &["teams.rs", "break the circle"]);
}

const TOKENS_PER_TURN: u64 = 10;

/// A model that calls each of its tools once, and then answers with their results in parentheses.
struct CallsEveryTool;

#[async_trait]
impl Provider for CallsEveryTool {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let tools = offered_tools(request);
        // The messages are the prompt, then the calls, and then their results.
        let mut completion = if let Some(message) = request.messages.get(2) {
            let results: Vec<_> = message.results().map(|result| &*result.text).collect();
            Completion::new([format!("({})", results.join(" "))])
        } else if tools.is_empty() {
            Completion::new(["()"])
        } else {
            let call = |name| ToolCall::new(name, json!({ "task": "go" }));
            Completion::new(tools.into_iter().map(call))
        };
        completion.usage.output_tokens = TOKENS_PER_TURN;
        Ok(completion)
    }
}

fn toolkit_of(members: impl IntoIterator<Item = Agent>) -> Toolkit {
    let toolkit = Toolkit::default();
    for member in members {
        toolkit.register(member.into_tool()).unwrap();
    }
    toolkit
}

/// Returns a tool that answers `met` once two calls of it are running, and counts its calls.
fn tool_that_needs_two_parallel_calls(counter: Arc<AtomicU32>) -> Arc<FnTool> {
    let barrier = Arc::new(Barrier::new(2));
    Arc::new(FnTool::new(ToolSpec::new("meet", ""), move |_, _| {
        counter.fetch_add(1, Ordering::Relaxed);
        let barrier = barrier.clone();
        async move {
            barrier.wait().await;
            Ok("met")
        }
    }))
}

async fn greet_by_name(task: TaskContext) -> Result<(), ToolError> {
    task.chunk("greeting", "hello ").await;
    let name: String = task.ask("Name?")?;
    task.last_chunk("greeting", name).await;
    Ok(())
}

#[tokio::test]
async fn members_that_ran_in_parallel_repeat_no_work_after_a_question() {
    let meet_calls = Arc::new(AtomicU32::new(0));
    let meet = tool_that_needs_two_parallel_calls(meet_calls.clone());
    let greeter = Agent::new("greeter").handler(greet_by_name);
    let toolkit = toolkit_of([
        Agent::new("a").tool(meet.clone()),
        Agent::new("b").tool(meet).team(greeter),
    ]);
    let client = Client::with_provider(CallsEveryTool);

    let status = with_timeout(client.run("go", &toolkit))
        .await
        .unwrap()
        .status;
    let Status::Pending(pending) = status else {
        panic!("not pending: {status:?}");
    };
    let answer = pending.request().reply("Ann");
    let restored = serde_json::from_value(json!(pending)).unwrap();
    let resumed = client.resume(restored, answer, &toolkit);
    let result = with_timeout(resumed).await.unwrap();

    assert_eq!(result.text, "((met) (met hello Ann))");
    // The caller, `a` and `b` take two turns each.
    assert_eq!(result.turns, 6);
    assert_eq!(result.usage.total(), 6 * TOKENS_PER_TURN);
    assert_eq!(meet_calls.load(Ordering::Relaxed), 2);
}

/// Returns eight members, each of which has a member of its own.
fn wide_team() -> Toolkit {
    toolkit_of((0..8).map(|n| Agent::new(format!("m{n}")).team(Agent::new("leaf"))))
}

/// Returns a client with so many turns that only the limit under test can stop its run.
fn client_with_many_turns() -> Client {
    Client::with_provider(CallsEveryTool).max_turns(100)
}

#[track_caller]
fn assert_stopped_after(run: &RunResult, limit: Limit, turns: u32) {
    assert_eq!(run.status, Status::Incomplete(limit));
    assert_eq!(run.turns, turns);
    assert_eq!(run.usage.total(), u64::from(turns) * TOKENS_PER_TURN);
}

#[tokio::test]
async fn max_turns_counts_the_turns_of_every_member() {
    let client = Client::with_provider(CallsEveryTool).max_turns(5);

    let run = with_timeout(client.run("go", &wide_team())).await.unwrap();

    assert_stopped_after(&run, Limit::Turns, 5);
}

#[tokio::test]
async fn max_tokens_counts_the_tokens_of_every_member() {
    let client = client_with_many_turns().max_tokens(20).parallel_calls(1);

    let run = with_timeout(client.run("go", &wide_team())).await.unwrap();

    assert_stopped_after(&run, Limit::Tokens, 2);
}

#[tokio::test]
async fn max_depth_stops_a_member_that_calls_itself() {
    let toolkit = toolkit_of([Agent::new("again").tools_named(["again"])]);
    let client = client_with_many_turns().max_depth(2);

    let run = with_timeout(client.run("go", &toolkit)).await.unwrap();

    assert_stopped_after(&run, Limit::Depth, 3);
}

#[tokio::test]
async fn the_timeout_stops_a_member_that_never_answers() {
    let toolkit = toolkit_of([Agent::new("stuck").handler(|_| std::future::pending::<()>())]);
    let client = client_with_many_turns().timeout(Duration::from_millis(50));

    let run = with_timeout(client.run("go", &toolkit)).await.unwrap();

    assert_stopped_after(&run, Limit::Time, 1);
}

#[tokio::test]
async fn cancellation_reaches_the_member_of_a_member() {
    let cancel_run = CancellationToken::new();
    let leaf_noticed = CancellationToken::new();
    let cancel_and_wait = {
        let cancel_run = cancel_run.clone();
        let leaf_noticed = leaf_noticed.clone();
        move |task: TaskContext| {
            let cancel_run = cancel_run.clone();
            let leaf_noticed = leaf_noticed.clone();
            async move {
                cancel_run.cancel();
                task.cancelled().await;
                leaf_noticed.cancel();
            }
        }
    };
    let leaf = Agent::new("leaf").handler(cancel_and_wait);
    let toolkit = toolkit_of([Agent::new("member").team(leaf)]);
    let client = Client::with_provider(CallsEveryTool);

    let run = client.run("go", &toolkit).cancellation(cancel_run);
    let result = with_timeout(run).await.unwrap();

    assert_eq!(result.status, Status::Incomplete(Limit::Cancelled));
    with_timeout(leaf_noticed.cancelled()).await;
}

#[tokio::test]
async fn a_member_that_cannot_work_gives_an_error_result() {
    let toolkit = toolkit_of([
        Agent::new("idle"),
        Agent::new("broken").handler(async |_| Err::<(), _>("it broke")),
        Agent::new("private").allow(|_, _| false),
    ]);
    for (member, cause) in [
        ("idle", "no model is configured"),
        ("broken", "the agent `broken` failed: it broke"),
        ("private", "may not use"),
    ] {
        let error = error_of(&toolkit, member, json!({ "task": "t" })).await;

        assert_has(error, &[cause]);
    }
}

#[tokio::test]
async fn a_call_of_a_member_needs_a_task() {
    let toolkit = toolkit_of([Agent::new("idle")]);

    let error = error_of(&toolkit, "idle", json!({})).await;

    assert_has(error, &["missing argument `task`"]);
}

#[tokio::test]
async fn by_default_there_are_three_levels_of_delegation() {
    let toolkit = toolkit_of([Agent::new("again").tools_named(["again"])]);
    let client = client_with_many_turns();

    let run = with_timeout(client.run("go", &toolkit)).await.unwrap();

    assert_stopped_after(&run, Limit::Depth, 4);
}

/// Is in the team of its own member.
#[agent(team(Egg))]
struct Chicken;

/// Is in the team of its own member.
#[agent(team(Chicken))]
struct Egg;

#[tokio::test]
async fn a_team_that_leads_back_through_a_member_stops_start_up() {
    let builder = Toolkit::builder().agent_of::<Chicken>();

    let error = builder.build().await.unwrap_err();

    assert_has(error, &["`Chicken` in its team", "break the circle"]);
}
