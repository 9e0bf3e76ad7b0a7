//! The smallest program with each kind of item. The script builds it outside the workspace.

#![deny(warnings)]

use toolnexus::{Context, TaskContext, ToolError, agent, skill, tool};

/// Add two integers.
#[tool(read_only)]
async fn add(
    /// The first addend.
    a: i64,
    b: i64,
) -> i64 {
    a + b
}

/// Delete a record, once a person agrees.
#[tool(destructive)]
async fn delete(id: String, cx: Context) -> Result<String, ToolError> {
    cx.approve(format!("Delete {id}?"))?;
    Ok(format!("deleted {id}"))
}

#[toolnexus::data]
struct Name {
    first: String,
    middle: Option<String>,
}

/// Give a name back.
#[tool]
fn repeat(name: Name) -> Name {
    name
}

/// Repeats a message.
#[skill(name = "echo", tags("demo"))]
const ECHO: &str = "Reply with the user's own words.";

/// Repeats what it is told.
#[agent(name = "Echo", skills(ECHO), handler = Echo::reply)]
struct Echo;

impl Echo {
    async fn reply(&self, task: TaskContext) -> String {
        format!("echo: {}", task.text())
    }
}

fn main() {
    toolnexus::serve!()
}
