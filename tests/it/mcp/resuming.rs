//! The streams of a legacy session, which outlive their connections.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Semaphore, mpsc};
use toolnexus::{
    App, Context, FnTool, Server, SqlStore, ToolError, ToolSpec, ToolkitBuilder, Value, json, tool,
};

use super::client::Client;
use super::requests::{
    accept, initialize, initialize_as, legacy, listen_in_session, modern, next_message,
    post_in_session, stream, text_of,
};
use super::setup::everything;
use crate::support::{
    MINUTE, builder, http, mcp_and_a2a, reply, serve, skip_time, tokens, with_timeout,
};

/// The tool `pay`, which reports progress 1, waits to be let through, and reports progress 2.
struct Payment {
    gate: Arc<Semaphore>,
    /// Gets `started`, and then `paid` or `dropped`.
    events: mpsc::UnboundedReceiver<&'static str>,
}

/// Sends its event when the call ends, in whichever way.
struct Ending(mpsc::UnboundedSender<&'static str>, &'static str);

impl Drop for Ending {
    fn drop(&mut self) {
        let _ = self.0.send(self.1);
    }
}

impl Payment {
    fn app() -> (App, Self) {
        Self::app_from(builder())
    }

    fn app_from(toolkit: ToolkitBuilder) -> (App, Self) {
        let gate = Arc::new(Semaphore::new(0));
        let (sender, events) = mpsc::unbounded_channel();
        let shared = gate.clone();
        let pay = FnTool::new(ToolSpec::new("pay", ""), move |_, cx| {
            let (gate, sender) = (shared.clone(), sender.clone());
            async move {
                sender.send("started").unwrap();
                let mut ending = Ending(sender, "dropped");
                cx.progress(1, None, "");
                gate.acquire().await.unwrap().forget();
                cx.progress(2, None, "");
                ending.1 = "paid";
                drop(ending);
                Ok("paid")
            }
        });
        (mcp_and_a2a(toolkit.tool(pay)), Self { gate, events })
    }

    async fn start() -> (Server, Self) {
        let (app, payment) = Self::app();
        (serve(app).await, payment)
    }

    async fn next_event(&mut self) -> &'static str {
        with_timeout(self.events.recv()).await.unwrap()
    }
}

fn pay_with_progress() -> Value {
    json!({ "name": "pay", "_meta": { "progressToken": "p" } })
}

/// Sends a request, drops its connection after the first event, and returns that event's id.
async fn first_event_id(request: reqwest::RequestBuilder) -> String {
    let mut response = request.send().await.unwrap();
    let chunk = response.chunk().await.unwrap().unwrap();
    let mut lines = std::str::from_utf8(&chunk).unwrap().lines();
    let id = lines.find_map(|line| line.strip_prefix("id: "));
    id.unwrap().to_owned()
}

#[tokio::test]
async fn a_call_goes_on_without_its_connection_and_its_stream_is_resumed_as_often_as_needed() {
    let (server, mut payment) = Payment::start().await;
    let session = initialize(server.url(), json!({})).await;
    let call = legacy(server.url(), "tools/call", pay_with_progress());
    let id = first_event_id(call.header("mcp-session-id", &session)).await;

    payment.gate.add_permits(1);
    assert_eq!(payment.next_event().await, "started");
    assert_eq!(payment.next_event().await, "paid");

    for _ in 0..2 {
        let resume = listen_in_session(server.url(), &session).header("last-event-id", &id);
        let mut rest = stream(resume).await;
        assert_eq!(next_message(&mut rest).await["params"]["progress"], 2);
        assert_eq!(text_of(&next_message(&mut rest).await["result"]), "paid");
    }
}

#[tokio::test]
async fn a_silent_call_is_given_an_id_to_resume_it_with() {
    let (server, payment) = Payment::start().await;
    let session = initialize(server.url(), json!({})).await;
    let call = legacy(server.url(), "tools/call", json!({ "name": "pay" }));
    let id = first_event_id(call.header("mcp-session-id", &session)).await;

    let resume = listen_in_session(server.url(), &session).header("last-event-id", id);
    let mut rest = stream(resume).await;
    payment.gate.add_permits(1);

    assert_eq!(text_of(&next_message(&mut rest).await["result"]), "paid");
}

#[tokio::test]
async fn a_call_goes_on_when_its_connection_breaks_before_any_response() {
    let (server, mut payment) = Payment::start().await;
    let session = initialize(server.url(), json!({})).await;
    let params = json!({ "name": "pay" });
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    let request = http()
        .post(format!("{}/mcp", server.url()))
        .header("accept", "application/json")
        .header("mcp-session-id", &session)
        .json(&call);

    tokio::select! {
        response = request.send() => panic!("it has ended early: {response:?}"),
        event = payment.next_event() => assert_eq!(event, "started"),
    }
    // A round trip lets the server see that the connection has closed.
    initialize(server.url(), json!({})).await;
    payment.gate.add_permits(1);

    assert_eq!(payment.next_event().await, "paid");
}

