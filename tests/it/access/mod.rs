//! Who gets in, what they may use, how often, and what is written down.

mod jwt;
mod matrix;
mod rules;

use std::sync::{Arc, Mutex};

use toolnexus::a2a::Client;
use toolnexus::{A2aProfile, Agent, Audit, Message, Peer, Server, TaskContext, json};

use crate::a2a::task;
use crate::mcp::{legacy, modern};
use crate::support::{
    assert_has, both, builder, http, listening, program, reply, serve, soon, tokens, until, write,
};

async fn agent(server: &Server, path: &str, token: &str) -> Result<Client, toolnexus::a2a::Error> {
    Client::connect(
        Peer::new(format!("{}/a2a/{path}", server.url()))
            .header("Authorization", format!("Bearer {token}")),
    )
    .await
}

#[tokio::test(start_paused = true)]
async fn each_caller_has_a_rate_of_their_own() {
    let limits =
        json!({ "toolnexus": { "limits": { "requestsPerSecond": 2, "requestBurst": 6 } } });
    let service = both(builder().config(limits))
        .authenticate(tokens())
        .build()
        .await
        .unwrap();
    let bridge = async |token| {
        let peer = toolnexus::testing::peer(&service, "/a2a/tools/agent-card.json")
            .header("Authorization", format!("Bearer {token}"));
        Client::connect(peer).await.unwrap()
    };
    let (ann, bob) = (bridge("ann-token").await, bridge("bob-token").await);
    let passing = async |client: &Client| {
        for passed in 0.. {
            if let Err(refusal) = client
                .send(Message::user(json!({ "tool": "whoami" })))
                .await
            {
                assert!(
                    refusal.status() == Some(429)
                        && refusal.to_string().contains("requestsPerSecond")
                );
                return passed;
            }
        }
        unreachable!()
    };
    assert_eq!((passing(&ann).await, passing(&bob).await), (5, 5));
    tokio::time::advance(std::time::Duration::from_secs(1)).await;
    assert_eq!(passing(&ann).await, 2);
}

#[tokio::test]
async fn each_call_and_approval_has_an_audit_event() {
    let events = Arc::new(Mutex::new(Vec::new()));
    let sink = events.clone();
    let audit = Audit::to(move |event| {
        assert_eq!((event.caller, event.arguments), (Some("ann"), None));
        sink.lock()
            .unwrap()
            .push(format!("{} {} {}", event.kind, event.tool, event.outcome));
    });
    let desk = Agent::new("Desk").handler(async |task: TaskContext| task.approve("Go?"));
    let server = serve(
        both(builder())
            .a2a(A2aProfile::new().agent(desk))
            .authenticate(tokens())
            .audit(audit),
    )
    .await;
    for name in ["whoami", "refuse", "secret"] {
        reply(legacy(server.url(), "tools/call", json!({ "name": name })).bearer_auth("ann-token"))
            .await;
    }
    for (path, answer) in [("tools", "yes"), ("tools", "no"), ("desk", "yes")] {
        let client = agent(&server, path, "ann-token").await.unwrap();
        let asked = task(
            client
                .send(Message::user(
                    json!({ "tool": "delete", "arguments": { "id": "7" } }),
                ))
                .await,
        );
        client
            .send(Message::user(answer).in_task(asked.id))
            .await
            .unwrap();
    }
    let hang = modern(
        server.url(),
        "tools/call",
        json!({ "name": "hang", "_meta": { "progressToken": 1 } }),
    );
    drop(hang.bearer_auth("ann-token").send().await.unwrap());
    until(async || events.lock().unwrap().len() >= 11).await;
    assert_eq!(
        events.lock().unwrap().join(", "),
        "call whoami done, call refuse failed, call secret refused, \
         call delete suspended, approval delete approved, call delete done, \
         call delete suspended, approval delete declined, call delete failed, \
         approval desk approved, call hang abandoned"
    );
}

#[tokio::test]
async fn with_authentication_the_log_has_the_events_and_arguments_only_if_asked() {
    for arguments in [false, true] {
        let (folder, mut settings) = (
            tempfile::tempdir().unwrap(),
            json!({ "auth": { "tokens": { "ci": "ci-token" } } }),
        );
        if arguments {
            settings["audit"] = json!({ "arguments": true });
        }
        write(
            folder.path(),
            "mcp.json",
            json!({ "toolnexus": settings }).to_string(),
        );
        let (_child, url, mut log) = listening(&mut program(folder.path(), &[])).await;
        assert_eq!(reply(http().get(format!("{url}/a2a"))).await.0, 401);
        reply(
            legacy(
                &url,
                "tools/call",
                json!({ "name": "add", "arguments": { "a": 1, "b": 2 } }),
            )
            .bearer_auth("ci-token"),
        )
        .await;
        let line = soon(log.recv()).await.unwrap();
        assert_has(
            &line,
            &[r#"audit {"kind":"call","caller":"ci","tool":"add","outcome":"done""#],
        );
        assert_eq!(line.contains(r#""arguments":{"a":1,"b":2}"#), arguments);
    }
}
