//! What a replay does with the calls, the questions and the output of a handler that uses only the
//! first release's API.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use toolnexus::a2a::TaskState;
use toolnexus::testing::{Simulation, each_crash};
use toolnexus::{Agent, Artifact, Context, Message, TaskError, ToolError, ToolSpec, json};

use super::{World, approve, approve_all, assign, completed, failed, fresh, plain};
use crate::support::{assert_has, suspended};

#[tokio::test]
async fn a_call_with_its_keys_in_another_order_is_the_same_call() {
    let world = World::default();
    let app = world.clerk(plain, async |_, task| {
        let order: HashMap<_, _> = ('a'..='h')
            .map(|key| (key, HashMap::from([("x", 1), ("y", 2), ("z", 3)])))
            .collect();
        task.call("charge", json!(order)).await?;
        task.approve("Ship it?")?;
        Ok::<_, ToolError>("shipped")
    });
    let mut simulation = Simulation::start(app).await.unwrap();
    for _ in 0..100 {
        let task = simulation.send("clerk", "job").await.unwrap();
        assert_eq!(completed(&approve(&mut simulation, &task).await), "shipped");
    }
    assert_eq!(world.count("charge"), 100);
}

#[tokio::test]
async fn an_unsafe_call_with_other_arguments_fails_the_task_and_names_both() {
    let world = World::default();
    let (mut simulation, task) = assign(world.clerk(plain, async |world, task| {
        // The error is swallowed, which must not hide it.
        let _ = task
            .call(
                "charge",
                json!({ "what": format!("run-{}", world.effects().len()) }),
            )
            .await;
        task.approve("Ship it?")?;
        Ok::<_, ToolError>("shipped")
    }))
    .await;
    assert_has(
        failed(&approve(&mut simulation, &task).await),
        &["`charge`", "run-0", "run-1"],
    );
    assert_eq!(world.effects(), ["charge run-0"]);
}

#[tokio::test]
async fn a_read_only_call_may_have_other_arguments() {
    let world = World::default();
    let (mut simulation, task) = assign(world.clerk(plain, async |_, task| {
        task.call("look", json!({ "at": fresh() })).await?;
        task.approve("Ship it?")?;
        Ok::<_, ToolError>("shipped")
    }))
    .await;
    assert_eq!(completed(&approve(&mut simulation, &task).await), "shipped");
    assert_eq!(world.count("look"), 2);
}

#[tokio::test]
async fn the_same_call_made_twice_is_two_calls_and_a_later_one_is_new() {
    let world = World::default();
    let (mut simulation, task) = assign(world.clerk(plain, async |_, task| {
        task.call("charge", json!({})).await?;
        task.call("charge", json!({})).await?;
        task.approve("More?")?;
        task.call("charge", json!({})).await?;
        task.call("charge", json!({ "what": "tip" })).await?;
        Ok::<_, ToolError>("paid")
    }))
    .await;
    assert_eq!(completed(&approve(&mut simulation, &task).await), "paid");
    assert_eq!(
        world.effects(),
        ["charge", "charge", "charge", "charge tip"]
    );
}

#[tokio::test]
async fn a_call_in_flight_beside_one_that_asks_runs_to_its_end_once() {
    for declare in [plain, Agent::durable] {
        for asks_first in [false, true] {
            let world = World::default();
            let (mut simulation, task) = assign(world.clerk(declare, move |_, task| async move {
                let charge = task.call("charge", json!({}));
                let confirm = task.call("confirm", json!({}));
                let (first, second) = if asks_first {
                    tokio::try_join!(confirm, charge)?
                } else {
                    tokio::try_join!(charge, confirm)?
                };
                Ok::<_, ToolError>(format!("{} {}", first.text(), second.text()))
            }))
            .await;
            assert_has(
                completed(&approve(&mut simulation, &task).await),
                &["charge", "confirmed"],
            );
            assert_eq!(world.effects(), ["charge"]);
        }
    }
}

#[tokio::test]
async fn a_call_in_flight_beside_the_handlers_own_question_runs_to_its_end_once() {
    let world = World::default();
    let (mut simulation, task) = assign(world.clerk(plain, async |world, task| {
        let asking = async {
            while world.effects().is_empty() {
                tokio::task::yield_now().await;
            }
            Ok(task.approve("Ship it?")?)
        };
        Ok::<_, ToolError>(
            tokio::try_join!(task.call("charge", json!({})), asking)?
                .0
                .text(),
        )
    }))
    .await;
    assert_eq!(completed(&approve(&mut simulation, &task).await), "charge");
    assert_eq!(world.effects(), ["charge"]);
}

