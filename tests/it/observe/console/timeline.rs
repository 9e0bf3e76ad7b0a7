//! What a task's timeline has of its journal, and who is shown which values.

use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, App, Client, Context, FnTool, Peer, TaskContext, ToolError, ToolSpec,
    Toolkit, Value, json,
};

use super::Console;
use super::scene::serve_scene;
use crate::support::{assert_has, builder, mcp_and_a2a, serve, tokens};

fn items<'a>(timeline: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    let all = timeline["items"].as_array().unwrap().iter();
    all.filter(move |item| item["type"] == kind)
}

/// The items for the start and the end of the first step or call that has this name.
fn operation<'a>(timeline: &'a Value, name: &str) -> (&'a Value, &'a Value) {
    let mut starts = items(timeline, "step").chain(items(timeline, "nestedCall"));
    let start = starts.find(|item| item["name"] == name).unwrap();
    let end = items(timeline, "ended").find(|item| item["path"] == start["path"]);
    (start, end.unwrap())
}

fn has_ended(timeline: &Value) -> bool {
    let state = &timeline["task"]["state"];
    state == "completed" || state == "failed"
}

fn purchase() -> Value {
    json!({ "item": "a desk", "hours": 1 })
}

#[tokio::test]
async fn an_operator_sees_the_steps_and_the_calls_of_a_tool_with_their_values_and_times() {
    let server = serve_scene().await;
    let task = Console::of(&server, "bob").call("buy", purchase()).await;

    let timeline = Console::of(&server, "ann")
        .get_with("timeline", &task)
        .await;

    let (start, end) = operation(&timeline, "reserve");
    assert_eq!(end["result"]["shown"]["value"], "hold-77");
    assert!(start["at"].as_i64().unwrap() <= end["at"].as_i64().unwrap());
    let (start, end) = operation(&timeline, "add");
    assert_eq!(start["arguments"]["shown"], json!({ "a": 1000, "b": 234 }));
    assert_has(&end["result"], &["1234"]);
    server.stop().await;
}

#[tokio::test]
async fn a_caller_sees_what_the_programs_code_has_done_but_none_of_its_values() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.call("buy", purchase()).await;

    let timeline = bob.get_with("timeline", &task).await;

    for name in ["reserve", "add"] {
        let (start, end) = operation(&timeline, name);
        assert_eq!(end["outcome"], "done");
        assert_eq!(end["result"], json!({ "hidden": "private" }));
        assert_eq!(start["arguments"].get("shown"), None);
    }
    server.stop().await;
}

#[tokio::test]
async fn a_caller_sees_a_models_calls_unless_the_tool_is_not_theirs_to_call() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("clerk", "Add it up.").await;

    let timeline = bob.get_with("timeline", &task).await;

    let (start, end) = operation(&timeline, "add");
    assert_eq!(start["arguments"]["shown"], json!({ "a": 19, "b": 23 }));
    assert_has(&end["result"], &["42"]);
    assert_eq!(operation(&timeline, "credit").1["outcome"], "done");
    for private in ["acme", "owes 4711"] {
        assert!(!timeline.to_string().contains(private), "{timeline}");
    }
    server.stop().await;
}

#[tokio::test]
async fn a_caller_sees_no_values_of_a_model_that_a_handler_runs() {
    let model = ScriptedModel::new()
        .call("add", json!({ "a": 4711, "b": 0 }))
        .text("Risky.");
    let client = Client::with_provider(model);
    let screener = Agent::over_toolkit("Screener").handler(move |task: TaskContext| {
        let run = client
            .run("The customer owes 4711.", task.toolkit())
            .part_of(&task);
        async move { run.await.map(|_| "Thank you.") }
    });
    let app = mcp_and_a2a(builder()).a2a(A2aProfile::new().agent(screener));
    let server = serve(app.console(true).authenticate(tokens())).await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("screener", "May I?").await;

    let timeline = bob.get_with("timeline", &task).await;

    let (start, end) = operation(&timeline, "add");
    assert_eq!(start["arguments"], json!({ "hidden": "private" }));
    assert_eq!(end["result"], json!({ "hidden": "private" }));
    assert!(!timeline.to_string().contains("customer"), "{timeline}");
}

#[tokio::test]
async fn an_operator_is_shown_no_secret_and_no_huge_value_from_a_journal() {
    let tool = FnTool::new(
        ToolSpec::new("fetch", "").durable(),
        async |_, cx: Context| {
            cx.step("log in", async |_| {
                Ok::<_, ToolError>("key hunter2hunter2".to_owned())
            })
            .await?;
            cx.step("download", async |_| {
                Ok::<_, ToolError>("x".repeat(2 << 20))
            })
            .await?;
            Ok(())
        },
    );
    let config = json!({ "toolnexus": { "redact": { "values": ["hunter2hunter2"] } } });
    let app = mcp_and_a2a(builder().tool(tool).config(config)).console(true);
    let server = serve(app.authenticate(tokens()).operator("ann")).await;
    let ann = Console::of(&server, "ann");
    let task = ann.call("fetch", json!({})).await;

    let timeline = ann.get_with("timeline", &task).await;

    assert_has(&operation(&timeline, "log in").1["result"], &["key "]);
    assert!(!timeline.to_string().contains("hunter2"), "{timeline}");
    assert_eq!(
        operation(&timeline, "download").1["result"],
        json!({ "hidden": "large" })
    );
}

