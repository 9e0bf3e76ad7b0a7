//! Tools and agents that record each run in a file, for the tests that kill their process.

use std::io::{Result, Write as _};
use std::time::Duration;

use toolnexus::a2a::Timestamp;
use toolnexus::{Part, TaskContext, agent, tool};

use crate::tools::delete;

/// Appends the line `WHAT JOB` to the file `ledger`, and then waits for a moment.
///
/// If `job` contains `stuck`, it waits until there is a file `go`. That gives a test the time to
/// kill the process in the middle of the work.
pub(crate) async fn work(what: &str, job: &str) -> Result<String> {
    let line = format!("{what} {job}\n");
    std::fs::File::options()
        .append(true)
        .create(true)
        .open("ledger")?
        .write_all(line.as_bytes())?;
    loop {
        tokio::time::sleep(Duration::from_millis(20)).await;
        if !job.contains("stuck") || std::fs::exists("go")? {
            return Ok(format!("{what} done"));
        }
    }
}

/// Take money, which must not happen twice.
#[tool(long_running)]
pub async fn charge(job: String) -> Result<String> {
    work("charge", &job).await
}

/// Look at the books.
#[tool(read_only, long_running)]
pub async fn peek(job: String) -> Result<String> {
    work("peek", &job).await
}

/// Does jobs as its model says.
#[agent(tools(charge, peek, delete))]
#[derive(Debug)]
pub struct Clerk;

/// Sends a parcel, which must not happen twice.
#[agent(handler = ship)]
#[derive(Debug)]
pub struct Courier;

async fn ship(task: TaskContext) -> Result<String> {
    if task.text().starts_with("confirm") {
        task.approve("Send it?").map_err(std::io::Error::other)?;
    }
    work("ship", &task.text()).await
}

/// Counts to four.
#[agent(handler = count, idempotent)]
#[derive(Debug)]
pub struct Counter;

async fn count(task: TaskContext) -> Result<()> {
    for n in 1..=4 {
        if n == 2 && task.text().starts_with("confirm") {
            task.approve("Go on?").map_err(std::io::Error::other)?;
        }
        // The name tells the chunks of one run from those of another.
        let chunk = Part::from(n.to_string()).named(Timestamp::now().to_string());
        task.chunk("count", chunk).await;

        // A message with `at 3` in it gets stuck at the number 3.
        let job = task.text().replace(&format!("at {n}"), "stuck");
        work("count", &job).await?;
    }
    Ok(())
}
