//! The model loop on the journal: as a task, as part of a handler, and in a conversation that
//! others share.

use std::sync::{Arc, Mutex};

use toolnexus::a2a::TaskState;
use toolnexus::llm::{
    self, Completion, ConversationStore, Limit, ModelError, ModelRequest, Provider, Role, Status,
    TextSink, ToolCall,
};
use toolnexus::store::{Scope, StoreError};
use toolnexus::testing::{ScriptedModel, Simulation, each_crash};
use toolnexus::{
    A2aProfile, Agent, App, Client, Message, TaskContext, ToolError, ToolSpec, async_trait, json,
};

use super::{HOUR, World, after, approve, approve_all, assign, completed, failed, fresh, plain};
use crate::support::assert_has;

/// Takes the last prompt for a job and a list of tools. It calls one a turn, and then answers with
/// the job and the results, as JSON. To `recall` it answers with all prompts.
struct Follower(World);

#[async_trait]
impl Provider for Follower {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let messages = &request.messages;
        let start = messages
            .iter()
            .rposition(|message| message.role == Role::User)
            .unwrap();
        let prompt = messages[start].text();
        let mut words = prompt.split(' ');
        let job = words.next().unwrap();
        let results: Vec<_> = messages[start..]
            .iter()
            .flat_map(llm::Message::results)
            .map(|result| &*result.text)
            .collect();
        self.0
            .act(format!("turn {} of {job}", results.len() + 1))
            .await
            .unwrap();
        let prompts = messages
            .iter()
            .filter(|message| message.role == Role::User)
            .map(llm::Message::text);
        Ok(match words.nth(results.len()) {
            _ if job == "recall" => Completion::new([prompts.collect::<Vec<_>>().join(", ")]),
            Some(tool) => Completion::new([ToolCall::new(
                tool,
                json!({ "what": job, "task": format!("{job}-part charge confirm") }),
            )]),
            None => Completion::new([json!(format!("{job}: {}", results.join(", "))).to_string()]),
        })
    }
}

impl World {
    fn client(&self) -> Client {
        Client::with_provider(Follower(self.clone())).max_turns(20)
    }

    /// An app whose agent `clerk` is run by the model, as is its team's `helper`.
    fn model_app(&self) -> impl Fn() -> App + Send + Sync + 'static {
        let world = self.clone();
        move || {
            let nap = world.tool(ToolSpec::new("nap", "").durable(), async |_, _, cx| {
                cx.sleep(HOUR).await.map(|()| "rested".into())
            });
            let clerk = Agent::over_toolkit("Clerk").team(Agent::over_toolkit("Helper"));
            App::new(world.tools().tool(nap))
                .a2a(A2aProfile::new().agent(clerk))
                .client(world.client())
        }
    }
}

const ONCE: [&str; 4] = ["turn 1 of a", "charge a", "turn 2 of a", "turn 3 of a"];

#[tokio::test]
async fn an_approval_inside_a_handlers_run_suspends_the_task_and_no_turn_is_paid_for_again() {
    let explicit = |world: World, task: TaskContext| async move {
        let result = world
            .client()
            .run("a charge confirm", task.toolkit())
            .part_of(&task)
            .await?;
        task.approve("Send it?")?;
        Ok::<_, ToolError>(format!(
            "{} in {} turns, {} calls",
            result.text,
            result.turns,
            result.calls.len()
        ))
    };
    let world = World::default();
    let (mut simulation, task) = assign(world.clerk(plain, explicit)).await;
    assert_eq!(task.status.text(), "Confirm a?");
    assert_eq!(
        completed(&approve_all(&mut simulation, task).await),
        r#""a: charge a, confirmed" in 3 turns, 2 calls"#
    );
    assert_eq!(world.effects(), ONCE);
}

