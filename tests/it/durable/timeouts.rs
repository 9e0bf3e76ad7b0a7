//! What becomes of a step or a call whose future is dropped, as by `tokio::time::timeout`.

use tokio::time::timeout;
use toolnexus::{App, Context, ToolError, ToolSpec, Toolkit, json};

use super::simulation::{approve, expect_completed, expect_failed, start_flow};
use super::world::World;
use super::{HOUR, SECOND};
use crate::support::{assert_has, mcp_and_a2a};

/// The ways in which a flow can journal its work.
#[derive(Debug, Clone, Copy)]
enum Work {
    Step,
    IdempotentStep,
    Call,
}

/// Takes an hour the first time and no time afterwards, like an API with an idempotency key.
async fn slow_once(world: World) -> Result<String, ToolError> {
    world.act("slow").await?;
    if world.count("slow") == 1 {
        tokio::time::sleep(HOUR).await;
    }
    Ok("quick".into())
}

/// Ships if the slow work ends within a second and refunds if not, and then asks.
async fn ship_or_refund(world: World, cx: Context, work: Work) -> Result<String, ToolError> {
    let slow = async {
        match work {
            Work::Step => cx.step("slow", |_| slow_once(world.clone())).await,
            Work::IdempotentStep => {
                cx.step("slow", |_| slow_once(world.clone()))
                    .idempotent()
                    .await
            }
            Work::Call => Ok(cx.call("slow", json!({})).await?.text()),
        }
    };
    let decision = match timeout(SECOND, slow).await {
        Ok(_) => "ship",
        Err(_) => "refund",
    };
    world.step(&cx, decision).await?;
    cx.approval("Close it?").await?;
    Ok(decision.into())
}

fn shop(world: &World, work: Work) -> App {
    let flow = world.tool(ToolSpec::new("flow", "").durable(), move |world, _, cx| {
        ship_or_refund(world, cx, work)
    });
    let slow = world.tool(ToolSpec::new("slow", ""), |world, _, _| slow_once(world));
    mcp_and_a2a(Toolkit::builder().tool(flow).tool(slow))
}

#[tokio::test(start_paused = true)]
async fn work_that_a_timeout_has_dropped_times_out_in_each_replay_too() {
    for work in [Work::Step, Work::IdempotentStep, Work::Call] {
        let world = World::default();
        let (mut simulation, task) = start_flow(world.app(move |world| shop(world, work))).await;

        let task = approve(&mut simulation, &task).await;

        assert_eq!(expect_completed(&task), "refund", "{work:?}");
        assert_eq!(world.effects(), ["slow", "refund"], "{work:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_keeps_waiting_for_a_dropped_step_fails_and_names_it() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let is_first_run = world.effects().is_empty();
        let time_limit = if is_first_run { SECOND } else { HOUR };
        let never_ends = async |_| {
            world.act("slow").await?;
            std::future::pending::<Result<(), ToolError>>().await
        };
        let _ = timeout(time_limit, cx.step("slow", never_ends).idempotent()).await;
        cx.approval("Close it?").await?;
        Ok("closed".into())
    });
    let (mut simulation, task) = start_flow(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_has(expect_failed(&task), &["dropped the step `slow`"]);
    assert_eq!(world.effects(), ["slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_around_a_signal_never_fires() {
    let app = World::default().flow_app(async |_, cx| {
        let waiting = async { cx.signal::<String>("go").await };
        let waited = timeout(SECOND, waiting).await;
        waited.unwrap_or_else(|_| Ok("timed out".into()))
    });
    let (mut simulation, task) = start_flow(app).await;

    tokio::time::sleep(60 * SECOND).await;
    simulation.advance(HOUR).await.unwrap();

    let task = simulation.signal(&task.id, "go", "heard").await.unwrap();
    assert_eq!(expect_completed(&task), "heard");
}

#[tokio::test]
async fn a_step_that_an_error_beside_it_has_dropped_is_not_undone_and_is_named() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let undo_world = world.clone();
        let slow = cx
            .step("slow", |_| slow_once(world.clone()))
            .undo(async move |_: String| undo_world.act("undo").await);
        let fail_during_the_step = async {
            while world.effects().is_empty() {
                tokio::task::yield_now().await;
            }
            Err::<(), _>(ToolError::new("no"))
        };
        Ok(tokio::try_join!(slow, fail_during_the_step)?.0)
    });

    let (_, task) = start_flow(app).await;

    assert_has(
        expect_failed(&task),
        &["`slow` did not run", "outcome is unknown"],
    );
    assert_eq!(world.effects(), ["slow"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_that_a_select_has_dropped_is_not_undone_and_is_named() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let undo_world = world.clone();
        let slow = cx
            .step("slow", |_| slow_once(world.clone()))
            .undo(async move |_: String| undo_world.act("undo").await);
        tokio::select! {
            result = slow => result,
            () = tokio::time::sleep(SECOND) => Err("too late".into()),
        }
    });

    let (_, task) = start_flow(app).await;

    assert_has(
        expect_failed(&task),
        &["`slow` did not run", "outcome is unknown"],
    );
    assert_eq!(world.effects(), ["slow"]);
}
