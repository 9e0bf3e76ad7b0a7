//! Messages, streams and cancellation pass through a served peer, and callers stay apart.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::TryStreamExt as _;
use toolnexus::a2a::{Client, ListOptions, SendOptions, StreamEvent, TaskState};
use toolnexus::{
    A2aProfile, App, CancellationToken, Limits, Message, Part, Peer, Reply, TaskContext, Toolkit,
    Value, json,
};

use super::{PATH, gateway, gateway_app, wait_for_state};
use crate::a2a::common::agents::{self, Worker, serve_agents, start_paused_task, token_is_name};
use crate::a2a::common::card_host::WELL_KNOWN;
use crate::a2a::common::client::{
    ALL_PROTOCOLS, STANDARD_PROTOCOLS, connect, error_code, peer, plain_message, task,
};
use crate::a2a::common::codes::{CONTENT_TYPE_NOT_SUPPORTED, INVALID_PARAMS, TASK_NOT_FOUND};
use crate::a2a::common::events::{Event, outline};
use crate::a2a::common::mock_peer::{Changing, peer_with_task, task_saying};
use crate::a2a::common::receiver::Receiver;
use crate::a2a::modes::{assert_metadata_arrives, citer, connect_as, referring_to, tagger};
use crate::support::{
    Log, assert_has, listening, program, serve, spawn, wait_until, with_timeout, write,
};

#[tokio::test]
async fn a_caller_in_any_dialect_reaches_a_peer_in_any_dialect() {
    let far = serve_agents([agents::echo()]).await;
    for outer in ALL_PROTOCOLS {
        for inner in ALL_PROTOCOLS {
            let (server, _) = gateway(peer(&far, "", inner)).await;
            let client = connect(&server, PATH, outer).await;

            let task = task(client.send("hi").await);

            assert_eq!(task.state(), TaskState::Completed, "{outer:?} {inner:?}");
            assert_eq!(task.text(), "echo: hi", "{outer:?} {inner:?}");
        }
    }
}

#[tokio::test]
async fn updates_arrive_as_the_peer_sends_them() {
    for protocol in STANDARD_PROTOCOLS {
        let worker = Worker::with_chunks(3);
        let far = serve_agents([worker.agent()]).await;
        let (server, _) = gateway(peer(&far, "", protocol)).await;
        let client = connect(&server, PATH, protocol).await;
        let id = start_paused_task(&client).await;
        let subscription = client.subscribe(&id).await.unwrap();

        worker.resume_one();

        let (_, events) = outline(subscription).await;
        assert_eq!(
            events,
            ["task working", "=0", "+1", "+2", "completed"],
            "{protocol:?}"
        );
    }
}

#[tokio::test]
async fn the_metadata_of_updates_passes_through() {
    let far = serve_agents([tagger()]).await;
    for protocol in STANDARD_PROTOCOLS {
        let (_server, client) = gateway(peer(&far, "", protocol)).await;

        assert_metadata_arrives(&client).await;
    }
}

#[tokio::test]
async fn a_peer_that_cannot_stream_is_polled_and_only_what_is_new_is_streamed() {
    let with_text = |state, status, text: &str| {
        let mut task = task_saying(state, status);
        task["artifacts"] = json!([{ "parts": [{ "text": text }] }]);
        task
    };
    let remote = Changing::new(with_text("working", "reading", "Call "));
    let far = peer_with_task(&remote).await;
    let (_server, client) = gateway(far.url.as_str()).await;
    let events = client.stream("hi").await.unwrap();

    wait_until(async || far.methods().len() > 3).await;
    remote.set(with_text("completed", "done", "Call me Ishmael"));

    let (_, events) = outline(events).await;
    let expected = [
        "=Call ",
        "working reading",
        "+me Ishmael.",
        "completed done",
    ];
    assert_eq!(events[2..], expected);
}

#[tokio::test]
async fn a_plain_message_stays_one_and_has_our_context() {
    let far = serve_agents([agents::greeter()]).await;
    let (_server, client) = gateway(far.url()).await;

    let reply = plain_message(client.send(Message::user("hi").in_context("mine")).await);
    assert_eq!(reply.text(), "hello");
    assert_eq!(reply.context_id.as_deref(), Some("mine"));

    let (_, events) = outline(client.stream("hi").await.unwrap()).await;
    assert_eq!(events, ["message hello"]);
}

