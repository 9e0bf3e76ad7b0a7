//! When undos run, in which order, and how often.

use std::time::Duration;

use toolnexus::a2a::TaskState;
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{
    Agent, CancellationToken, Context, ErrorKind, Outcome, Reply, ToolError, ToolSpec, Toolkit,
    json,
};

use super::{HOUR, World, after, approve, assign, begin, completed, decline, failed};
use crate::support::{assert_has, soon, suspended, until};

const UNDONE: [&str; 4] = ["a", "b", "undo b", "undo a"];

async fn two_steps_and_a_question(world: World, cx: Context) -> Result<String, ToolError> {
    world.undoable(&cx, "a").await?;
    world.undoable(&cx, "b").await?;
    cx.approval("Go on?").within(HOUR).await?;
    Ok("done".into())
}

#[tokio::test]
async fn neither_a_question_nor_a_success_undoes_anything() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(two_steps_and_a_question)).await;
    assert_eq!(completed(&approve(&mut simulation, &task).await), "done");
    assert_eq!(world.effects(), ["a", "b"]);
}

#[tokio::test]
async fn a_no_an_expiry_and_a_cancellation_undo_in_reverse_at_every_crash() {
    for end in ["declined", "expired", "canceled"] {
        each_crash(async |crash| {
            let world = World::default();
            let mut simulation =
                Simulation::start_with(world.flow(two_steps_and_a_question), crash)
                    .await
                    .unwrap();
            let task = simulation.call("flow", json!({})).await.unwrap();
            if task.state() == TaskState::Failed {
                assert_has(
                    task.status.text(),
                    &["outcome is unknown", "the undo of the step", "did not run"],
                );
                return assert_eq!(
                    world.count("undo a"),
                    usize::from(task.status.text().contains("`b`"))
                );
            }
            match end {
                "declined" => assert_has(failed(&decline(&mut simulation, &task).await), &[end]),
                "expired" => assert_has(failed(&after(&mut simulation, HOUR, &task).await), &[end]),
                _ => assert_eq!(
                    simulation.cancel(&task.id).await.unwrap().state(),
                    TaskState::Canceled
                ),
            }
            // An undo that a crash cuts off runs again.
            let mut effects = world.effects();
            assert!(effects.len() <= UNDONE.len() + 1);
            effects.dedup();
            assert_eq!(effects, UNDONE);
        })
        .await;
    }
}

#[tokio::test]
async fn an_error_a_panic_and_a_timeout_undo() {
    for (end, kind) in [
        ("error", ErrorKind::Failed),
        ("panic", ErrorKind::Panic),
        ("timeout", ErrorKind::Timeout),
    ] {
        let world = World::default();
        let spec = ToolSpec::new("flow", "").with_timeout(Duration::from_millis(200));
        let flow = world.tool(spec, move |world, _, cx| async move {
            world.undoable(&cx, "a").await?;
            world.undoable(&cx, "b").await?;
            match end {
                "error" => Err("no".into()),
                "panic" => panic!("boom"),
                _ => std::future::pending().await,
            }
        });
        let outcome = soon(
            Toolkit::builder()
                .tool(flow)
                .build()
                .await
                .unwrap()
                .execute("flow", json!({})),
        )
        .await;
        assert!(
            matches!(&outcome, Outcome::Failed(error) if error.kind() == kind),
            "{outcome:?}"
        );
        assert_eq!(world.effects(), UNDONE);
    }
}

#[tokio::test]
async fn a_handler_that_rejects_its_task_is_undone() {
    let world = World::default();
    let (_, task) = assign(world.clerk(Agent::durable, async |world, task| {
        world.undoable(&task, "a").await?;
        Ok::<_, ToolError>(Reply::reject("not my job"))
    }))
    .await;
    assert_eq!(
        (task.state(), task.status.text()),
        (TaskState::Rejected, "not my job".into())
    );
    assert_eq!(world.effects(), ["a", "undo a"]);
}

#[tokio::test]
async fn an_undo_that_fails_is_named_and_stops_no_other() {
    let world = World::default();
    let (_, task) = begin(world.flow(async |world, cx| {
        world.undoable(&cx, "a").await?;
        cx.step("b", |_| world.act("b"))
            .undo(async |_: String| Err::<(), _>("the bank is closed"))
            .await?;
        Err("no".into())
    }))
    .await;
    assert_eq!(
        failed(&task),
        "no; the undo of the step `b` failed: the bank is closed"
    );
    assert_eq!(world.effects(), ["a", "b", "undo a"]);
}

