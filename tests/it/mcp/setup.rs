//! The toolkits, hosts and gateways that the MCP tests start from.

use std::path::Path;

use fixtures::offers;
use toolnexus::{FnTool, McpServer, Prompt, Server, ToolSpec, Toolkit, ToolkitBuilder, json};

use crate::support::{MOCK, builder, mcp_and_a2a, serve, with_timeout, write};

/// The usual tools, with resources, prompts and the tools that go with them.
pub(crate) fn everything() -> ToolkitBuilder {
    builder()
        .function(offers::note)
        .function(offers::origin)
        .function(offers::map)
        .function(offers::review)
        .function(offers::edit)
        .function(offers::survey)
        .function(offers::interview)
}

/// Makes a prompt that takes no arguments.
pub(super) fn prompt(name: &str) -> Prompt {
    Prompt::new(FnTool::new(ToolSpec::new(name, ""), async |_, _| Ok("hi")))
}

/// Describes `server` as a remote MCP server named `up`, whose tools get the prefix `up_`.
pub(super) fn upstream(server: &Server) -> McpServer {
    McpServer::remote("up", format!("{}/mcp", server.url()))
}

/// Builds a toolkit that hosts `server`, and whose callers can answer questions.
pub(super) async fn host(server: McpServer) -> Toolkit {
    let builder = Toolkit::builder().server(server).attended();
    builder.build().await.unwrap()
}

/// Serves the tools of `server`, and no others, over MCP and A2A.
pub(super) async fn gateway_to(server: McpServer) -> Server {
    serve(mcp_and_a2a(Toolkit::builder().server(server))).await
}

/// Writes an `mcp.json` that has the `fixture` program host the mock server as `up`.
pub(super) fn write_mock_config(folder: &Path) {
    let config = json!({ "mcpServers": { "up": { "command": [MOCK] } } });
    write(folder, "mcp.json", config.to_string());
}

/// Calls a tool without arguments, and returns the text of its result or its error.
pub(super) async fn execute_text(toolkit: &Toolkit, name: &str) -> String {
    with_timeout(toolkit.execute(name, json!({}))).await.text()
}
