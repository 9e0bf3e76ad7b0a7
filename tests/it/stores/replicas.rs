//! Several processes on one store, of which any can serve any request.

use futures_util::future::join_all;
use futures_util::{StreamExt as _, TryStreamExt as _};
use toolnexus::a2a::{Client, ListOptions, SendOptions, StreamEvent, TaskState};
use toolnexus::{Message, json};

use super::cluster::{Cluster, Replica, SQLITE, answer, input_responses, recall, settled, submit};
use super::databases::{create_postgres, start_postgres, stop_postgres};
use crate::a2a::{outline, task};
use crate::mcp::tasks::{reached, tasked};
use crate::mcp::{self, modern, result, text_of};
use crate::support::{MOCK, assert_has, events, http, reply, wait_until, with_timeout, write};

/// Two replicas, each with a client of its agent `clerk`.
struct Pair {
    cluster: Cluster,
    first: Replica,
    second: Replica,
    first_clerk: Client,
    second_clerk: Client,
}

/// Runs each check of a pair. They share one, because processes are slow to start.
async fn check_either_replica_answers(store: &str) {
    let cluster = Cluster::new(store, json!({})).await;
    let (first, second) = tokio::join!(cluster.start_replica(), cluster.start_replica());
    let pair = Pair {
        first_clerk: first.agent("clerk").await,
        second_clerk: second.agent("clerk").await,
        cluster,
        first,
        second,
    };

    a_task_is_listed_and_answered_on_the_other_replica(&pair).await;
    a_stream_has_each_event_once(&pair).await;
    a_message_sent_to_both_replicas_runs_once(&pair).await;
    concurrent_turns_all_reach_their_conversation(&pair).await;
    a_cancellation_reaches_a_run_on_the_other_replica(&pair).await;
    a_request_state_works_once_on_either_replica(&pair).await;
    an_mcp_task_is_answered_on_the_other_replica(&pair).await;
}

async fn a_task_is_listed_and_answered_on_the_other_replica(pair: &Pair) {
    let options = SendOptions::new().webhook(pair.cluster.webhook.clone());
    let asked = task(pair.first_clerk.send_with("ask", options).await);
    let listed = pair
        .second_clerk
        .tasks(ListOptions::new().artifacts())
        .await
        .unwrap();
    assert_eq!(listed.tasks[0], asked);
    let subscription = pair.first_clerk.subscribe(&asked.id).await.unwrap();

    let ended = answer(&pair.second_clerk, &asked.id, "yes").await;

    let (_, events) = with_timeout(outline(subscription)).await;
    assert_eq!(
        events,
        [
            "task input-required",
            "working",
            "=peek done, charge done, deleted 7.",
            "completed"
        ]
    );
    assert_eq!(pair.cluster.deliveries(&ended).await.len(), 6);
}

async fn a_stream_has_each_event_once(pair: &Pair) {
    let stream = pair.first_clerk.stream("recall").await.unwrap();

    let (_, events) = with_timeout(outline(stream)).await;

    assert_eq!(
        events,
        ["task submitted", "working", "=recall", "+.", "completed"]
    );
}

async fn a_message_sent_to_both_replicas_runs_once(pair: &Pair) {
    let message = Message::user("same");

    let (first, second) = tokio::join!(
        pair.first_clerk.send(message.clone()),
        pair.second_clerk.send(message)
    );

    assert_eq!(task(first), task(second));
    assert_eq!(pair.cluster.runs("charge same"), 1);
}

async fn concurrent_turns_all_reach_their_conversation(pair: &Pair) {
    let mut turns = Vec::new();
    for _ in 0..2 {
        for clerk in [&pair.first_clerk, &pair.second_clerk] {
            turns.push(clerk.send(Message::user("turn").in_context("busy")));
        }
    }

    join_all(turns).await;

    assert_eq!(
        recall(&pair.second_clerk, "busy").await,
        "turn, turn, turn, turn, recall"
    );
}

async fn a_cancellation_reaches_a_run_on_the_other_replica(pair: &Pair) {
    let message = Message::user("stuck").in_context("blocked");
    let mut stream = pair.first_clerk.stream(message).await.unwrap();
    let first_event = stream.try_next().await.unwrap();
    drop(stream);
    let Some(StreamEvent::Task(stuck)) = first_event else {
        panic!("a stream starts with its task: {first_event:?}");
    };
    pair.cluster.wait_until_started(&["charge stuck"]).await;

    let cancelled = pair.second_clerk.cancel(&stuck.id).await.unwrap();

    assert_eq!(cancelled.state(), TaskState::Canceled);
    // A run locks its conversation, so this one can start only once the stuck one has stopped.
    assert_eq!(recall(&pair.second_clerk, "blocked").await, "stuck, recall");
}

async fn a_request_state_works_once_on_either_replica(pair: &Pair) {
    let mut call = json!({ "name": "delete", "arguments": { "id": "7" } });
    let asked = result(tasked(&pair.first.url, "tools/call", call.clone())).await;
    call["requestState"] = asked["requestState"].clone();
    call["inputResponses"] = input_responses(&asked, json!({}));

    let answered = result(tasked(&pair.second.url, "tools/call", call.clone())).await;
    let (_, repeated) = reply(tasked(&pair.first.url, "tools/call", call)).await;

    assert_eq!(text_of(&answered), "deleted 7");
    assert_has(repeated, &["used already"]);
}

