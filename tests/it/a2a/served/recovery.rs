//! A relayed task outlives the loss of its stream, of the peer and of this process.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use axum::routing::{get, post};
use axum::{Json, Router};
use tokio::process::Child;
use tokio::sync::Semaphore;
use toolnexus::a2a::{Client, ListOptions, SendOptions, TaskState};
use toolnexus::{Message, Peer, Server, TaskContext, Value, json, testing};

use super::{PATH, gateway, gateway_app, wait_for_state};
use crate::a2a::common::agents::{self, Worker, serve_agents, start_paused_task};
use crate::a2a::common::card_host::WELL_KNOWN;
use crate::a2a::common::client::task;
use crate::a2a::common::events::outline;
use crate::a2a::common::mock_peer::{Changing, peer_with_task, task_in_state, task_saying};
use crate::support::{
    MINUTE, assert_has, listening, program, skip_time, spawn, wait_until, with_timeout, write,
};

/// A gateway in a process of its own, with its tasks in SQLite.
struct Process {
    folder: tempfile::TempDir,
    child: Child,
    client: Client,
    bridge: Client,
}

impl Process {
    async fn serving(peer_url: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = json!({
            "agents": { "far": { "card": peer_url, "serve": true, "pollEvery": 100 } },
            "toolnexus": { "store": "sqlite:tasks.db", "limits": { "leaseMs": 500 } },
        });
        write(folder.path(), "mcp.json", config.to_string());
        Self::start(folder).await
    }

    async fn start(folder: tempfile::TempDir) -> Self {
        let (child, url, _) = listening(&mut program(folder.path(), &[])).await;
        Self {
            folder,
            child,
            client: Client::connect(format!("{url}{PATH}")).await.unwrap(),
            bridge: Client::connect(format!("{url}/a2a/tools")).await.unwrap(),
        }
    }

    /// Kills the process, lets `meanwhile` happen, and starts another.
    async fn crash(mut self, meanwhile: impl FnOnce()) -> Self {
        self.child.kill().await.unwrap();
        meanwhile();
        Self::start(self.folder).await
    }

    async fn submit(&self) -> String {
        let options = SendOptions::new().return_immediately();
        task(self.client.send_with("hi", options).await).id
    }
}

/// Serves an agent that sends `one `, `two ` and `three`, and waits for a permit before each of the
/// last two.
async fn serve_counter(permits: &Arc<Semaphore>) -> Server {
    let permits = permits.clone();
    let counter = agents::named("Counter").handler(move |task: TaskContext| {
        let permits = permits.clone();
        async move {
            for word in ["one ", "two "] {
                task.chunk("a", word).await;
                permits.acquire().await.unwrap().forget();
            }
            task.last_chunk("a", "three").await;
        }
    });
    serve_agents([counter]).await
}

#[tokio::test]
async fn after_a_crash_the_peers_task_is_joined_again_and_nothing_is_lost_or_repeated() {
    let permits = Arc::new(Semaphore::new(0));
    let far = serve_counter(&permits).await;
    let process = Process::serving(far.url()).await;
    let id = process.submit().await;
    wait_until(async || process.client.task(&id).await.unwrap().text() == "one ").await;

    let process = process.crash(|| permits.add_permits(1)).await;

    wait_until(async || process.client.task(&id).await.unwrap().text() == "one two ").await;
    let subscription = process.client.subscribe(&id).await.unwrap();
    permits.add_permits(1);
    let (_, events) = outline(subscription).await;
    assert_eq!(events, ["task working", "+three.", "completed"]);
    let far = Client::connect(far.url()).await.unwrap();
    assert_eq!(far.tasks(ListOptions::new()).await.unwrap().total_size, 1);
}

#[tokio::test]
async fn a_question_and_a_context_outlive_a_crash() {
    let far = serve_agents([agents::asker()]).await;
    let process = Process::serving(far.url()).await;
    let in_chat = |text| Message::user(text).in_context("chat");
    let id = task(process.client.send(in_chat("hi")).await).id;

    let process = process.crash(|| {}).await;

    process
        .client
        .send(Message::user("Ann").in_task(&id))
        .await
        .unwrap();
    let done = process.client.send(Message::user("yes").in_task(&id)).await;
    assert_eq!(done.unwrap().text(), "Hello Ann, ticket 1: deleted 7");

    process.client.send(in_chat("again")).await.unwrap();
    let far = Client::connect(far.url()).await.unwrap();
    let tasks = far.tasks(ListOptions::new()).await.unwrap().tasks;
    assert_eq!(tasks[0].context_id, tasks[1].context_id);
}

#[tokio::test]
async fn the_wait_for_an_authorization_outlives_a_crash() {
    let remote = Changing::new(task_saying("auth-required", "Log in."));
    let far = peer_with_task(&remote).await;
    let process = Process::serving(&far.url).await;
    let id = task(process.client.send("hi").await).id;

    let process = process
        .crash(|| remote.set(task_in_state("completed")))
        .await;

    let done = wait_for_state(&process.client, &id, TaskState::Completed).await;
    assert_eq!(done.text(), "found");
}

/// Serves a peer of A2A 0.3 that streams, and has `rpc` for its endpoint.
async fn serve_streaming_peer(rpc: axum::routing::MethodRouter) -> String {
    let card = json!({
        "name": "far",
        "url": "/rpc",
        "protocolVersion": "0.3.0",
        "capabilities": { "streaming": true },
    });
    spawn(
        Router::new()
            .route(WELL_KNOWN, get(Json(card)))
            .route("/rpc", rpc),
    )
    .await
}

