//! A run of the model inside a handler, whose turns go into the journal of the handler's task.

use futures_util::TryStreamExt as _;
use toolnexus::a2a::TaskState;
use toolnexus::llm::{self, Completion, ModelError, ToolCall};
use toolnexus::testing::ScriptedModel;
use toolnexus::{Agent, Client, TaskContext, ToolError, json};

use super::{expect_pending, fake_client, job};
use crate::durable::simulation::{approve, approve_all, expect_completed, start_clerk};
use crate::durable::unique_number;
use crate::durable::world::{World, not_durable};
use crate::support::assert_has;

fn charge_and_confirm() -> String {
    job("a", &["charge", "confirm"])
}

/// The effects of `charge_and_confirm` if no turn and no call is repeated.
const NOTHING_REPEATED: [&str; 4] = ["turn 1 of a", "charge a", "turn 2 of a", "turn 3 of a"];

#[tokio::test]
async fn a_run_that_is_part_of_a_task_suspends_it_at_an_approval_and_repeats_no_turn() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        let run = fake_client(&world).run(charge_and_confirm(), task.toolkit());
        let result = run.part_of(&task).await?;
        task.approve("Send it?")?;
        let calls = result.calls.len();
        Ok::<_, ToolError>(format!(
            "{} in {} turns, {calls} calls",
            result.text, result.turns
        ))
    });
    let (mut simulation, task) = start_clerk(app).await;
    assert_eq!(task.status.text(), "Confirm a?");

    let task = approve_all(&mut simulation, task).await;

    assert_eq!(
        expect_completed(&task),
        r#""a: charge a, confirmed" in 3 turns, 2 calls"#
    );
    assert_eq!(world.effects(), NOTHING_REPEATED);
}

#[tokio::test]
async fn a_typed_run_is_part_of_its_task_by_default() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        let run = fake_client(&world).run(charge_and_confirm(), task.toolkit());
        let (text, _) = run.typed::<String>().await?;
        task.approve("Send it?")?;
        Ok::<_, ToolError>(text)
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve_all(&mut simulation, task).await;

    assert_has(expect_completed(&task), &["a: charge a, confirmed"]);
    assert_eq!(world.effects(), NOTHING_REPEATED);
}

