//! The budget of a caller's day.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::Body;
use axum::response::IntoResponse as _;
use axum::{Json, Router};
use futures_util::future::join_all;
use futures_util::{StreamExt as _, stream};
use tokio::sync::Barrier;
use toolnexus::llm::{self, Budget, Completion, ModelError, ModelRequest, Style, TextSink};
use toolnexus::testing::{ScriptedModel, Simulation, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Caller, ModelClient, Peer, SqlStore, TaskContext, a2a, async_trait,
    json,
};

use super::budgets::{Spender, assert_stopped, desk_of};
use super::helpers::client_of;
use super::provider::{Provider, delta_event, says_ok, streamed};
use crate::a2a::task;
use crate::stores::databases::{create_postgres, execute};
use crate::support::{assert_has, builder, listening, program, spawn, with_timeout, write};

#[tokio::test]
async fn a_daily_budget_is_each_callers_own_outlasts_a_restart_and_is_renewed_the_next_day() {
    let model = Spender::default();
    let spender = model.clone();
    let app = move || spender.app().daily_budget(Budget::new().cost(0.5));
    let mut simulation = Simulation::start(app).await.unwrap();
    simulation.set_caller(Caller::named("ann"));
    assert_eq!(
        simulation.send("desk", "whoami").await.unwrap().text(),
        "Done."
    );
    simulation.restart().await.unwrap();

    let refused = simulation.send("desk", " ").await.unwrap();
    assert_stopped(&refused, "limit of cost for today (`toolnexus.budgets`)");
    assert_eq!(model.requests(), 2);

    simulation.set_caller(Caller::named("bob"));
    assert_eq!(simulation.send("desk", " ").await.unwrap().text(), "Done.");

    simulation.set_caller(Caller::named("ann"));
    simulation
        .advance(Duration::from_secs(24 * 60 * 60))
        .await
        .unwrap();
    assert_eq!(simulation.send("desk", " ").await.unwrap().text(), "Done.");
}

#[tokio::test]
async fn a_message_that_is_sent_twice_is_charged_once() {
    let app = Spender::default()
        .app()
        .daily_budget(Budget::new().cost(0.5));
    let service = app.build().await.unwrap();
    let desk = desk_of(&service).await;
    let message = toolnexus::Message::user(" ");

    for _ in 0..3 {
        assert_eq!(desk.send(message.clone()).await.unwrap().text(), "Done.");
    }

    assert_eq!(desk.send(" ").await.unwrap().text(), "Done.");
    assert_stopped(&task(desk.send(" ").await), "for today");
}

#[tokio::test]
async fn an_answer_that_is_read_and_then_cancelled_is_charged_by_an_estimate() {
    let app = Spender::default()
        .app()
        .daily_budget(Budget::new().tokens(100));
    let service = app.build().await.unwrap();
    let desk = desk_of(&service).await;
    let mut events = desk.stream("stall").await.unwrap();
    while let Some(event) = events.next().await {
        if let a2a::StreamEvent::ArtifactUpdate(update) = event.unwrap() {
            desk.cancel(&update.task_id).await.unwrap();
        }
    }

    assert_stopped(&task(desk.send(" ").await), "tokens for today");
}

#[tokio::test]
async fn requests_that_start_together_do_not_all_pass_the_budget() {
    let model = Spender::default();
    let app = model.app().daily_budget(Budget::new().tokens(250));
    let service = app.build().await.unwrap();
    let desk = desk_of(&service).await;

    let tasks = join_all((0..20).map(|_| desk.send(" "))).await;

    let done = tasks
        .into_iter()
        .map(task)
        .filter(|it| it.text() == "Done.");
    assert_eq!((done.count(), model.requests()), (3, 3));
}

#[tokio::test]
async fn a_server_that_reports_no_usage_is_charged_by_an_estimate() {
    let model = ScriptedModel::new().text(&"word ".repeat(100));
    let app = Spender::default().app().client(client_of(&model));
    let service = (app.daily_budget(Budget::new().tokens(100)).build().await).unwrap();
    let desk = desk_of(&service).await;

    assert_has(desk.send("hi").await.unwrap().text(), &["word"]);
    assert_stopped(&task(desk.send("hi").await), "tokens for today");
}

