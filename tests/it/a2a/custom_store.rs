//! Tasks and conversations in stores that a user of the library wrote.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use fixtures::store::CustomStore;
use futures_util::TryStreamExt as _;
use toolnexus::a2a::TaskState;
use toolnexus::llm::{ConversationStore, MemoryConversations};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{Agent, App, Limits, Message, ModelClient, Service, Toolkit};

use super::common::agents::{self, Worker, app_with, start_paused_task};
use super::common::client::{JSON_RPC_V1, connect, task};
use super::common::events::{Event, read_to_end};
use crate::support::{MINUTE, assert_has, program, run, serve, with_timeout};

#[tokio::test]
async fn an_outage_of_a_users_store_is_a_503_after_which_its_tasks_go_on() {
    let store = CustomStore::default();
    let is_down = store.is_down.clone();
    let server = serve(app_with([agents::asker()]).store(store)).await;
    let client = connect(&server, "/a2a/asker", JSON_RPC_V1).await;
    let id = task(client.send("hi").await).id;

    is_down.store(true, Ordering::Relaxed);
    let error = client.send("hi").await.unwrap_err();
    assert_eq!(error.status(), Some(503));
    assert!(!error.to_string().contains("secret"), "{error}");

    is_down.store(false, Ordering::Relaxed);
    let name = Message::user("Ann").in_task(&id);
    client.send(name).await.unwrap();
    let approval = Message::user("yes").in_task(&id);
    let stream = client.stream(approval).await.unwrap();
    let expected = [
        Event::Task(TaskState::Working),
        Event::last_chunk("Ann, ticket 1: deleted 7"),
        Event::Status(TaskState::Completed),
    ];
    assert_eq!(read_to_end(stream).await.events, expected);
}

#[tokio::test]
async fn a_task_that_was_stored_although_its_sender_got_a_503_runs_once_without_a_takeover() {
    let mut limits = Limits::default();
    limits.lease_ms = 3_600_000;
    for declare in [std::convert::identity, Agent::idempotent] {
        let store = CustomStore {
            loses_next_answer: true.into(),
            accepts_working_tasks: true,
            is_durable: true,
            ..CustomStore::default()
        };
        let runs = Arc::default();
        let profile = agents::profile_with([declare(agents::counting_echo(&runs))]);
        let app = App::new(Toolkit::builder().limits(limits.clone())).a2a(profile);
        let server = serve(app.store(store)).await;
        let client = connect(&server, "/", JSON_RPC_V1).await;
        let message = Message::user("hi");

        let error = client.send(message.clone()).await.unwrap_err();
        let resent = task(with_timeout(client.send(message)).await);

        assert_eq!(error.status(), Some(503));
        assert_eq!(resent.state(), TaskState::Completed);
        assert_eq!(runs.load(Ordering::Relaxed), 1);
    }
}

#[tokio::test]
async fn a_task_that_an_outage_kept_from_being_stored_never_runs() {
    let store = CustomStore {
        accepts_working_tasks: true,
        ..CustomStore::default()
    };
    let is_down = store.is_down.clone();
    let runs = Arc::default();
    let server = serve(app_with([agents::counting_echo(&runs)]).store(store)).await;
    let client = connect(&server, "/", JSON_RPC_V1).await;

    is_down.store(true, Ordering::Relaxed);
    client.send("lost").await.unwrap_err();
    is_down.store(false, Ordering::Relaxed);
    // This waits for every run.
    with_timeout(server.stop()).await;

    assert_eq!(runs.load(Ordering::Relaxed), 0);
}

/// Starts an app with one model agent, sends it one message in the context `trip`, and stops it.
/// Returns the messages that the model was shown.
async fn talk_once(configure: impl FnOnce(App) -> App, text: &str) -> Vec<String> {
    let model = ScriptedModel::new().text("Noted.");
    let app = app_with([Agent::new("Talker")]).client(ModelClient::with_provider(model.clone()));
    let service = configure(app).build().await.unwrap();
    let agent = a2a_client(&service, "/a2a/talker").await.unwrap();

    let message = Message::user(text).in_context("trip");
    agent.send(message).await.unwrap();
    service.stop().await;

    let shown = &model.requests()[0].messages;
    shown.iter().map(|message| message.text()).collect()
}

fn store_offering(conversations: &Arc<MemoryConversations>) -> CustomStore {
    CustomStore {
        conversations: Some(conversations.clone() as Arc<dyn ConversationStore>),
        ..CustomStore::default()
    }
}