#[tokio::test]
async fn a_run_in_a_durable_handler_is_part_of_its_task_by_default() {
    let world = World::default();
    let app = world.clerk_app(Agent::durable, async |world, task| {
        let result = fake_client(&world)
            .run(charge_and_confirm(), task.toolkit())
            .await?;
        task.approve("Send it?")?;
        Ok::<_, ToolError>(result.text)
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve_all(&mut simulation, task).await;

    assert_has(expect_completed(&task), &["a: charge a, confirmed"]);
    assert_eq!(world.effects(), NOTHING_REPEATED);
}

#[tokio::test]
async fn a_handler_of_the_first_release_still_gets_its_pending_run() {
    let app = World::default().clerk_app(not_durable, async |world, task| {
        let client = fake_client(&world);
        let result = client.run(job("a", &["confirm"]), task.toolkit()).await?;
        let pending = expect_pending(result.status);
        let no = pending.request().decline("by policy");
        let result = client.resume(pending, no, task.toolkit()).await?;
        Ok::<_, ToolError>(result.text)
    });

    let (_, task) = start_clerk(app).await;

    assert_has(
        expect_completed(&task),
        &["declined: Confirm a? (by policy)"],
    );
}

/// Has the model call `tool`, with a prompt that differs on each replay, and then asks.
async fn run_with_changing_prompt(
    world: World,
    task: TaskContext,
    tool: &str,
) -> Result<(), ToolError> {
    let prompt = job(&format!("job{}", unique_number()), &[tool]);
    fake_client(&world).run(prompt, task.toolkit()).await?;
    task.approval("Send it?").await?;
    Ok(())
}

#[tokio::test]
async fn a_run_whose_prompt_changes_is_made_again_if_its_calls_were_safe() {
    let world = World::default();
    let app = world.clerk_app(Agent::durable, |world, task| {
        run_with_changing_prompt(world, task, "look")
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(task.state(), TaskState::Completed);
    assert_eq!(world.count_starting_with("charge"), 0);
}

#[tokio::test]
async fn a_run_whose_prompt_changes_fails_the_task_if_a_call_was_unsafe() {
    let world = World::default();
    let app = world.clerk_app(Agent::durable, |world, task| {
        run_with_changing_prompt(world, task, "charge")
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(task.state(), TaskState::Failed);
    assert_eq!(world.count_starting_with("charge"), 1);
}

/// Runs `model` and then asks. Returns the model's answer, or the text of its error.
async fn answer_or_error(model: ScriptedModel, task: TaskContext) -> Result<String, ToolError> {
    let text = match Client::with_provider(model).run("Go", task.toolkit()).await {
        Ok(result) => result.text,
        Err(error) => error.to_string(),
    };
    task.approval(format!("{text}?")).await?;
    Ok(text)
}

#[tokio::test]
async fn a_failure_of_the_model_is_the_same_on_each_replay() {
    let model = ScriptedModel::new()
        .fail(ModelError::new("no credit"))
        .text("a later answer");
    let app = World::default().clerk_app(Agent::durable, move |_, task| {
        answer_or_error(model.clone(), task)
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "no credit");
}

/// Runs `model`, and sends each piece of its text as a chunk.
async fn forward_text(model: ScriptedModel, task: TaskContext) -> Result<(), ToolError> {
    let mut events = Client::with_provider(model)
        .run("Go", task.toolkit())
        .stream();
    while let Some(event) = events.try_next().await? {
        if let llm::Event::Text(text) = event {
            task.chunk("said", text).await;
        }
    }
    Ok(())
}

#[tokio::test]
async fn a_handler_that_forwards_a_runs_text_loses_no_word_that_an_earlier_turn_had_too() {
    let first_turn = Completion::new([
        llm::Part::from("one moment "),
        ToolCall::new("confirm", json!({})).into(),
    ]);
    let model = ScriptedModel::new()
        .reply(first_turn)
        .text("one more moment passed");
    let app = World::default().clerk_app(Agent::durable, move |_, task| {
        forward_text(model.clone(), task)
    });
    let (mut simulation, task) = start_clerk(app).await;

    let task = approve(&mut simulation, &task).await;

    assert_eq!(expect_completed(&task), "one moment one more moment passed");
}

#[tokio::test]
async fn any_other_run_is_made_again_by_each_replay() {
    let world = World::default();
    let app = world.clerk_app(not_durable, async |world, task| {
        fake_client(&world)
            .run(job("a", &["charge"]), task.toolkit())
            .await?;
        task.approve("Send it?")?;
        Ok::<_, ToolError>(())
    });
    let (mut simulation, task) = start_clerk(app).await;

    approve(&mut simulation, &task).await;

    let one_run = ["turn 1 of a", "charge a", "turn 2 of a"];
    assert_eq!(world.effects(), one_run.repeat(2));
}

#[tokio::test]
async fn a_durable_handlers_run_over_another_toolkit_is_made_again_unless_it_is_part_of_the_task() {
    for (is_part, runs) in [(true, 1), (false, 2)] {
        let world = World::default();
        let app = world.clerk_app(Agent::durable, move |world, task| async move {
            let toolkit = world.tools().build().await.unwrap();
            let client = fake_client(&world);
            let mut run = client.run(job("a", &["charge"]), &toolkit);
            if is_part {
                run = run.part_of(&task);
            }
            run.await?;
            task.approval("Send it?").await?;
            Ok::<_, ToolError>(())
        });
        let (mut simulation, task) = start_clerk(app).await;

        approve(&mut simulation, &task).await;

        let one_run = ["turn 1 of a", "charge a", "turn 2 of a"];
        assert_eq!(world.effects(), one_run.repeat(runs));
    }
}
