//! Push notifications, to webhooks on loopback. The address guard has tests of its own, with no
//! socket.

use std::sync::Arc;
use std::time::Duration;

use axum::http::{HeaderMap, StatusCode};
use tokio::sync::{mpsc, oneshot};
use toolnexus::a2a::{SendOptions, StreamEvent, TaskState, Webhook};
use toolnexus::{A2aProfile, Server, Value, json};

use super::{FULL, Stage, code, connect, outline, sketch, task, waiting};
use crate::support::{assert_has, builder, http, serve, soon, spawn, until};

struct Delivery {
    headers: HeaderMap,
    body: Value,
    status: oneshot::Sender<StatusCode>,
}

/// A webhook whose every reply is up to the test.
struct Receiver {
    url: String,
    deliveries: mpsc::UnboundedReceiver<Delivery>,
}

impl Receiver {
    async fn start() -> Self {
        let (sender, deliveries) = mpsc::unbounded_channel();
        let receive = async move |headers, body: String| {
            let (status, chosen) = oneshot::channel();
            let _ = sender.send(Delivery {
                headers,
                body: serde_json::from_str(&body).unwrap(),
                status,
            });
            (
                chosen.await.unwrap_or(StatusCode::OK),
                [("location", "/elsewhere")],
            )
        };
        Self {
            url: spawn(axum::Router::new().route("/hook", axum::routing::post(receive))).await
                + "/hook",
            deliveries,
        }
    }

    async fn next(&mut self) -> Delivery {
        soon(self.deliveries.recv()).await.unwrap()
    }

    /// Accepts each event up to the last.
    async fn drain(&mut self) -> Vec<String> {
        let mut seen: Vec<String> = Vec::new();
        while seen.last().is_none_or(|last| last != "completed") {
            seen.push(sketch(
                &serde_json::from_value::<StreamEvent>(self.next().await.body).unwrap(),
            ));
        }
        seen
    }
}

async fn pushing(stage: &Arc<Stage>) -> Server {
    serve(
        stage.app(
            builder(),
            A2aProfile::new()
                .allow_private_push_urls(true)
                .push_retry_backoff([Duration::ZERO; 2]),
        ),
    )
    .await
}

async fn metric(server: &Server, name: &str) -> u32 {
    let text = http()
        .get(format!("{}/metrics", server.url()))
        .send()
        .await
        .unwrap()
        .text()
        .await
        .unwrap();
    text.lines()
        .find_map(|line| line.strip_prefix(&format!("toolnexus_webhook_events_{name}_total ")))
        .unwrap()
        .parse()
        .unwrap()
}

#[tokio::test]
async fn a_webhook_gets_the_events_in_order_with_its_credentials() {
    let server = pushing(&Stage::new()).await;
    for way in FULL {
        let mut receiver = Receiver::start().await;
        let webhook = Webhook::new(&receiver.url)
            .with_token("t-1")
            .with_authentication("Bearer", "c-1");
        connect(&server, way)
            .await
            .send_with("hi", SendOptions::new().webhook(webhook))
            .await
            .unwrap();
        let Delivery { headers, body, .. } = receiver.next().await;
        assert_eq!(
            [
                &headers["x-a2a-notification-token"],
                &headers["authorization"]
            ],
            ["t-1", "Bearer c-1"]
        );
        if way == FULL[2] {
            let mut next = async || receiver.next().await.body;
            let bodies = [body, next().await, next().await, next().await];
            assert_eq!(
                bodies.each_ref().map(|task| &task["status"]["state"]),
                ["submitted", "working", "working", "completed"]
            );
            assert_eq!(
                bodies[3]["artifacts"][0]["parts"],
                json!([{ "kind": "text", "text": "echo: hi" }])
            );
        } else {
            assert_eq!(
                (
                    headers["content-type"].to_str().unwrap(),
                    &body["task"]["status"]["state"]
                ),
                ("application/a2a+json", &json!("TASK_STATE_SUBMITTED"))
            );
            assert_eq!(
                receiver.drain().await,
                ["working", "=echo: hi.", "completed"]
            );
        }
    }
}

#[tokio::test]
async fn a_repeated_message_tells_its_webhook_how_the_first_task_stands() {
    let (server, mut receiver) = (pushing(&Stage::new()).await, Receiver::start().await);
    let (agent, message) = (
        connect(&server, FULL[0]).await,
        toolnexus::Message::user("hi"),
    );
    agent.send(message.clone()).await.unwrap();
    let first = task(
        agent
            .send_with(
                message,
                SendOptions::new().webhook(Webhook::new(&receiver.url)),
            )
            .await,
    );
    assert_eq!(receiver.next().await.body, json!({ "task": first }));
}

