//! A replay sends each chunk, artifact and status message of a handler exactly once.

use toolnexus::a2a::TaskState;
use toolnexus::testing::a2a_client;
use toolnexus::{Artifact, Message, TaskContext, ToolError, json};

use crate::a2a::outline;
use crate::durable::simulation::{approve, approve_all, expect_completed, start_clerk};
use crate::durable::unique_number;
use crate::durable::world::{World, not_durable};

/// True once the task has been answered, since the answer is its second message.
fn is_replay(task: &TaskContext) -> bool {
    task.history().len() > 1
}

#[tokio::test]
async fn a_replay_that_skips_its_question_loses_no_output_and_doubles_none() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        task.artifact(Artifact::new("header")).await;
        task.chunk("log", "before, ").await;
        if world.count("log in") == 0 {
            task.approve("Log in?")?;
        }
        task.last_chunk("log", "after").await;
        task.artifact(Artifact::new("report")).await;
        Ok::<_, ToolError>(())
    });
    let (mut simulation, task) = start_clerk(app).await;

    world.act("log in").await.unwrap();
    let task = approve(&mut simulation, &task).await;

    assert_eq!(task.state(), TaskState::Completed);
    let texts: Vec<_> = task.artifacts.iter().map(Artifact::text).collect();
    assert_eq!(texts, ["header", "before, after", "report"]);
}

#[tokio::test]
async fn a_replay_that_takes_another_branch_sends_what_is_new() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        task.chunk("log", "start, ").await;
        if is_replay(&task) {
            task.chunk("log", "known, ").await;
        } else {
            task.chunk("log", "asking, ").await;
            task.approve("Go on?")?;
        }
        task.last_chunk("log", "end").await;
        Ok::<_, ToolError>(())
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "start, asking, known, end");
}

#[tokio::test]
async fn output_that_varies_before_a_question_is_not_doubled() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        task.artifact(Artifact::new(format!("made at {}", unique_number())))
            .await;
        task.chunk("log", format!("at {}, ", unique_number())).await;
        task.approve("First?")?;
        task.approve("Second?")?;
        task.last_chunk("log", "end").await;
        Ok::<_, ToolError>(())
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve_all(&mut simulation, task).await;

    let texts_without_digits: Vec<_> = task
        .artifacts
        .iter()
        .map(|artifact| artifact.text().replace(char::is_numeric, ""))
        .collect();
    assert_eq!(texts_without_digits, ["made at ", "at , end"]);
}

#[tokio::test]
async fn output_beside_a_call_that_asks_is_sent_once() {
    let app = World::default().clerk_app(not_durable, async |world, task| {
        let confirm = async {
            world.step(&task, "first").await?;
            task.call("confirm", json!({})).await?;
            world.act("confirmed").await
        };
        let send = async {
            // The chunk comes before the call in the first run, and after it in the replay.
            while is_replay(&task) && world.count("confirmed") == 0 {
                tokio::task::yield_now().await;
            }
            task.chunk("log", "once").await;
        };
        let (confirmed, ()) = tokio::join!(confirm, send);
        confirmed.map(drop)
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "once");
}

async fn send_dot(task: &TaskContext) -> Result<(), ToolError> {
    task.chunk("log", ".").await;
    Ok(())
}

#[tokio::test]
async fn a_chunk_sent_within_a_finished_step_hides_no_later_chunk_with_the_same_text() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        for round in 0..2 {
            task.step("dot", |_| send_dot(&task)).await?;
            send_dot(&task).await?;
            task.approve(format!("{round}?"))?;
        }
        task.step("dot", |_| send_dot(&task)).await
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve_all(&mut simulation, task).await;

    assert_eq!(expect_completed(&task), ".....");
}

#[tokio::test]
async fn other_content_before_the_point_last_reached_replaces_the_earlier_artifact() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        let content = if is_replay(&task) { "new" } else { "old" };
        task.artifact(Artifact::new(content)).await;
        task.approve("Go on?")?;
        Ok::<_, ToolError>(())
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "new");
}

#[tokio::test]
async fn a_replay_sends_only_the_status_messages_that_are_new() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        task.working("before").await;
        task.approve("Go on?")?;
        task.working("after").await;
        Ok::<_, ToolError>(())
    });
    let service = app().build().await.unwrap();
    let clerk = a2a_client(&service, "/a2a/clerk").await.unwrap();
    let (id, first) = outline(clerk.stream("job").await.unwrap()).await;

    let yes = Message::user("yes").in_task(id);
    let (_, second) = outline(clerk.stream(yes).await.unwrap()).await;

    assert_eq!(first[2..], ["working before", "input-required Go on?"]);
    assert_eq!(second, ["task working", "working after", "completed"]);
}