async fn an_mcp_task_is_answered_on_the_other_replica(pair: &Pair) {
    let id = mcp::tasks::start(&pair.first.url, "interview", json!({})).await;
    let asked = reached(&pair.second.url, &id, "status", "input_required").await;

    let responses = input_responses(&asked, json!({ "value": "Ann" }));
    let update = json!({ "taskId": id, "inputResponses": responses });
    result(tasked(&pair.second.url, "tasks/update", update)).await;

    let ended = reached(&pair.first.url, &id, "status", "completed").await;
    assert_eq!(text_of(&ended["result"]), "hired Ann");
}

#[tokio::test]
async fn either_replica_answers_on_sqlite() {
    check_either_replica_answers(SQLITE).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn either_replica_answers_on_postgres() {
    check_either_replica_answers(&create_postgres("either").await).await;
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn more_webhooks_than_connections_to_postgres_all_get_their_events() {
    const TASKS: usize = 8;
    const WEBHOOKS_PER_TASK: usize = 16;
    let cluster = Cluster::new(&create_postgres("webhooks").await, json!({})).await;
    let replica = cluster.start_replica().await;
    let counter = replica.agent("counter").await;
    let mut ids = Vec::new();
    for _ in 0..TASKS {
        let id = submit(&counter, "stuck").await;
        for number in 0..WEBHOOKS_PER_TASK {
            let webhook = cluster.webhook.clone().with_id(number.to_string());
            counter.set_webhook(&id, webhook).await.unwrap();
        }
        ids.push(id);
    }

    cluster.release_stuck_jobs();

    for id in ids {
        let ended = settled(&counter, &id).await;
        let final_status = json!(ended.status);
        wait_until(async || {
            let events = cluster.deliveries(&ended).await;
            let final_events = events
                .iter()
                .filter(|event| event["status"] == final_status);
            final_events.count() == WEBHOOKS_PER_TASK
        })
        .await;
    }
}

#[cfg(unix)]
#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn a_paused_replica_on_postgres_cannot_write_over_the_one_that_took_over() {
    let cluster = Cluster::new(&create_postgres("paused").await, json!({ "leaseMs": 500 })).await;
    let mut paused = cluster.start_replica().await;
    let mut started = Vec::new();
    for agent in ["clerk", "courier", "counter"] {
        let message = Message::user("stuck").in_context("chat");
        let id = submit(&paused.agent(agent).await, message).await;
        started.push((agent, id));
    }
    cluster
        .wait_until_started(&["charge stuck", "ship stuck", "count stuck"])
        .await;

    paused.signal("STOP").await;
    cluster.release_stuck_jobs();
    let successor = cluster.start_replica().await;
    let settled_tasks = async || {
        let mut tasks = Vec::new();
        for (agent, id) in &started {
            tasks.push(settled(&successor.agent(agent).await, id).await);
        }
        tasks
    };
    let taken_over = settled_tasks().await;
    let states: Vec<_> = taken_over.iter().map(|task| task.state()).collect();
    assert_eq!(
        states,
        [
            TaskState::Completed,
            TaskState::Failed,
            TaskState::Completed
        ]
    );

    // Once the paused replica has exited, it has tried every write that it was going to make.
    paused.signal("CONT").await;
    paused.signal("TERM").await;
    paused.wait_for_exit().await;

    assert_eq!(settled_tasks().await, taken_over);
    assert_eq!(cluster.runs("charge stuck"), 1);
    assert_eq!(cluster.runs("ship stuck"), 1);
}

async fn readiness(replica: &Replica) -> u16 {
    let (status, _) = reply(http().get(format!("{}/readyz", replica.url))).await;
    status
}

#[tokio::test]
#[ignore = "needs the server that tests/interop/postgres starts"]
async fn while_postgres_is_down_requests_get_503_and_then_work_goes_on() {
    let cluster = Cluster::new(&create_postgres("outage").await, json!({})).await;
    let replica = cluster.start_replica().await;
    let courier = replica.agent("courier").await;
    let id = submit(&courier, "stuck").await;
    cluster.wait_until_started(&["ship stuck"]).await;
    let subscription = courier.subscribe(&id).await.unwrap();

    // The assertions come after the restart, so that a failure leaves the server up for other
    // tests.
    stop_postgres().await;
    cluster.release_stuck_jobs();
    let new_task = courier.send("lost").await;
    let lookup = courier.task(&id).await;
    let readiness_when_down = readiness(&replica).await;
    let enrol = json!({ "name": "enrol", "_meta": { "capabilities": { "elicitation": {} } } });
    let (status_of_asking_call, _) = reply(modern(&replica.url, "tools/call", enrol)).await;
    let sum = mcp::call(&replica.url, "add", json!({ "a": 1, "b": 2 })).await;
    start_postgres().await;

    assert_eq!(new_task.unwrap_err().status(), Some(503));
    assert_eq!(lookup.unwrap_err().status(), Some(503));
    assert_eq!(readiness_when_down, 503);
    assert_eq!(status_of_asking_call, 503);
    assert_eq!(text_of(&sum), "3", "a call that needs no store still works");

    wait_until(async || readiness(&replica).await == 200).await;
    let (_, events) = with_timeout(outline(subscription)).await;
    assert_eq!(events, ["task working", "=ship done.", "completed"]);
    assert_eq!(cluster.ledger(), ["ship stuck"]);
}

#[tokio::test]
async fn the_session_of_a_legacy_client_is_unknown_to_another_replica() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let (first, second) = tokio::join!(cluster.start_replica(), cluster.start_replica());
    let session = mcp::initialize(&first.url, json!({})).await;

    for (replica, expected) in [(&first, 200), (&second, 404)] {
        let ping = mcp::legacy(&replica.url, "ping", json!({}));
        let (status, _) = reply(ping.header("mcp-session-id", &session)).await;

        assert_eq!(status, expected);
    }
}