#[tokio::test]
async fn a_timeline_hides_and_shows_the_same_from_whatever_position_it_is_read() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("clerk", "Add it up.").await;
    let whole = bob.get_with("timeline", &task).await;

    for after in 0..whole["next"].as_u64().unwrap() {
        let mut from_there = task.clone();
        from_there["after"] = after.into();
        let rest = bob.get_with("timeline", &from_there).await;

        let rest = rest["items"].as_array().unwrap();
        assert!(
            whole["items"].as_array().unwrap().ends_with(rest),
            "{after}"
        );
    }
    server.stop().await;
}

#[tokio::test]
async fn a_timeline_has_what_the_model_has_cost() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("clerk", "Add it up.").await;

    let timeline = bob.get_with("timeline", &task).await;

    let costs = items(&timeline, "spent").filter_map(|item| item["spending"]["cost"].as_u64());
    assert_eq!(costs.sum::<u64>(), 20_000_000);
    server.stop().await;
}

#[tokio::test]
async fn a_models_script_is_shown_whole_with_its_calls_below_it() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("coder", "Add them up.").await;

    let timeline = bob.get_with("timeline", &task).await;

    let (script, _) = operation(&timeline, "run_code");
    assert_has(&script["arguments"]["shown"]["code"], &["return sum;"]);
    let calls = items(&timeline, "nestedCall").filter(|item| item["parent"] == script["path"]);
    let addends: Vec<_> = calls.map(|call| &call["arguments"]["shown"]["a"]).collect();
    assert_eq!(json!(addends), json!(Vec::from_iter(1..=30)));
    server.stop().await;
}

#[tokio::test]
async fn a_question_comes_with_the_call_that_asks_it() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let direct = bob.call("delete", json!({ "id": "r9" })).await;
    let by_model = bob.start("clerk", "Tidy up.").await;
    let code = r#"await tools.delete({ id: "r10" });"#;
    let by_script = bob.call("run_code", json!({ "code": code })).await;

    for (task, id) in [(direct, "r9"), (by_model, "draft-7"), (by_script, "r10")] {
        let question = bob.get_with("question", &task).await;

        assert_eq!(question["request"]["prompt"], format!("Delete {id}?"));
        assert_eq!(question["call"]["tool"], "delete");
        assert_eq!(question["call"]["arguments"], json!({ "id": id }));
    }
    server.stop().await;
}

#[tokio::test]
async fn neither_its_requester_nor_an_operator_is_offered_a_managers_approval() {
    let server = serve_scene().await;
    let task = Console::of(&server, "bob").call("buy", purchase()).await;

    for caller in ["bob", "ann"] {
        let console = Console::of(&server, caller);
        assert_eq!(console.get_with("question", &task).await, Value::Null);
        let timeline = console.get_with("timeline", &task).await;
        assert_has(
            &timeline["waits"]["questions"][0]["approvers"],
            &["manager"],
        );
    }
    server.stop().await;
}

#[tokio::test]
async fn a_decision_has_the_name_of_whoever_took_it_and_its_time() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.call("delete", json!({ "id": "r9" })).await;
    let before = jiff::Timestamp::now().as_millisecond();

    Console::of(&server, "ann").decide(&task, true).await;

    let timeline = bob.timeline_once(&task, has_ended).await;
    let decision = items(&timeline, "answered").next().unwrap();
    assert_eq!(decision["by"], "ann");
    assert!(decision["at"].as_i64().unwrap() >= before);
    server.stop().await;
}

#[tokio::test]
async fn a_served_peers_question_is_shown_as_the_peer_has_put_it() {
    let asker = Agent::new("Asker").handler(async |task: TaskContext| task.approve("Go on?"));
    let far = serve(App::new(Toolkit::builder()).a2a(A2aProfile::new().agent(asker))).await;
    let toolkit = Toolkit::builder().peer(Peer::from(far.url()).serve_at("far"));
    let server = serve(mcp_and_a2a(toolkit).console(true).authenticate(tokens())).await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("far", "hi").await;

    let question = bob.decide(&task, true).await;

    assert_eq!(question["request"]["prompt"], "Go on?");
    assert_eq!(question["request"]["kind"], "approval");
    assert_eq!(
        bob.timeline_once(&task, has_ended).await["task"]["state"],
        "completed"
    );
}

#[tokio::test]
async fn an_answer_to_a_question_that_is_no_longer_open_is_gone() {
    let server = serve_scene().await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("keeper", "a, b").await;
    let first = bob.decide(&task, true).await;
    bob.timeline_once(&task, |it| it["task"]["status"] == "Do b?")
        .await;

    let mut late = task.clone();
    late["key"] = first["key"].clone();
    late["answer"] = "yes".into();

    assert_eq!(bob.status("answer", &late).await, 410);
    server.stop().await;
}

#[tokio::test]
async fn an_agents_own_tool_stays_private_beside_a_served_one_of_its_name() {
    let own = FnTool::new(ToolSpec::new("whoami", "For this agent."), async |_, _| {
        Ok("owes 4711")
    });
    let model = ScriptedModel::new().call("whoami", json!({})).text("Done.");
    let agent = Agent::new("Private")
        .tool(own)
        .client(Client::with_provider(model));
    let app = mcp_and_a2a(builder()).a2a(A2aProfile::new().agent(agent));
    let server = serve(app.console(true).authenticate(tokens())).await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("private", "hi").await;

    let timeline = bob.get_with("timeline", &task).await;

    assert_eq!(
        operation(&timeline, "whoami").1["result"],
        json!({ "hidden": "private" })
    );
}
