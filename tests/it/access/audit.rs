//! The audit events of calls and approvals, in a callback and in the program's log.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use toolnexus::{
    A2aProfile, Agent, Audit, Message, Server, TaskContext, Value, a2a, json, testing,
};

use super::common::connect;
use crate::a2a::task;
use crate::mcp::{legacy, modern};
use crate::support::{
    assert_has, builder, listening, mcp_and_a2a, program, reply, serve, tokens, wait_until,
    with_timeout, write,
};

/// A server that records its audit events, and on which Ann makes every request.
struct AuditedServer {
    server: Server,
    events: Arc<Mutex<Vec<String>>>,
}

impl AuditedServer {
    /// Serves the usual tools, and the agent `Desk`, which asks for an approval.
    async fn start() -> Self {
        let events = Arc::new(Mutex::new(Vec::new()));
        let recorded = events.clone();
        let audit = Audit::to(move |event| {
            assert_eq!(event.caller, Some("ann"));
            assert_eq!(event.arguments, None);
            let line = format!("{} {} {}", event.kind, event.tool, event.outcome);
            recorded.lock().unwrap().push(line);
        });
        let desk = Agent::new("Desk").handler(async |task: TaskContext| task.approve("Go?"));
        let app = mcp_and_a2a(builder())
            .a2a(A2aProfile::new().agent(desk))
            .authenticate(tokens())
            .audit(audit);
        let server = serve(app).await;
        Self { server, events }
    }

    /// Sends `message` to an agent, and gives `answer` to the question that comes back.
    async fn send_and_answer(&self, agent: &str, message: Message, answer: &str) {
        let url = self.server.url();
        let client = connect(url, agent, "ann-token").await.unwrap();
        let asked = task(client.send(message).await);
        let answer = Message::user(answer).in_task(asked.id);
        client.send(answer).await.unwrap();
    }

    /// Asserts that exactly the `expected` events arrive, each as its kind, tool and outcome.
    async fn assert_events(&self, expected: &[&str]) {
        wait_until(async || self.events.lock().unwrap().len() >= expected.len()).await;
        assert_eq!(*self.events.lock().unwrap(), expected);
    }
}

fn delete_call() -> Message {
    Message::user(json!({ "tool": "delete", "arguments": { "id": "7" } }))
}

#[tokio::test]
async fn each_call_is_audited_with_its_outcome() {
    let audited = AuditedServer::start().await;

    // The tool `refuse` returns an error, and there is no tool `secret`.
    for name in ["whoami", "refuse", "secret"] {
        let call = legacy(audited.server.url(), "tools/call", json!({ "name": name }));
        reply(call.bearer_auth("ann-token")).await;
    }

    let expected = [
        "call whoami done",
        "call refuse failed",
        "call secret refused",
    ];
    audited.assert_events(&expected).await;
}

#[tokio::test]
async fn each_answer_to_a_request_for_approval_is_audited() {
    let audited = AuditedServer::start().await;

    audited.send_and_answer("tools", delete_call(), "yes").await;
    audited.send_and_answer("tools", delete_call(), "no").await;
    audited.send_and_answer("desk", "hi".into(), "yes").await;

    let expected = [
        "call delete suspended",
        "approval delete approved",
        "call delete done",
        "call delete suspended",
        "approval delete declined",
        "call delete failed",
        "approval desk approved",
    ];
    audited.assert_events(&expected).await;
}

#[tokio::test]
async fn a_call_whose_client_hangs_up_is_audited_as_abandoned() {
    let audited = AuditedServer::start().await;
    // Asking for progress makes the response start while the tool is still running.
    let params = json!({ "name": "hang", "_meta": { "progressToken": 1 } });
    let call = modern(audited.server.url(), "tools/call", params);

    let response = call.bearer_auth("ann-token").send().await.unwrap();
    drop(response);

    audited.assert_events(&["call hang abandoned"]).await;
}

/// Runs the program with `settings`, has the caller `ci` add 1 and 2, and returns the first line
/// that the program logs once it is listening.
async fn log_line_of_a_call(settings: Value) -> String {
    let folder = tempfile::tempdir().unwrap();
    let config = json!({ "toolnexus": settings });
    write(folder.path(), "mcp.json", config.to_string());
    let (_child, url, mut log) = listening(&mut program(folder.path(), &[])).await;

    let params = json!({ "name": "add", "arguments": { "a": 1, "b": 2 } });
    reply(legacy(&url, "tools/call", params).bearer_auth("ci-token")).await;
    with_timeout(log.recv()).await.unwrap()
}

const LOGGED_CALL: &str = r#"audit {"kind":"call","caller":"ci","tool":"add","outcome":"done""#;
const LOGGED_ARGUMENTS: &str = r#""arguments":{"a":1,"b":2}"#;

#[tokio::test]
async fn with_authentication_calls_are_logged_without_their_arguments() {
    let settings = json!({ "auth": { "tokens": { "ci": "ci-token" } } });

    let line = log_line_of_a_call(settings).await;

    assert_has(&line, &[LOGGED_CALL]);
    assert!(!line.contains(LOGGED_ARGUMENTS), "{line}");
}

#[tokio::test]
async fn arguments_are_logged_if_the_config_asks_for_them() {
    let settings = json!({
        "auth": { "tokens": { "ci": "ci-token" } },
        "audit": { "arguments": true },
    });

    let line = log_line_of_a_call(settings).await;

    assert_has(&line, &[LOGGED_CALL, LOGGED_ARGUMENTS]);
}

#[tokio::test(start_paused = true)]
async fn refused_sign_ins_get_a_thousand_events_and_then_ten_a_second() {
    let reasons = Arc::new(Mutex::new(Vec::new()));
    let recorded = reasons.clone();
    let audit = Audit::to(move |event| {
        let reason = event.reason.unwrap().to_owned();
        recorded.lock().unwrap().push(reason);
    });
    let app = mcp_and_a2a(builder()).authenticate(tokens()).audit(audit);
    let service = app.build().await.unwrap();
    let flood = async |attempts| {
        for _ in 0..attempts {
            let peer = testing::peer(&service, "/a2a/tools/agent-card.json");
            let peer = peer.header("Authorization", "Bearer unknown");
            a2a::Client::connect(peer).await.unwrap_err();
        }
    };

    flood(1050).await;
    tokio::time::advance(Duration::from_secs(1)).await;
    flood(50).await;

    let reasons = reasons.lock().unwrap();
    assert_eq!(reasons.len(), 1010);
    assert_has(&reasons[0], &["not known"]);
    assert_has(&reasons[1000], &["more that are left out"]);
}