#[tokio::test]
async fn a_call_without_a_connection_can_still_be_cancelled() {
    let (server, mut payment) = Payment::start().await;
    let session = initialize(server.url(), json!({})).await;
    let call = legacy(server.url(), "tools/call", pay_with_progress());
    first_event_id(call.header("mcp-session-id", &session)).await;
    assert_eq!(payment.next_event().await, "started");

    let method = "notifications/cancelled";
    let cancel = json!({ "jsonrpc": "2.0", "method": method, "params": { "requestId": 1 } });
    post_in_session(server.url(), &session, cancel).await;

    assert_eq!(payment.next_event().await, "dropped");
}

#[tokio::test]
async fn a_call_without_a_connection_ends_with_its_session() {
    let (server, mut payment) = Payment::start().await;
    let session = initialize(server.url(), json!({})).await;
    let call = legacy(server.url(), "tools/call", pay_with_progress());
    first_event_id(call.header("mcp-session-id", &session)).await;
    assert_eq!(payment.next_event().await, "started");

    let delete = http().delete(format!("{}/mcp", server.url()));
    let deleted = delete.header("mcp-session-id", &session).send().await;

    assert_eq!(deleted.unwrap().status(), 200);
    assert_eq!(payment.next_event().await, "dropped");
}

#[tokio::test]
async fn a_modern_client_still_cancels_a_call_by_closing_its_connection() {
    let (server, mut payment) = Payment::start().await;
    let mut messages = stream(modern(server.url(), "tools/call", pay_with_progress())).await;
    next_message(&mut messages).await;
    assert_eq!(payment.next_event().await, "started");

    drop(messages);

    assert_eq!(payment.next_event().await, "dropped");
}

#[tokio::test]
async fn the_streams_that_have_ended_last_are_kept_and_any_other_is_refused() {
    let (server, mut payment) = Payment::start().await;
    let session = initialize(server.url(), json!({})).await;
    let call =
        |params| legacy(server.url(), "tools/call", params).header("mcp-session-id", &session);
    let resume = |id: &str| listen_in_session(server.url(), &session).header("last-event-id", id);
    let short_call = async || {
        let meta = json!({ "progressToken": "p" });
        let params = json!({ "name": "steps", "arguments": { "count": 1 }, "_meta": meta });
        let id = first_event_id(call(params)).await;
        resume(&id).send().await.unwrap().text().await.unwrap();
        id
    };

    let slow = first_event_id(call(pay_with_progress())).await;
    let first_short = short_call().await;
    for _ in 0..16 {
        short_call().await;
    }
    payment.gate.add_permits(1);
    while payment.next_event().await != "paid" {}
    short_call().await;

    assert_eq!(resume(&slow).send().await.unwrap().status(), 200);
    assert_eq!(resume(&first_short).send().await.unwrap().status(), 400);
}

#[tokio::test]
async fn another_caller_cannot_resume_a_stream() {
    let (app, _payment) = Payment::app();
    let server = serve(app.authenticate(tokens())).await;
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {} });
    let opened = legacy(server.url(), "initialize", hello).bearer_auth("ann-token");
    let opened = opened.send().await.unwrap();
    let session = opened.headers()["mcp-session-id"].to_str().unwrap();
    let call = legacy(server.url(), "tools/call", pay_with_progress());
    let call = call.header("mcp-session-id", session);
    let id = first_event_id(call.bearer_auth("ann-token")).await;

    let resume = listen_in_session(server.url(), session).header("last-event-id", id);
    let response = resume.bearer_auth("bob-token").send().await.unwrap();

    assert_eq!(response.status(), 404);
}

#[tokio::test]
async fn a_notification_goes_out_on_only_one_stream_of_a_session() {
    let server = serve(mcp_and_a2a(everything())).await;
    let client = Client::legacy(server.url()).await;
    let mut older = client.subscribe("notes://1").await;
    let mut newer = client.subscribe("notes://2").await;
    let edit = async |id: u32| {
        let call = json!({ "name": "edit", "arguments": { "id": id } });
        client.get("tools/call", call).await;
    };

    edit(1).await;
    assert_eq!(next_message(&mut newer).await["params"]["uri"], "notes://1");

    // The older stream takes over once the server has seen the newer one close.
    drop(newer);
    let first = tokio::select! {
        first = next_message(&mut older) => first,
        () = async { for _ in 0..1000 { edit(2).await } } => panic!("nothing arrives"),
    };
    assert_eq!(first["params"]["uri"], "notes://2");
}

/// Reports progress around a question, and so reports the first steps twice.
#[tool]
async fn quiz(cx: Context) -> Result<String, ToolError> {
    cx.progress(1, None, "");
    cx.progress(2, None, "");
    let name: String = cx.ask("Name?")?;
    cx.progress(3, None, "");
    Ok(name)
}

#[tokio::test]
async fn progress_only_grows_though_a_call_runs_again_after_its_question() {
    let server = serve(mcp_and_a2a(builder().function(quiz))).await;

    for client in Client::both(server.url()).await {
        let call = json!({ "name": "quiz", "_meta": { "progressToken": "p" } });
        let answers = [accept(json!({ "value": "Ann" }))];

        let exchange = client.converse("tools/call", call, &answers).await;

        let reports = exchange.before.iter();
        let progress: Vec<_> = reports.filter_map(|it| it["progress"].as_u64()).collect();
        assert_eq!(progress, [1, 2, 3], "{client}");
    }
}

