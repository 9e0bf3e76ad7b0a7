//! Steps: their results, their idempotency keys, and what a crash does to them.

use std::collections::HashSet;
use std::sync::Mutex;
use std::time::Duration;

use toolnexus::a2a::TaskState;
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{
    App, Context, ErrorKind, FnTool, Limits, Suspension, ToolError, ToolSpec, Toolkit, json,
};

use super::simulation::{approve, decline, expect_completed, expect_failed, start_flow};
use super::world::World;
use super::{HOUR, SECOND, unique_number};
use crate::support::{assert_has, mcp_and_a2a, suspended};

#[tokio::test]
async fn steps_and_sleeps_simply_run_in_a_plain_function() {
    let world = World::default();
    let cx = Context::default();

    assert_eq!(world.undoable_step(&cx, "a").await.unwrap(), "a");
    assert_eq!(world.step(&cx, "a").await.unwrap(), "a");
    cx.sleep(Duration::from_millis(1)).await.unwrap();

    assert_eq!(world.effects(), ["a", "a"]);
}

#[tokio::test]
async fn a_step_in_a_plain_function_returns_the_error_of_its_body() {
    let cx = Context::default();
    let result = cx
        .step("b", |_| async { Err::<(), _>(std::io::Error::other("no")) })
        .await;
    assert_eq!(result.unwrap_err().message(), "no");
}

#[tokio::test]
async fn steps_with_the_same_name_each_replay_their_own_result() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let mut numbers = Vec::new();
        for _ in 0..3 {
            let draw = async |_| world.act(unique_number().to_string()).await;
            numbers.push(cx.step("draw", draw).await?);
        }
        cx.approval("Go on?").await?;
        Ok(numbers.join(" "))
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(world.effects().len(), 3);
    assert_eq!(expect_completed(&task), world.effects().join(" "));
}

#[tokio::test]
async fn a_failed_step_replays_its_error_and_does_not_run_again() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let refuse = |_| world.act_and_fail("try", ToolError::invalid_arguments("no"));
        let error = cx.step("try", refuse).await.unwrap_err();
        cx.approval("Go on?").await?;
        Ok(format!("{:?}: {error}", error.kind()))
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "InvalidArguments: no");
    assert_eq!(world.effects(), ["try"]);
}

#[tokio::test]
async fn a_suspension_carries_the_steps_of_a_call_that_is_not_a_task() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let suspension = suspended(toolkit.execute("book", json!({})).await);
    let stored = serde_json::to_string(&suspension).unwrap();

    let mut suspension: Suspension = serde_json::from_str(&stored).unwrap();
    suspension.answer(suspension.request().approve()).unwrap();
    let cx = Context::default().resuming(suspension);
    let outcome = toolkit.execute_with("book", json!({}), cx).await;

    assert_eq!(outcome.text(), "booked");
    assert_eq!(world.effects(), ["seat"]);
}

/// Runs two idempotent steps of the same name, which log their keys. Returns one key a line.
async fn send_twice(world: World, cx: Context) -> Result<String, ToolError> {
    let mut keys = Vec::new();
    for _ in 0..2 {
        let send = cx.step("send", async |step| world.act(step.key()).await);
        keys.push(send.idempotent().await?);
    }
    Ok(keys.join("\n"))
}

#[tokio::test]
async fn a_key_is_unique_to_its_step_and_call_and_the_same_after_a_crash() {
    let mut repeats = 0;
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow_app(send_twice);
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        let mut keys = HashSet::new();
        for _ in 0..2 {
            let task = simulation.call("flow", json!({})).await.unwrap();
            keys.extend(expect_completed(&task).lines().map(str::to_owned));
        }

        assert_eq!(keys.len(), 4);
        assert_eq!(HashSet::from_iter(world.effects()), keys);
        repeats += world.effects().len() - 4;
    })
    .await;
    assert_eq!(repeats, 4, "each step is interrupted once after its effect");
}

#[tokio::test]
async fn an_interrupted_step_does_not_run_again_and_its_outcome_is_unknown() {
    #[derive(Debug, PartialEq, Eq, Hash)]
    struct Ending {
        result: String,
        payments: usize,
    }

    let mut endings = HashSet::new();
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow_app(async |world, cx| match world.step(&cx, "pay").await {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Ok(error.to_string()),
            other => other,
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.call("flow", json!({})).await.unwrap();
        endings.insert(Ending {
            result: expect_completed(&task),
            payments: world.count("pay"),
        });
    })
    .await;

    let unknown =
        "the step `pay` was interrupted, and its outcome is unknown: it may have had its effect";
    let expected = HashSet::from([
        Ending {
            result: "pay".into(),
            payments: 1,
        },
        Ending {
            result: unknown.into(),
            payments: 0,
        },
        Ending {
            result: unknown.into(),
            payments: 1,
        },
    ]);
    assert_eq!(endings, expected);
}