#[tokio::test]
async fn a_message_that_a_crash_has_cut_off_is_not_sent_again() {
    let requests = Arc::new(AtomicU32::new(0));
    let counter = requests.clone();
    let never_answers = async move || {
        counter.fetch_add(1, Ordering::Relaxed);
        std::future::pending::<()>().await;
    };
    let process = Process::serving(&serve_streaming_peer(post(never_answers)).await).await;
    let id = process.submit().await;
    wait_until(async || requests.load(Ordering::Relaxed) == 1).await;

    let process = process.crash(|| {}).await;

    let failed = wait_for_state(&process.client, &id, TaskState::Failed).await;
    assert_has(
        failed.status.text(),
        &["may or may not have got the message"],
    );
    assert_eq!(requests.load(Ordering::Relaxed), 1);
}

/// Serves a peer behind a proxy that cuts its stream after one event, and then gives 502 so often.
async fn serve_behind_bad_proxy(failures: u32) -> String {
    let polls = Arc::new(AtomicU32::new(0));
    let respond = async move |Json(request): Json<Value>| {
        let response = |result| json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        let (status, media_type, body) = if request["method"] == "message/stream" {
            let event = response(task_saying("working", "reading"));
            (200, "text/event-stream", format!("data: {event}\n\n"))
        } else if polls.fetch_add(1, Ordering::Relaxed) < failures {
            (502, "text/html", "<h1>Bad Gateway</h1>".to_owned())
        } else {
            (
                200,
                "application/json",
                response(task_in_state("completed")).to_string(),
            )
        };
        let status = axum::http::StatusCode::from_u16(status).unwrap();
        (status, [("content-type", media_type)], body)
    };
    serve_streaming_peer(post(respond)).await
}

#[tokio::test]
async fn a_stream_that_is_cut_and_a_short_outage_do_not_end_the_task() {
    let (_server, client) = gateway(serve_behind_bad_proxy(6).await).await;

    let (_, events) = outline(client.stream("hi").await.unwrap()).await;

    assert_eq!(events[2..], ["working reading", "=found.", "completed"]);
}

#[tokio::test]
async fn a_peer_that_stays_away_for_its_whole_timeout_fails_the_task() {
    let peer = Peer::new(serve_behind_bad_proxy(u32::MAX).await);
    let (_server, client) = gateway(peer.timeout(Duration::from_secs(1))).await;

    let task = task(client.send("hi").await);

    assert_eq!(task.state(), TaskState::Failed);
    assert_has(task.status.text(), &["the agent `far` failed", "502"]);
}

#[tokio::test]
async fn a_task_may_take_longer_than_the_timeout_while_the_peer_answers() {
    let worker = Worker::with_chunks(1);
    let far = serve_agents([worker.agent()]).await;
    let (_server, client) = gateway(Peer::new(far.url()).timeout(Duration::from_secs(1))).await;
    let id = start_paused_task(&client).await;

    // What is tested is that this much time passes with no effect.
    tokio::time::sleep(Duration::from_millis(1500)).await;
    worker.resume_one();

    assert_eq!(
        wait_for_state(&client, &id, TaskState::Completed)
            .await
            .text(),
        "0"
    );
}

#[tokio::test]
async fn a_tool_call_that_a_crash_cuts_off_neither_joins_nor_cancels_the_peers_task() {
    let far = serve_agents([Worker::without_chunks().agent()]).await;
    let at_peer = Client::connect(far.url()).await.unwrap();
    let states_at_peer = async || -> Vec<_> {
        let tasks = at_peer.tasks(ListOptions::new()).await.unwrap().tasks;
        tasks.iter().map(|task| task.state()).collect()
    };
    let process = Process::serving(far.url()).await;
    let call = json!({ "tool": "Worker_assist", "arguments": { "task": "hi" } });
    let options = SendOptions::new().return_immediately();
    let id = task(process.bridge.send_with(Message::user(call), options).await).id;
    wait_until(async || states_at_peer().await == [TaskState::Working]).await;

    let process = process.crash(|| {}).await;

    wait_for_state(&process.bridge, &id, TaskState::Failed).await;
    assert_eq!(states_at_peer().await, [TaskState::Working]);
}

#[tokio::test]
async fn a_message_that_the_peer_does_not_answer_within_its_timeout_fails_the_task() {
    let arrivals = Arc::new(Semaphore::new(0));
    let counter = arrivals.clone();
    let never_answers = async move || {
        counter.add_permits(1);
        std::future::pending::<()>().await;
    };
    let peer = Peer::new(serve_streaming_peer(post(never_answers)).await);
    let service = gateway_app(peer.timeout(MINUTE)).build().await.unwrap();
    let client = testing::a2a_client(&service, PATH).await.unwrap();
    let options = SendOptions::new().return_immediately();
    let id = task(client.send_with("hi", options).await).id;
    with_timeout(arrivals.acquire()).await.unwrap().forget();

    skip_time(2 * MINUTE).await;

    let failed = wait_for_state(&client, &id, TaskState::Failed).await;
    assert_has(failed.status.text(), &["the agent `far` failed"]);
}