#[tokio::test]
async fn the_parts_the_metadata_and_the_accepted_modes_reach_the_peer() {
    let mirror = agents::named("Mirror").handler(async |task: TaskContext| {
        let message = task.message();
        json!([
            message.parts,
            message.metadata,
            task.metadata(),
            task.accepted_output_modes()
        ])
    });
    let far = serve_agents([mirror]).await;
    let (_server, client) = gateway(far.url()).await;
    let mut message = Message::user("hi").with(Part::bytes([0, 1], "application/pdf").named("a"));
    message.metadata.insert("m".into(), 1.into());

    let options = SendOptions::new().metadata("r", 2).accept(["text/csv"]);
    let task = task(client.send_with(message.clone(), options).await);

    let expected = json!([message.parts, { "m": 1 }, { "r": 2 }, ["text/csv"]]);
    assert_eq!(task.artifacts[0].parts[0].as_data(), Some(&expected));
}

#[tokio::test]
async fn our_task_ends_in_the_state_of_the_peers() {
    for state in ["failed", "rejected", "canceled", "completed"] {
        let far = peer_with_task(&Changing::new(task_saying(state, "Because."))).await;
        let (_server, client) = gateway(far.url.as_str()).await;

        let task = task(client.send("hi").await);

        assert_eq!(task.state().to_string(), state);
        assert_eq!(task.status.text(), "Because.");
        assert_ne!(task.id, "T");
    }
}

#[tokio::test]
async fn the_peers_refusal_of_a_message_keeps_its_code() {
    let picky = agents::named("Picky")
        .input_modes(["text/plain"])
        .handler(async |_| Reply::invalid("say more"));
    let far = serve_agents([picky]).await;
    let (_server, client) = gateway(far.url()).await;

    assert_eq!(error_code(client.send("hi").await), INVALID_PARAMS);
    let sent = client.send(Message::user(json!({}))).await;
    assert_eq!(error_code(sent), CONTENT_TYPE_NOT_SUPPORTED);
}

#[tokio::test]
async fn cancelling_our_task_cancels_the_peers() {
    for protocol in STANDARD_PROTOCOLS {
        let worker = Worker::without_chunks();
        let far = serve_agents([worker.agent()]).await;
        let (_server, client) = gateway(peer(&far, "", protocol)).await;
        let id = start_paused_task(&client).await;

        let cancelled = client.cancel(&id).await.unwrap();

        assert_eq!(cancelled.state(), TaskState::Canceled, "{protocol:?}");
        worker.wait_for_cancellation().await;
    }
}

#[tokio::test]
async fn a_task_that_is_cancelled_at_once_leaves_nothing_running_at_the_peer() {
    let far = serve_agents([Worker::without_chunks().agent()]).await;
    let (_server, client) = gateway(far.url()).await;

    for _ in 0..5 {
        let started = task(
            client
                .send_with("hi", SendOptions::new().return_immediately())
                .await,
        );
        client.cancel(&started.id).await.unwrap();
    }

    let far = toolnexus::a2a::Client::connect(far.url()).await.unwrap();
    for task in far.tasks(ListOptions::new()).await.unwrap().tasks {
        assert_eq!(task.state(), TaskState::Canceled);
    }
}

#[tokio::test]
async fn each_caller_has_contexts_of_their_own_at_the_peer() {
    let teller = async |task: TaskContext| task.context_id().to_owned();
    let far = serve_agents([agents::named("Teller").handler(teller)]).await;
    let server = serve(gateway_app(far.url()).authenticate(token_is_name)).await;
    let context_of = async |caller, id: &str| {
        let client = connect_as(format!("{}{PATH}", server.url()), caller).await;
        client
            .send(Message::user("hi").in_context(id))
            .await
            .unwrap()
            .text()
    };

    let anns = context_of("ann", "chat").await;

    assert_eq!(context_of("ann", "chat").await, anns);
    for (caller, id) in [("bob", "chat"), ("bob", &anns), ("ann", "other")] {
        assert_ne!(context_of(caller, id).await, anns, "{caller} in {id}");
    }
}

#[tokio::test]
async fn one_message_runs_once_for_each_caller_and_neither_sees_the_others_task() {
    let runs = Arc::new(AtomicU32::new(0));
    let far = serve_agents([agents::counting_echo(&runs)]).await;
    let server = serve(gateway_app(far.url()).authenticate(token_is_name)).await;
    let ann = connect_as(format!("{}{PATH}", server.url()), "ann").await;
    let bob = connect_as(format!("{}{PATH}", server.url()), "bob").await;
    let message = Message::user("hi");

    let anns = task(ann.send(message.clone()).await);
    assert_eq!(task(ann.send(message.clone()).await), anns);
    let bobs = task(bob.send(message).await);

    assert_eq!(runs.load(Ordering::Relaxed), 2);
    assert_eq!(error_code(bob.task(&anns.id).await), TASK_NOT_FOUND);
    let listed = bob.tasks(ListOptions::new().artifacts()).await.unwrap();
    assert_eq!(listed.tasks, [bobs]);
}

