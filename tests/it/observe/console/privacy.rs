//! Which values of a task's journal are shown to its caller, to an operator, and to nobody.

use toolnexus::testing::ScriptedModel;
use toolnexus::{
    A2aProfile, Agent, App, Client, Context, FnTool, Server, TaskContext, ToolError, ToolSpec,
    Value, json,
};

use super::Console;
use super::scene::serve_scene;
use super::timeline::{has_ended, items, operation, purchase};
use crate::support::{assert_has, builder, mcp_and_a2a, serve, tokens};

/// Serves the console of `app`, with Ann as its operator.
async fn serve_console(app: App) -> Server {
    serve(app.console(true).authenticate(tokens()).operator("ann")).await
}

async fn serve_agent(agent: Agent) -> Server {
    serve_console(mcp_and_a2a(builder()).a2a(A2aProfile::new().agent(agent))).await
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
    let server = serve_agent(screener).await;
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
    let server = serve_console(mcp_and_a2a(builder().tool(tool).config(config))).await;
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
async fn an_agents_own_tool_stays_private_beside_a_served_one_of_its_name() {
    let own = FnTool::new(ToolSpec::new("whoami", "For this agent."), async |_, _| {
        Ok("owes 4711")
    });
    let model = ScriptedModel::new().call("whoami", json!({})).text("Done.");
    let agent = Agent::new("Private")
        .tool(own)
        .client(Client::with_provider(model));
    let server = serve_agent(agent).await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("private", "hi").await;

    let timeline = bob.get_with("timeline", &task).await;

    assert_eq!(
        operation(&timeline, "whoami").1["result"],
        json!({ "hidden": "private" })
    );
}

#[tokio::test]
async fn a_secret_is_redacted_from_a_journals_question_and_from_its_answer() {
    let tool = FnTool::new(ToolSpec::new("rotate", ""), async |_, cx: Context| {
        Ok(cx.ask::<String>("Replace hunter2hunter2?").map(drop)?)
    });
    let config = json!({ "toolnexus": { "redact": { "values": ["hunter2hunter2"] } } });
    let server = serve_console(mcp_and_a2a(builder().tool(tool).config(config))).await;
    let ann = Console::of(&server, "ann");
    let task = ann.call("rotate", json!({})).await;
    let id = ann.get_with("question", &task).await["request"]["id"].take();
    let mut body = task.clone();
    body["answer"] = json!({ "id": id, "ok": true, "data": "keep hunter2hunter2" });
    ann.get_with("answer", &body).await;

    let timeline = ann.timeline_once(&task, has_ended).await;

    let asked = items(&timeline, "asked").next().unwrap();
    assert_eq!(asked["prompt"], "Replace ***?");
    let answered = items(&timeline, "answered").next().unwrap();
    assert_eq!(answered["answer"]["data"], "keep ***");
}

#[tokio::test]
async fn not_even_an_operator_is_shown_a_models_transcript() {
    let model = ScriptedModel::new()
        .call("add", json!({ "a": 4711, "b": 0 }))
        .text("A doubtful debtor.");
    let client = Client::with_provider(model);
    let screener = Agent::over_toolkit("Screener").handler(move |task: TaskContext| {
        let run = client.run("Judge this customer.", task.toolkit());
        let run = run.part_of(&task);
        async move { run.await.map(|_| "Thank you.") }
    });
    let server = serve_agent(screener).await;
    let task = Console::of(&server, "bob").start("screener", "Hi.").await;

    let timeline = Console::of(&server, "ann")
        .get_with("timeline", &task)
        .await;

    assert_has(&operation(&timeline, "add").1["result"], &["4711"]);
    for words in ["Judge this customer", "doubtful debtor"] {
        assert!(!timeline.to_string().contains(words), "{timeline}");
    }
}

#[tokio::test]
async fn a_caller_who_is_asked_by_a_team_members_call_sees_its_arguments() {
    let own = FnTool::new(ToolSpec::new("shred", ""), async |_, cx: Context| {
        Ok(cx.approve("Shred it?")?)
    });
    let member = ScriptedModel::new().call("shred", json!({ "file": "r9" }));
    let member = Agent::new("Clerk")
        .tool(own)
        .client(Client::with_provider(member));
    let leader = ScriptedModel::new().call("clerk", json!({ "task": "Tidy up." }));
    let boss = Agent::new("Boss").client(Client::with_provider(leader));
    let server = serve_agent(boss.team(member)).await;
    let bob = Console::of(&server, "bob");
    let task = bob.start("boss", "hi").await;

    let question = bob.get_with("question", &task).await;

    let call = json!({ "tool": "shred", "arguments": { "file": "r9" }, "isPrivate": false });
    assert_eq!(question["call"], call);
}

#[tokio::test]
async fn an_asked_caller_sees_what_code_has_passed_only_to_a_tool_that_is_theirs_to_call() {
    let internal = ToolSpec::new("flag", "").internal();
    let internal = FnTool::new(internal, async |_, cx: Context| Ok(cx.approve("Flag it?")?));
    let agent = Agent::over_toolkit("Desk").tool(internal);
    let agent = agent
        .handler(async |task: TaskContext| task.call(&task.text(), json!({ "id": "r9" })).await);
    let server = serve_agent(agent).await;
    let bob = Console::of(&server, "bob");
    let ann = Console::of(&server, "ann");
    let served = bob.start("desk", "delete").await;
    let private = bob.start("desk", "flag").await;

    for (console, task, expected) in [
        (&bob, &served, json!({ "id": "r9" })),
        (&bob, &private, json!(null)),
        (&ann, &private, json!({ "id": "r9" })),
    ] {
        let question = console.get_with("question", task).await;

        assert_eq!(question["call"]["arguments"], expected, "{question}");
        assert_eq!(question["call"]["isPrivate"], expected.is_null());
    }
}

#[tokio::test]
async fn a_value_of_a_journal_is_shown_up_to_1_mib() {
    const MIB: usize = 1024 * 1024;
    let spec = ToolSpec::new("fetch", "").durable();
    let tool = FnTool::new(spec, async |_, cx: Context| {
        for (name, length) in [("below", MIB - 100), ("above", MIB + 1)] {
            cx.step(name, async move |_| Ok::<_, ToolError>("x".repeat(length)))
                .await?;
        }
        Ok(())
    });
    let server = serve_console(mcp_and_a2a(builder().tool(tool))).await;
    let ann = Console::of(&server, "ann");
    let task = ann.call("fetch", json!({})).await;

    let timeline = ann.get_with("timeline", &task).await;

    assert!(
        operation(&timeline, "below").1["result"]
            .get("shown")
            .is_some()
    );
    assert_eq!(operation(&timeline, "above").1["result"]["hidden"], "large");
}

#[tokio::test]
async fn a_tools_call_keeps_the_first_300_characters_of_its_arguments() {
    fn arguments() -> Value {
        json!({ "id": "x".repeat(1000) })
    }
    let inner = FnTool::new(ToolSpec::new("inner", ""), async |_, _| Ok(()));
    let spec = ToolSpec::new("outer", "").durable();
    let outer = FnTool::new(spec, async |_, cx: Context| {
        cx.call("inner", arguments()).await
    });
    let server = serve_console(mcp_and_a2a(builder().tool(inner).tool(outer))).await;
    let ann = Console::of(&server, "ann");
    let task = ann.call("outer", json!({})).await;

    let timeline = ann.get_with("timeline", &task).await;

    let expected = format!("{}…", &arguments().to_string()[..300]);
    assert_eq!(
        operation(&timeline, "inner").0["arguments"]["shown"],
        expected
    );
}