#[tokio::test]
async fn a_typed_run_and_any_run_of_a_durable_handler_are_part_of_the_task_unasked() {
    for is_typed in [true, false] {
        let world = World::default();
        let (mut simulation, task) = assign(world.clerk(
            if is_typed { plain } else { Agent::durable },
            move |world, task| async move {
                let run = world.client().run("a charge confirm", task.toolkit());
                let text = if is_typed {
                    run.typed::<String>().await?.0
                } else {
                    run.await?.text
                };
                task.approve("Send it?")?;
                Ok::<_, ToolError>(text)
            },
        ))
        .await;
        assert_has(
            completed(&approve_all(&mut simulation, task).await),
            &["a: charge a, confirmed"],
        );
        assert_eq!(world.effects(), ONCE);
    }
}

#[tokio::test]
async fn a_handler_of_the_first_release_still_gets_its_pending_run() {
    let (_, task) = assign(World::default().clerk(plain, async |world, task| {
        let client = world.client();
        let Status::Pending(pending) = client.run("a confirm", task.toolkit()).await?.status else {
            return Err("not pending".into());
        };
        let no = pending.request().decline("by policy");
        Ok::<_, ToolError>(client.resume(pending, no, task.toolkit()).await?.text)
    }))
    .await;
    assert_has(completed(&task), &["declined: Confirm a? (by policy)"]);
}

#[tokio::test]
async fn a_run_whose_prompt_changes_is_made_again_only_if_its_calls_were_safe() {
    for (tool, state) in [
        ("look", TaskState::Completed),
        ("charge", TaskState::Failed),
    ] {
        let world = World::default();
        let (mut simulation, task) =
            assign(world.clerk(Agent::durable, move |world, task| async move {
                world
                    .client()
                    .run(format!("job{} {tool}", fresh()), task.toolkit())
                    .await?;
                task.approval("Send it?").await.map(drop)
            }))
            .await;
        assert_eq!(approve(&mut simulation, &task).await.state(), state);
        assert!(
            world
                .effects()
                .iter()
                .filter(|effect| effect.starts_with("charge"))
                .count()
                <= 1
        );
    }
}

#[tokio::test]
async fn a_failure_of_the_model_is_the_same_on_each_replay() {
    let model = ScriptedModel::new()
        .fail(ModelError::new("no credit"))
        .text("a later answer");
    let (mut simulation, task) = assign(World::default().clerk(Agent::durable, move |_, task| {
        let client = Client::with_provider(model.clone());
        async move {
            let said = client
                .run("Go", task.toolkit())
                .await
                .map_or_else(|error| error.to_string(), |result| result.text);
            task.approval(format!("{said}?")).await.map(|_| said)
        }
    }))
    .await;
    assert_eq!(
        completed(&approve(&mut simulation, &task).await),
        "no credit"
    );
}

#[tokio::test]
async fn tasks_that_share_a_conversation_each_get_their_own_answer_at_every_crash() {
    each_crash(async |crash| {
        let world = World::default();
        let mut simulation = Simulation::start_with(world.model_app(), crash)
            .await
            .unwrap();
        let mut tasks = Vec::new();
        for prompt in ["a charge book", "b book charge", "c charge"] {
            tasks.push(
                simulation
                    .send("clerk", Message::user(prompt).in_context("shared"))
                    .await
                    .unwrap(),
            );
        }
        for (job, task) in ["a", "b", "c"].into_iter().zip(tasks) {
            let answer = completed(&approve_all(&mut simulation, task).await);
            assert!(answer.starts_with(&format!("\"{job}: ")), "{answer}");
            assert!(
                answer.contains(&format!("charge {job}")) || answer.contains("outcome is unknown"),
                "{answer}"
            );
            assert!(world.count(&format!("charge {job}")) <= 1);
        }
        let turns = world
            .effects()
            .iter()
            .filter(|effect| effect.starts_with("turn"))
            .count();
        assert!(
            (8..=9).contains(&turns),
            "only a turn that the crash has cut off is asked for again"
        );

        let recalled = completed(
            &simulation
                .send("clerk", Message::user("recall").in_context("shared"))
                .await
                .unwrap(),
        );
        let mut prompts: Vec<_> = recalled.split(", ").collect();
        prompts.sort_unstable();
        assert_eq!(
            prompts,
            ["a charge book", "b book charge", "c charge", "recall"]
        );
    })
    .await;
}

