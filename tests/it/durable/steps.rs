//! Steps: their results, their keys, their retries, and what a crash or a deployment does to them.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use toolnexus::a2a::TaskState;
use toolnexus::durable::Retry;
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{Context, ErrorKind, Limits, ToolError, ToolSpec, Toolkit, json};

use super::{HOUR, World, after, approve, begin, completed, failed, fresh};
use crate::support::{assert_has, both, suspended};

#[tokio::test]
async fn a_step_simply_runs_in_a_plain_function() {
    let world = World::default();
    let cx = Context::default();
    assert_eq!(world.undoable(&cx, "a").await.unwrap(), "a");
    assert_eq!(world.step(&cx, "a").await.unwrap(), "a");
    let refused = cx
        .step("b", |_| async { Err::<(), _>(std::io::Error::other("no")) })
        .await;
    assert_eq!(refused.unwrap_err().message(), "no");
    cx.sleep(Duration::from_millis(1)).await.unwrap();
    assert_has(
        cx.signal::<String>("shipped").url().unwrap_err(),
        &["no task", "Simulation"],
    );
    assert_eq!(world.effects(), ["a", "a"]);
}

#[tokio::test]
async fn results_and_errors_are_replayed_and_a_name_may_repeat() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(async |world, cx| {
        let mut seen = Vec::new();
        for _ in 0..3 {
            seen.push(
                cx.step("draw", async |_| world.act(fresh().to_string()).await)
                    .await?,
            );
        }
        let refusal = async |_| {
            world
                .act("try")
                .await
                .and(Err::<(), _>(ToolError::invalid_arguments("no")))
        };
        let error = cx.step("try", refusal).await.unwrap_err();
        cx.approval("Go on?").await?;
        Ok(format!("{} try {:?} {error}", seen.join(" "), error.kind()))
    }))
    .await;
    let text = completed(&approve(&mut simulation, &task).await);
    assert_eq!(world.effects().len(), 4);
    assert_eq!(
        text,
        format!("{} InvalidArguments no", world.effects().join(" "))
    );
}

#[tokio::test]
async fn a_suspension_carries_the_steps_of_a_call_that_is_no_task() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let stored =
        serde_json::to_string(&suspended(toolkit.execute("book", json!({})).await)).unwrap();
    let mut suspension: toolnexus::Suspension = serde_json::from_str(&stored).unwrap();
    suspension.answer(suspension.request().approve()).unwrap();
    assert_eq!(
        toolkit
            .execute_with("book", json!({}), Context::default().resuming(suspension))
            .await
            .text(),
        "booked"
    );
    assert_eq!(world.effects(), ["seat"]);
}

#[tokio::test]
async fn a_key_is_unique_to_its_step_and_call_and_the_same_after_a_crash() {
    let mut repeats = 0;
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow(async |world, cx| {
            let mut keys = Vec::new();
            for _ in 0..2 {
                keys.push(
                    cx.step("send", async |step| world.act(step.key()).await)
                        .idempotent()
                        .await?,
                );
            }
            Ok(keys.join(" "))
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let mut keys = HashSet::new();
        for _ in 0..2 {
            keys.extend(
                completed(&simulation.call("flow", json!({})).await.unwrap())
                    .split(' ')
                    .map(str::to_owned),
            );
        }
        assert_eq!(keys.len(), 4);
        assert_eq!(HashSet::from_iter(world.effects()), keys);
        repeats += world.effects().len() - 4;
    })
    .await;
    assert_eq!(repeats, 4, "each step is cut off once after its effect");
}

#[tokio::test]
async fn a_step_that_is_cut_off_does_not_run_again_and_its_outcome_is_unknown() {
    let mut outcomes = HashSet::new();
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow(async |world, cx| match world.step(&cx, "pay").await {
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => Ok(error.to_string()),
            other => other,
        });
        let task = Simulation::start_with(app, crash)
            .await
            .unwrap()
            .call("flow", json!({}))
            .await
            .unwrap();
        outcomes.insert((completed(&task), world.count("pay")));
    })
    .await;
    let unknown =
        "the step `pay` was interrupted, and its outcome is unknown: it may have had its effect";
    assert_eq!(
        outcomes,
        HashSet::from([("pay".into(), 1), (unknown.into(), 0), (unknown.into(), 1)])
    );
}

