//! Tasks that start under old code and are replayed under new code.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use toolnexus::a2a::{Task, TaskState};
use toolnexus::{Context, ToolError};

use super::HOUR;
use super::simulation::{
    advance, approve, approve_all, expect_completed, expect_failed, start_flow,
};
use super::world::World;
use crate::support::assert_has;

/// The version of a flow's code that is deployed.
#[derive(Clone, Copy)]
enum Version {
    Old,
    New,
}

/// Starts the old version of `flow`, restarts with the new one, and approves the task's question.
async fn approve_after_deployment<F>(
    world: &World,
    flow: impl Fn(Version, World, Context) -> F + Clone + Send + Sync + 'static,
) -> Task
where
    F: Future<Output = Result<String, ToolError>> + Send + 'static,
{
    let deployed = Arc::new(AtomicBool::new(false));
    let deployed_in_app = deployed.clone();
    let app = world.flow_app(move |world, cx| {
        if deployed_in_app.load(Ordering::Relaxed) {
            flow(Version::New, world, cx)
        } else {
            flow(Version::Old, world, cx)
        }
    });
    let (mut simulation, task) = start_flow(app).await;

    deployed.store(true, Ordering::Relaxed);
    simulation.restart().await.unwrap();
    approve(&mut simulation, &task).await
}

#[tokio::test]
async fn a_new_step_runs_and_a_removed_one_is_ignored() {
    let world = World::default();
    let task = approve_after_deployment(&world, async |version, world, cx| {
        let names = match version {
            Version::Old => ["first", "removed", "second"],
            Version::New => ["added", "second", "first"],
        };
        for name in names {
            assert_eq!(world.step(&cx, name).await?, name);
        }
        cx.approval("Go on?").await?;
        world.step(&cx, "last").await
    })
    .await;

    assert_eq!(expect_completed(&task), "last");
    assert_eq!(
        world.effects(),
        ["first", "removed", "second", "added", "last"]
    );
}

#[tokio::test]
async fn a_result_that_no_longer_parses_fails_the_task_and_names_the_step() {
    let world = World::default();
    let task = approve_after_deployment(&world, async |version, world, cx| {
        match version {
            Version::Old => {
                world.step(&cx, "quote").await?;
            }
            Version::New => {
                let quote_a_number = async |_| {
                    world.act("again").await?;
                    Ok::<u32, ToolError>(7)
                };
                // The task must fail even though its code ignores the error.
                let _ = cx.step("quote", quote_a_number).await;
            }
        }
        cx.approval("Go on?").await?;
        world.step(&cx, "last").await
    })
    .await;

    assert_has(
        expect_failed(&task),
        &["the step `quote`", "does not parse", "u32"],
    );
    assert_eq!(world.effects(), ["quote"]);
}

#[tokio::test]
async fn a_sleep_that_has_moved_to_another_line_keeps_its_timer() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        if world.count("deploy") == 0 {
            cx.sleep(2 * HOUR).await?;
            return Ok("old".into());
        }
        cx.sleep(2 * HOUR).await?;
        Ok("new".into())
    });
    let (mut simulation, task) = start_flow(app).await;
    simulation.advance(HOUR).await.unwrap();

    world.act("deploy").await.unwrap();
    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_completed(&task), "new");
}

#[tokio::test]
async fn a_new_question_before_an_answered_one_is_asked_and_the_answer_still_counts() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        if world.count("deploy") == 1 {
            cx.approval("Added?").await?;
        }
        cx.approval("Go on?").await?;
        Ok("done".into())
    });
    let (mut simulation, task) = start_flow(app).await;
    world.act("deploy").await.unwrap();

    let task = approve(&mut simulation, &task).await;
    assert_eq!(task.question().unwrap().prompt(), "Added?");
    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "done");
}

