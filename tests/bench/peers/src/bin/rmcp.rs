//! The official MCP SDK: stateless, with JSON replies, and one router for all requests.

use std::sync::{Arc, LazyLock};

use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ServerHandler, ServiceExt as _, tool, tool_handler, tool_router};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Addends {
    a: i64,
    b: i64,
}

#[derive(Clone)]
struct Server;

#[tool_router]
impl Server {
    /// Add two integers.
    #[tool]
    async fn add(&self, Parameters(Addends { a, b }): Parameters<Addends>) -> String {
        (a + b).to_string()
    }
}

static TEXT: LazyLock<String> = LazyLock::new(bench_common::large_text);
static RECORDS: LazyLock<serde_json::Value> = LazyLock::new(bench_common::large_records);

#[tool_router(router = large_router)]
impl Server {
    /// Read a long text.
    #[tool]
    async fn text(&self) -> String {
        TEXT.clone()
    }

    /// Read many records.
    #[tool]
    async fn records(&self) -> CallToolResult {
        let mut result = CallToolResult::success(Vec::new());
        result.structured_content = Some(RECORDS.clone());
        result
    }
}

static ROUTER: LazyLock<ToolRouter<Server>> = LazyLock::new(|| {
    if bench_common::setting("LARGE") > 0 {
        return Server::large_router();
    }
    bench_common::further_tools().fold(
        Server::tool_router(),
        |router, (name, description, schema)| {
            let tool = rmcp::model::Tool::new(name, description, rmcp::model::object(schema));
            router.with_route(ToolRoute::new(tool, |_: &Server| ()))
        },
    )
});

#[tool_handler(router = ROUTER)]
impl ServerHandler for Server {}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().any(|argument| argument == "--stdio") {
        Server
            .serve(rmcp::transport::stdio())
            .await?
            .waiting()
            .await?;
        return Ok(());
    }
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false);
    let service = StreamableHttpService::new(
        || Ok(Server),
        Arc::new(NeverSessionManager::default()),
        config.with_json_response(true),
    );
    Ok(bench_peers::serve(axum::Router::new().route_service("/mcp", service)).await?)
}