#[tokio::test]
async fn a_call_without_a_connection_ends_after_the_lifetime_of_a_question() {
    let limits = json!({ "toolnexus": { "limits": { "questionTtlMs": 50 } } });
    let (app, mut payment) = Payment::app_from(builder().config(limits));
    let server = serve(app).await;
    let session = initialize(server.url(), json!({})).await;
    let call = legacy(server.url(), "tools/call", pay_with_progress());

    first_event_id(call.header("mcp-session-id", &session)).await;

    assert_eq!(payment.next_event().await, "started");
    assert_eq!(payment.next_event().await, "dropped");
}

#[tokio::test]
async fn a_silent_call_gets_no_early_id_before_the_revision_2025_11_25() {
    for (revision, expected) in [
        ("2025-06-18", "application/json"),
        ("2025-11-25", "text/event-stream"),
    ] {
        let (server, mut payment) = Payment::start().await;
        let session = initialize_as(server.url(), revision, json!({})).await;
        let call = legacy(server.url(), "tools/call", json!({ "name": "pay" }));
        let call = call.header("mcp-session-id", &session);
        let pay_late = async {
            assert_eq!(payment.next_event().await, "started");
            skip_time(Duration::from_secs(2)).await;
            // A round trip lets the server see that the time has passed.
            initialize(server.url(), json!({})).await;
            payment.gate.add_permits(1);
        };

        let (response, ()) = tokio::join!(call.send(), pay_late);

        let response = response.unwrap();
        assert_eq!(response.headers()["content-type"], expected, "{revision}");
    }
}

#[tokio::test]
async fn a_finished_stream_can_be_resumed_for_five_minutes() {
    let (server, payment) = Payment::start().await;
    let session = initialize(server.url(), json!({})).await;
    let call = legacy(server.url(), "tools/call", pay_with_progress());
    let id = first_event_id(call.header("mcp-session-id", &session)).await;
    let resume = async || {
        let request = listen_in_session(server.url(), &session).header("last-event-id", &id);
        // This reads the stream to its end.
        reply(request).await.0
    };
    payment.gate.add_permits(1);
    assert_eq!(resume().await, 200);

    skip_time(4 * MINUTE).await;
    assert_eq!(resume().await, 200);
    skip_time(MINUTE).await;
    assert_eq!(resume().await, 400);
}

#[tokio::test]
async fn a_stream_is_resumed_only_on_its_own_replica() {
    let folder = tempfile::tempdir().unwrap();
    let database = format!("sqlite:{}/tasks.db", folder.path().display());
    let start_replica = async || {
        let (app, payment) = Payment::app();
        let store = SqlStore::open(&database).await.unwrap();
        (serve(app.store(store)).await, payment)
    };
    let (own, _payment) = start_replica().await;
    let (other, _) = start_replica().await;
    let session = initialize(own.url(), json!({})).await;
    let call = legacy(own.url(), "tools/call", pay_with_progress());
    let id = first_event_id(call.header("mcp-session-id", &session)).await;

    for (replica, expected) in [(&other, 404), (&own, 200)] {
        let resume = listen_in_session(replica.url(), &session).header("last-event-id", &id);

        assert_eq!(resume.send().await.unwrap().status(), expected);
    }
}

#[tokio::test]
async fn an_older_client_gets_an_id_with_a_progress_report_a_log_message_or_a_question() {
    let (app, _payment) = Payment::app_from(everything());
    let server = serve(app).await;
    let logging = json!({ "name": "edit", "arguments": { "id": 1 } });

    for params in [pay_with_progress(), logging, json!({ "name": "enrol" })] {
        let session = initialize_as(server.url(), "2025-06-18", json!({ "elicitation": {} })).await;
        let call = legacy(server.url(), "tools/call", params);
        let id = first_event_id(call.header("mcp-session-id", &session)).await;

        let resume = listen_in_session(server.url(), &session).header("last-event-id", id);
        assert_eq!(resume.send().await.unwrap().status(), 200);
    }
}

#[tokio::test]
async fn a_session_keeps_exactly_16_finished_streams() {
    let server = serve(mcp_and_a2a(builder())).await;
    let session = initialize(server.url(), json!({})).await;
    // This reads the stream to its end.
    let resume = async |id: &str| {
        reply(listen_in_session(server.url(), &session).header("last-event-id", id))
            .await
            .0
    };

    let mut ids = Vec::new();
    for _ in 0..17 {
        let meta = json!({ "progressToken": "p" });
        let params = json!({ "name": "steps", "arguments": { "count": 1 }, "_meta": meta });
        let call = legacy(server.url(), "tools/call", params);
        let id = first_event_id(call.header("mcp-session-id", &session)).await;
        resume(&id).await;
        ids.push(id);
    }

    assert_eq!(resume(&ids[0]).await, 400);
    assert_eq!(resume(&ids[1]).await, 200);
}
