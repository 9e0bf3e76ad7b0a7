//! What becomes of steps and undos when a call is cancelled, or when its caller drops it.

use toolnexus::a2a::{SendOptions, TaskState};
use toolnexus::testing::{self, McpClient};
use toolnexus::{Agent, CancellationToken, Context, Message, ToolError, ToolSpec, Toolkit, json};

use super::SECOND;
use super::simulation::{cancel, start_clerk, start_flow};
use super::undo::BOTH_UNDONE;
use super::world::World;
use crate::support::{assert_has, suspended, wait_until, with_timeout};

/// Its step `a` logs the task's id, and finishes only once the task is cancelled and `release` is
/// triggered. The step `b` comes next.
async fn outlast_cancellation(
    world: World,
    cx: Context,
    release: CancellationToken,
) -> Result<String, ToolError> {
    let slow = async |_| {
        world.act(cx.task_id().unwrap()).await?;
        cx.cancelled().await;
        release.cancelled().await;
        world.act("a").await
    };
    let undo_world = world.clone();
    cx.step("a", slow)
        .undo(async move |_: String| undo_world.act("undo a").await)
        .await?;
    world.step(&cx, "b").await
}

#[tokio::test]
async fn a_cancellation_lets_a_step_in_flight_finish_and_undoes_it() {
    let world = World::default();
    let release = CancellationToken::new();
    let release_in_app = release.clone();
    let app =
        world.flow_app(move |world, cx| outlast_cancellation(world, cx, release_in_app.clone()));
    let service = app().build().await.unwrap();
    let client = McpClient::new(&service);

    let cancel_during_the_step = async {
        wait_until(async || !world.effects().is_empty()).await;
        let task_id = &world.effects()[0];
        let (task, ()) = tokio::join!(service.cancel(task_id), async { release.cancel() });
        assert_eq!(task.unwrap().state(), TaskState::Canceled);
    };
    let call = client.call("flow", json!({}));
    let (outcome, ()) = with_timeout(async { tokio::join!(call, cancel_during_the_step) }).await;

    assert_has(outcome.text(), &["cancelled"]);
    assert_eq!(world.effects()[1..], ["a", "undo a"]);
}

#[tokio::test]
async fn a_step_with_no_undo_that_a_cancellation_interrupts_is_named() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.undoable_step(&cx, "a").await?;
        let log_task_id_and_hang = async |_| {
            world.act(cx.task_id().unwrap()).await?;
            std::future::pending::<Result<String, ToolError>>().await
        };
        cx.step("pay", log_task_id_and_hang).await
    });
    let service = app().build().await.unwrap();
    let bridge = testing::a2a_client(&service, "/a2a/tools").await.unwrap();
    let call = Message::user(json!({ "tool": "flow" }));
    let options = SendOptions::new().return_immediately();
    bridge.send_with(call, options).await.unwrap();
    wait_until(async || world.effects().len() == 2).await;
    let task_id = &world.effects()[1];

    let task = service.cancel(task_id).await.unwrap();

    assert_eq!(task.state(), TaskState::Canceled);
    assert_eq!(world.count("undo a"), 1);
    assert_has(
        task.status.text(),
        &["the step `pay`", "outcome is unknown"],
    );
}

#[tokio::test]
async fn a_suspension_that_is_cancelled_is_undone() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let mut suspension = suspended(toolkit.execute("book", json!({})).await);

    suspension.cancel();
    let cx = Context::default().resuming(suspension);
    let outcome = toolkit.execute_with("book", json!({}), cx).await;

    assert_has(outcome.text(), &["cancelled"]);
    assert_eq!(world.effects(), ["seat", "undo seat"]);
}

/// Returns early if it sees that it is cancelled. A replay that did so would miss its undos.
async fn check_before_each_step(world: World, cx: Context) -> Result<String, ToolError> {
    for name in ["a", "b"] {
        if cx.is_cancelled() {
            return Err("stopped".into());
        }
        world.undoable_step(&cx, name).await?;
    }
    cx.approval("Go on?").await?;
    Ok("done".into())
}

#[tokio::test]
async fn a_tool_that_checks_for_cancellation_still_has_all_its_undos_run() {
    let world = World::default();
    let (mut simulation, task) = start_flow(world.flow_app(check_before_each_step)).await;

    cancel(&mut simulation, &task).await;

    assert_eq!(world.effects(), BOTH_UNDONE);
}

#[tokio::test]
async fn a_handler_that_checks_for_cancellation_still_has_all_its_undos_run() {
    let world = World::default();
    let app = world.clerk_app(Agent::durable, |world, task| {
        check_before_each_step(world, Context::clone(&task))
    });
    let (mut simulation, task) = start_clerk(app).await;

    cancel(&mut simulation, &task).await;

    assert_eq!(world.effects(), BOTH_UNDONE);
}

/// Calls the tool `flow`, and drops the call as soon as `effect` has been logged.
async fn drop_call_at(effect: &str, world: &World, toolkit: &Toolkit) {
    // This yields instead of sleeping, so that the call gets no further than that effect.
    let reached = async {
        while world.count(effect) == 0 {
            tokio::task::yield_now().await;
        }
    };
    tokio::select! {
        outcome = toolkit.execute("flow", json!({})) => panic!("the call ended: {outcome:?}"),
        () = with_timeout(reached) => {}
    }
}

