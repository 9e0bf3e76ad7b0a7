//! The state that every request to the MCP server shares.

use std::sync::Arc;
use std::time::Instant;

use axum::http::HeaderMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::client::Client;
use super::session::Session;
use super::settings::{CallEvent, McpProfile};
use crate::auth::Caller;
use crate::serve::admission::Admission;
use crate::support::error::shield;
use crate::support::trace::Lineage;
use crate::tasks::runtime::Runtime;
use crate::tool::{Context, Outcome, Tool};
use crate::toolkit::Toolkit;
use crate::wire::mcp::SERVER_INFO;

#[derive(Clone)]
pub(crate) struct Service {
    pub(super) toolkit: Toolkit,
    pub(super) profile: McpProfile,
    pub(super) runtime: Arc<Runtime>,
    pub(super) info: Value,
    /// The `_meta` of a modern result.
    pub(super) meta: Box<RawValue>,
    pub(super) admission: Arc<Admission>,
    /// Ends the streams that would otherwise stay open for ever.
    pub(super) stopping: CancellationToken,
}

impl Service {
    pub(crate) fn new(
        toolkit: &Toolkit,
        profile: McpProfile,
        runtime: Arc<Runtime>,
        admission: Arc<Admission>,
        stopping: CancellationToken,
    ) -> Arc<Self> {
        let info = json!({ "name": profile.name, "version": profile.version });
        Arc::new(Self {
            toolkit: profile.search.iter().fold(
                toolkit.filtered(profile.tools.clone()),
                |toolkit, search| toolkit.searchable(search),
            ),
            meta: serde_json::value::to_raw_value(&json!({ SERVER_INFO: info }))
                .expect("JSON values serialise"),
            admission,
            info,
            profile,
            runtime,
            stopping,
        })
    }

    /// The server as one caller sees it.
    pub(super) fn for_caller(self: &Arc<Self>, caller: &Caller) -> Arc<Self> {
        match self.admission.access.0.is_empty() {
            true => self.clone(),
            false => Arc::new(Self {
                toolkit: self.admission.access.view(&self.toolkit, caller),
                ..Self::clone(self)
            }),
        }
    }

    /// A client over HTTP. Its headers are slices of the connection's buffer, which cannot be used
    /// again while they live, so they are kept only if some server is sent them.
    pub(super) fn client(
        &self,
        caller: Caller,
        session: Option<Arc<Session>>,
        headers: HeaderMap,
    ) -> Client {
        let (lineage, is_needed) = (
            Lineage::in_headers(&headers),
            self.toolkit
                .forwards_headers()
                .load(std::sync::atomic::Ordering::Relaxed),
        );
        Client {
            caller,
            session,
            lineage,
            headers: is_needed.then(|| headers.into()),
            ..Client::default()
        }
    }

    pub(super) async fn run_tool(&self, tool: &dyn Tool, arguments: Value, cx: Context) -> Outcome {
        let observed = self
            .profile
            .on_call
            .as_ref()
            .map(|on_call| (on_call, cx.caller().clone(), Instant::now()));
        let outcome = self.toolkit.run(tool, arguments, cx).await;
        if let Some((on_call, caller, started)) = observed {
            let event = CallEvent {
                name: tool.spec().name(),
                caller: &caller,
                outcome: &outcome,
                elapsed: started.elapsed(),
            };
            shield("on_call", || on_call(event));
        }
        outcome
    }
}
