//! Tools, a skill and an agent, served with no key, database or network.

use toolnexus::{Context, Server, TaskContext, ToolError, agent, skill, tool};

/// Add two integers.
#[tool(read_only)]
async fn add(a: i64, b: i64) -> Result<i64, &'static str> {
    a.checked_add(b).ok_or("the sum is too large")
}

#[toolnexus::data]
struct Counts {
    words: usize,
    /// Characters, not bytes.
    characters: usize,
}

/// Count the words and characters in a text.
#[tool(read_only)]
fn count(
    /// The text to measure.
    text: &str,
) -> Counts {
    Counts {
        words: text.split_whitespace().count(),
        characters: text.chars().count(),
    }
}

/// Pretend to delete a record, once a person agrees.
#[tool(destructive)]
async fn delete(id: String, cx: Context) -> Result<String, ToolError> {
    cx.approve(format!("Delete {id}?"))?;
    Ok(format!("deleted {id}"))
}

/// Repeats a message.
#[skill(tags("demo"), examples("hi"))]
const ECHO: &str = "Reply with the user's own words.";

/// Repeats what it is told.
#[agent(skills(ECHO), handler = Echo::reply)]
struct Echo;

impl Echo {
    async fn reply(&self, task: TaskContext) -> String {
        format!("echo: {}", task.text())
    }
}

fn explain(server: &Server) {
    let url = server.url();
    println!(
        r#"Try the tools and the agent in a browser: {url}/console

Point any MCP client at {url}/mcp, or call a tool by hand:

  curl {url}/mcp -H 'Content-Type: application/json' \
    -d '{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{{"name":"add","arguments":{{"a":2,"b":3}}}}}}'

Read the agent's card, and send it a message over A2A:

  curl {url}/.well-known/agent-card.json
  curl {url}/a2a/echo/message:send -H 'Content-Type: application/json' -H 'A2A-Version: 1.0' \
    -d '{{"message":{{"messageId":"1","role":"ROLE_USER","parts":[{{"text":"hi"}}]}}}}'

The same program is a command line:

  cargo run --example quickstart -- tools
  cargo run --example quickstart -- call delete --args '{{"id":"7"}}'
"#
    );
}

fn main() {
    toolnexus::serve!(with = |app| app.on_listening(explain))
}