#[tokio::test]
async fn questions_side_by_side_are_each_answered_once() {
    let (mut simulation, task) = assign(World::default().clerk(plain, async |_, task| {
        let confirm = |what| task.call("confirm", json!({ "what": what }));
        let (first, second) = tokio::try_join!(confirm("a"), confirm("b"))?;
        Ok::<_, ToolError>(format!("{} {}", first.text(), second.text()))
    }))
    .await;
    assert_eq!(task.status.text(), "Confirm a?");
    let task = approve(&mut simulation, &task).await;
    assert_eq!(task.status.text(), "Confirm b?");
    assert_eq!(
        completed(&approve(&mut simulation, &task).await),
        "confirmed confirmed"
    );
}

#[tokio::test]
async fn an_idempotent_agent_does_not_charge_again_after_a_crash() {
    let mut unknown = 0;
    each_crash(async |crash| {
        let world = World::default();
        let app = world.clerk(Agent::idempotent, async |_, task| {
            let receipt = task.call("charge", json!({})).await?;
            task.working("charged").await;
            Ok::<_, ToolError>(receipt.text())
        });
        let task = Simulation::start_with(app, crash)
            .await
            .unwrap()
            .send("clerk", "job")
            .await
            .unwrap();
        if task.state() == TaskState::Completed {
            assert_eq!(world.effects(), ["charge"]);
        } else {
            assert_has(failed(&task), &["outcome is unknown"]);
            assert!(world.count("charge") <= 1);
            unknown += 1;
        }
    })
    .await;
    assert_eq!(
        unknown, 2,
        "only a crash between the record of its start and that of its end cuts a call off"
    );
}

#[tokio::test]
async fn a_replay_that_skips_its_question_loses_no_output_and_doubles_none() {
    let logged_in = Arc::new(AtomicBool::new(false));
    let session = logged_in.clone();
    let (mut simulation, task) = assign(World::default().clerk(plain, move |_, task| {
        let session = session.clone();
        async move {
            task.artifact(Artifact::new("header")).await;
            task.chunk("log", "before, ").await;
            if !session.load(Ordering::Relaxed) {
                task.approve("Log in?")?;
            }
            task.last_chunk("log", "after").await;
            task.artifact(Artifact::new("report")).await;
            Ok::<_, ToolError>(())
        }
    }))
    .await;
    logged_in.store(true, Ordering::Relaxed);
    let task = approve(&mut simulation, &task).await;
    assert_eq!(task.state(), TaskState::Completed);
    assert_eq!(
        task.artifacts
            .iter()
            .map(Artifact::text)
            .collect::<Vec<_>>(),
        ["header", "before, after", "report"]
    );
}

#[tokio::test]
async fn a_replay_that_takes_another_branch_sends_what_is_new() {
    let (mut simulation, task) = assign(World::default().clerk(plain, async |_, task| {
        task.chunk("log", "start, ").await;
        if task.history().len() == 1 {
            task.chunk("log", "asking, ").await;
            task.approve("Go on?")?;
        } else {
            task.chunk("log", "known, ").await;
        }
        task.last_chunk("log", "end").await;
        Ok::<_, ToolError>(())
    }))
    .await;
    assert_eq!(
        completed(&approve(&mut simulation, &task).await),
        "start, asking, known, end"
    );
}

#[tokio::test]
async fn output_that_varies_before_a_question_is_not_doubled() {
    let (mut simulation, task) = assign(World::default().clerk(plain, async |_, task| {
        task.artifact(Artifact::new(format!("made at {}", fresh())))
            .await;
        task.chunk("log", format!("at {}, ", fresh())).await;
        task.approve("First?")?;
        task.approve("Second?")?;
        task.last_chunk("log", "end").await;
        Ok::<_, ToolError>(())
    }))
    .await;
    let task = approve_all(&mut simulation, task).await;
    let shapes: Vec<_> = task
        .artifacts
        .iter()
        .map(|artifact| artifact.text().replace(char::is_numeric, ""))
        .collect();
    assert_eq!(shapes, ["made at ", "at , end"]);
}

#[tokio::test]
async fn a_prompt_that_differs_on_each_run_fails_at_the_first_repeat() {
    let (mut simulation, task) = assign(World::default().clerk(plain, async |_, task| {
        task.approve(format!("Pay at {}?", fresh()))?;
        Ok::<_, ToolError>("paid")
    }))
    .await;
    let asked = task.status.text();
    assert_has(
        failed(&approve(&mut simulation, &task).await),
        &[&asked, "must be the same on each run"],
    );

    let hasty = World::default().tool(ToolSpec::new("hasty", ""), async |_, _, cx| {
        cx.approval(format!("Pay at {}?", fresh())).await?;
        Ok("paid".into())
    });
    let toolkit = toolnexus::Toolkit::builder()
        .tool(hasty)
        .build()
        .await
        .unwrap();
    let mut suspension = suspended(toolkit.execute("hasty", json!({})).await);
    suspension.answer(suspension.request().approve()).unwrap();
    let outcome = toolkit
        .execute_with("hasty", json!({}), Context::default().resuming(suspension))
        .await;
    assert!(outcome.is_error());
    assert_has(outcome.text(), &["must be the same on each run"]);
}

