//! An agent with a handler, one run by a model, and the one that the A2A TCK expects.

use std::time::Duration;

use toolnexus::{Artifact, Message, Part, Reply, TaskContext, ToolError, agent, json, skill};

use crate::tools::{PACKING, add, delete};

/// Repeats a message.
#[skill(name = "echo", tags("demo"), examples("hi"))]
pub const ECHO: &str = "Reply with the user's own words.";

/// Repeats what it is told.
#[agent(
    version = "2.1.0",
    provider(organization = "Example", url = "https://example.com"),
    skills(ECHO),
    handler = Echo::reply,
    default
)]
#[derive(Debug)]
pub struct Echo;

impl Echo {
    async fn reply(&self, task: TaskContext) -> String {
        format!("echo: {}", task.text())
    }
}

/// Does arithmetic.
#[agent(name = "Maths Tutor", tools(add, delete, "up_*"), skills(PACKING))]
#[derive(Debug)]
pub struct Tutor;

/// Does what the start of each message's id asks for.
#[agent(handler = scenario)]
#[derive(Debug)]
pub struct Tck;

async fn scenario(task: TaskContext) -> Result<Reply, ToolError> {
    let id = &task.message().message_id;
    if id.starts_with("tck-message-response") {
        return Ok(Message::agent("Direct message response").into());
    }
    if id.starts_with("tck-reject-task") {
        return Ok(Reply::reject("rejected"));
    }
    if id.starts_with("tck-input-required") {
        ask_until_told_to_end(&task)?;
        return Ok(Reply::complete("Hello from TCK"));
    }
    if id.starts_with("test-resubscribe-message-id") {
        // The TCK needs the task to stay open while it subscribes again.
        task.working("waiting").await;
        tokio::time::sleep(Duration::from_secs(4)).await;
        return Ok(().into());
    }
    if id.starts_with("tck-stream-artifact-chunked") {
        task.chunk("chunks", "chunk-1 ").await;
        task.last_chunk("chunks", "chunk-2").await;
        return Ok(().into());
    }
    match requested_artifact(id) {
        Some(part) => Ok(Artifact::new(part).into()),
        None => Ok(Reply::complete("Hello from TCK")),
    }
}

/// Asks for more input until an answer comes whose id does not ask for another question.
fn ask_until_told_to_end(task: &TaskContext) -> Result<(), ToolError> {
    for round in 1.. {
        task.ask::<String>("More?")?;
        // The history has the first message, and then a question and an answer for each round.
        let history = task.history();
        let answer = &history[round * 2];
        if !answer.message_id.starts_with("tck-input-required") {
            break;
        }
    }
    Ok(())
}

/// Returns the content of the artifact that a message's id asks for, if it asks for one.
fn requested_artifact(message_id: &str) -> Option<Part> {
    let url = Part::url("https://example.com/output.txt", "text/plain").named("output.txt");
    let file = Part::bytes("tck", "text/plain").named("output.txt");
    let data = json!({ "key": "value", "count": 42 });

    // The first match wins, so a prefix comes after any longer one that starts with it.
    let parts_by_prefix = [
        ("tck-artifact-file-url", url),
        ("tck-artifact-file", file.clone()),
        ("tck-artifact-text", "Generated text content".into()),
        ("tck-artifact-data", data.into()),
        ("tck-stream-artifact-file", file),
        ("tck-stream-artifact-text", "Streamed text content".into()),
        ("tck-stream", "Stream hello from TCK".into()),
    ];
    for (prefix, part) in parts_by_prefix {
        if message_id.starts_with(prefix) {
            return Some(part);
        }
    }
    None
}