#[tokio::test]
async fn a_cancellation_lets_a_step_in_flight_finish_and_undoes_it() {
    let world = World::default();
    let go = CancellationToken::new();
    let gate = go.clone();
    let app = world.flow(move |world, cx| {
        let gate = gate.clone();
        async move {
            let own = world.clone();
            let slow = async |_| {
                world.act(cx.task_id().unwrap()).await?;
                cx.cancelled().await;
                gate.cancelled().await;
                world.act("a").await
            };
            cx.step("a", slow)
                .undo(async move |_: String| own.act("undo a").await)
                .await?;
            world.step(&cx, "b").await
        }
    });
    let service = app().build().await.unwrap();
    let client = toolnexus::testing::McpClient::new(&service);
    let cancelling = async {
        until(async || !world.effects().is_empty()).await;
        let id = &world.effects()[0];
        let (cancelled, ()) = tokio::join!(service.cancel(id), async { go.cancel() });
        assert_eq!(cancelled.unwrap().state(), TaskState::Canceled);
    };
    let (outcome, ()) =
        soon(async { tokio::join!(client.call("flow", json!({})), cancelling) }).await;
    assert_has(outcome.text(), &["cancelled"]);
    assert_eq!(world.effects()[1..], ["a", "undo a"]);
}

#[tokio::test]
async fn a_nested_call_that_waits_is_undone_before_its_caller() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(async |world, cx| {
        world.undoable(&cx, "a").await?;
        Ok(cx.call("book", json!({})).await?.text())
    }))
    .await;
    simulation.restart().await.unwrap();
    assert_eq!(
        simulation.cancel(&task.id).await.unwrap().state(),
        TaskState::Canceled
    );
    assert_eq!(world.effects(), ["a", "seat", "undo seat", "undo a"]);
}

#[tokio::test]
async fn a_nested_call_that_its_caller_no_longer_waits_for_is_undone() {
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(async |_, cx| {
        tokio::select! {
            booked = cx.call("book", json!({})) => Ok(booked?.text()),
            slept = cx.sleep(HOUR) => slept.map(|()| "too late".into()),
        }
    }))
    .await;
    assert_eq!(
        completed(&after(&mut simulation, HOUR, &task).await),
        "too late"
    );
    assert_eq!(world.effects(), ["seat", "undo seat"]);
}

#[tokio::test]
async fn a_suspension_that_is_cancelled_is_undone() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let mut suspension = suspended(toolkit.execute("book", json!({})).await);
    suspension.cancel();
    assert_has(
        toolkit
            .execute_with("book", json!({}), Context::default().resuming(suspension))
            .await
            .text(),
        &["cancelled"],
    );
    assert_eq!(world.effects(), ["seat", "undo seat"]);
}

#[tokio::test]
async fn a_call_whose_caller_hangs_up_is_undone() {
    let world = World::default();
    let flow = world.tool(ToolSpec::new("flow", ""), async |world, _, cx| {
        world.undoable(&cx, "a").await?;
        world.act("waiting").await?;
        std::future::pending().await
    });
    let toolkit = Toolkit::builder().tool(flow).build().await.unwrap();
    tokio::select! {
        outcome = toolkit.execute("flow", json!({})) => panic!("{outcome:?}"),
        () = until(async || world.count("waiting") == 1) => {}
    }
    until(async || world.count("undo a") == 1).await;
}

#[tokio::test]
async fn a_task_that_nobody_answers_is_undone_before_the_store_forgets_it() {
    let world = World::default();
    let mut simulation = Simulation::start({
        let world = world.clone();
        move || toolnexus::App::new(world.tools())
    })
    .await
    .unwrap();
    let task = simulation.call("book", json!({})).await.unwrap();
    assert_has(
        failed(&after(&mut simulation, 400 * 24 * HOUR, &task).await),
        &["expired", "storeRetentionMs"],
    );
    assert_eq!(world.effects(), ["seat", "undo seat"]);
}

#[tokio::test]
async fn an_undo_can_call_a_tool_and_make_steps_and_a_crash_repeats_neither() {
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow(async |world, cx| {
            let own = cx.clone();
            let step = cx.step("a", async |_| Ok::<_, ToolError>(())).idempotent();
            let undo = async move |()| {
                own.call("charge", json!({ "what": "back" })).await?;
                world.step(&own, "tell").await
            };
            step.undo(undo).await?;
            cx.call("charge", json!({})).await.ok();
            cx.approval("Go on?").await.map(|_| "done".into())
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.call("flow", json!({})).await.unwrap();
        let task = simulation.cancel(&task.id).await.unwrap();
        let counts = ["charge back", "tell"].map(|effect| world.count(effect));
        assert!(
            counts == [1, 1]
                || counts <= [1, 0] && task.status.text().contains("outcome is unknown"),
            "{task:?}"
        );
    })
    .await;
}

