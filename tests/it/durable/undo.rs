//! When undos run, in which order, and how often.

use std::time::Duration;

use toolnexus::a2a::{SendOptions, Task, TaskState};
use toolnexus::testing::{Simulation, a2a_client, each_crash};
use toolnexus::{
    Agent, App, Context, ErrorKind, Message, Outcome, Reply, ToolError, ToolSpec, Toolkit, json,
};

use super::simulation::{
    advance, approve, cancel, decline, expect_completed, expect_failed, start_clerk, start_flow,
};
use super::world::{World, not_durable};
use super::{HOUR, PAST_RETENTION};
use crate::a2a::task;
use crate::support::{assert_has, wait_until, with_timeout};

/// The effects of the steps `a` and `b`, once both have been undone.
pub(super) const BOTH_UNDONE: [&str; 4] = ["a", "b", "undo b", "undo a"];

async fn two_steps_and_a_question(world: World, cx: Context) -> Result<String, ToolError> {
    world.undoable_step(&cx, "a").await?;
    world.undoable_step(&cx, "b").await?;
    cx.approval("Go on?").within(HOUR).await?;
    Ok("done".into())
}

#[tokio::test]
async fn neither_a_question_nor_a_success_undoes_anything() {
    let world = World::default();
    let (mut simulation, task) = start_flow(world.flow_app(two_steps_and_a_question)).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "done");
    assert_eq!(world.effects(), ["a", "b"]);
}

/// Runs `two_steps_and_a_question` with a crash at each point, and has `end_task` end it at its
/// question. Asserts that the undos run in reverse order.
async fn assert_undone_at_every_crash(end_task: impl AsyncFn(&mut Simulation, &Task)) {
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow_app(two_steps_and_a_question);
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.call("flow", json!({})).await.unwrap();

        if task.state() == TaskState::Failed {
            // The crash interrupted a step. Only the steps before that one can be undone.
            let error = task.status.text();
            assert_has(
                &error,
                &["outcome is unknown", "the undo of the step", "did not run"],
            );
            let expected_undos = if error.contains("`b`") { 1 } else { 0 };
            assert_eq!(world.count("undo a"), expected_undos);
            return;
        }

        end_task(&mut simulation, &task).await;

        // An undo that the crash interrupts runs again, so one effect may appear twice.
        let mut effects = world.effects();
        assert!(effects.len() <= BOTH_UNDONE.len() + 1);
        effects.dedup();
        assert_eq!(effects, BOTH_UNDONE);
    })
    .await;
}

#[tokio::test]
async fn a_declined_question_undoes_in_reverse_at_every_crash() {
    assert_undone_at_every_crash(async |simulation, task| {
        let task = decline(simulation, task).await;
        assert_has(expect_failed(&task), &["declined"]);
    })
    .await;
}

#[tokio::test]
async fn an_expired_question_undoes_in_reverse_at_every_crash() {
    assert_undone_at_every_crash(async |simulation, task| {
        let task = advance(simulation, HOUR, task).await;
        assert_has(expect_failed(&task), &["expired"]);
    })
    .await;
}

#[tokio::test]
async fn a_cancellation_undoes_in_reverse_at_every_crash() {
    assert_undone_at_every_crash(cancel).await;
}

#[tokio::test]
async fn a_call_is_undone_whichever_way_it_fails() {
    for kind in [ErrorKind::Failed, ErrorKind::Panic, ErrorKind::Timeout] {
        let world = World::default();
        let spec = ToolSpec::new("flow", "").with_timeout(Duration::from_millis(200));
        let flow = world.tool(spec, move |world, _, cx| async move {
            world.undoable_step(&cx, "a").await?;
            world.undoable_step(&cx, "b").await?;
            match kind {
                ErrorKind::Panic => panic!("boom"),
                ErrorKind::Timeout => std::future::pending().await,
                _ => Err("no".into()),
            }
        });
        let toolkit = Toolkit::builder().tool(flow).build().await.unwrap();

        let outcome = with_timeout(toolkit.execute("flow", json!({}))).await;

        assert!(
            matches!(&outcome, Outcome::Failed(error) if error.kind() == kind),
            "{outcome:?}"
        );
        assert_eq!(world.effects(), BOTH_UNDONE);
    }
}