#[tokio::test]
async fn an_http_sse_stream_is_unknown_to_another_replica() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let (first, second) = tokio::join!(cluster.start_replica(), cluster.start_replica());
    let open = http().get(format!("{}/mcp/sse", first.url));
    let mut stream = open.send().await.unwrap();
    // The first event gives the path to which the client posts its messages.
    let chunk = stream.chunk().await.unwrap().unwrap();
    let mut lines = std::str::from_utf8(&chunk).unwrap().lines();
    let path = lines.find_map(|line| line.strip_prefix("data: ")).unwrap();

    for (replica, expected) in [(&first, 202), (&second, 404)] {
        let ping = json!({ "jsonrpc": "2.0", "id": 1, "method": "ping" });
        let (status, _) = reply(http().post(format!("{}{path}", replica.url)).json(&ping)).await;

        assert_eq!(status, expected);
    }
}

#[tokio::test]
async fn each_replica_has_its_own_process_of_an_mcp_server() {
    let cluster = cluster_with_mock_server().await;
    let (first, second) = tokio::join!(cluster.start_replica(), cluster.start_replica());
    let pid_behind = async |replica: &Replica| -> u32 {
        let result = mcp::call(&replica.url, "up_pid", json!({})).await;
        text_of(&result).parse().unwrap()
    };

    let pid = pid_behind(&first).await;

    assert_ne!(pid_behind(&second).await, pid);
    assert_eq!(pid_behind(&first).await, pid);
}

#[tokio::test]
async fn a_change_of_a_resource_is_announced_only_by_the_replica_that_made_it() {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let (first, second) = tokio::join!(cluster.start_replica(), cluster.start_replica());
    let wanted =
        json!({ "notifications": { "resourceSubscriptions": ["notes://1", "notes://2"] } });
    let mut streams = Vec::new();
    for replica in [&first, &second] {
        let listen = modern(&replica.url, "subscriptions/listen", wanted.clone());
        let mut stream = events(listen.send().await.unwrap());
        // The first message only acknowledges the subscription.
        with_timeout(stream.next()).await.unwrap();
        streams.push(stream);
    }

    for (id, replica, stream) in [(1, &first, 0), (2, &second, 1), (1, &first, 0)] {
        mcp::call(&replica.url, "edit", json!({ "id": id })).await;

        let next = with_timeout(streams[stream].next()).await.unwrap();
        assert_eq!(next["params"]["uri"], format!("notes://{id}"));
    }
}

/// A cluster whose replicas have the mock as their MCP server `up`.
async fn cluster_with_mock_server() -> Cluster {
    let cluster = Cluster::new(SQLITE, json!({})).await;
    let config =
        json!({ "mcpServers": { "up": { "command": [MOCK] } }, "toolnexus": { "store": SQLITE } });
    write(cluster.folder.path(), "mcp.json", config.to_string());
    cluster
}

#[tokio::test]
async fn a_question_that_holds_a_call_open_cannot_be_answered_on_another_replica() {
    let cluster = cluster_with_mock_server().await;
    let (first, second) = tokio::join!(cluster.start_replica(), cluster.start_replica());
    let ask = Message::user(json!({ "tool": "up_ask" }));
    let asked = task(first.agent("tools").await.send(ask).await);

    let ended = answer(&second.agent("tools").await, &asked.id, "red").await;

    assert_eq!(ended.state(), TaskState::Failed);
    assert_has(ended.text(), &["held by another replica"]);
}

#[tokio::test]
async fn each_replica_has_its_own_rate_limit() {
    let limits = json!({ "requestsPerSecond": 1, "requestBurst": 1 });
    let cluster = Cluster::new(SQLITE, limits).await;
    let (first, second) = tokio::join!(cluster.start_replica(), cluster.start_replica());
    let ping =
        async |replica: &Replica| reply(mcp::legacy(&replica.url, "ping", json!({}))).await.0;

    wait_until(async || ping(&first).await == 429).await;

    assert_eq!(ping(&second).await, 200);
}
