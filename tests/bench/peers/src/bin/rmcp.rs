//! The official MCP SDK: stateless, with JSON replies, and one router for all requests.

use std::sync::{Arc, LazyLock};

use rmcp::handler::server::router::tool::{ToolRoute, ToolRouter};
use rmcp::handler::server::wrapper::Parameters;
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

static ROUTER: LazyLock<ToolRouter<Server>> = LazyLock::new(|| {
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
