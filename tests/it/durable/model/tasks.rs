//! Tasks of an agent that has no handler, so that the model runs them.

use toolnexus::a2a::Task;
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{A2aProfile, Agent, App, Message, ToolSpec};

use super::{RECALL, fake_client, job};
use crate::durable::HOUR;
use crate::durable::simulation::{advance, approve_all, cancel, expect_completed, expect_failed};
use crate::durable::world::World;
use crate::support::assert_has;

/// An app in which the fake model runs the agent `clerk` and its team member `helper`. Besides the
/// shared tools it has `nap`, which sleeps for an hour.
fn model_app(world: &World) -> App {
    let nap = world.tool(ToolSpec::new("nap", "").durable(), async |_, _, cx| {
        cx.sleep(HOUR).await?;
        Ok("rested".into())
    });
    let clerk = Agent::over_toolkit("Clerk").team(Agent::over_toolkit("Helper"));
    App::new(world.tools().tool(nap))
        .a2a(A2aProfile::new().agent(clerk))
        .client(fake_client(world))
}

async fn send_in_shared_conversation(simulation: &mut Simulation, prompt: &str) -> Task {
    let message = Message::user(prompt).in_context("shared");
    simulation.send("clerk", message).await.unwrap()
}

/// Asserts that `task` has the answer to the job `name`, and that the job charged at most once.
#[track_caller]
fn assert_own_answer(world: &World, task: &Task, name: &str) {
    let answer = expect_completed(task);
    let charge = format!("charge {name}");
    assert!(answer.starts_with(&format!("\"{name}: ")), "{answer}");
    assert!(
        answer.contains(&charge) || answer.contains("outcome is unknown"),
        "{answer}"
    );
    assert!(world.count(&charge) <= 1);
}

#[tokio::test]
async fn tasks_that_share_a_conversation_each_get_their_own_answer_at_every_crash() {
    let job_a = job("a", &["charge", "book"]);
    let job_b = job("b", &["book", "charge"]);
    let job_c = job("c", &["charge"]);
    each_crash(async |crash| {
        let world = World::default();
        let mut simulation = Simulation::start_with(world.app(model_app), crash)
            .await
            .unwrap();
        let task_a = send_in_shared_conversation(&mut simulation, &job_a).await;
        let task_b = send_in_shared_conversation(&mut simulation, &job_b).await;
        let task_c = send_in_shared_conversation(&mut simulation, &job_c).await;

        assert_own_answer(&world, &approve_all(&mut simulation, task_a).await, "a");
        assert_own_answer(&world, &approve_all(&mut simulation, task_b).await, "b");
        assert_own_answer(&world, &approve_all(&mut simulation, task_c).await, "c");

        // The jobs take eight turns, and the one that the crash interrupts is repeated.
        let turns = world.count_starting_with("turn");
        assert!((8..=9).contains(&turns), "{turns} turns");

        let recalled =
            expect_completed(&send_in_shared_conversation(&mut simulation, RECALL).await);
        let mut prompts: Vec<_> = recalled.lines().collect();
        prompts.sort_unstable();
        assert_eq!(prompts, [RECALL, &job_a, &job_b, &job_c]);
    })
    .await;
}

#[tokio::test]
async fn a_team_member_goes_on_from_its_child_journal_at_every_crash() {
    each_crash(async |crash| {
        let world = World::default();
        let mut simulation = Simulation::start_with(world.app(model_app), crash)
            .await
            .unwrap();
        let task = simulation
            .send("clerk", job("a", &["helper"]))
            .await
            .unwrap();

        let task = approve_all(&mut simulation, task).await;

        assert_has(expect_completed(&task), &["a: ", "a-part: "]);
        assert!(world.count("charge a-part") <= 1);
        // There are five turns and a charge, and the crash may repeat one turn.
        assert!(world.effects().len() <= 7, "{:?}", world.effects());
    })
    .await;
}

#[tokio::test]
async fn a_task_whose_call_sleeps_leaves_its_conversation_free() {
    let mut simulation = Simulation::start(World::default().app(model_app))
        .await
        .unwrap();
    let sleeper = send_in_shared_conversation(&mut simulation, &job("a", &["nap"])).await;
    assert_has(sleeper.status.text(), &["sleeping until"]);

    let other = send_in_shared_conversation(&mut simulation, &job("b", &[])).await;
    expect_completed(&other);

    let sleeper = advance(&mut simulation, HOUR, &sleeper).await;
    assert_eq!(expect_completed(&sleeper), r#""a: rested""#);
}

#[tokio::test]
async fn cancelling_a_task_undoes_the_call_that_waits() {
    let world = World::default();
    let mut simulation = Simulation::start(world.app(model_app)).await.unwrap();
    let task = simulation.send("clerk", job("a", &["book"])).await.unwrap();
    simulation.restart().await.unwrap();

    cancel(&mut simulation, &task).await;

    assert_eq!(world.effects(), ["turn 1 of a", "seat", "undo seat"]);
}

#[tokio::test]
async fn the_limit_of_turns_holds_across_questions() {
    let world = World::default();
    let app = world.app(|world| model_app(world).client(fake_client(world).max_turns(2)));
    let mut simulation = Simulation::start(app).await.unwrap();
    let prompt = job("a", &["confirm", "confirm", "confirm"]);
    let task = simulation.send("clerk", prompt).await.unwrap();

    let task = approve_all(&mut simulation, task).await;

    assert_has(expect_failed(&task), &["maxTurns"]);
    assert_eq!(world.effects(), ["turn 1 of a", "turn 2 of a"]);
}
