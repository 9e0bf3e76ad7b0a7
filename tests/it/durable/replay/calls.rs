//! How a replay matches a handler's tool calls with those in its journal.

use std::collections::HashMap;

use toolnexus::a2a::TaskState;
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{A2aProfile, Agent, App, Approval, Hint, TaskContext, ToolError, ToolSpec, json};

use crate::durable::simulation::{approve, expect_completed, expect_failed, start_clerk};
use crate::durable::unique_number;
use crate::durable::world::{World, not_durable};
use crate::support::assert_has;

#[tokio::test]
async fn a_call_with_its_keys_in_another_order_is_the_same_call() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |_, task| {
        // Each new `HashMap` lists its keys in another order.
        let mut arguments = HashMap::new();
        for key in 'a'..='h' {
            arguments.insert(key, HashMap::from([("x", 1), ("y", 2), ("z", 3)]));
        }
        task.call("charge", json!(arguments)).await?;
        task.approve("Ship it?")?;
        Ok::<_, ToolError>("shipped")
    });
    let mut simulation = Simulation::start(app).await.unwrap();

    for _ in 0..100 {
        let task = simulation.send("clerk", "job").await.unwrap();
        let task = approve(&mut simulation, &task).await;
        assert_eq!(expect_completed(&task), "shipped");
    }

    assert_eq!(world.count("charge"), 100);
}

#[tokio::test]
async fn an_unsafe_call_with_other_arguments_fails_the_task_and_names_both() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        let what = format!("run-{}", world.effects().len());
        // The task must fail even though its code ignores the error.
        let _ = task.call("charge", json!({ "what": what })).await;
        task.approve("Ship it?")?;
        Ok::<_, ToolError>("shipped")
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_has(expect_failed(&task), &["`charge`", "run-0", "run-1"]);
    assert_eq!(world.effects(), ["charge run-0"]);
}

#[tokio::test]
async fn a_read_only_call_with_other_arguments_runs_again() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |_, task| {
        task.call("look", json!({ "at": unique_number() })).await?;
        task.approve("Ship it?")?;
        Ok::<_, ToolError>("shipped")
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "shipped");
    assert_eq!(world.count("look"), 2);
}

#[tokio::test]
async fn a_read_only_call_that_needs_approval_fails_if_its_arguments_keep_changing() {
    let world = World::default();
    let app = world.app(|world| {
        let clerk = Agent::over_toolkit("Clerk").handler(async |task: TaskContext| {
            task.call("look", json!({ "at": unique_number() })).await
        });
        let toolkit = world.tools().approval(Approval::tools(["look"]));
        App::new(toolkit).a2a(A2aProfile::new().agent(clerk))
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_has(expect_failed(&task), &["`look`", "asks again"]);
    assert!(world.effects().is_empty());
}

#[tokio::test]
async fn identical_calls_each_run_once() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |_, task| {
        task.call("charge", json!({})).await?;
        task.call("charge", json!({})).await?;
        task.approve("More?")?;
        task.call("charge", json!({})).await?;
        task.call("charge", json!({ "what": "tip" })).await?;
        Ok::<_, ToolError>("paid")
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "paid");
    assert_eq!(
        world.effects(),
        ["charge", "charge", "charge", "charge tip"]
    );
}

/// Calls two tools concurrently, and returns both results.
async fn call_both(task: TaskContext, tools: [&str; 2]) -> Result<String, ToolError> {
    let (first, second) = tokio::try_join!(
        task.call(tools[0], json!({})),
        task.call(tools[1], json!({}))
    )?;
    Ok(format!("{} {}", first.text(), second.text()))
}

#[tokio::test]
async fn a_call_in_flight_beside_one_that_asks_runs_to_its_end_once() {
    for declare in [not_durable, Agent::durable] {
        for tools in [["charge", "confirm"], ["confirm", "charge"]] {
            let world = World::default();
            let app = world.clerk_app(declare, move |_, task| call_both(task, tools));
            let (mut simulation, task) = start_clerk(app).await;

            let task = approve(&mut simulation, &task).await;

            assert_has(expect_completed(&task), &["charge", "confirmed"]);
            assert_eq!(world.effects(), ["charge"]);
        }
    }
}

#[tokio::test]
async fn a_call_in_flight_beside_the_handlers_own_question_runs_to_its_end_once() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        let ask_during_the_call = async {
            while world.effects().is_empty() {
                tokio::task::yield_now().await;
            }
            Ok(task.approve("Ship it?")?)
        };
        let (receipt, ()) = tokio::try_join!(task.call("charge", json!({})), ask_during_the_call)?;
        Ok::<_, ToolError>(receipt.text())
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "charge");
    assert_eq!(world.effects(), ["charge"]);
}

