//! Helpers that start a task in a `Simulation`, move it on and check how it ended.

use std::time::Duration;

use toolnexus::a2a::{Task, TaskState};
use toolnexus::testing::Simulation;
use toolnexus::{App, json};

use crate::support::with_timeout;

/// Simulates `app` and calls its tool `flow`. Returns once the task waits or has ended.
pub(super) async fn start_flow(
    app: impl Fn() -> App + Send + Sync + 'static,
) -> (Simulation, Task) {
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = with_timeout(simulation.call("flow", json!({})))
        .await
        .unwrap();
    (simulation, task)
}

/// Simulates `app` and sends a message to its agent `clerk`. Returns once the task waits or has
/// ended.
pub(super) async fn start_clerk(
    app: impl Fn() -> App + Send + Sync + 'static,
) -> (Simulation, Task) {
    let mut simulation = Simulation::start(app).await.unwrap();
    let task = with_timeout(simulation.send("clerk", "job")).await.unwrap();
    (simulation, task)
}

/// Approves the task's question, which replays its code. Returns the task as it then stands.
pub(super) async fn approve(simulation: &mut Simulation, task: &Task) -> Task {
    let Some(question) = task.question() else {
        panic!("the task asks nothing: {task:?}");
    };
    with_timeout(simulation.answer(&task.id, question.approve()))
        .await
        .unwrap()
}

/// Declines the task's question with the reason `no`. Returns the task as it then stands.
pub(super) async fn decline(simulation: &mut Simulation, task: &Task) -> Task {
    let answer = task.question().unwrap().decline("no");
    with_timeout(simulation.answer(&task.id, answer))
        .await
        .unwrap()
}

/// Approves each question until the task has none.
pub(super) async fn approve_all(simulation: &mut Simulation, mut task: Task) -> Task {
    while task.question().is_some() {
        task = approve(simulation, &task).await;
    }
    task
}

/// Moves the clock on by `time`. Returns the task as it then stands.
pub(super) async fn advance(simulation: &mut Simulation, time: Duration, task: &Task) -> Task {
    with_timeout(simulation.advance(time)).await.unwrap();
    simulation.task(&task.id).await.unwrap()
}

/// Cancels the task, and asserts that it ends as cancelled.
pub(super) async fn cancel(simulation: &mut Simulation, task: &Task) {
    let task = with_timeout(simulation.cancel(&task.id)).await.unwrap();
    assert_eq!(task.state(), TaskState::Canceled);
}

/// Asserts that the task has completed, and returns its result.
#[track_caller]
pub(super) fn expect_completed(task: &Task) -> String {
    assert_eq!(task.state(), TaskState::Completed, "{}", task.status.text());
    task.text()
}

/// Asserts that the task has failed, and returns its error message.
#[track_caller]
pub(super) fn expect_failed(task: &Task) -> String {
    assert_eq!(task.state(), TaskState::Failed, "{}", task.text());
    task.status.text()
}