#[tokio::test]
async fn a_call_that_its_caller_drops_is_undone() {
    let world = World::default();
    let flow = world.tool(ToolSpec::new("flow", ""), async |world, _, cx| {
        world.undoable_step(&cx, "a").await?;
        world.act("waiting").await?;
        std::future::pending().await
    });
    let toolkit = Toolkit::builder().tool(flow).build().await.unwrap();

    tokio::select! {
        outcome = toolkit.execute("flow", json!({})) => panic!("the call ended: {outcome:?}"),
        () = wait_until(async || world.count("waiting") == 1) => {}
    }

    wait_until(async || world.count("undo a") == 1).await;
}

/// Takes a seat and then fails. Its undo has two effects, so a test can see whether it finished.
async fn take_seat_and_fail(world: World, cx: Context) -> Result<String, ToolError> {
    let undo_world = world.clone();
    let free_seat = async move |()| {
        undo_world.act("undo seat").await?;
        undo_world.act("seat is free").await
    };
    cx.step("seat", async |_| Ok::<_, ToolError>(()))
        .undo(free_seat)
        .await?;
    if !cx.is_cancelled() && world.count("seat") == 0 {
        world.act("seat").await?;
    }
    Err("no".into())
}

#[tokio::test]
async fn dropping_a_call_interrupts_none_of_its_undos_or_those_of_nested_calls() {
    for dropped_at in ["seat", "undo seat", "undo b"] {
        let world = World::default();
        let flow = world.tool(ToolSpec::new("flow", ""), async |world, _, cx| {
            world.undoable_step(&cx, "a").await?;
            world.undoable_step(&cx, "b").await?;
            Ok(cx.call("inner", json!({})).await?.text())
        });
        let inner = world.tool(ToolSpec::new("inner", ""), |world, _, cx| {
            take_seat_and_fail(world, cx)
        });
        let toolkit = Toolkit::builder()
            .tool(flow)
            .tool(inner)
            .build()
            .await
            .unwrap();

        drop_call_at(dropped_at, &world, &toolkit).await;

        wait_until(async || world.count("undo a") == 1).await;
        let effects = world.effects();
        let last_effects = ["seat is free", "undo b", "undo a"].map(String::from);
        assert!(effects.ends_with(&last_effects), "{effects:?}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn the_call_command_runs_its_undos_on_sigint() {
    use tokio::io::AsyncReadExt as _;

    use crate::support::{program, signal};

    let folder = tempfile::tempdir().unwrap();
    let arguments = ["call", "buy", "--args", r#"{"item": "pen", "cents": 5}"#];
    let mut child = program(folder.path(), &arguments).spawn().unwrap();
    // `wait` would close the child's input, and so end its question before the signal does.
    let _open_stdin = child.stdin.take();
    let stderr = child.stderr.as_mut().unwrap();
    let mut start_of_question = [0; 5];
    with_timeout(stderr.read_exact(&mut start_of_question))
        .await
        .unwrap();

    signal("INT", child.id().unwrap()).await;

    assert_eq!(with_timeout(child.wait()).await.unwrap().code(), Some(130));
    let ledger = std::fs::read_to_string(folder.path().join("ledger")).unwrap();
    let actions: Vec<_> = ledger
        .lines()
        .map(|line| line.split(' ').next().unwrap())
        .collect();
    assert_eq!(actions, ["reserve", "release"]);
}

#[tokio::test(start_paused = true)]
async fn a_step_with_an_undo_that_hangs_delays_a_cancellation_by_thirty_seconds() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let hang = async |_| {
            world.act("a").await?;
            std::future::pending::<Result<String, ToolError>>().await
        };
        cx.step("a", hang).undo(async |_: String| ()).await
    });
    let service = app().build().await.unwrap();
    let bridge = testing::a2a_client(&service, "/a2a/tools").await.unwrap();
    let call = Message::user(json!({ "tool": "flow" }));
    let options = SendOptions::new().return_immediately();
    let id = crate::a2a::task(bridge.send_with(call, options).await).id;
    wait_until(async || world.count("a") == 1).await;
    let start = tokio::time::Instant::now();

    // This gives up waiting for the undos after ten seconds.
    let returned = service.cancel(&id).await.unwrap();
    assert_eq!(returned.state(), TaskState::Working);
    assert_eq!(start.elapsed().as_secs(), 10);

    tokio::time::sleep_until(start + 29 * SECOND).await;
    assert_eq!(service.task(&id).await.unwrap().state(), TaskState::Working);
    tokio::time::sleep_until(start + 31 * SECOND).await;
    let ended = service.task(&id).await.unwrap();
    assert_eq!(ended.state(), TaskState::Canceled);
}

#[tokio::test(start_paused = true)]
async fn a_suspension_that_is_dropped_is_not_undone() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let suspension = suspended(toolkit.execute("book", json!({})).await);

    drop(suspension);
    // The paused clock moves on only once nothing else can run.
    tokio::time::sleep(60 * SECOND).await;

    assert_eq!(world.effects(), ["seat"]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_only_cleans_up_has_thirty_seconds_for_the_way_to_each_step() {
    for (seconds, expected) in [(29, &BOTH_UNDONE[..]), (31, &["a", "b"])] {
        let world = World::default();
        let app = world.flow_app(move |world, cx| async move {
            let is_replay = !world.effects().is_empty();
            for name in ["a", "b"] {
                if is_replay {
                    tokio::time::sleep(seconds * SECOND).await;
                }
                world.undoable_step(&cx, name).await?;
            }
            cx.approval("Go on?").await?;
            Ok("done".into())
        });
        let (mut simulation, task) = start_flow(app).await;

        let task = simulation.cancel(&task.id).await.unwrap();

        assert_eq!(task.state(), TaskState::Canceled);
        assert_eq!(world.effects(), expected, "{seconds}");
    }
}