#[tokio::test]
async fn a_reference_reaches_the_peer_only_for_the_callers_own_task() {
    let far = serve_agents([citer()]).await;
    let server = serve(gateway_app(far.url()).authenticate(token_is_name)).await;
    let ann = connect_as(format!("{}{PATH}", server.url()), "ann").await;
    let bob = connect_as(format!("{}{PATH}", server.url()), "bob").await;
    let anns = task(ann.send("first").await);
    let at_peer = connect_as(far.url(), "")
        .await
        .tasks(ListOptions::new())
        .await;

    assert_eq!(
        ann.send(referring_to(&anns.id)).await.unwrap().text(),
        r#"["first"]"#
    );

    for id in [&anns.id, &at_peer.unwrap().tasks[0].id] {
        assert_eq!(bob.send(referring_to(id)).await.unwrap().text(), "[]");
    }
}

#[tokio::test]
async fn a_webhook_gets_the_peers_updates() {
    let far = serve_agents([agents::echo()]).await;
    let profile = A2aProfile::new().allow_private_push_urls(true);
    let server = serve(gateway_app(far.url()).a2a(profile)).await;
    let client = connect(&server, PATH, ALL_PROTOCOLS[0]).await;
    let mut receiver = Receiver::start().await;

    let options = SendOptions::new().webhook(receiver.webhook());
    client.send_with("hi", options).await.unwrap();

    let events = receiver.accept_until_completed().await;
    assert!(
        events.contains(&Event::whole_artifact("echo: hi")),
        "{events:?}"
    );
}

#[tokio::test]
async fn a_peer_that_streams_without_end_is_cut_off_and_cancelled() {
    let flood = agents::named("Flood").handler(async |task: TaskContext| {
        while !task.is_cancelled() {
            task.chunk("a", "x".repeat(10_000)).await;
            tokio::time::sleep(std::time::Duration::from_millis(1)).await;
        }
    });
    let far = serve_agents([flood]).await;
    let mut limits = Limits::default();
    limits.message_bytes = 200_000;
    let builder = Toolkit::builder().peer(Peer::new(far.url()).serve_at("far"));
    let server = serve(App::new(builder.limits(limits)).a2a(A2aProfile::new())).await;
    let client = connect(&server, PATH, ALL_PROTOCOLS[0]).await;

    let events = client.stream("hi").await.unwrap().try_collect::<Vec<_>>();

    let Some(StreamEvent::StatusUpdate(last)) = with_timeout(events).await.unwrap().pop() else {
        panic!("the stream does not end with a status");
    };
    assert_eq!(last.status.state, TaskState::Failed);
    assert_has(last.status.text(), &["messageBytes"]);
    let far = connect_as(far.url(), "").await;
    let id = &far.tasks(ListOptions::new()).await.unwrap().tasks[0].id;
    wait_for_state(&far, id, TaskState::Canceled).await;
}

#[tokio::test]
async fn a_task_is_cancelled_with_a_warning_if_the_peer_does_not_cancel_within_three_seconds() {
    let polled = CancellationToken::new();
    let on_poll = polled.clone();
    let ignore_cancellation = async move |Json(request): Json<Value>| {
        if request["method"] == "tasks/cancel" {
            std::future::pending::<()>().await;
        }
        if request["method"] == "tasks/get" {
            on_poll.cancel();
        }
        Json(json!({ "jsonrpc": "2.0", "id": request["id"], "result": task_saying("working", "") }))
    };
    let card = json!({ "name": "far", "url": "/rpc", "protocolVersion": "0.3.0" });
    let far = Router::new()
        .route(WELL_KNOWN, get(Json(card)))
        .route("/rpc", post(ignore_cancellation));
    let config = json!({ "agents": { "far": { "card": spawn(far).await, "serve": true } } });
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "mcp.json", config.to_string());
    let (_gateway, url, lines) = listening(&mut program(folder.path(), &[])).await;
    let log = Log::of(lines);
    let client = Client::connect(format!("{url}{PATH}")).await.unwrap();
    let at_once = SendOptions::new().return_immediately();
    let id = task(client.send_with("hi", at_once).await).id;
    with_timeout(polled.cancelled()).await;

    let cancelled = with_timeout(client.cancel(&id)).await.unwrap();

    assert_eq!(cancelled.state(), TaskState::Canceled);
    log.wait_for(&["WARN", &id, "was not cancelled", "within 3s"])
        .await;
}
