//! Steps that are retried after an error, and undos, which are not.

use toolnexus::durable::{Retry, Step};
use toolnexus::testing::McpClient;
use toolnexus::{Context, ErrorKind, ToolError, json};

use super::simulation::{advance, expect_completed, expect_failed, start_flow};
use super::world::World;
use super::{HOUR, SECOND};
use crate::support::with_timeout;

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

/// Retries a step that always fails, and returns the seconds between its attempts.
async fn pauses_under(policy: Retry) -> Vec<u32> {
    let world = World::default();
    let app = world.flow_app(move |world, cx| {
        let policy = policy.clone();
        async move {
            let send = async |_| world.act_and_fail("send", "busy".into()).await;
            cx.step("send", send).retry(policy).await
        }
    });
    let (mut simulation, mut task) = start_flow(app).await;

    let mut pauses = Vec::new();
    while !task.state().is_final() {
        let attempts = world.count("send");
        let mut seconds = 0;
        while world.count("send") == attempts {
            assert!(seconds < 1000, "no attempt follows the pauses {pauses:?}");
            task = advance(&mut simulation, SECOND, &task).await;
            seconds += 1;
        }
        pauses.push(seconds);
    }
    pauses
}

#[tokio::test]
async fn by_default_the_pauses_double_from_a_second_to_a_minute() {
    let pauses = pauses_under(Retry::attempts(9)).await;

    assert_eq!(pauses, [1, 2, 4, 8, 16, 32, 60, 60]);
}

#[tokio::test]
async fn the_pauses_stop_growing_at_the_longest_of_their_policy() {
    let pauses = pauses_under(Retry::attempts(5).backoff(5 * SECOND, 12 * SECOND)).await;

    assert_eq!(pauses, [5, 10, 12, 12]);
}

#[tokio::test]
async fn by_default_bad_arguments_a_refusal_and_an_unknown_outcome_are_not_retried() {
    for (kind, attempts) in [
        (ErrorKind::InvalidArguments, 1),
        (ErrorKind::Declined, 1),
        (ErrorKind::OutcomeUnknown, 1),
        (ErrorKind::Unavailable, 3),
    ] {
        let world = World::default();
        let app = world.flow_app(move |world, cx| async move {
            let send = async |_| world.act_and_fail("send", ToolError::of(kind, "no")).await;
            cx.step("send", send).retry(Retry::attempts(3)).await
        });
        let (mut simulation, task) = start_flow(app).await;

        advance(&mut simulation, HOUR, &task).await;

        assert_eq!(world.count("send"), attempts, "{kind:?}");
    }
}

#[tokio::test]
async fn an_undo_that_fails_is_not_retried_even_if_its_step_would_be() {
    let world = World::default();
    let app = world.flow_app(async |world, cx| {
        let undo_world = world.clone();
        cx.step("a", |_| world.act("a"))
            .retry(Retry::attempts(3))
            .undo(async move |_: String| undo_world.act_and_fail("undo a", "busy".into()).await)
            .await?;
        Err("no".into())
    });
    let (mut simulation, task) = start_flow(app).await;

    advance(&mut simulation, HOUR, &task).await;

    assert_eq!(world.effects(), ["a", "undo a"]);
}

/// Fails after a step whose undo is a step that succeeds at its third attempt.
async fn undo_with_retries(world: World, cx: Context) -> Result<String, ToolError> {
    world.act("run").await?;
    let undo_cx = cx.clone();
    let refund = move |()| async move {
        let flaky = |step: Step| {
            let world = world.clone();
            async move {
                world.act("refund").await?;
                match step.attempt() {
                    3 => Ok(()),
                    _ => Err(ToolError::new("busy")),
                }
            }
        };
        // Anywhere else, a pause of this length would suspend the call.
        let policy = Retry::attempts(3).backoff(SECOND / 8, SECOND / 8);
        undo_cx.step("refund", flaky).retry(policy).await
    };
    cx.step("a", async |_| Ok::<_, ToolError>(()))
        .undo(refund)
        .await?;
    Err("no".into())
}

#[tokio::test]
async fn a_step_within_an_undo_is_retried_with_no_replay() {
    let world = World::default();
    let service = world.flow_app(undo_with_retries)().build().await.unwrap();
    let client = McpClient::new(&service);

    let outcome = with_timeout(client.call("flow", json!({}))).await;

    assert_eq!(outcome.text(), "no");
    assert_eq!(world.effects(), ["run", "refund", "refund", "refund"]);
}