#[tokio::test]
async fn a_member_that_the_model_runs_goes_on_from_its_child_journal_at_every_crash() {
    each_crash(async |crash| {
        let world = World::default();
        let mut simulation = Simulation::start_with(world.model_app(), crash)
            .await
            .unwrap();
        let task = simulation.send("clerk", "a helper").await.unwrap();
        assert_has(
            completed(&approve_all(&mut simulation, task).await),
            &["a: ", "a-part: "],
        );
        assert!(world.count("charge a-part") <= 1);
        assert!(world.effects().len() <= 7, "{:?}", world.effects());
    })
    .await;
}

#[tokio::test]
async fn a_models_task_sleeps_with_its_call_and_leaves_its_conversation_free() {
    let world = World::default();
    let mut simulation = Simulation::start(world.model_app()).await.unwrap();
    let task = simulation
        .send("clerk", Message::user("a nap").in_context("shared"))
        .await
        .unwrap();
    assert_has(task.status.text(), &["sleeping until"]);
    completed(
        &simulation
            .send("clerk", Message::user("b").in_context("shared"))
            .await
            .unwrap(),
    );
    assert_eq!(
        completed(&after(&mut simulation, HOUR, &task).await),
        r#""a: rested""#
    );
}

#[tokio::test]
async fn cancelling_a_models_task_undoes_the_call_that_waits() {
    let world = World::default();
    let mut simulation = Simulation::start(world.model_app()).await.unwrap();
    let task = simulation.send("clerk", "a book").await.unwrap();
    simulation.restart().await.unwrap();
    assert_eq!(
        simulation.cancel(&task.id).await.unwrap().state(),
        TaskState::Canceled
    );
    assert_eq!(world.effects(), ["turn 1 of a", "seat", "undo seat"]);
}

#[tokio::test]
async fn a_runs_limit_of_turns_holds_across_its_questions() {
    let world = World::default();
    let app = world.model_app();
    let client = world.client().max_turns(2);
    let mut simulation = Simulation::start(move || app().client(client.clone()))
        .await
        .unwrap();
    let task = simulation
        .send("clerk", "a confirm confirm confirm")
        .await
        .unwrap();
    assert_has(
        failed(&approve_all(&mut simulation, task).await),
        &["maxTurns"],
    );
    assert_eq!(world.effects(), ["turn 1 of a", "turn 2 of a"]);
}

#[tokio::test]
async fn a_pending_run_that_is_cancelled_is_undone_and_cannot_be_resumed() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let client = world.client();
    let Status::Pending(pending) = client.ask("c", "a book", &toolkit).await.unwrap().status else {
        panic!("not pending")
    };
    assert_eq!(
        client
            .cancel(pending.clone(), &toolkit)
            .await
            .unwrap()
            .status,
        Status::Incomplete(Limit::Cancelled)
    );
    assert!(client.cancel(pending.clone(), &toolkit).await.is_err());
    assert!(
        client
            .resume(pending.clone(), pending.request().approve(), &toolkit)
            .await
            .is_err()
    );
    assert_eq!(world.effects(), ["turn 1 of a", "seat", "undo seat"]);
}

