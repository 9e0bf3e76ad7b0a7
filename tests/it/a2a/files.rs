//! The files that a model's tools return reach the agent's caller as artifacts.

use std::future::ready;

use toolnexus::a2a::{Client, PartContent, SendOptions, Task, TaskState};
use toolnexus::llm::{Completion, ModelError, ModelRequest, Provider, TextSink, ToolCall};
use toolnexus::testing::{ScriptedModel, Simulation, each_crash};
use toolnexus::{
    Agent, Content, FnTool, Hint, Message, ModelClient, Output, Part, TaskContext, ToolSpec,
    async_trait, json,
};

use super::common::agents::app_with;
use super::common::client::task;
use super::common::events::outline;
use crate::support::serve;

const PDF: &[u8] = b"%PDF-1.7\0";

/// The tool `render`, which returns a text, a PDF, a picture and a sound.
fn render() -> FnTool {
    let spec = ToolSpec::new("render", "").with_hint(Hint::ReadOnly, true);
    FnTool::new(spec, |_, _| {
        let pdf = Content::file(
            "https://a.example/Q1%20report.pdf?key=k",
            PDF,
            "application/pdf",
        );
        let output = Output::from("rendered")
            .with(pdf)
            .with(Content::image([1], "image/png"))
            .with(Content::audio([2], "audio/wav"));
        ready(Ok(output))
    })
}

fn media_types(task: &Task) -> Vec<&str> {
    let parts = task.artifacts.iter().flat_map(|artifact| &artifact.parts);
    parts
        .filter_map(|part| part.media_type.as_deref())
        .collect()
}

async fn send(agent: Agent, model: ScriptedModel, options: SendOptions) -> Task {
    let server = serve(app_with([agent]).client(ModelClient::with_provider(model))).await;
    let client = Client::connect(server.url()).await.unwrap();
    task(client.send_with("hi", options).await)
}

fn renders() -> ScriptedModel {
    ScriptedModel::new().call("render", json!({})).text("Here.")
}

const ALL_FILES: [&str; 3] = ["application/pdf", "image/png", "audio/wav"];

#[tokio::test]
async fn each_file_that_a_tool_returns_becomes_an_artifact() {
    let task = send(
        Agent::new("Clerk").tool(render()),
        renders(),
        SendOptions::new(),
    )
    .await;

    assert_eq!(media_types(&task), ALL_FILES);
    let pdf = &task.artifacts[0].parts[0];
    assert_eq!(pdf.content, PartContent::Bytes(PDF.to_vec()));
    assert_eq!(pdf.filename.as_deref(), Some("Q1 report.pdf"));
    assert_eq!(task.text(), "Here.");
}

#[tokio::test]
async fn a_stream_gets_the_files_before_the_answer() {
    let app = app_with([Agent::new("Clerk").tool(render())]);
    let server = serve(app.client(ModelClient::with_provider(renders()))).await;
    let client = Client::connect(server.url()).await.unwrap();

    let (_, mut events) = outline(client.stream("hi").await.unwrap()).await;

    events.retain(|event| event.starts_with('='));
    assert_eq!(events, ["=.", "=.", "=.", "=Here."]);
}

#[tokio::test]
async fn only_the_files_that_the_caller_accepts_are_sent() {
    let options = SendOptions::new().accept(["text", "image/*"]);

    let task = send(Agent::new("Clerk").tool(render()), renders(), options).await;

    assert_eq!(media_types(&task), ["image/png"]);
}

#[tokio::test]
async fn the_files_of_a_teams_members_reach_the_caller_too() {
    let scanner = async |_: TaskContext| Part::bytes([3], "image/tiff");
    let clerk = Agent::new("Clerk")
        .team(Agent::new("Helper").tool(render()))
        .team(Agent::new("Scanner").handler(scanner));
    let model = ScriptedModel::new()
        .call("helper", json!({ "task": "render" }))
        .call("render", json!({}))
        .text("Rendered.")
        .call("scanner", json!({ "task": "scan" }))
        .text("Here.");

    let task = send(clerk, model, SendOptions::new()).await;

    assert_eq!(
        media_types(&task),
        [&ALL_FILES[..], &["image/tiff"]].concat()
    );
}

/// A model that calls `render`, then `delete`, which asks, and then answers.
struct RendersAndDeletes;

#[async_trait]
impl Provider for RendersAndDeletes {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        let results = request.messages.iter().flat_map(|it| it.results());
        Ok(match results.count() {
            0 => Completion::new([ToolCall::new("render", json!({}))]),
            1 => Completion::new([ToolCall::new("delete", json!({ "id": "7" }))]),
            _ => Completion::new(["Here."]),
        })
    }
}

#[tokio::test]
async fn a_file_is_sent_once_through_a_question_and_every_crash() {
    let app = || {
        let clerk = Agent::new("Clerk").tool(render()).tools_named(["delete"]);
        app_with([clerk]).client(ModelClient::with_provider(RendersAndDeletes))
    };
    each_crash(async |crash| {
        let mut simulation = Simulation::start_with(app, crash).await.unwrap();
        let mut task = simulation.send("clerk", Message::user("hi")).await.unwrap();

        if let Some(question) = task.question() {
            task = simulation
                .answer(&task.id, question.approve())
                .await
                .unwrap();
        }

        assert_eq!(task.state(), TaskState::Completed);
        assert_eq!(media_types(&task), ALL_FILES);
    })
    .await;
}

#[tokio::test]
async fn a_replay_does_not_stream_a_file_again() {
    let clerk = Agent::new("Clerk").tool(render()).tools_named(["delete"]);
    let app = app_with([clerk]).client(ModelClient::with_provider(RendersAndDeletes));
    let server = serve(app).await;
    let client = Client::connect(server.url()).await.unwrap();
    let asking = task(client.send("hi").await);
    assert_eq!(media_types(&asking), ALL_FILES);

    let answer = client.stream(Message::user("yes").in_task(asking.id));
    let (_, mut events) = outline(answer.await.unwrap()).await;

    events.retain(|event| event.starts_with('='));
    assert_eq!(events.len(), 1, "{events:?}");
    assert!(events[0].starts_with("=Here."), "{events:?}");
}