#[tokio::test]
async fn a_failing_step_cuts_off_none_of_those_beside_it() {
    let world = World::default();
    let (_, task) = begin(world.flow(async |world, cx| {
        let slow = async {
            world.act("first").await?;
            world.act("second").await
        };
        let own = world.clone();
        let slow = cx
            .step("slow", |_| slow)
            .undo(async move |_: String| own.act("undo").await);
        Ok(tokio::try_join!(slow, cx.step("quick", async |_| Err::<(), _>("no")))?.0)
    }))
    .await;
    assert_eq!(failed(&task), "no");
    assert_eq!(world.effects(), ["first", "second", "undo"]);
}

#[tokio::test]
async fn a_replay_sees_results_in_the_order_of_the_first_run() {
    let (mut simulation, task) = begin(World::default().flow(async |world, cx| {
        let order = std::sync::Mutex::new(Vec::new());
        let run = async |name: &'static str, rounds| {
            let body = async |_| {
                for _ in 0..rounds {
                    world.act(name).await?;
                }
                Ok::<_, ToolError>(())
            };
            cx.step(name, body)
                .await
                .map(|()| order.lock().unwrap().push(name))
        };
        tokio::try_join!(run("slow", 9), run("quick", 1), run("middling", 5))?;
        let order = order.into_inner().unwrap().join(" ");
        cx.approval(format!("{order}?")).await?;
        Ok(order)
    }))
    .await;
    assert_eq!(
        completed(&approve(&mut simulation, &task).await),
        "quick middling slow"
    );
}

#[tokio::test]
async fn a_retry_pauses_on_a_timer_and_keeps_its_key() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(async |world, cx| {
        let flaky = async |step: toolnexus::durable::Step| {
            world.act(step.key()).await?;
            if step.attempt() < 3 {
                Err(ToolError::new("busy"))
            } else {
                Ok(format!("attempt {}", step.attempt()))
            }
        };
        cx.step("send", flaky)
            .retry(Retry::attempts(5).backoff(HOUR, 9 * HOUR))
            .await
    }))
    .await;
    after(&mut simulation, 2 * HOUR, &task).await;
    assert_eq!(
        world.effects().len(),
        2,
        "the second pause is twice as long"
    );
    simulation.restart().await.unwrap();
    assert_eq!(
        completed(&after(&mut simulation, HOUR, &task).await),
        "attempt 3"
    );
    assert_eq!(world.count(&world.effects()[0]), 3);
}

#[tokio::test]
async fn retries_end_at_their_limit_or_at_an_error_that_is_not_accepted() {
    for (message, attempts) in [("busy", 3), ("no such account", 1)] {
        let world = World::default();
        let (mut simulation, task) = begin(world.flow(move |world, cx| async move {
            let policy = Retry::attempts(3).when(|error| error.message() == "busy");
            cx.step("send", async |_| {
                world.act("send").await.and(Err(ToolError::new(message)))
            })
            .retry(policy)
            .await
        }))
        .await;
        assert_eq!(failed(&after(&mut simulation, HOUR, &task).await), message);
        assert_eq!(world.count("send"), attempts);
    }
}

/// Starts `flow` with the old code, and approves it after the new code has been deployed.
async fn deploy<F>(
    world: &World,
    flow: impl Fn(bool, World, Context) -> F + Clone + Send + Sync + 'static,
) -> toolnexus::a2a::Task
where
    F: Future<Output = Result<String, ToolError>> + Send + 'static,
{
    let is_new = Arc::new(AtomicBool::new(false));
    let version = is_new.clone();
    let (mut simulation, task) =
        begin(world.flow(move |world, cx| flow(version.load(Ordering::Relaxed), world, cx))).await;
    is_new.store(true, Ordering::Relaxed);
    simulation.restart().await.unwrap();
    approve(&mut simulation, &task).await
}

