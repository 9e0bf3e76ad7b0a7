//! How a replay matches answers with the questions that a handler or a tool asks.

use toolnexus::a2a::TaskState;
use toolnexus::{Context, Message, TaskContext, TaskError, ToolError, ToolSpec, Toolkit, json};

use crate::durable::simulation::{approve, expect_completed, expect_failed, start_clerk};
use crate::durable::unique_number;
use crate::durable::world::{World, not_durable};
use crate::support::{assert_has, suspended};

#[tokio::test]
async fn concurrent_questions_are_each_answered_once() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        let (first, second) = tokio::try_join!(
            task.call("confirm", json!({ "what": "a" })),
            task.call("confirm", json!({ "what": "b" })),
        )?;
        Ok::<_, ToolError>(format!("{} {}", first.text(), second.text()))
    });

    let (mut simulation, task) = start_clerk(app).await;
    assert_eq!(task.status.text(), "Confirm a?");

    let task = approve(&mut simulation, &task).await;
    assert_eq!(task.status.text(), "Confirm b?");

    let task = approve(&mut simulation, &task).await;
    assert_eq!(expect_completed(&task), "confirmed confirmed");
}

#[tokio::test]
async fn a_handler_whose_prompt_differs_on_each_run_fails_at_its_first_replay() {
    let app = World::default().clerk_app(not_durable, async |_, task| {
        task.approve(format!("Pay at {}?", unique_number()))?;
        Ok::<_, ToolError>("paid")
    });
    let (mut simulation, task) = start_clerk(app).await;
    let first_prompt = task.status.text();

    let task = approve(&mut simulation, &task).await;

    assert_has(
        expect_failed(&task),
        &[&first_prompt, "must be the same on each run"],
    );
}

#[tokio::test]
async fn a_tool_whose_prompt_differs_on_each_run_fails_at_its_first_replay() {
    let pay = World::default().tool(ToolSpec::new("pay", ""), async |_, _, cx| {
        cx.approval(format!("Pay at {}?", unique_number())).await?;
        Ok("paid".into())
    });
    let toolkit = Toolkit::builder().tool(pay).build().await.unwrap();
    let mut suspension = suspended(toolkit.execute("pay", json!({})).await);
    suspension.answer(suspension.request().approve()).unwrap();

    let cx = Context::default().resuming(suspension);
    let outcome = toolkit.execute_with("pay", json!({}), cx).await;

    assert!(outcome.is_error());
    assert_has(outcome.text(), &["must be the same on each run"]);
}

/// Charges twice, and asks with the same words before each charge.
async fn charge_twice(_: World, task: TaskContext) -> Result<(), ToolError> {
    for _ in 0..2 {
        task.approve("Charge once more?")?;
        task.call("charge", json!({})).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_message_that_is_sent_again_does_not_answer_the_next_question() {
    let world = World::default();
    let (mut simulation, task) = start_clerk(world.clerk_app(not_durable, charge_twice)).await;
    let yes = Message::answer(&task.id, &task.question().unwrap().approve());
    simulation.send("clerk", yes.clone()).await.unwrap();

    let task = simulation.send("clerk", yes).await.unwrap();

    assert_eq!(task.state(), TaskState::InputRequired);
    assert_eq!(world.effects(), ["charge"]);
}

#[tokio::test]
async fn a_new_message_that_answers_an_earlier_question_is_refused() {
    let world = World::default();
    let (mut simulation, task) = start_clerk(world.clerk_app(not_durable, charge_twice)).await;
    let yes = task.question().unwrap().approve();
    simulation.answer(&task.id, yes.clone()).await.unwrap();

    let error = simulation.answer(&task.id, yes).await.unwrap_err();

    assert!(
        matches!(&error, TaskError::Invalid(cause) if cause.contains("no open request")),
        "{error}"
    );
    assert_eq!(world.effects(), ["charge"]);
}