#[tokio::test]
async fn a_conversation_outlives_its_app_in_the_store_given_for_conversations() {
    let conversations = Arc::new(MemoryConversations::default());
    let configure = |app: App| {
        app.store(CustomStore::default())
            .conversations(conversations.clone())
    };

    talk_once(configure, "first").await;
    let shown = talk_once(configure, "second").await;

    assert_eq!(shown, ["first", "Noted.", "second"]);
}

#[tokio::test]
async fn a_conversation_outlives_its_app_in_the_place_that_the_task_store_offers() {
    let conversations = Arc::new(MemoryConversations::default());
    let configure = |app: App| app.store(store_offering(&conversations));

    talk_once(configure, "first").await;
    let shown = talk_once(configure, "second").await;

    assert_eq!(shown, ["first", "Noted.", "second"]);
}

#[tokio::test]
async fn the_store_given_for_conversations_wins_over_the_task_stores_offer() {
    let offered = Arc::new(MemoryConversations::default());
    let given = Arc::new(MemoryConversations::default());
    let with_both = |app: App| {
        app.conversations(given.clone())
            .store(store_offering(&offered))
    };
    talk_once(with_both, "first").await;

    let in_offered = talk_once(|app| app.conversations(offered.clone()), "second").await;
    let in_given = talk_once(|app| app.conversations(given.clone()), "second").await;

    assert_eq!(in_offered, ["second"]);
    assert_eq!(in_given, ["first", "Noted.", "second"]);
}

/// The problems that `check` finds in the fixture, when it has a model and the named stores.
async fn problems_with(stores: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let mut command = program(folder.path(), &["check", "--offline", "--json"]);
    command.env("FIXTURE_STORES", stores);
    run(&mut command, "").await.json()["problems"].to_string()
}

#[tokio::test]
async fn a_durable_task_store_without_a_place_for_conversations_gets_a_warning() {
    let problems = problems_with("tasks").await;

    assert_has(problems, &["warning", "in memory", "`App::conversations`"]);
}

#[tokio::test]
async fn the_warning_ends_once_conversations_have_a_store() {
    let problems = problems_with("tasks and conversations").await;

    // The other warning about this store shows that the app has looked at it.
    assert_has(&problems, &["`TaskStore::timers`"]);
    assert!(!problems.contains("conversations"), "{problems}");
}

/// Returns the service, its agent's worker, and the switch that takes its store down.
async fn worker_over_custom_store() -> (Service, Worker, Arc<AtomicBool>) {
    let store = CustomStore::default();
    let is_down = store.is_down.clone();
    let worker = Worker::without_chunks();
    let app = app_with([worker.agent()]).store(store);
    (app.build().await.unwrap(), worker, is_down)
}

#[tokio::test(start_paused = true)]
async fn a_running_task_holds_its_result_through_an_outage_of_almost_five_minutes() {
    let (service, worker, is_down) = worker_over_custom_store().await;
    let client = a2a_client(&service, "/").await.unwrap();
    let id = start_paused_task(&client).await;

    is_down.store(true, Ordering::Relaxed);
    worker.resume_one();
    tokio::time::sleep(5 * MINUTE - Duration::from_secs(1)).await;
    is_down.store(false, Ordering::Relaxed);
    tokio::time::sleep(MINUTE).await;

    let ended = client.task(&id).await.unwrap();
    assert_eq!(ended.state(), TaskState::Completed, "{ended:?}");
}

#[tokio::test(start_paused = true)]
async fn an_open_stream_waits_through_an_outage_for_30_seconds() {
    for (seconds, survives) in [(29, true), (31, false)] {
        let (service, worker, is_down) = worker_over_custom_store().await;
        let client = a2a_client(&service, "/").await.unwrap();
        let id = start_paused_task(&client).await;
        let stream = client.subscribe(&id).await.unwrap();
        let outage = async {
            is_down.store(true, Ordering::Relaxed);
            tokio::time::sleep(Duration::from_secs(seconds)).await;
            is_down.store(false, Ordering::Relaxed);
            worker.resume_one();
        };

        let (events, ()) = tokio::join!(stream.try_collect::<Vec<_>>(), outage);

        assert_eq!(events.is_ok(), survives, "{seconds}: {events:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn stopping_takes_less_than_three_seconds_past_the_grace_period_even_in_an_outage() {
    let (service, _worker, is_down) = worker_over_custom_store().await;
    let client = a2a_client(&service, "/").await.unwrap();
    start_paused_task(&client).await;
    is_down.store(true, Ordering::Relaxed);
    let start = tokio::time::Instant::now();

    service.stop().await;

    let grace = Duration::from_millis(Limits::default().shutdown_grace_ms);
    assert!((grace..grace + Duration::from_secs(3)).contains(&start.elapsed()));
}
