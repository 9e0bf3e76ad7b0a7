//! An in-process MCP client.
//!
//! It is the client that a toolkit uses for any remote server, with the service's router in place
//! of the network.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;

use crate::app::Service;
use crate::sources::mcp::{McpServer, Naming};
use crate::support::net::client::Http;
use crate::tool::{Context, ErrorKind, Outcome, Tool, ToolError};
use crate::toolkit::Toolkit;

/// An MCP client that talks to a service's `/mcp` endpoint without a network.
///
/// Tools keep the names that the service gives them, with no prefix for the server.
#[derive(Debug)]
#[must_use]
pub struct McpClient {
    server: McpServer,
    toolkit: OnceCell<Toolkit>,
}

impl McpClient {
    /// Creates a client of `service`. It connects on first use.
    pub fn new(service: &Service) -> Self {
        let mut server = McpServer::remote("test", format!("{}/mcp", super::ORIGIN));
        server.http = Some(Http::Local(service.router()));
        server.naming = Naming::Verbatim;

        Self {
            server,
            toolkit: OnceCell::new(),
        }
    }

    /// Adds a header to each request, such as `Authorization`. A client that has connected
    /// already connects again on its next use.
    pub fn header(self, name: &str, value: &str) -> Self {
        Self {
            server: self.server.header(name, value),
            toolkit: OnceCell::new(),
        }
    }

    /// Returns the tools that the service lists.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::Unavailable`] if the client cannot connect.
    pub async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>, ToolError> {
        Ok(self.toolkit().await?.tools())
    }

    /// Calls a tool.
    ///
    /// A question from the tool comes back as [`Outcome::Suspended`], and a failure to connect as
    /// [`Outcome::Failed`].
    pub async fn call(&self, name: &str, arguments: Value) -> Outcome {
        self.call_with(name, arguments, Context::default()).await
    }

    /// Calls a tool with a [`Context`], through which you can receive progress, cancel the call or
    /// answer earlier questions.
    pub async fn call_with(&self, name: &str, arguments: Value, cx: Context) -> Outcome {
        match self.toolkit().await {
            Ok(toolkit) => toolkit.execute_with(name, arguments, cx).await,
            Err(error) => Outcome::Failed(error),
        }
    }

    /// Returns everything that the service offers this client, including resources and prompts.
    ///
    /// # Errors
    ///
    /// Fails with [`ErrorKind::Unavailable`] if the client cannot connect.
    pub async fn toolkit(&self) -> Result<&Toolkit, ToolError> {
        self.toolkit.get_or_try_init(|| self.connect()).await
    }

    async fn connect(&self) -> Result<Toolkit, ToolError> {
        let toolkit = Toolkit::default();
        toolkit.add_server(self.server.clone());
        toolkit.ready().await;

        match toolkit.status().into_iter().find_map(|status| status.error) {
            Some(cause) => Err(ToolError::of(ErrorKind::Unavailable, cause)),
            None => Ok(toolkit),
        }
    }
}