#[tokio::test]
async fn the_undo_of_a_removed_step_does_not_run_and_is_named() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        if world.count("deploy") == 0 {
            world.undoable_step(&cx, "removed").await?;
        }
        cx.approval("Go on?").await?;
        Err("no".into())
    });
    let (mut simulation, task) = start_flow(app).await;
    world.act("deploy").await.unwrap();

    let task = approve_all(&mut simulation, task).await;

    assert_has(expect_failed(&task), &["`removed`", "did not run"]);
    assert_eq!(world.effects(), ["removed", "deploy"]);
}

#[tokio::test]
async fn a_cancellation_begins_no_new_step_and_names_the_undos_behind_it() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        world.undoable_step(&cx, "a").await?;
        if world.count("deploy") == 1 {
            world.step(&cx, "added").await?;
        }
        world.undoable_step(&cx, "b").await?;
        cx.approval("Go on?").await?;
        Ok("done".into())
    });
    let (mut simulation, task) = start_flow(app).await;
    world.act("deploy").await.unwrap();

    let task = simulation.cancel(&task.id).await.unwrap();

    assert_eq!(task.state(), TaskState::Canceled);
    assert_has(task.status.text(), &["`b`", "did not run"]);
    assert_eq!(world.effects(), ["a", "b", "deploy", "undo a"]);
}

#[tokio::test]
async fn a_changed_prompt_at_the_same_place_fails_the_task_and_shows_both() {
    let task = approve_after_deployment(&World::default(), async |version, _, cx| {
        let prompt = match version {
            Version::Old => "Pay 5?",
            Version::New => "Pay 500?",
        };
        cx.approval(prompt).await?;
        Ok("paid".into())
    })
    .await;

    assert_has(expect_failed(&task), &["`Pay 5?`", "`Pay 500?`"]);
}

#[tokio::test]
async fn a_changed_prompt_that_has_moved_is_a_new_question() {
    let task = approve_after_deployment(&World::default(), async |version, _, cx| {
        match version {
            Version::Old => cx.approval("Pay 5?").await?,
            Version::New => cx.approval("Pay 500?").await?,
        };
        Ok("paid".into())
    })
    .await;

    assert_eq!(task.question().unwrap().prompt(), "Pay 500?");
}

#[tokio::test]
async fn a_cancellation_begins_no_new_wait_and_names_the_undos_behind_it() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        if world.count("deploy") == 1 {
            cx.sleep(HOUR).await?;
        }
        world.undoable_step(&cx, "a").await?;
        cx.approval("Go on?").await?;
        Ok("done".into())
    });
    let (mut simulation, task) = start_flow(app).await;
    world.act("deploy").await.unwrap();

    let task = simulation.cancel(&task.id).await.unwrap();

    assert_has(task.status.text(), &["`a`", "did not run"]);
    assert_eq!(world.effects(), ["a", "deploy"]);
}

#[tokio::test]
async fn a_changed_prompt_in_another_column_of_the_same_line_is_a_new_question() {
    let task = approve_after_deployment(&World::default(), async |version, _, cx| {
        let is_old = matches!(version, Version::Old);
        #[rustfmt::skip]
        let approval = if is_old { cx.approval("Pay 5?") } else { cx.approval("Pay 500?") };
        approval.await?;
        Ok("paid".into())
    })
    .await;

    assert_eq!(task.question().unwrap().prompt(), "Pay 500?");
}

#[tokio::test]
async fn a_result_that_parses_as_the_new_type_of_its_step_is_replayed() {
    let task = approve_after_deployment(&World::default(), async |version, world, cx| {
        let quote = match version {
            Version::Old => Some(world.step(&cx, "quote").await?),
            Version::New => {
                cx.step("quote", async |_| Ok::<Option<String>, ToolError>(None))
                    .await?
            }
        };
        cx.approval("Go on?").await?;
        Ok(quote.unwrap_or_default())
    })
    .await;

    assert_eq!(expect_completed(&task), "quote");
}