#[tokio::test]
async fn a_handler_that_rejects_its_task_is_undone() {
    let world = World::default();
    let app = world.clerk_app(Agent::durable, async |world, task| {
        world.undoable_step(&task, "a").await?;
        Ok::<_, ToolError>(Reply::reject("not my job"))
    });

    let (_, task) = start_clerk(app).await;

    assert_eq!(task.state(), TaskState::Rejected);
    assert_eq!(task.status.text(), "not my job");
    assert_eq!(world.effects(), ["a", "undo a"]);
}

#[tokio::test]
async fn an_undo_that_fails_is_named_and_stops_no_other() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.undoable_step(&cx, "a").await?;
        cx.step("b", |_| world.act("b"))
            .undo(async |_: String| Err::<(), _>("the bank is closed"))
            .await?;
        Err("no".into())
    });

    let (_, task) = start_flow(app).await;

    assert_eq!(
        expect_failed(&task),
        "no; the undo of the step `b` failed: the bank is closed"
    );
    assert_eq!(world.effects(), ["a", "b", "undo a"]);
}

#[tokio::test]
async fn a_nested_call_that_waits_is_undone_before_its_caller() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.undoable_step(&cx, "a").await?;
        Ok(cx.call("book", json!({})).await?.text())
    });
    let (mut simulation, task) = start_flow(app).await;
    simulation.restart().await.unwrap();

    cancel(&mut simulation, &task).await;

    assert_eq!(world.effects(), ["a", "seat", "undo seat", "undo a"]);
}

#[tokio::test]
async fn a_nested_call_that_its_caller_no_longer_waits_for_is_undone() {
    let world = World::default();
    let app = world.flow_app(async |_, cx| {
        tokio::select! {
            booked = cx.call("book", json!({})) => Ok(booked?.text()),
            slept = cx.sleep(HOUR) => slept.map(|()| "too late".into()),
        }
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_completed(&task), "too late");
    assert_eq!(world.effects(), ["seat", "undo seat"]);
}

#[tokio::test]
async fn a_task_that_nobody_answers_is_undone_before_the_store_deletes_it() {
    let world = World::default();
    let app = world.app(|world| App::new(world.tools()));
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = simulation.call("book", json!({})).await.unwrap();

    let task = advance(&mut simulation, PAST_RETENTION, &task).await;

    assert_has(expect_failed(&task), &["expired", "storeRetentionMs"]);
    assert_eq!(world.effects(), ["seat", "undo seat"]);
}

/// Charges and then asks. Its undo calls a tool to refund, and then runs the step `tell`.
async fn charge_with_refund(world: World, cx: Context) -> Result<String, ToolError> {
    let undo_cx = cx.clone();
    let refund_and_tell = async move |()| {
        undo_cx.call("charge", json!({ "what": "back" })).await?;
        world.step(&undo_cx, "tell").await
    };
    cx.step("a", async |_| Ok::<_, ToolError>(()))
        .idempotent()
        .undo(refund_and_tell)
        .await?;
    // The flow must reach its question even if the crash interrupts this call.
    let _ = cx.call("charge", json!({})).await;
    cx.approval("Go on?").await?;
    Ok("done".into())
}

#[tokio::test]
async fn a_crash_repeats_no_call_or_step_within_an_undo() {
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow_app(charge_with_refund);
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.call("flow", json!({})).await.unwrap();

        let task = simulation.cancel(&task.id).await.unwrap();

        let refunds = world.count("charge back");
        if world.count("tell") == 0 {
            // The crash interrupted the undo, and the task must say so.
            assert!(refunds <= 1, "{task:?}");
            assert_has(task.status.text(), &["outcome is unknown"]);
        } else {
            assert_eq!(refunds, 1, "{task:?}");
            assert_eq!(world.count("tell"), 1, "{task:?}");
        }
    })
    .await;
}