#[tokio::test]
async fn webhooks_can_be_added_read_and_removed() {
    let stage = Stage::new();
    let server = pushing(&stage).await;
    for way in FULL {
        let (agent, mut kept, mut removed) = (
            connect(&server, way).await,
            Receiver::start().await,
            Receiver::start().await,
        );
        let id = waiting(&agent, "wait").await;
        let first = agent
            .set_webhook(
                &id,
                Webhook::new(&removed.url)
                    .with_id("/a/b")
                    .with_authentication("Basic", "c"),
            )
            .await
            .unwrap();
        let second = agent
            .set_webhook(&id, Webhook::new(&kept.url))
            .await
            .unwrap();
        assert_eq!(
            (
                first.id(),
                first.task_id(),
                &agent.webhook(&id, second.id()).await.unwrap()
            ),
            ("/a/b", id.as_str(), &second)
        );
        assert_eq!(agent.webhooks(&id).await.unwrap(), [first, second.clone()]);
        for _ in 0..2 {
            agent.delete_webhook(&id, "/a/b").await.unwrap();
        }
        assert_eq!(
            (
                agent.webhooks(&id).await.unwrap(),
                code(agent.webhook(&id, "/a/b").await)
            ),
            (vec![second], -32001)
        );
        stage.go.add_permits(1);
        assert_has(
            kept.next().await.body.to_string().to_lowercase(),
            &["completed"],
        );
        assert!(removed.deliveries.try_recv().is_err());
    }
}

#[tokio::test]
async fn a_failed_delivery_is_retried_and_a_redirect_is_not_followed() {
    let (server, mut receiver) = (pushing(&Stage::new()).await, Receiver::start().await);
    connect(&server, FULL[0])
        .await
        .send_with(
            "hi",
            SendOptions::new().webhook(Webhook::new(&receiver.url)),
        )
        .await
        .unwrap();
    let mut attempts = Vec::new();
    for status in [500, 307, 429, 503] {
        let delivery = receiver.next().await;
        attempts.push(
            delivery
                .body
                .as_object()
                .unwrap()
                .keys()
                .next()
                .unwrap()
                .clone(),
        );
        delivery
            .status
            .send(StatusCode::from_u16(status).unwrap())
            .unwrap();
    }
    assert_eq!(attempts, ["task", "task", "task", "statusUpdate"]);
    assert_eq!(
        receiver.drain().await,
        ["working", "=echo: hi.", "completed"]
    );
    until(async || {
        (
            metric(&server, "failed").await,
            metric(&server, "delivered").await,
        ) == (1, 3)
    })
    .await;
}

#[tokio::test]
async fn a_stuck_webhook_delays_nothing_and_loses_its_oldest_events_but_never_the_last() {
    let stage = Stage::new();
    let (server, mut stuck, mut healthy) = (
        pushing(&stage).await,
        Receiver::start().await,
        Receiver::start().await,
    );
    let agent = connect(&server, FULL[0]).await;
    let id = waiting(&agent, "wait 150x1").await;
    agent
        .set_webhook(&id, Webhook::new(&stuck.url))
        .await
        .unwrap();
    let events = agent.subscribe(&id).await.unwrap();
    stage.go.add_permits(1);
    let held = stuck.next().await;
    assert_eq!(outline(events).await.1.len(), 152);
    agent
        .send_with("hi", SendOptions::new().webhook(Webhook::new(&healthy.url)))
        .await
        .unwrap();
    assert_eq!(healthy.drain().await.len(), 4);
    until(async || metric(&server, "dropped").await == 50).await;
    drop(held);
    let rest = stuck.drain().await;
    assert_eq!((rest.len(), rest[0].as_str()), (100, "+51"));
}

#[tokio::test]
async fn unfit_webhooks_are_refused_before_any_task_starts() {
    let (stage, receiver) = (Stage::new(), Receiver::start().await);
    let (guarded, open) = (stage.serve().await, pushing(&stage).await);
    let off = serve(stage.app(
        builder().config(json!({ "toolnexus": { "push": { "enabled": false } } })),
        A2aProfile::new(),
    ))
    .await;
    for (server, webhook, cause) in [
        (&guarded, Webhook::new(&receiver.url), "non-public"),
        (&open, Webhook::new("file:///etc/hosts"), "`http://`"),
        (
            &open,
            Webhook::new(&receiver.url).with_token("a\r\nX: b"),
            "header",
        ),
        (&off, Webhook::new(&receiver.url), "-32003"),
    ] {
        assert_has(
            connect(server, FULL[0])
                .await
                .send_with("hi", SendOptions::new().webhook(webhook))
                .await
                .unwrap_err(),
            &[cause],
        );
    }
    assert_eq!(stage.runs.load(std::sync::atomic::Ordering::Relaxed), 0);

    let agent = connect(&open, FULL[1]).await;
    let asked = task(agent.send("ask").await);
    assert_eq!(asked.state(), TaskState::InputRequired);
    let add = async |n: u32| {
        agent
            .set_webhook(
                &asked.id,
                Webhook::new(&receiver.url).with_id(n.to_string()),
            )
            .await
    };
    for n in 0..16 {
        add(n).await.unwrap();
    }
    assert_has(add(16).await.unwrap_err(), &["taskWebhooks"]);
}