#[tokio::test]
async fn after_a_deployment_a_new_step_runs_and_a_removed_one_is_ignored() {
    let world = World::default();
    let task = deploy(&world, async |is_new, world, cx| {
        let names = if is_new {
            ["added", "second", "first"]
        } else {
            ["first", "removed", "second"]
        };
        for name in names {
            assert_eq!(world.step(&cx, name).await?, name);
        }
        cx.approval("Go on?").await?;
        world.step(&cx, "last").await
    })
    .await;
    assert_eq!(completed(&task), "last");
    assert_eq!(
        world.effects(),
        ["first", "removed", "second", "added", "last"]
    );
}

#[tokio::test]
async fn after_a_deployment_a_result_that_no_longer_parses_fails_clearly() {
    let world = World::default();
    let task = deploy(&world, async |is_new, world, cx| {
        if is_new {
            // The error is swallowed, which must not hide it.
            let _ = cx
                .step("quote", async |_| world.act("again").await.map(|_| 7u32))
                .await;
        } else {
            world.step(&cx, "quote").await?;
        }
        cx.approval("Go on?").await?;
        world.step(&cx, "last").await
    })
    .await;
    assert_has(
        failed(&task),
        &["the step `quote`", "does not parse", "u32"],
    );
    assert_eq!(world.effects(), ["quote"]);
}

#[tokio::test]
async fn a_result_that_is_too_large_fails_with_its_limit_and_does_not_run_again() {
    for through_call in [false, true] {
        let world = World::default();
        let own = world.clone();
        let (mut simulation, mut task) = begin(move || {
            let export = own.tool(ToolSpec::new("export", ""), async |world, _, _| {
                Ok(world.act("export").await?.repeat(1000))
            });
            let flow = own.tool(
                ToolSpec::new("flow", "").durable(),
                move |world, _, cx| async move {
                    world.undoable(&cx, "lock").await?;
                    if through_call {
                        // Its error is no reason to try again.
                        while cx.call("export", json!({})).await.is_err() {}
                    } else {
                        cx.step("export", async |_| {
                            world.act("export").await.map(|text| text.repeat(1000))
                        })
                        .await?;
                    }
                    cx.approval("Send it?").await?;
                    Ok("sent".into())
                },
            );
            let mut limits = Limits::default();
            limits.journal_bytes = 4000;
            both(Toolkit::builder().tool(export).tool(flow).limits(limits))
        })
        .await;
        // The code of a call has its result in the first run, and misses it only in a replay.
        if through_call {
            task = approve(&mut simulation, &task).await;
        }
        assert_has(
            failed(&task),
            &["`export`", "too large to keep", "4000", "journalBytes"],
        );
        assert_eq!(world.effects(), ["lock", "export", "undo lock"]);
    }
}

#[tokio::test]
async fn the_body_of_a_step_cannot_use_the_journal() {
    let world = World::default();
    let (_, task) = begin(world.flow(async |world, cx| {
        cx.step("outer", async |_| {
            Ok::<_, ToolError>(world.step(&cx, "inner").await.unwrap_or_default())
        })
        .await
    }))
    .await;
    assert_has(failed(&task), &["the body of a step cannot"]);
    assert!(world.effects().is_empty());
}

