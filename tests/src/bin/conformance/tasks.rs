//! Tools that become tasks, and one that does not.

use std::time::Duration;

use toolnexus::{Context, ToolError, tool};

use crate::questions::{ask_field, test_input_required_result_elicitation};

/// Greet at once.
#[tool]
async fn greet(name: String) -> String {
    format!("Hello, {name}!")
}

/// Take some time.
#[tool(long_running)]
async fn slow_compute(
    #[param(default = 1.0, min = 0, max = 600)] seconds: f64,
    label: Option<String>,
) -> String {
    tokio::time::sleep(Duration::from_secs_f64(seconds)).await;
    format!("computed {}", label.unwrap_or_default())
}

/// End in an error result, and only as a task.
#[tool(long_running)]
async fn failing_job(cx: Context) -> Result<(), ToolError> {
    cx.require_task()?;
    Err("the job failed".into())
}

/// Panic, which fails the task itself.
#[tool(long_running)]
async fn protocol_error_job() {
    panic!("the job broke")
}

/// Ask for a yes from within a task.
#[tool(long_running)]
async fn confirm_delete(filename: Option<String>, cx: Context) -> Result<String, ToolError> {
    let filename = filename.unwrap_or_default();
    cx.approve(format!("Delete {filename}?"))?;
    Ok(format!("deleted {filename}"))
}

/// Ask two things at once from within a task.
#[tool(long_running)]
async fn multi_input(cx: Context) -> Result<String, ToolError> {
    // Both questions are asked before the first `?`, so that they reach the client together.
    let name = ask_field(&cx, "name", "name", "string");
    let confirmed = ask_field(&cx, "confirm", "confirm", "boolean");
    Ok(format!("{} {}", name?, confirmed?))
}

/// Ask first, and then go on as a task.
#[tool]
async fn test_tool_with_task(cx: Context) -> Result<String, ToolError> {
    let greeting = test_input_required_result_elicitation(cx.clone()).await?;
    cx.require_task()?;
    Ok(greeting)
}
