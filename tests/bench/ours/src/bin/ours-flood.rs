//! A `serve!()` program with default limits, and with the kinds of work that a flood can pile up.

use std::time::Duration;

use toolnexus::{Artifact, Context, TaskContext, ToolError, Value, agent, tool};

/// Add two integers.
#[tool]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

/// Hold on to some data for a second.
#[tool]
async fn hold(data: Value) -> bool {
    tokio::time::sleep(Duration::from_secs(1)).await;
    data.is_null()
}

/// Give a text of this many letters.
#[tool]
async fn write(letters: usize) -> String {
    "x".repeat(letters)
}

/// Ask a question that nobody will answer.
#[tool]
async fn ask(cx: Context) -> Result<(), ToolError> {
    Ok(cx.approve("Go on?")?)
}

/// Repeats what it is told.
#[agent(handler = echo)]
struct Echo;

async fn echo(task: TaskContext) -> Artifact {
    match task.message().data() {
        Some(data) => Artifact::new(data.clone()),
        None => Artifact::new(format!("echo: {}", task.text())),
    }
}

/// Never finishes.
#[agent(handler = wait)]
struct Wait;

async fn wait(_: TaskContext) {
    std::future::pending().await
}

fn main() {
    toolnexus::serve!(addr = "127.0.0.1:0")
}