#[tokio::test]
async fn a_tool_that_is_not_durable_is_not_replayed_after_a_crash_but_is_undone() {
    let mut states = HashSet::new();
    each_crash(async |crash| {
        let world = World::default();
        let own = world.clone();
        let app = move || {
            let flow = own.tool(
                ToolSpec::new("flow", "").long_running(),
                async |world, _, cx| {
                    world.undoable(&cx, "hold").await?;
                    world.step(&cx, "pay").await
                },
            );
            both(Toolkit::builder().tool(flow))
        };
        let task = Simulation::start_with(app, crash)
            .await
            .unwrap()
            .call("flow", json!({}))
            .await
            .unwrap();
        assert!(world.count("hold") <= 1 && world.count("pay") <= 1);
        if task.state() == TaskState::Failed {
            assert_has(task.status.text(), &["not declared safe to repeat"]);
            assert!(
                world.count("undo hold") == world.count("hold")
                    || task.status.text().contains("outcome is unknown")
            );
        }
        states.insert((task.state(), world.count("undo hold")));
    })
    .await;
    assert!(
        states.contains(&(TaskState::Failed, 1)) && states.contains(&(TaskState::Completed, 0)),
        "{states:?}"
    );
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
    let mut simulation = Simulation::start(|| both(Toolkit::builder().function(pay_anyhow)))
        .await
        .unwrap();
    let task = simulation.call("pay_anyhow", json!({})).await.unwrap();
    assert_eq!(
        failed(&super::decline(&mut simulation, &task).await),
        "quoted: declined: Pay? (no)"
    );
}

#[tokio::test(start_paused = true)]
async fn work_that_a_timeout_has_dropped_times_out_in_each_replay_too() {
    for kind in ["step", "idempotent step", "call"] {
        let world = World::default();
        let own = world.clone();
        // It is slow only the first time, as an API with an idempotency key is.
        let slow = async |world: World| {
            world.act("slow").await?;
            if world.count("slow") == 1 {
                tokio::time::sleep(HOUR).await;
            }
            Ok::<_, ToolError>("quick".to_owned())
        };
        let (mut simulation, task) = begin(move || {
            let flow = own.tool(
                ToolSpec::new("flow", "").durable(),
                move |world, _, cx| async move {
                    let work = async {
                        match kind {
                            "step" => cx.step("slow", |_| slow(world.clone())).await,
                            "call" => cx.call("slow", json!({})).await.map(|output| output.text()),
                            _ => cx.step("slow", |_| slow(world.clone())).idempotent().await,
                        }
                    };
                    let way = if tokio::time::timeout(Duration::from_secs(1), work)
                        .await
                        .is_ok()
                    {
                        "ship"
                    } else {
                        "refund"
                    };
                    world.step(&cx, way).await?;
                    cx.approval("Close it?").await.map(|_| way.into())
                },
            );
            both(
                Toolkit::builder()
                    .tool(flow)
                    .tool(own.tool(ToolSpec::new("slow", ""), move |world, _, _| slow(world))),
            )
        })
        .await;
        assert_eq!(
            completed(&approve(&mut simulation, &task).await),
            "refund",
            "{kind}"
        );
        assert_eq!(world.effects(), ["slow", "refund"], "{kind}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_waits_for_work_which_was_dropped_fails_clearly() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(async |world, cx| {
        let patience = if world.effects().is_empty() {
            Duration::from_secs(1)
        } else {
            HOUR
        };
        let slow = async |_| {
            world.act("slow").await?;
            std::future::pending::<Result<(), ToolError>>().await
        };
        let _ = tokio::time::timeout(patience, cx.step("slow", slow).idempotent()).await;
        cx.approval("Close it?").await.map(|_| "closed".into())
    }))
    .await;
    assert_has(
        failed(&approve(&mut simulation, &task).await),
        &["dropped the step `slow`"],
    );
    assert_eq!(world.effects(), ["slow"]);
}

#[tokio::test]
async fn a_step_whose_result_is_no_json_fails_the_call_and_says_that_it_was_not_undone() {
    let (_, task) = begin(World::default().flow(async |_, cx| {
        let _ = cx
            .step("count", async |_| Ok::<_, ToolError>(u128::MAX))
            .undo(async |_| ())
            .await;
        Ok("done".into())
    }))
    .await;
    assert_has(
        failed(&task),
        &[
            "cannot be written as JSON",
            "the undo of the step `count` did not run",
        ],
    );
}
