//! What the official MCP conformance suite asks of a server and of a client, written with the
//! public API.
//!
//! With no argument it serves. With a URL it is the client of the scenario that the environment
//! names.

mod client;
mod content;
mod offers;
mod questions;
mod tasks;

use std::sync::{Arc, OnceLock};

use toolnexus::{App, FnTool, McpProfile, Prompt, State, ToolSpec, Toolkit, tool};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if let Some(url) = std::env::args().nth(1) {
        return client::run(&url).await;
    }

    // Two tools change the toolkit that they are part of, which exists only once it is served.
    let served = Arc::new(OnceLock::<Toolkit>::new());
    let builder = Toolkit::builder()
        .discover()
        .state(served.clone())
        .skill(offers::skill())
        .tool(content::json_schema_tool())
        .tool(content::header_tool());
    let server = App::new(builder)
        .mcp(McpProfile::new())
        .serve("127.0.0.1:0")
        .await?;
    served.get_or_init(|| server.service().toolkit().clone());
    eprintln!("listening on {}", server.url());
    std::future::pending().await
}

/// Makes the tool, or the prompt, that is added and removed to change a list.
fn passing() -> FnTool {
    FnTool::new(ToolSpec::new("passing", "Comes and goes."), async |_, _| {
        Ok("here")
    })
}

/// Add a tool, or take it out again.
#[tool]
fn test_trigger_tool_change(served: State<OnceLock<Toolkit>>) -> Result<(), toolnexus::Error> {
    let toolkit = served.wait();
    if toolkit.remove("passing").is_some() {
        Ok(())
    } else {
        toolkit.register(passing())
    }
}

/// Add a prompt, or take it out again.
#[tool]
fn test_trigger_prompt_change(served: State<OnceLock<Toolkit>>) -> Result<(), toolnexus::Error> {
    let toolkit = served.wait();
    if toolkit.remove_prompt("passing") {
        Ok(())
    } else {
        toolkit.add_prompt(Prompt::new(passing()))
    }
}
