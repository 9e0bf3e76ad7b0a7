//! An MCP client in this process. It is the host that a toolkit uses, with a router for its
//! network.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;

use crate::app::Service;
use crate::sources::mcp::McpServer;
use crate::support::net::client::Http;
use crate::tool::{Context, ErrorKind, Outcome, Tool, ToolError};
use crate::toolkit::Toolkit;

/// A client of a service's `/mcp`. Tools have the names that the service gives them.
#[derive(Debug)]
#[must_use]
pub struct McpClient {
    server: McpServer,
    toolkit: OnceCell<Toolkit>,
}

impl McpClient {
    /// A client that connects on first use.
    pub fn new(service: &Service) -> Self {
        let mut server = McpServer::remote("test", format!("{}/mcp", super::ORIGIN));
        (server.http, server.prefixed) = (Some(Http::Local(service.router())), false);
        Self {
            server,
            toolkit: OnceCell::new(),
        }
    }

    /// Adds a header to each request, such as `Authorization`.
    pub fn header(self, name: &str, value: &str) -> Self {
        Self {
            server: self.server.header(name, value),
            toolkit: OnceCell::new(),
        }
    }

    /// The tools that the service lists, or why it cannot be used.
    pub async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        Ok(self.toolkit().await?.tools())
    }

    /// Calls a tool. A question comes back as [`Outcome::Suspended`].
    pub async fn call(&self, name: &str, arguments: Value) -> Outcome {
        self.call_with(name, arguments, Context::default()).await
    }

    /// The same with progress, cancellation or the answers to earlier questions.
    pub async fn call_with(&self, name: &str, arguments: Value, cx: Context) -> Outcome {
        match self.toolkit().await {
            Ok(toolkit) => toolkit.execute_with(name, arguments, cx).await,
            Err(error) => Outcome::Failed(error),
        }
    }

    /// All that the client sees, resources and prompts included.
    pub async fn toolkit(&self) -> Result<&Toolkit, ToolError> {
        let connect = async || {
            let toolkit = Toolkit::default();
            toolkit.add_server(self.server.clone());
            toolkit.ready().await;
            let failure = toolkit.status().into_iter().find_map(|status| status.error);
            failure.map_or(Ok(toolkit), |cause| {
                Err(ToolError::of(ErrorKind::Unavailable, cause))
            })
        };
        self.toolkit.get_or_try_init(connect).await
    }
}
