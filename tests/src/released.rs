//! Handlers and tools that use only the API of the first release. `tests/databases` holds their
//! waiting tasks, as that release stored them, so the words of their questions and calls must stay
//! as they are.

use std::collections::HashMap;
use std::time::Duration;

use toolnexus::{
    Artifact, Context, Request, RequestKind, TaskContext, ToolError, agent, json, tool,
};

use crate::office::{Clerk, work};
use crate::tools::delete;

/// Pay a bill, which must not happen twice.
#[tool]
pub async fn pay(
    job: String,
    payee: String,
    currency: String,
    note: String,
) -> Result<String, ToolError> {
    work("pay", &job).await?;
    Ok(format!("paid {payee} in {currency} for {note}"))
}

/// Ask for a yes that counts only for a few seconds.
#[tool]
pub async fn hurry(cx: Context) -> Result<String, ToolError> {
    cx.request(Request::new(RequestKind::Approval, "Now?").expires_in(Duration::from_secs(5)))?;
    Ok("in time".into())
}

/// Pays, and then asks twice.
#[agent(handler = settle, tools(pay, delete))]
#[derive(Debug)]
pub struct Bookkeeper;

async fn settle(task: TaskContext) -> Result<(), ToolError> {
    let job = task.text();
    task.artifact(Artifact::new("invoice")).await;
    task.chunk("log", "paying, ").await;
    // A map gives its keys in another order on each run.
    let bill = HashMap::from([
        ("job", job.as_str()),
        ("payee", "Acme"),
        ("currency", "EUR"),
        ("note", "pens"),
    ]);
    let receipt = task.call("pay", json!(bill)).await?;
    task.chunk("log", format!("{}, ", receipt.text())).await;
    task.approve("Close the account?")?;
    task.chunk("log", "closing, ").await;
    let deleted = task.call("delete", json!({ "id": "7" })).await?;
    task.last_chunk("log", deleted.text()).await;
    Ok(())
}

/// Hands each job to its team.
#[agent(team(Bookkeeper, Clerk))]
#[derive(Debug)]
pub struct Manager;