#[tokio::test]
async fn a_failing_step_lets_a_concurrent_step_finish() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let two_effects = async {
            world.act("first").await?;
            world.act("second").await
        };
        let undo_world = world.clone();
        let slow = cx
            .step("slow", |_| two_effects)
            .undo(async move |_: String| undo_world.act("undo").await);
        let failing = cx.step("quick", async |_| Err::<(), _>("no"));
        let (result, ()) = tokio::try_join!(slow, failing)?;
        Ok(result)
    });

    let (_, task) = start_flow(app).await;

    assert_eq!(expect_failed(&task), "no");
    assert_eq!(world.effects(), ["first", "second", "undo"]);
}

/// Runs the step `name`, which takes longer the more `effects` it has. Then adds it to `finished`.
async fn race(
    world: &World,
    cx: &Context,
    name: &'static str,
    effects: usize,
    finished: &Mutex<Vec<&'static str>>,
) -> Result<(), ToolError> {
    let body = async |_| {
        for _ in 0..effects {
            world.act(name).await?;
        }
        Ok::<_, ToolError>(())
    };
    cx.step(name, body).await?;
    finished.lock().unwrap().push(name);
    Ok(())
}

#[tokio::test]
async fn a_replay_sees_results_in_the_order_of_the_first_run() {
    let app = World::default().flow_app(async |world, cx| {
        let finished = Mutex::new(Vec::new());
        tokio::try_join!(
            race(&world, &cx, "slow", 9, &finished),
            race(&world, &cx, "quick", 1, &finished),
            race(&world, &cx, "middling", 5, &finished),
        )?;
        let order = finished.into_inner().unwrap().join(" ");
        cx.approval(format!("{order}?")).await?;
        Ok(order)
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "quick middling slow");
}

/// Logs `export`, and returns 6,000 bytes.
async fn export(world: World) -> Result<String, ToolError> {
    Ok(world.act("export").await?.repeat(1000))
}

/// An app with the tools `flow` and `export`, whose journal is too small for the result of
/// `export`.
fn app_with_small_journal(world: &World, flow: FnTool) -> App {
    let export = world.tool(ToolSpec::new("export", ""), |world, _, _| export(world));
    let mut limits = Limits::default();
    limits.journal_bytes = 4000;
    mcp_and_a2a(Toolkit::builder().tool(export).tool(flow).limits(limits))
}

const TOO_LARGE: [&str; 4] = ["`export`", "too large to keep", "4000", "journalBytes"];

#[tokio::test]
async fn a_step_result_that_is_too_large_fails_the_task_and_names_the_limit() {
    let world = World::default();
    let app = world.app(|world| {
        let flow = world.tool(ToolSpec::new("flow", "").durable(), async |world, _, cx| {
            world.undoable_step(&cx, "lock").await?;
            cx.step("export", |_| export(world.clone())).await?;
            cx.approval("Send it?").await?;
            Ok("sent".into())
        });
        app_with_small_journal(world, flow)
    });

    let (_, task) = start_flow(app).await;

    assert_has(expect_failed(&task), &TOO_LARGE);
    assert_eq!(world.effects(), ["lock", "export", "undo lock"]);
}

#[tokio::test]
async fn a_call_result_that_is_too_large_fails_the_replay_and_the_call_does_not_run_again() {
    let world = World::default();
    let app = world.app(|world| {
        let flow = world.tool(ToolSpec::new("flow", "").durable(), async |world, _, cx| {
            world.undoable_step(&cx, "lock").await?;
            // Even code that retries after every error must not export twice.
            while cx.call("export", json!({})).await.is_err() {}
            cx.approval("Send it?").await?;
            Ok("sent".into())
        });
        app_with_small_journal(world, flow)
    });
    let (mut simulation, task) = start_flow(app).await;

    // The first run still has the result in memory, so only the replay misses it.
    let task = approve(&mut simulation, &task).await;

    assert_has(expect_failed(&task), &TOO_LARGE);
    assert_eq!(world.effects(), ["lock", "export", "undo lock"]);
}

#[tokio::test]
async fn a_result_that_is_not_json_fails_the_call_and_says_that_its_step_was_not_undone() {
    let app = World::default().flow_app(async |_, cx| {
        let too_big_for_json = cx.step("count", async |_| Ok::<_, ToolError>(u128::MAX));
        // The call must fail even though its code ignores the error.
        let _ = too_big_for_json.undo(async |_| ()).await;
        Ok("done".into())
    });

    let (_, task) = start_flow(app).await;

    assert_has(
        expect_failed(&task),
        &[
            "cannot be written as JSON",
            "the undo of the step `count` did not run",
        ],
    );
}

#[tokio::test]
async fn the_body_of_a_step_cannot_use_the_journal() {
    for misuse in ["step", "call", "approve", "approval", "sleep", "signal"] {
        let world = World::default();
        let app = world.flow_app(move |world, cx| async move {
            let body = async |_| {
                // The task must fail even though its code ignores the error.
                let succeeded = match misuse {
                    "step" => world.step(&cx, "inner").await.is_ok(),
                    "call" => cx.call("charge", json!({})).await.is_ok(),
                    "approve" => cx.approve("Go on?").is_ok(),
                    "approval" => cx.approval("Go on?").await.is_ok(),
                    "sleep" => cx.sleep(HOUR).await.is_ok(),
                    _ => cx.signal::<()>("go").await.is_ok(),
                };
                Ok::<_, ToolError>(succeeded.to_string())
            };
            cx.step("outer", body).await
        });

        let (_, task) = start_flow(app).await;

        assert_has(expect_failed(&task), &["the body of a step cannot"]);
        assert!(world.effects().is_empty(), "{misuse}");
    }
}

#[tokio::test]
async fn a_tool_that_is_not_durable_is_undone_after_a_crash_instead_of_resumed() {
    let mut saw_failure_with_undo = false;
    let mut saw_success_without_undo = false;
    each_crash(async |crash| {
        let world = World::default();
        let app = world.app(|world| {
            let spec = ToolSpec::new("flow", "").long_running();
            let flow = world.tool(spec, async |world, _, cx| {
                world.undoable_step(&cx, "hold").await?;
                world.step(&cx, "pay").await
            });
            mcp_and_a2a(Toolkit::builder().tool(flow))
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        let task = simulation.call("flow", json!({})).await.unwrap();

        assert!(world.count("hold") <= 1);
        assert!(world.count("pay") <= 1);
        let undos = world.count("undo hold");
        if task.state() == TaskState::Failed {
            let error = task.status.text();
            assert_has(&error, &["not declared safe to repeat"]);
            assert!(undos == world.count("hold") || error.contains("outcome is unknown"));
        }
        saw_failure_with_undo |= task.state() == TaskState::Failed && undos == 1;
        saw_success_without_undo |= task.state() == TaskState::Completed && undos == 0;
    })
    .await;
    assert!(saw_failure_with_undo);
    assert!(saw_success_without_undo);
}

/// Pay, with errors of `anyhow`.
#[toolnexus::tool(durable)]
async fn pay_anyhow(cx: Context) -> anyhow::Result<String> {
    let receipt = cx
        .step("quote", async |_| anyhow::Ok("quoted".to_owned()))
        .await?;
    let error = anyhow::Error::from(cx.approval("Pay?").await.unwrap_err());
    assert_eq!(
        error.downcast_ref::<ToolError>().unwrap().kind(),
        ErrorKind::Declined
    );
    Err(error.context(receipt))
}

#[tokio::test]
async fn steps_and_waits_work_in_a_tool_that_returns_anyhow_errors() {
    let app = || mcp_and_a2a(Toolkit::builder().function(pay_anyhow));
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = simulation.call("pay_anyhow", json!({})).await.unwrap();

    let task = decline(&mut simulation, &task).await;

    assert_eq!(expect_failed(&task), "quoted: declined: Pay? (no)");
}

/// An app with `flow`, and with the tool `refuse`, which logs its name and fails.
fn app_with_refusal(world: &World, flow: FnTool) -> App {
    let refuse = world.tool(ToolSpec::new("refuse", ""), async |world, _, _| {
        world
            .act_and_fail("refuse", ToolError::of(ErrorKind::Unavailable, "no"))
            .await
    });
    mcp_and_a2a(Toolkit::builder().tool(refuse).tool(flow))
}

#[tokio::test]
async fn a_failed_call_replays_its_error_and_does_not_run_again() {
    let world = World::default();
    let app = world.app(|world| {
        let flow = world.tool(ToolSpec::new("flow", "").durable(), async |_, _, cx| {
            let error = cx.call("refuse", json!({})).await.unwrap_err();
            cx.approval("Go on?").await?;
            Ok(format!("{:?}: {error}", error.kind()))
        });
        app_with_refusal(world, flow)
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "Unavailable: no");
    assert_eq!(world.effects(), ["refuse"]);
}

/// Runs a step that takes a second, in a `try_join!` with a call or a wait that fails at once.
async fn fail_beside_a_step(world: World, cx: Context, is_call: bool) -> Result<String, ToolError> {
    let take_a_second = async {
        tokio::time::sleep(SECOND).await;
        world.act("slow").await
    };
    let undo_world = world.clone();
    let slow = cx
        .step("slow", |_| take_a_second)
        .undo(async move |_: String| undo_world.act("undo").await);
    let failing = async {
        if is_call {
            cx.call("refuse", json!({})).await.map(drop)
        } else {
            cx.signal::<()>("go").within(Duration::ZERO).await
        }
    };
    Ok(tokio::try_join!(slow, failing)?.0)
}

#[tokio::test(start_paused = true)]
async fn a_failing_call_or_wait_lets_a_concurrent_step_finish() {
    for (is_call, expected) in [
        (true, &["refuse", "slow", "undo"][..]),
        (false, &["slow", "undo"]),
    ] {
        let world = World::default();
        let app = world.app(move |world| {
            let flow = world.tool(ToolSpec::new("flow", "").durable(), move |world, _, cx| {
                fail_beside_a_step(world, cx, is_call)
            });
            app_with_refusal(world, flow)
        });

        let (_, task) = start_flow(app).await;

        expect_failed(&task);
        assert_eq!(world.effects(), expected);
    }
}
