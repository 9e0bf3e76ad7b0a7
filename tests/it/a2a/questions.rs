//! Tasks that wait for input or for a login, and the messages that answer them.

use toolnexus::a2a::{Client, Task, TaskState};
use toolnexus::{Agent, Message, Part, Request, RequestKind, TaskContext, ToolError, json};

use super::common::agents::{self, serve_agents};
use super::common::client::{ALL_PROTOCOLS, JSON_RPC_V1, connect, error_code, task};
use super::common::codes::INVALID_PARAMS;

async fn answer(client: &Client, task_id: &str, part: impl Into<Part>) -> Task {
    task(client.send(Message::user(part).in_task(task_id)).await)
}

#[tokio::test]
async fn each_answer_resumes_the_task_without_repeating_earlier_work() {
    for protocol in ALL_PROTOCOLS {
        let server = serve_agents([agents::asker()]).await;
        let client = connect(&server, "/a2a/asker", protocol).await;

        let first = task(client.send("hi").await);
        assert_eq!(first.state(), TaskState::InputRequired, "{protocol:?}");
        assert_eq!(first.status.text(), "Name?", "{protocol:?}");

        let second = answer(&client, &first.id, "Ann").await;
        assert_eq!(second.state(), TaskState::InputRequired, "{protocol:?}");
        assert_eq!(second.status.text(), "Delete 7?", "{protocol:?}");

        let done = answer(&client, &second.id, json!({ "ok": true })).await;
        assert_eq!(done.state(), TaskState::Completed, "{protocol:?}");
        let text = done.text();
        assert_eq!(text, "Hello Ann, ticket 1: deleted 7", "{protocol:?}");
        // The history has the first message, two questions and two answers.
        assert_eq!(done.history.len(), 5, "{protocol:?}");
    }
}

#[tokio::test]
async fn an_answer_for_another_context_or_question_is_refused_without_a_trace() {
    for protocol in ALL_PROTOCOLS {
        let server = serve_agents([agents::asker()]).await;
        let client = connect(&server, "/a2a/asker", protocol).await;
        let id = task(client.send("hi").await).id;

        let in_other_context = Message::user("Ann").in_task(&id).in_context("other");
        let result = client.send(in_other_context).await;
        assert_eq!(error_code(result), INVALID_PARAMS, "{protocol:?}");

        let to_other_question = Message::user(json!({ "id": "other", "ok": true })).in_task(&id);
        let result = client.send(to_other_question).await;
        assert_eq!(error_code(result), INVALID_PARAMS, "{protocol:?}");

        answer(&client, &id, "Ann").await;
        let done = answer(&client, &id, json!({ "ok": true })).await;
        let text = done.text();
        assert_eq!(text, "Hello Ann, ticket 1: deleted 7", "{protocol:?}");
        // The history has the first message, two questions and the two accepted answers.
        assert_eq!(done.history.len(), 5, "{protocol:?}");
    }
}

fn login_agent() -> Agent {
    async fn handler(task: TaskContext) -> Result<&'static str, ToolError> {
        let login = Request::new(RequestKind::Authorization, "Log in");
        task.request(login.with_url("https://id.example/"))?;
        Ok("logged in")
    }
    agents::named("Login").handler(handler)
}

#[tokio::test]
async fn a_login_is_auth_required_with_its_url() {
    let server = serve_agents([login_agent()]).await;
    let client = connect(&server, "/a2a/login", JSON_RPC_V1).await;

    let asked = task(client.send("hi").await);

    assert_eq!(asked.state(), TaskState::AuthRequired);
    assert_eq!(asked.status.text(), "Log in\nhttps://id.example/");
}

#[tokio::test]
async fn only_a_clear_yes_confirms_a_login() {
    let server = serve_agents([login_agent()]).await;
    let client = connect(&server, "/a2a/login", JSON_RPC_V1).await;
    for (part, expected) in [
        (Part::from(" Yes "), TaskState::Completed),
        (Part::from("yes, but wait"), TaskState::Failed),
        (Part::from(json!({ "ok": "true" })), TaskState::Failed),
    ] {
        let asked = task(client.send("hi").await);

        let ended = answer(&client, &asked.id, part.clone()).await;

        assert_eq!(ended.state(), expected, "{part:?}");
    }
}