#[tokio::test]
async fn a_caller_has_the_budget_of_their_name_or_else_of_the_longest_pattern() {
    let (nothing, plenty) = (Budget::new().tokens(0), Budget::new());
    let app = move || {
        let app = Spender::default().app().daily_budget_for("b*", nothing);
        let app = app.daily_budget_for("bot-*", plenty);
        app.daily_budget_for("bot-", nothing)
    };
    let mut simulation = Simulation::start(app).await.unwrap();

    for (name, is_served) in [
        ("ann", true),
        ("bob", false),
        ("bot-1", true),
        ("bot-", false),
    ] {
        simulation.set_caller(Caller::named(name));
        let ended = simulation.send("desk", " ").await.unwrap();

        assert_eq!(ended.text() == "Done.", is_served, "{name}");
    }
}

#[tokio::test]
async fn a_count_that_cannot_be_read_stops_a_member_and_its_cause_stays_in_the_log() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
    let model = ScriptedModel::new();
    let delegate = async |task: TaskContext| task.call("helper", json!({ "task": "" })).await;
    let helper = Agent::new("Helper").client(client_of(&model));
    let desk = Agent::new("Desk").handler(delegate).team(helper);
    let app = App::default()
        .a2a(A2aProfile::new().agent(desk))
        .daily_budget(Budget::new().tokens(100))
        .store(SqlStore::open(&url).await.unwrap());
    let service = app.build().await.unwrap();
    execute(&url, "DROP TABLE toolnexus_values").await;

    let desk = a2a_client(&service, "/").await.unwrap();
    let ended = task(desk.send("hi").await);

    assert_stopped(&ended, "the budget could not be read");
    assert!(!ended.text().contains("toolnexus_values"));
    assert_eq!(model.requests().len(), 0);
}

async fn check_replicas_share_a_daily_budget(url: &str) {
    let mut services = Vec::new();
    for _ in 0..2 {
        let app = Spender::default()
            .app()
            .daily_budget(Budget::new().tool_calls(5));
        let store = SqlStore::open(url).await.unwrap();
        services.push(app.store(store).build().await.unwrap());
    }
    let desks = join_all(services.iter().map(desk_of)).await;

    let sending = desks
        .iter()
        .cycle()
        .take(12)
        .map(|desk| desk.send("whoami"));
    let tasks: Vec<_> = join_all(sending).await.into_iter().map(task).collect();

    let (done, stopped): (Vec<_>, Vec<_>) = tasks.iter().partition(|it| it.text() == "Done.");
    assert_eq!(done.len(), 5);
    for task in stopped {
        assert_stopped(task, "limit of tool calls for today");
    }
    for service in services {
        service.stop().await;
    }
}

#[tokio::test]
async fn replicas_on_sqlite_share_a_daily_budget() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
    check_replicas_share_a_daily_budget(&url).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL; run tests/interop/postgres"]
async fn replicas_on_postgres_share_a_daily_budget() {
    check_replicas_share_a_daily_budget(&create_postgres("budgets").await).await;
}

#[tokio::test]
async fn each_caller_who_matches_a_pattern_has_its_budget_in_place_of_the_daily_one() {
    let app = || {
        let app = Spender::default()
            .app()
            .daily_budget(Budget::new().tokens(0));
        app.daily_budget_for("bot-*", Budget::new().tokens(100))
    };
    let mut simulation = Simulation::start(app).await.unwrap();

    for (name, is_served) in [
        ("bot-1", true),
        ("bot-1", false),
        ("bot-2", true),
        ("ann", false),
    ] {
        simulation.set_caller(Caller::named(name));
        let ended = simulation.send("desk", " ").await.unwrap();

        assert_eq!(ended.text() == "Done.", is_served, "{name}");
    }
}

#[tokio::test]
async fn a_daily_budget_of_the_config_replaces_that_of_the_code() {
    let config = json!({ "toolnexus": { "budgets": { "daily": { "tokens": 1000 } } } });
    let app = App::new(builder().config(config))
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
        .client(Spender::default().client())
        .daily_budget(Budget::new().tool_calls(0));
    let service = app.build().await.unwrap();

    let ended = task(desk_of(&service).await.send("whoami").await);

    assert_eq!(ended.text(), "Done.");
}

#[tokio::test]
async fn a_stream_that_breaks_is_charged_a_token_for_every_three_bytes() {
    for (tokens, expected_requests) in [(1000, 1), (1100, 2)] {
        let broken = streamed([delta_event(json!({ "content": "x".repeat(3000) }))]);
        let provider = Provider::start([broken, says_ok()]).await;
        let app = App::default()
            .a2a(A2aProfile::new().agent(Agent::new("Desk")))
            .client(provider.client(Style::OpenAi))
            .daily_budget(Budget::new().tokens(tokens));
        let service = app.build().await.unwrap();
        let desk = desk_of(&service).await;

        for _ in 0..2 {
            desk.stream("hi").await.unwrap().count().await;
        }

        assert_eq!(provider.bodies().len(), expected_requests, "{tokens}");
    }
}