#[tokio::test]
async fn a_failed_tool_that_shares_its_callers_context_undoes_only_its_own_steps() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        world.undoable_step(&task, "a").await?;
        let cx = Context::clone(&task);
        let outcome = task.toolkit().execute_with("book", json!({}), cx).await;
        Ok::<_, ToolError>(outcome.text())
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = decline(&mut simulation, &task).await;

    assert_has(expect_completed(&task), &["declined"]);
    assert_eq!(world.effects(), ["a", "seat", "undo seat"]);
}

#[tokio::test]
async fn a_nested_call_that_has_returned_is_not_undone_with_its_caller() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.undoable_step(&cx, "a").await?;
        cx.call("book", json!({})).await?;
        Err("no".into())
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_failed(&task), "no");
    assert_eq!(world.effects(), ["a", "seat", "undo a"]);
}

#[tokio::test]
async fn an_undo_that_asks_a_person_fails() {
    let app = World::default().flow_app(async |world, cx| {
        let undo_cx = cx.clone();
        cx.step("a", |_| world.act("a"))
            .undo(async move |_: String| undo_cx.approval("Undo it?").await.map(drop))
            .await?;
        Err("no".into())
    });

    let (_, task) = start_flow(app).await;

    assert_has(expect_failed(&task), &["the undo of the step `a` failed"]);
}

#[tokio::test]
async fn a_task_that_waits_in_the_memory_store_is_not_undone_when_the_service_stops() {
    let world = World::default();
    let app = world.flow_app(two_steps_and_a_question);
    let service = app().build().await.unwrap();
    let bridge = a2a_client(&service, "/a2a/tools").await.unwrap();
    let waiting = task(bridge.send(Message::user(json!({ "tool": "flow" }))).await);
    assert_eq!(waiting.state(), TaskState::InputRequired);

    with_timeout(service.stop()).await;

    assert_eq!(world.effects(), ["a", "b"]);
}

#[tokio::test]
async fn an_undo_that_a_crash_interrupts_runs_again() {
    let mut was_repeated = false;
    each_crash(async |crash| {
        let world = World::default();
        let app = world.flow_app(async |world, cx| {
            world.undoable_step(&cx, "a").await?;
            Err("no".into())
        });
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();

        simulation.call("flow", json!({})).await.unwrap();

        was_repeated |= world.effects() == ["a", "undo a", "undo a"];
    })
    .await;

    assert!(was_repeated);
}

#[tokio::test]
async fn a_signal_that_does_not_arrive_in_time_undoes_its_call() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.undoable_step(&cx, "a").await?;
        cx.signal::<String>("shipped").within(HOUR).await
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = advance(&mut simulation, HOUR, &task).await;

    assert_has(expect_failed(&task), &["`shipped` has expired"]);
    assert_eq!(world.effects(), ["a", "undo a"]);
}

#[tokio::test]
async fn a_handler_that_is_not_durable_is_undone_after_a_crash_instead_of_resumed() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        world.undoable_step(&task, "a").await?;
        let hang = async |_| {
            world.act("hang").await?;
            std::future::pending::<Result<String, ToolError>>().await
        };
        task.step("hang", hang).idempotent().await
    });
    let mut simulation = Simulation::start(app).await.unwrap();
    let clerk = a2a_client(simulation.service(), "/a2a/clerk")
        .await
        .unwrap();
    let options = SendOptions::new().return_immediately();
    let id = task(clerk.send_with("job", options).await).id;
    wait_until(async || world.count("hang") == 1).await;

    with_timeout(simulation.restart()).await.unwrap();

    let ended = simulation.task(&id).await.unwrap();
    assert_has(expect_failed(&ended), &["not declared safe to repeat"]);
    assert_eq!(world.effects(), ["a", "hang", "undo a"]);
}
