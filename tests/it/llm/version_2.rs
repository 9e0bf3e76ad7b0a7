//! A task of format version 2 that waits with a cost, files and dropped reasoning behind it.

use std::path::Path;

use toolnexus::a2a::{Client, ListOptions};
use toolnexus::llm::{Completion, File, ModelError, ModelErrorKind, Opaque, Part, Price, ToolCall};
use toolnexus::testing::{ScriptedModel, a2a_client};
use toolnexus::{
    A2aProfile, Agent, App, Content, FnTool, Message, Output, Service, ToolSpec, json,
};

use super::helpers::client_of;
use crate::a2a::task;
use crate::stores::databases::execute;
use crate::support::{assert_has, builder};

const DATABASE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/databases/version-2-models.db");

fn url_in(folder: &Path) -> String {
    format!("sqlite:{}", folder.join("tasks.db").display())
}

async fn serve(folder: &Path, model: &ScriptedModel) -> (Service, Client) {
    let record = FnTool::new(ToolSpec::new("record", ""), async |_, _| {
        Ok(Output::from(Content::audio("RIFF", "audio/wav")))
    });
    let settings = json!({ "store": url_in(folder), "limits": { "storeRetentionMs": u64::MAX } });
    let builder = builder()
        .tool(record)
        .config(json!({ "toolnexus": settings }));
    let service = App::new(builder)
        .a2a(A2aProfile::new().agent(Agent::over_toolkit("Desk")))
        .client(client_of(model).price(Price::per_million(1000.0, 0.0)))
        .build()
        .await
        .unwrap();
    let desk = a2a_client(&service, "/").await.unwrap();
    (service, desk)
}

/// A reply that has reasoning before `part`, and costs 1.
fn reply(part: impl Into<Part>) -> Completion {
    let reasoning = Part::Reasoning(Opaque::new("test", json!("hm")));
    let mut completion = Completion::new([reasoning, part.into()]);
    completion.usage.input_tokens = 1000;
    completion
}

#[tokio::test]
#[ignore = "writes the fixture of the format version that is not released yet"]
async fn write_the_database_of_version_2() {
    let model = ScriptedModel::new()
        .reply(reply(ToolCall::new("record", json!({}))))
        .reply(reply("Noted."))
        .reply(reply(ToolCall::new("record", json!({}))))
        .fail(ModelError::new("stale").with_kind(ModelErrorKind::StaleReasoning))
        .reply(reply(ToolCall::new("delete", json!({ "id": "7" }))));
    let folder = tempfile::tempdir().unwrap();
    let (service, desk) = serve(folder.path(), &model).await;

    for prompt in ["Listen.", "Listen, and delete."] {
        desk.send(Message::user(prompt).in_context("c"))
            .await
            .unwrap();
    }
    service.stop().await;

    let _ = std::fs::remove_file(DATABASE);
    execute(&url_in(folder.path()), &format!("VACUUM INTO '{DATABASE}'")).await;
}

#[tokio::test]
async fn a_stored_task_resumes_with_its_cost_its_files_and_its_mended_transcript() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(DATABASE, folder.path().join("tasks.db")).unwrap();
    let model = ScriptedModel::new().reply(reply("Deleted."));
    let (service, desk) = serve(folder.path(), &model).await;
    let waiting = desk
        .tasks(ListOptions::new())
        .await
        .unwrap()
        .tasks
        .remove(0);

    let done = task(desk.send(Message::user("yes").in_task(waiting.id)).await);

    assert_eq!(done.text(), "Deleted.");
    assert_eq!(done.metadata["usage"]["cost"], 3.0);
    let sound = File::bytes("RIFF", "audio/wav");
    assert_has(done.status.text(), &[&sound.to_string()]);
    let messages = &model.requests()[0].messages;
    assert_has(
        &messages[2].results().next().unwrap().text,
        &["cannot be shown"],
    );
    let parts = messages.iter().flat_map(|message| &message.parts);
    assert_eq!(
        parts.filter(|it| matches!(it, Part::Reasoning(_))).count(),
        1
    );
    service.stop().await;
}