/// A [`Spender`] that answers only once enough requests are in flight together.
struct Gathering(Arc<Barrier>);

#[async_trait]
impl llm::Provider for Gathering {
    async fn complete(
        &self,
        request: &ModelRequest,
        text: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        self.0.wait().await;
        Spender::default().complete(request, text).await
    }
}

#[tokio::test]
async fn in_a_burst_each_replica_may_spend_what_was_left() {
    let folder = tempfile::tempdir().unwrap();
    let url = format!("sqlite:{}", folder.path().join("tasks.db").display());
    let barrier = Arc::new(Barrier::new(2));
    let mut services = Vec::new();
    for _ in 0..2 {
        // One reply uses the whole budget.
        let app = Spender::default()
            .app()
            .client(ModelClient::with_provider(Gathering(barrier.clone())))
            .daily_budget(Budget::new().tokens(100))
            .store(SqlStore::open(&url).await.unwrap());
        services.push(app.build().await.unwrap());
    }
    let desks = join_all(services.iter().map(desk_of)).await;

    let burst = desks.iter().cycle().take(6).map(|desk| desk.send(" "));
    let tasks = with_timeout(join_all(burst)).await.into_iter().map(task);

    let (done, stopped): (Vec<_>, Vec<_>) = tasks.partition(|it| it.text() == "Done.");
    assert_eq!(done.len(), 2);
    for task in stopped {
        assert_stopped(&task, "tokens for today");
    }
    for service in services {
        service.stop().await;
    }
}

/// Starts a provider whose first reply has a long text and never ends. Each later reply uses 100
/// tokens. Returns its URL and its count of requests.
async fn provider_that_stalls_once() -> (String, Arc<AtomicUsize>) {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = requests.clone();
    let answer = async move || {
        if counted.fetch_add(1, Ordering::Relaxed) > 0 {
            let usage = json!({ "prompt_tokens": 75, "completion_tokens": 25 });
            let choice = json!({ "message": { "content": "Done." } });
            return Json(json!({ "choices": [choice], "usage": usage })).into_response();
        }
        let text = delta_event(json!({ "content": "word ".repeat(100) }));
        let chunks = stream::iter([Ok::<_, Infallible>(text)]).chain(stream::pending());
        (
            [("content-type", "text/event-stream")],
            Body::from_stream(chunks),
        )
            .into_response()
    };
    (spawn(Router::new().fallback(answer)).await, requests)
}

/// Sends a message, and returns once the first words of the reply have come.
async fn begin_a_reply(desk: &a2a::Client) {
    let mut events = desk.stream("hi").await.unwrap();
    while !matches!(
        with_timeout(events.next()).await.unwrap().unwrap(),
        a2a::StreamEvent::ArtifactUpdate(_)
    ) {}
}

#[tokio::test]
async fn a_request_that_a_simulated_crash_cuts_off_is_not_counted() {
    let (url, requests) = provider_that_stalls_once().await;
    let app = move || {
        let desk = Agent::new("Desk").client(ModelClient::new(&url, Style::OpenAi, "m"));
        App::default()
            .a2a(A2aProfile::new().agent(desk))
            .daily_budget(Budget::new().tokens(100))
    };
    let mut simulation = Simulation::start(app).await.unwrap();
    begin_a_reply(&desk_of(simulation.service()).await).await;

    simulation.restart().await.unwrap();
    simulation.send("desk", "hi").await.unwrap();

    assert_eq!(requests.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn a_request_that_a_crash_cuts_off_is_not_counted() {
    let (url, requests) = provider_that_stalls_once().await;
    let settings = json!({
        "store": "sqlite:tasks.db",
        "llm": { "baseUrl": url, "model": "m" },
        "budgets": { "daily": { "tokens": 100 } },
    });
    let config = json!({ "a2a": { "name": "Desk" }, "toolnexus": settings });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    let start = async || {
        let (process, url, _) = listening(&mut program(folder.path(), &[])).await;
        (process, a2a::Client::connect(Peer::new(url)).await.unwrap())
    };
    let (mut process, desk) = start().await;
    begin_a_reply(&desk).await;

    process.kill().await.unwrap();
    let (_process, desk) = start().await;
    with_timeout(desk.send("hi")).await.unwrap();

    // An estimate of the first request would have left nothing for a second, whether that is for
    // the new task or for the one that the new process takes over.
    assert_eq!(requests.load(Ordering::Relaxed), 2);
    assert_stopped(&task(desk.send("hi").await), "tokens for today");
}
