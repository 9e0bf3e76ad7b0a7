//! Agents as tools.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use fixtures::agents::Echo;
use fixtures::tools::{add, delete};
use toolnexus::llm::{
    Completion, Limit, ModelError, ModelRequest, Provider, Status, TextSink, ToolCall,
};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, CancellationToken, Client, FnTool, Message, TaskContext, ToolError,
    ToolSpec, Toolkit, agent, async_trait, json,
};

use crate::a2a::task;
use crate::support::{assert_has, builder, soon};

/// Finds faults.
#[agent(tools(delete))]
struct Critic;

/// Leads.
#[agent(tools(add), team(Critic, Echo))]
struct Lead;

/// Is its own member.
#[agent(team(Snake))]
struct Snake;

/// Calls each of its tools once, and then answers with their results. Each reply costs ten tokens.
struct Busy;

#[async_trait]
impl Provider for Busy {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let mut reply = match request.messages.get(2) {
            None if !request.tools().is_empty() => Completion::new(
                request
                    .tools()
                    .iter()
                    .map(|tool| ToolCall::new(tool.spec().name(), json!({ "task": "go" }))),
            ),
            last => Completion::new([format!(
                "({})",
                last.into_iter()
                    .flat_map(|last| last.results())
                    .map(|result| &*result.text)
                    .collect::<Vec<_>>()
                    .join(" ")
            )]),
        };
        reply.usage.output_tokens = 10;
        Ok(reply)
    }
}

fn team(members: impl IntoIterator<Item = Agent>) -> Toolkit {
    let toolkit = Toolkit::default();
    members
        .into_iter()
        .for_each(|member| toolkit.register(member.into_tool()).unwrap());
    toolkit
}

#[tokio::test]
async fn a_member_has_its_own_tools_and_a_fresh_transcript_and_its_question_reaches_the_caller() {
    let model = ScriptedModel::new()
        .calls([
            ("echo", json!({ "task": "hi" })),
            ("critic", json!({ "task": "Check 7." })),
        ])
        .call("delete", json!({ "id": "7" }))
        .text("It is gone.")
        .text("All done.");
    let service = App::new(builder().agent_of::<Lead>())
        .a2a(A2aProfile::new())
        .client(Client::with_provider(model.clone()))
        .build()
        .await
        .unwrap();
    let lead = a2a_client(&service, "/a2a/lead").await.unwrap();
    let asked = task(lead.send("A private word.").await);
    assert_eq!(asked.status.text(), "Delete 7?");
    assert_eq!(
        lead.send(Message::user("yes").in_task(asked.id))
            .await
            .unwrap()
            .text(),
        "All done."
    );

    let requests = model.requests();
    let tools = |request: &ModelRequest| {
        request
            .tools()
            .iter()
            .map(|tool| tool.spec().name())
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [tools(&requests[0]), tools(&requests[1])],
        ["critic echo add", "delete"]
    );
    assert_eq!(
        (&*requests[1].system, &requests[1].messages[..]),
        ("Finds faults.", &["Check 7.".into()][..])
    );
    assert_eq!(
        requests[3].messages[2]
            .results()
            .map(|result| &result.text)
            .collect::<Vec<_>>(),
        ["echo: hi", "It is gone."]
    );

    assert_has(
        Toolkit::builder()
            .agent_of::<Snake>()
            .build()
            .await
            .unwrap_err(),
        &["teams.rs", "break the circle"],
    );
}

#[tokio::test]
async fn delegations_run_side_by_side_and_an_answer_redoes_nothing() {
    let (barrier, runs) = (
        Arc::new(tokio::sync::Barrier::new(2)),
        Arc::new(AtomicU32::new(0)),
    );
    let counted = runs.clone();
    let meet = Arc::new(FnTool::new(ToolSpec::new("meet", ""), move |_, _| {
        let (barrier, _) = (barrier.clone(), counted.fetch_add(1, Ordering::Relaxed));
        async move {
            barrier.wait().await;
            Ok("met")
        }
    }));
    let ask = async |task: TaskContext| {
        task.chunk("a", "hello ").await;
        task.last_chunk("a", task.ask::<String>("Name?")?).await;
        Ok::<_, ToolError>(())
    };
    let toolkit = team([
        Agent::new("a").tool(meet.clone()),
        Agent::new("b")
            .tool(meet)
            .team(Agent::new("c").handler(ask)),
    ]);
    let client = Client::with_provider(Busy);
    let Status::Pending(pending) = soon(client.run("go", &toolkit)).await.unwrap().status else {
        panic!()
    };
    let (answer, pending) = (
        pending.request().reply("Ann"),
        serde_json::from_value(json!(pending)).unwrap(),
    );
    let result = soon(client.resume(pending, answer, &toolkit))
        .await
        .unwrap();
    assert_eq!(
        (
            &*result.text,
            result.turns,
            result.usage.total(),
            runs.load(Ordering::Relaxed)
        ),
        ("((met) (met hello Ann))", 6, 60, 2)
    );
}

#[tokio::test]
async fn budgets_hold_across_the_whole_tree() {
    let wide = team((0..8).map(|n| Agent::new(format!("m{n}")).team(Agent::new("leaf"))));
    let deep = team([Agent::new("again").tools_named(["again"])]);
    let stuck = team([Agent::new("m").handler(|_| std::future::pending::<()>())]);
    let client = Client::with_provider(Busy).max_turns(100);
    for (client, toolkit, limit, turns) in [
        (client.clone().max_turns(5), &wide, Limit::Turns, 5),
        (
            client.clone().max_tokens(20).parallel_calls(1),
            &wide,
            Limit::Tokens,
            2,
        ),
        (client.clone().max_depth(2), &deep, Limit::Depth, 3),
        (
            client.timeout(Duration::from_millis(50)),
            &stuck,
            Limit::Time,
            1,
        ),
    ] {
        let result = soon(client.run("go", toolkit)).await.unwrap();
        assert_eq!(
            (result.status, result.turns, result.usage.total()),
            (Status::Incomplete(limit), turns, u64::from(turns) * 10)
        );
    }
}

#[tokio::test]
async fn cancellation_goes_down() {
    let (stop, reached) = (CancellationToken::new(), CancellationToken::new());
    let tokens = (stop.clone(), reached.clone());
    let leaf = Agent::new("leaf").handler(move |task: TaskContext| {
        let (stop, reached) = tokens.clone();
        async move {
            stop.cancel();
            task.cancelled().await;
            reached.cancel();
        }
    });
    let run = Client::with_provider(Busy)
        .run("go", &team([Agent::new("m").team(leaf)]))
        .cancellation(stop);
    assert_eq!(
        soon(run).await.unwrap().status,
        Status::Incomplete(Limit::Cancelled)
    );
    soon(reached.cancelled()).await;
}

#[tokio::test]
async fn a_member_that_cannot_work_is_an_error_result() {
    let toolkit = team([
        Agent::new("idle"),
        Agent::new("broken").handler(async |_| Err::<(), _>("it broke")),
        Agent::new("private").allow(|_, _| false),
    ]);
    for (name, arguments, cause) in [
        ("idle", json!({ "task": "t" }), "no model is configured"),
        ("idle", json!({}), "missing argument `task`"),
        (
            "broken",
            json!({ "task": "t" }),
            "the agent `broken` failed: it broke",
        ),
        ("private", json!({ "task": "t" }), "may not use"),
    ] {
        assert_has(super::failed(&toolkit, name, arguments).await, &[cause]);
    }
}
