//! Steps that are retried after an error.

use toolnexus::durable::{Retry, Step};
use toolnexus::{Context, ToolError};

use super::HOUR;
use super::simulation::{advance, expect_completed, expect_failed, start_flow};
use super::world::World;

/// Retries a step that logs its key and succeeds at its third attempt. The first pause is an hour.
async fn succeed_at_third_attempt(world: World, cx: Context) -> Result<String, ToolError> {
    let flaky = async |step: Step| {
        world.act(step.key()).await?;
        if step.attempt() < 3 {
            return Err(ToolError::new("busy"));
        }
        Ok(format!("attempt {}", step.attempt()))
    };
    let policy = Retry::attempts(5).backoff(HOUR, 9 * HOUR);
    cx.step("send", flaky).retry(policy).await
}

#[tokio::test]
async fn the_pause_between_attempts_doubles() {
    let world = World::default();
    let (mut simulation, task) = start_flow(world.flow_app(succeed_at_third_attempt)).await;

    advance(&mut simulation, 2 * HOUR, &task).await;
    assert_eq!(world.effects().len(), 2, "the second pause is not over yet");

    let task = advance(&mut simulation, HOUR, &task).await;
    assert_eq!(expect_completed(&task), "attempt 3");
}

#[tokio::test]
async fn a_retried_step_keeps_its_timer_and_its_key_across_a_restart() {
    let world = World::default();
    let (mut simulation, task) = start_flow(world.flow_app(succeed_at_third_attempt)).await;
    advance(&mut simulation, 2 * HOUR, &task).await;

    simulation.restart().await.unwrap();
    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_completed(&task), "attempt 3");
    let first_key = &world.effects()[0];
    assert_eq!(world.count(first_key), 3);
}

/// Runs a step that always fails with `message`. It has three attempts if that is `busy`.
async fn retry_while_busy(
    world: World,
    cx: Context,
    message: &'static str,
) -> Result<String, ToolError> {
    let policy = Retry::attempts(3).when(|error| error.message() == "busy");
    let send = async |_| world.act_and_fail("send", ToolError::new(message)).await;
    cx.step("send", send).retry(policy).await
}

#[tokio::test]
async fn retries_end_at_their_limit() {
    let world = World::default();
    let app = world.flow_app(|world, cx| retry_while_busy(world, cx, "busy"));
    let (mut simulation, task) = start_flow(app).await;

    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_failed(&task), "busy");
    assert_eq!(world.count("send"), 3);
}

#[tokio::test]
async fn an_error_that_the_policy_does_not_accept_is_not_retried() {
    let world = World::default();
    let app = world.flow_app(|world, cx| retry_while_busy(world, cx, "no such account"));
    let (mut simulation, task) = start_flow(app).await;

    let task = advance(&mut simulation, HOUR, &task).await;

    assert_eq!(expect_failed(&task), "no such account");
    assert_eq!(world.count("send"), 1);
}
