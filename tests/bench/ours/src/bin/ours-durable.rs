//! A `serve!()` program with the work that the part `durable` measures.

use std::time::Duration;

use toolnexus::llm::{Completion, ModelError, ModelRequest, Provider, TextSink};
use toolnexus::{Client, TaskContext, ToolError, agent, async_trait};

/// Sleeps for a day.
#[agent(handler = sleep, durable)]
struct Sleeper;

async fn sleep(task: TaskContext) -> Result<(), ToolError> {
    task.sleep(Duration::from_secs(86_400)).await
}

/// Sends 10,000 chunks.
#[agent(handler = stream)]
struct Streamer;

async fn stream(task: TaskContext) {
    for number in 0..10_000 {
        task.chunk("text", format!("{number} ")).await;
    }
}

/// Makes steps, one after another.
#[agent(handler = step, durable)]
struct Stepper;

async fn step(task: TaskContext) -> Result<String, ToolError> {
    let mut sum = 0;
    for number in 0..bench_common::STEPS {
        sum += task
            .step("count", async |_| Ok::<u32, ToolError>(number))
            .await?;
    }
    Ok(format!("sum {sum}"))
}

/// Is run by the model.
#[agent]
struct Talker;

/// Answers at once with 6 kB, which begin with the length of the conversation.
struct Wordy;

#[async_trait]
impl Provider for Wordy {
    async fn complete(
        &self,
        request: &ModelRequest,
        _: &mut TextSink,
    ) -> Result<Completion, ModelError> {
        Ok(Completion::new([format!(
            "heard {} messages {}",
            request.messages.len(),
            "word ".repeat(1200)
        )]))
    }
}

fn main() {
    toolnexus::serve!(
        addr = "127.0.0.1:0",
        with = |app| app.client(Client::with_provider(Wordy))
    )
}
