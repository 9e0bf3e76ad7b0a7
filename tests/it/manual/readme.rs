//! Ties the README's examples and limits to tests. Its workflow is no whole program, and so cannot
//! be a doctest.

use std::time::Duration;

use tokio::io::{AsyncReadExt as _, AsyncWriteExt as _};
use toolnexus::a2a::TaskState;
use toolnexus::testing::{ScriptedModel, Simulation};
use toolnexus::{Caller, Client, Context, ToolError, Toolkit, json, tool};

use crate::support::{
    assert_has, builder, http, listening, mcp_and_a2a, program, reply, serve, with_timeout,
};

include!("readme_workflow.rs");

mod bank {
    use std::sync::Mutex;

    pub(super) static REQUESTS: Mutex<Vec<&str>> = Mutex::new(Vec::new());

    fn request(what: &'static str) -> std::io::Result<String> {
        REQUESTS.lock().unwrap().push(what);
        Ok(what.to_owned())
    }

    pub(super) async fn reserve(_key: &str, _cents: u64) -> std::io::Result<String> {
        request("reserve")
    }

    pub(super) async fn release(_hold: &str) -> std::io::Result<String> {
        request("release")
    }

    pub(super) async fn transfer(_hold: &str) -> std::io::Result<String> {
        request("transfer")
    }
}

/// The tests of MCP, A2A, the model loop and the command line each call the fixture's `delete`.
#[test]
fn the_readme_shows_the_function_that_each_kind_of_caller_is_tested_with() {
    let readme = include_str!("../../../README.md");
    let (_, example) = readme.split_once("#[tool(destructive)]\n").unwrap();
    let (function, _) = example.split_once("\nfn main").unwrap();

    let tested = format!("#[tool(destructive)]\npub {function}");

    assert!(include_str!("../../src/tools.rs").contains(&tested));
}

#[test]
fn the_readme_shows_the_workflow_that_is_run_here() {
    let readme = include_str!("../../../README.md");

    assert!(readme.contains(include_str!("readme_workflow.rs")));
}

#[tokio::test]
async fn the_workflow_outlives_restarts_and_releases_its_hold_if_it_is_declined() {
    let app = || mcp_and_a2a(Toolkit::builder().function(pay)).role("manager", ["mike"]);
    let mut simulation = Simulation::start(app).await.unwrap();

    for (is_approved, state, last_request) in [
        (true, TaskState::Completed, "transfer"),
        (false, TaskState::Failed, "release"),
    ] {
        simulation.set_caller(Caller::named("ann"));
        let task = simulation.call("pay", json!({ "cents": 5 })).await.unwrap();
        simulation.restart().await.unwrap();

        let question = task.question().unwrap();
        let answer = if is_approved {
            question.approve()
        } else {
            question.decline("No.")
        };
        simulation.set_caller(Caller::named("mike").with_role("manager"));
        simulation.answer(&task.id, answer).await.unwrap();
        simulation.restart().await.unwrap();
        simulation
            .advance(Duration::from_secs(86_400))
            .await
            .unwrap();

        assert_eq!(simulation.task(&task.id).await.unwrap().state(), state);
        let requests = std::mem::take(&mut *bank::REQUESTS.lock().unwrap());
        assert_eq!(requests, ["reserve", last_request]);
    }
}

#[tokio::test]
async fn the_server_does_not_speak_http_2() {
    let server = serve(mcp_and_a2a(builder())).await;
    let mut stream = tokio::net::TcpStream::connect(server.addr()).await.unwrap();
    let preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

    stream.write_all(preface).await.unwrap();

    // A server of HTTP/2 would answer with a frame of settings.
    let mut answer = [0; 1];
    let read = with_timeout(stream.read_exact(&mut answer)).await;
    assert!(read.is_err() || answer == *b"H", "{answer:?}");
}

#[tokio::test]
async fn a_card_does_not_offer_grpc() {
    let server = serve(mcp_and_a2a(builder())).await;

    let (_, card) = reply(http().get(format!("{}/a2a/tools/agent-card.json", server.url()))).await;

    assert_has(&card, &["JSONRPC"]);
    assert!(!card.to_string().contains("GRPC"), "{card}");
}

#[tokio::test]
async fn without_a_store_a_task_is_lost_on_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let (mut first, url, _log) = listening(&mut program(folder.path(), &[])).await;
    let call = json!({ "data": { "tool": "delete", "arguments": { "id": "7" } } });
    let message = json!({ "messageId": "1", "role": "ROLE_USER", "parts": [call] });
    let send = http().post(format!("{url}/a2a/tools/message:send"));
    let (_, sent) = reply(send.json(&json!({ "message": message }))).await;
    let id = sent["task"]["id"].as_str().unwrap();
    let read = |url: &str| reply(http().get(format!("{url}/a2a/tools/tasks/{id}")));
    assert_eq!(read(&url).await.0, 200);

    first.kill().await.unwrap();
    let (_second, url, _log) = listening(&mut program(folder.path(), &[])).await;

    assert_eq!(read(&url).await.0, 404);
}

#[toolnexus::agent]
struct Teller;

#[tokio::test]
async fn without_a_store_a_conversation_is_lost_on_a_restart() {
    for run in ["first", "second"] {
        let model = ScriptedModel::new().text("One.").text("Two.");
        let app = mcp_and_a2a(Toolkit::builder().agent_of::<Teller>());
        let server = serve(app.client(Client::with_provider(model.clone()))).await;

        for id in [format!("{run}-1"), format!("{run}-2")] {
            let parts = json!([{ "text": "Count." }]);
            let message =
                json!({ "messageId": id, "contextId": "c", "role": "ROLE_USER", "parts": parts });
            let send = http().post(format!("{}/a2a/teller/message:send", server.url()));
            reply(send.json(&json!({ "message": message }))).await;
        }
        server.stop().await;

        let lengths: Vec<_> = model
            .requests()
            .iter()
            .map(|it| it.messages.len())
            .collect();
        assert_eq!(lengths, [1, 3], "{run}");
    }
}