#[tokio::test]
async fn an_idempotent_agent_does_not_charge_again_after_a_crash() {
    let mut interrupted_calls = 0;
    each_crash(async |crash| {
        let world = World::default();
        let app = world.clerk_app(Agent::idempotent, async |_, task| {
            let receipt = task.call("charge", json!({})).await?;
            task.working("charged").await;
            Ok::<_, ToolError>(receipt.text())
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        let task = simulation.send("clerk", "job").await.unwrap();

        if task.state() == TaskState::Completed {
            assert_eq!(world.effects(), ["charge"]);
        } else {
            assert_has(expect_failed(&task), &["outcome is unknown"]);
            assert!(world.count("charge") <= 1);
            interrupted_calls += 1;
        }
    })
    .await;
    assert_eq!(
        interrupted_calls, 2,
        "only a crash between the records of a call's start and of its end interrupts it"
    );
}

/// An app whose agent `clerk` hands its job to a team member. The member calls `look` and then
/// asks.
fn team_app(world: &World) -> App {
    let member = Agent::over_toolkit("Member")
        .durable()
        .handler(async |task: TaskContext| {
            task.chunk("log", "paying, ").await;
            task.call("look", json!({})).await?;
            task.approval("Go on?").await?;
            task.last_chunk("log", "paid").await;
            Ok::<_, ToolError>(())
        });
    let lead = Agent::new("Clerk")
        .team(member)
        .durable()
        .handler(async |task: TaskContext| task.call("member", json!({ "task": "pay" })).await);
    App::new(world.tools()).a2a(A2aProfile::new().agent(lead))
}

#[tokio::test]
async fn a_team_members_handler_replays_from_a_child_journal_at_every_crash() {
    each_crash(async |crash| {
        let world = World::default();
        let mut simulation = Simulation::start_with(world.app(team_app), crash)
            .await
            .unwrap();
        let task = simulation.send("clerk", "job").await.unwrap();
        let looks_before_the_answer = world.count("look");

        let task = approve(&mut simulation, &task).await;

        assert_eq!(expect_completed(&task), "paying, paid");
        assert_eq!(world.count("look"), looks_before_the_answer);
    })
    .await;
}

#[tokio::test]
async fn a_read_only_call_that_a_crash_cuts_off_is_made_again() {
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow_app(async |_, cx| Ok(cx.call("look", json!({})).await?.text()));
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        let task = simulation.call("flow", json!({})).await.unwrap();

        assert_eq!(expect_completed(&task), "look");
    })
    .await;
}

#[tokio::test]
async fn an_idempotent_tool_is_called_again_after_any_crash_and_with_other_arguments() {
    each_crash(async |crash| {
        let world = World::default();
        let app = world.app(|world| {
            let spec = ToolSpec::new("set", "").with_hint(Hint::Idempotent, true);
            let set = world.tool(spec, async |world, _, _| world.act("set").await);
            let clerk = Agent::new("Clerk").tool(set).durable();
            let clerk = clerk.handler(async |task: TaskContext| {
                task.call("set", json!({ "at": unique_number() })).await?;
                task.approval("Go on?").await?;
                task.call("set", json!({})).await
            });
            App::new(world.tools()).a2a(A2aProfile::new().agent(clerk))
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.send("clerk", "job").await.unwrap();

        let task = approve(&mut simulation, &task).await;

        assert_eq!(expect_completed(&task), "set");
        assert!(world.count("set") >= 3);
    })
    .await;
}