#[tokio::test]
async fn a_yes_that_names_its_question_answers_no_other() {
    let world = World::default();
    let (mut simulation, task) = assign(world.clerk(plain, async |_, task| {
        for _ in 0..2 {
            task.approve("Charge once more?")?;
            task.call("charge", json!({})).await?;
        }
        Ok::<_, ToolError>(())
    }))
    .await;
    let yes = task.question().unwrap().approve();
    let message = Message::answer(&task.id, &yes);
    simulation.send("clerk", message.clone()).await.unwrap();

    // The very same message is a retry, and another with the same answer is stale.
    assert_eq!(
        simulation.send("clerk", message).await.unwrap().state(),
        TaskState::InputRequired
    );
    let stale = simulation.answer(&task.id, yes).await.unwrap_err();
    assert!(
        matches!(&stale, TaskError::Invalid(cause) if cause.contains("no open request")),
        "{stale}"
    );
    assert_eq!(world.effects(), ["charge"]);
}

#[tokio::test]
async fn a_members_handler_has_a_child_journal() {
    each_crash(async |crash| {
        let world = World::default();
        let own = world.clone();
        let app = move || {
            let member = Agent::over_toolkit("Member").durable().handler(
                async |task: toolnexus::TaskContext| {
                    task.chunk("log", "paying, ").await;
                    task.call("look", json!({})).await?;
                    task.approval("Go on?").await?;
                    task.last_chunk("log", "paid").await;
                    Ok::<_, ToolError>(())
                },
            );
            let lead = Agent::new("Clerk").team(member).durable().handler(
                async |task: toolnexus::TaskContext| {
                    task.call("member", json!({ "task": "pay" })).await
                },
            );
            toolnexus::App::new(own.tools()).a2a(toolnexus::A2aProfile::new().agent(lead))
        };
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let task = simulation.send("clerk", "job").await.unwrap();
        let looks = world.count("look");
        assert_eq!(
            completed(&approve(&mut simulation, &task).await),
            "paying, paid"
        );
        assert_eq!(world.count("look"), looks);
    })
    .await;
}

#[tokio::test]
async fn a_repeatable_call_that_asks_with_other_arguments_each_time_fails_at_the_first_repeat() {
    let world = World::default();
    let app = world.clone();
    let (mut simulation, task) = assign(move || {
        let clerk = Agent::over_toolkit("Clerk").handler(async |task: toolnexus::TaskContext| {
            task.call("look", json!({ "at": fresh() })).await
        });
        let toolkit = app.tools().approval(toolnexus::Approval::tools(["look"]));
        toolnexus::App::new(toolkit).a2a(toolnexus::A2aProfile::new().agent(clerk))
    })
    .await;
    assert_has(
        failed(&approve(&mut simulation, &task).await),
        &["`look`", "asks again"],
    );
    assert!(world.effects().is_empty());
}

#[tokio::test]
async fn output_beside_a_call_that_asks_is_sent_once() {
    let (mut simulation, task) = assign(World::default().clerk(plain, async |world, task| {
        let asking = async {
            world.step(&task, "first").await?;
            task.call("confirm", json!({})).await
        };
        let sending = async {
            // In the replay it is slower than the call.
            while task.history().len() > 1 && world.count("confirmed") == 0 {
                tokio::task::yield_now().await;
            }
            task.chunk("log", "once").await;
        };
        let (confirmed, ()) =
            tokio::join!(async { world.act(asking.await?.text()).await }, sending);
        confirmed.map(drop)
    }))
    .await;
    assert_eq!(completed(&approve(&mut simulation, &task).await), "once");
}

#[tokio::test]
async fn what_a_finished_step_has_sent_hides_no_later_send_of_the_same() {
    let (mut simulation, task) = assign(World::default().clerk(plain, async |_, task| {
        let dot = async || {
            task.chunk("log", ".").await;
            Ok::<_, ToolError>(())
        };
        for round in 0..2 {
            task.step("dot", |_| dot()).await?;
            task.chunk("log", ".").await;
            task.approve(format!("{round}?"))?;
        }
        task.step("dot", |_| dot()).await
    }))
    .await;
    assert_eq!(
        completed(&approve_all(&mut simulation, task).await),
        "....."
    );
}
