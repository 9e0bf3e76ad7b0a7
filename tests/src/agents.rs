//! An agent with a handler, one run by a model, and the one that the A2A TCK expects.

use std::time::Duration;

use toolnexus::{Artifact, Message, Part, Reply, TaskContext, ToolError, agent, json, skill};

use crate::tools::{PACKING, add, delete};

/// Repeats a message.
#[skill(name = "echo", tags("demo"), examples("hi"))]
pub const ECHO: &str = "Reply with the user's own words.";

/// Repeats what it is told.
#[agent(version = "2.1.0", provider(organization = "Example", url = "https://example.com"), skills(ECHO), handler = Echo::reply, default)]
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
    let asks = |prefix: &str| task.message().message_id.starts_with(prefix);
    let file = || Part::bytes("tck", "text/plain").named("output.txt");
    let artifact: Part = match () {
        () if asks("tck-message-response") => {
            return Ok(Message::agent("Direct message response").into());
        }
        () if asks("tck-reject-task") => return Ok(Reply::reject("rejected")),
        () if asks("tck-input-required") => {
            // Each further message is taken as more input, until one asks for the end.
            for round in 1.. {
                task.ask::<String>("More?")?;
                if !task.history()[round * 2]
                    .message_id
                    .starts_with("tck-input-required")
                {
                    break;
                }
            }
            return Ok(Reply::complete("Hello from TCK"));
        }
        () if asks("test-resubscribe-message-id") => {
            task.working("waiting").await;
            tokio::time::sleep(Duration::from_secs(4)).await;
            return Ok(().into());
        }
        () if asks("tck-stream-artifact-chunked") => {
            task.chunk("chunks", "chunk-1 ").await;
            task.last_chunk("chunks", "chunk-2").await;
            return Ok(().into());
        }
        () if asks("tck-artifact-file-url") => {
            Part::url("https://example.com/output.txt", "text/plain").named("output.txt")
        }
        () if asks("tck-artifact-file") || asks("tck-stream-artifact-file") => file(),
        () if asks("tck-artifact-text") => "Generated text content".into(),
        () if asks("tck-artifact-data") => json!({ "key": "value", "count": 42 }).into(),
        () if asks("tck-stream-artifact-text") => "Streamed text content".into(),
        () if asks("tck-stream") => "Stream hello from TCK".into(),
        () => return Ok(Reply::complete("Hello from TCK")),
    };
    Ok(Artifact::new(artifact).into())
}
