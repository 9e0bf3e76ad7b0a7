//! An app that is ready: its routes, and the way to stop its work.

use std::sync::Arc;

use axum::Router;
use tokio::io::AsyncWrite;
use tokio_util::sync::CancellationToken;

use crate::auth::Caller;
use crate::serve::a2a::AgentListing;
use crate::serve::{a2a, mcp};
use crate::support::error::Error;
use crate::tasks::runtime::Runtime;
use crate::tool::ToolError;
use crate::toolkit::Toolkit;

/// An [`App`](super::App) that is ready, with no listener of its own. Clones share everything.
#[derive(Clone)]
pub struct Service {
    pub(super) toolkit: Toolkit,
    pub(super) owns_toolkit: bool,
    pub(super) router: Router,
    /// The toolkit with the app's audit.
    pub(super) served: Toolkit,
    pub(crate) runtime: Arc<Runtime>,
    pub(super) mcp: Option<Arc<mcp::Service>>,
    pub(super) a2a: Option<Arc<a2a::Service>>,
    pub(super) stopping: CancellationToken,
}

impl Service {
    /// Starts to take over the work that other processes have left in the store.
    pub(super) fn start_leases(&self) {
        self.runtime.start_leases();
    }

    /// Waits until no task is at work any more, once the service is stopping.
    pub(super) async fn drained(&self) {
        self.runtime.stopped().await;
    }

    /// The routes, to merge into an axum app or nest in one.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// The toolkit being served. Tools added to it are served at once.
    pub fn toolkit(&self) -> &Toolkit {
        &self.toolkit
    }

    /// The agents that `caller` may use, as `GET /a2a` shows them. An error is a resolver's.
    pub async fn list_agents(&self, caller: &Caller) -> Result<Vec<AgentListing>, ToolError> {
        match &self.a2a {
            Some(a2a) => a2a.list_agents(caller).await,
            None => Ok(Vec::new()),
        }
    }

    /// Takes no more tasks, gives running ones the grace period, and ends the child processes of a
    /// toolkit that the app built.
    pub async fn stop(&self) {
        self.stop_after(std::future::ready(())).await;
    }

    /// The same, with the toolkit left open until `requests` have finished too.
    pub(super) async fn stop_after(&self, requests: impl Future<Output = ()>) {
        self.stopping.cancel();
        tokio::join!(self.runtime.stop(), requests);
        if let Some(a2a) = &self.a2a {
            a2a.stop().await;
        }
        if self.owns_toolkit {
            self.toolkit.close().await;
        }
    }

    pub(super) async fn serve_stdio(
        &self,
        output: impl AsyncWrite + Unpin,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let mcp = self
            .mcp
            .clone()
            .expect("serving on stdio mounts the MCP profile");
        let stopping = async {
            stop.await;
            self.stopping.cancel();
            std::future::pending().await
        };
        let served = tokio::select! {
            served = mcp::stdio::serve(mcp, tokio::io::stdin(), output) => served,
            never = stopping => never,
        };
        self.stop().await;
        Ok(served?)
    }
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Service")
            .field("toolkit", &self.toolkit)
            .finish_non_exhaustive()
    }
}