#[tokio::test]
async fn code_that_looks_at_its_cancellation_still_has_all_its_undos_run() {
    let body = async |world: World, cx: Context| {
        for name in ["a", "b"] {
            if cx.is_cancelled() {
                return Err("stopped".into());
            }
            world.undoable(&cx, name).await?;
        }
        cx.approval("Go on?").await.map(|_| "done".to_owned())
    };
    let world = World::default();
    let (mut simulation, task) = begin(world.flow(body)).await;
    simulation.cancel(&task.id).await.unwrap();
    let (mut simulation, task) = assign(world.clerk(Agent::durable, move |world, task| {
        body(world, (*task).clone())
    }))
    .await;
    simulation.cancel(&task.id).await.unwrap();
    assert_eq!(world.effects(), [UNDONE, UNDONE].concat());
}

#[tokio::test]
async fn a_caller_who_hangs_up_cuts_off_no_undo_of_a_call_or_of_those_within_it() {
    for hangs_up_at in ["seat", "undo seat", "undo b"] {
        let world = World::default();
        let flow = world.tool(ToolSpec::new("flow", ""), async |world, _, cx| {
            world.undoable(&cx, "a").await?;
            world.undoable(&cx, "b").await?;
            Ok(cx.call("inner", json!({})).await?.text())
        });
        let inner = world.tool(ToolSpec::new("inner", ""), move |world, _, cx| async move {
            let own = world.clone();
            let seat = cx.step("seat", async |_| Ok::<_, ToolError>(()));
            seat.undo(async move |()| {
                own.act("undo seat")
                    .await
                    .and(own.act("seat is free").await)
            })
            .await?;
            if !cx.is_cancelled() && world.count("seat") == 0 {
                world.act("seat").await?;
            }
            Err("no".into())
        });
        let toolkit = Toolkit::builder()
            .tool(flow)
            .tool(inner)
            .build()
            .await
            .unwrap();
        let reached = async {
            while world.count(hangs_up_at) == 0 {
                tokio::task::yield_now().await;
            }
        };
        tokio::select! {
            outcome = toolkit.execute("flow", json!({})) => panic!("{outcome:?}"),
            () = reached => {}
        }
        until(async || world.count("undo a") == 1).await;
        assert!(
            world
                .effects()
                .ends_with(&["seat is free", "undo b", "undo a"].map(String::from)),
            "{:?}",
            world.effects()
        );
    }
}

#[tokio::test]
async fn a_tool_that_is_handed_anothers_context_is_undone_when_it_alone_fails() {
    let world = World::default();
    let (mut simulation, task) = assign(world.clerk(super::plain, async |world, task| {
        world.undoable(&task, "a").await?;
        Ok::<_, ToolError>(
            task.toolkit()
                .execute_with("book", json!({}), (*task).clone())
                .await
                .text(),
        )
    }))
    .await;
    assert_has(
        completed(&decline(&mut simulation, &task).await),
        &["declined"],
    );
    assert_eq!(world.effects(), ["a", "seat", "undo seat"]);
}

#[tokio::test]
async fn a_step_with_no_undo_that_a_cancellation_cuts_off_is_named() {
    let world = World::default();
    let app = world.flow(async |world, cx| {
        world.undoable(&cx, "a").await?;
        let stuck = async |_| {
            world.act(cx.task_id().unwrap()).await?;
            std::future::pending::<Result<String, ToolError>>().await
        };
        cx.step("pay", stuck).await
    });
    let service = app().build().await.unwrap();
    let bridge = toolnexus::testing::a2a_client(&service, "/a2a/tools")
        .await
        .unwrap();
    let call = toolnexus::Message::user(json!({ "tool": "flow" }));
    bridge
        .send_with(
            call,
            toolnexus::a2a::SendOptions::new().return_immediately(),
        )
        .await
        .unwrap();
    until(async || world.effects().len() == 2).await;
    let task = service.cancel(&world.effects()[1]).await.unwrap();
    assert_eq!(
        (task.state(), world.count("undo a")),
        (TaskState::Canceled, 1)
    );
    assert_has(
        task.status.text(),
        &["the step `pay`", "outcome is unknown"],
    );
}

#[cfg(unix)]
#[tokio::test]
async fn the_command_call_runs_its_undos_when_it_is_interrupted() {
    let folder = tempfile::tempdir().unwrap();
    let arguments = ["call", "buy", "--args", r#"{"item": "pen", "cents": 5}"#];
    let mut child = crate::support::program(folder.path(), &arguments)
        .spawn()
        .unwrap();
    let _input = child.stdin.take();
    let mut question = [0; 5];
    soon(tokio::io::AsyncReadExt::read_exact(
        child.stderr.as_mut().unwrap(),
        &mut question,
    ))
    .await
    .unwrap();
    crate::support::signal("INT", child.id().unwrap()).await;
    assert_eq!(soon(child.wait()).await.unwrap().code(), Some(130));
    let ledger = std::fs::read_to_string(folder.path().join("ledger")).unwrap();
    assert_eq!(
        ledger.lines().map(|line| &line[..7]).collect::<Vec<_>>(),
        ["reserve", "release"]
    );
}
