//! An app that has been started: its routes, and its shutdown.

use std::sync::Arc;

use axum::Router;
use futures_util::future::OptionFuture;
use tokio::io::AsyncWrite;
use tokio_util::sync::CancellationToken;

use super::warnings::{self, Served};
use crate::auth::Caller;
use crate::serve::a2a::AgentListing;
use crate::serve::admission::Admission;
use crate::serve::{a2a, mcp};
use crate::support::error::Error;
use crate::tasks::runtime::Runtime;
use crate::tool::ToolError;
use crate::toolkit::{Recorder, Toolkit};

/// An [`App`](super::App) that has been started, without a listener of its own.
///
/// Mount its [`router`](Self::router) in an axum server, and call [`stop`](Self::stop) when that
/// server shuts down. Cloning is cheap, and all clones share the same state.
#[derive(Clone)]
pub struct Service {
    pub(super) toolkit: Toolkit,
    /// Whether the app built the toolkit, and so has to close it.
    pub(super) owns_toolkit: bool,
    pub(super) router: Router,
    pub(super) admission: Arc<Admission>,
    pub(super) served: Arc<Served>,
    /// Stores the audit, if the app has a store for it.
    pub(super) recorder: Option<Arc<Recorder>>,
    pub(crate) runtime: Arc<Runtime>,
    pub(super) mcp: Option<Arc<mcp::Service>>,
    pub(super) a2a: Option<Arc<a2a::Service>>,
    /// Cancelled when the shutdown begins.
    pub(super) stopping: CancellationToken,
    /// Cancelled by the app's own listener when the grace period is over.
    pub(super) cut_off: CancellationToken,
}

impl Service {
    /// Starts the work in the background, such as taking over the tasks that other processes have
    /// left in the store.
    pub(super) async fn start_loops(&self) {
        let app = (self.admission.policy(), self.served.clone());
        warnings::log_when_ready(&self.toolkit, Some(app));
        let admission = Arc::downgrade(&self.admission);
        let warning =
            warnings::log_as_callers_list(self.toolkit.clone(), admission, self.served.clone());
        self.runtime.spawn_until_closed(warning);

        if let Some(recorder) = &self.recorder {
            recorder.start();
        }
        self.runtime.restore_approvals().await;
        #[cfg(feature = "client")]
        crate::serve::approvals::start_notices(&self.admission, &self.runtime);
        self.runtime.start_loops();
    }

    /// Returns the warnings that the app logs once its sources have connected. `unstarted` has
    /// the sources that have not been started.
    #[cfg(feature = "cli")]
    pub(crate) fn warnings(
        &self,
        unstarted: &[warnings::Unlisted],
    ) -> Vec<crate::support::error::Problem> {
        let app = (self.admission.policy(), self.served.clone());
        warnings::find(&self.toolkit, Some(&app), unstarted)
    }

    /// Waits until the service is stopping and no task is running any more, nor a request whose
    /// client has disconnected.
    pub(super) async fn drained(&self) {
        let requests = OptionFuture::from(self.mcp.as_ref().map(|mcp| mcp.drained()));
        tokio::join!(self.runtime.stopped(), requests);
    }

    /// Returns the routes, to merge into an axum app or nest in one.
    pub fn router(&self) -> Router {
        self.router.clone()
    }

    /// Returns the toolkit that is being served. Tools that are added to it are served at once.
    pub fn toolkit(&self) -> &Toolkit {
        &self.toolkit
    }

    /// Returns the agents that `caller` may use, as `GET /a2a` lists them.
    ///
    /// The list is empty if the app does not serve A2A.
    ///
    /// # Errors
    ///
    /// Returns the error of an agent resolver that fails to list its agents.
    pub async fn list_agents(&self, caller: &Caller) -> Result<Vec<AgentListing>, ToolError> {
        match &self.a2a {
            Some(a2a) => {
                a2a.list_agents(&self.admission.with_roles(caller.clone()))
                    .await
            }
            None => Ok(Vec::new()),
        }
    }

    /// Shuts the service down, and waits until that is complete.
    ///
    /// It accepts no more tasks, and gives running ones
    /// [`Limits::shutdown_grace_ms`](crate::Limits::shutdown_grace_ms) to finish. If the app built
    /// its toolkit, it then closes that toolkit, which ends its child processes.
    pub async fn stop(&self) {
        self.stop_after(std::future::ready(())).await;
    }

    /// Shuts the service down, but keeps the toolkit open until `requests` has completed too.
    pub(super) async fn stop_after(&self, requests: impl Future<Output = ()>) {
        self.stopping.cancel();
        tokio::join!(self.runtime.stop(), requests);
        if let Some(a2a) = &self.a2a {
            a2a.stop().await;
        }
        if self.owns_toolkit {
            self.toolkit.close().await;
        }
        if let Some(recorder) = &self.recorder {
            recorder.flush().await;
        }
    }

    /// Serves MCP on stdin and `output` until the input ends or `stop` completes, and then shuts
    /// the service down.
    pub(super) async fn serve_stdio(
        &self,
        caller: Option<Caller>,
        output: impl AsyncWrite + Unpin,
        stop: impl Future<Output = ()>,
    ) -> Result<(), Error> {
        let mcp = self
            .mcp
            .clone()
            .expect("serving on stdio mounts the MCP profile");

        // `stop` only begins the shutdown. The server ends by itself once running calls have.
        let forward_stop = async {
            stop.await;
            self.stopping.cancel();
            std::future::pending().await
        };
        let result = tokio::select! {
            result = mcp::stdio::serve(mcp, caller, tokio::io::stdin(), output) => result,
            never = forward_stop => never,
        };

        self.stop().await;
        Ok(result?)
    }
}

impl std::fmt::Debug for Service {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Service")
            .field("toolkit", &self.toolkit)
            .finish_non_exhaustive()
    }
}