#[tokio::test]
async fn a_summary_is_not_paid_for_again_after_a_question() {
    for id in [None, Some("c")] {
        let toolkit = World::default().tools().build().await.unwrap();
        let model = ScriptedModel::new()
            .text("They chatted.")
            .call("confirm", json!({}))
            .text("done");
        let client = Client::with_provider(model.clone()).compact_above(100);
        let history = [
            llm::Message::user("x".repeat(100)),
            llm::Message::assistant("y".repeat(100)),
        ];
        let run = client.ask(id, "z".repeat(120), &toolkit).history(history);
        let Status::Pending(pending) = run.await.unwrap().status else {
            panic!("not pending")
        };
        let result = client
            .compact_above(1000)
            .resume(pending.clone(), pending.request().approve(), &toolkit)
            .await
            .unwrap();
        let texts: Vec<_> = result.messages.iter().map(llm::Message::text).collect();
        assert_eq!(
            texts,
            [
                "[A summary of the conversation so far]\nThey chatted.",
                &"z".repeat(120),
                "",
                "",
                "done"
            ]
        );
        assert_eq!(model.requests().len(), 3);
    }
}

/// Keeps only the roles and the parts of one conversation, and counts the messages that it is asked
/// to write.
#[derive(Default)]
struct Bare(Mutex<(Vec<llm::Message>, usize)>);

#[async_trait]
impl ConversationStore for Bare {
    async fn load(&self, _: &Scope, _: &str) -> Result<Vec<llm::Message>, StoreError> {
        Ok(self.0.lock().unwrap().0.clone())
    }

    async fn save(
        &self,
        scope: &Scope,
        id: &str,
        messages: &[llm::Message],
    ) -> Result<(), StoreError> {
        self.update(scope, id, messages, 0).await
    }

    async fn update(
        &self,
        _: &Scope,
        _: &str,
        messages: &[llm::Message],
        kept: usize,
    ) -> Result<(), StoreError> {
        let (stored, written) = &mut *self.0.lock().unwrap();
        stored.truncate(kept);
        stored.extend(
            messages[kept..]
                .iter()
                .map(|message| llm::Message::new(message.role, message.parts.clone())),
        );
        *written += messages.len() - kept;
        Ok(())
    }
}

#[tokio::test]
async fn a_turn_writes_only_its_own_messages() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let store = Arc::new(Bare::default());
    let client = world.client().store(store.clone());
    for _ in 0..50 {
        client.ask("c", "a look", &toolkit).await.unwrap();
    }
    let (stored, written) = &*store.0.lock().unwrap();
    assert_eq!(
        (stored.len(), *written),
        (50 * 4, 50 * 5),
        "a result is written as a stand-in, and then as itself"
    );
}

#[tokio::test]
async fn a_run_finds_its_messages_in_a_store_that_keeps_no_tags() {
    let world = World::default();
    let toolkit = world.tools().build().await.unwrap();
    let client = world.client().store(Bare::default());
    let Status::Pending(pending) = client
        .ask("c", "a charge confirm", &toolkit)
        .await
        .unwrap()
        .status
    else {
        panic!("not pending")
    };
    client.ask("c", "b", &toolkit).await.unwrap();
    let result = client
        .resume(pending.clone(), pending.request().approve(), &toolkit)
        .await
        .unwrap();
    assert_eq!(result.text, r#""a: charge a, confirmed""#);
    assert_eq!(
        client.ask("c", "recall", &toolkit).await.unwrap().text,
        "b, a charge confirm, recall"
    );
}

#[tokio::test]
async fn a_handler_that_passes_a_runs_text_on_loses_no_word_that_an_earlier_turn_had_too() {
    let first = Completion::new([
        llm::Part::from("one moment "),
        ToolCall::new("confirm", json!({})).into(),
    ]);
    let model = ScriptedModel::new()
        .reply(first)
        .text("one more moment passed");
    let (mut simulation, task) = assign(World::default().clerk(Agent::durable, move |_, task| {
        let client = Client::with_provider(model.clone());
        async move {
            let mut events = client.run("Go", task.toolkit()).stream();
            while let Some(event) = futures_util::TryStreamExt::try_next(&mut events).await? {
                if let llm::Event::Text(text) = event {
                    task.chunk("said", text).await;
                }
            }
            Ok::<_, ToolError>(())
        }
    }))
    .await;
    assert_eq!(
        completed(&approve(&mut simulation, &task).await),
        "one moment one more moment passed"
    );
}
