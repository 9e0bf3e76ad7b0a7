//! The state that every request to the MCP server shares.

use std::ops::Deref;
use std::sync::Arc;
use std::time::Instant;

use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::outbox::{Inbox, Outbox};
use super::request::Request;
use super::sessions::Sessions;
use super::settings::{CallEvent, McpProfile};
use crate::auth::Caller;
use crate::serve::admission::Admission;
use crate::support::error::catch_panic;
use crate::support::limits::millis;
use crate::support::schema::parse_json_strings;
use crate::tasks::runtime::Runtime;
use crate::tool::{Context, Given, Outcome};
use crate::toolkit::{Found, Toolkit, Wanted};
use crate::wire::mcp::SERVER_INFO;

/// The MCP server, with the view of the toolkit that one endpoint or one caller has.
pub(crate) struct Service {
    pub(super) toolkit: Toolkit,
    shared: Arc<Shared>,
}

impl Deref for Service {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.shared
    }
}

/// What all the views of the server share.
#[derive(Clone)]
pub(crate) struct Shared {
    pub(super) profile: Arc<McpProfile>,
    pub(super) runtime: Arc<Runtime>,
    /// The server's name and version.
    pub(super) server_info: Arc<Value>,
    /// The `_meta` of a modern result, serialised once.
    pub(super) result_meta: Arc<RawValue>,
    pub(super) admission: Arc<Admission>,
    /// Cancelled at shutdown, to end the streams that would otherwise stay open for ever.
    pub(super) stopping: CancellationToken,
    /// Cancelled when the grace period is over, to end the requests that are left with an error.
    pub(super) cut_off: CancellationToken,
    pub(super) sessions: Arc<Sessions>,
    /// Tracks the requests that go on outside their HTTP exchange.
    pub(super) detached: TaskTracker,
}

impl Service {
    /// Creates the server of `toolkit`, which is the view for MCP.
    pub(crate) fn new(
        toolkit: &Toolkit,
        profile: McpProfile,
        runtime: Arc<Runtime>,
        admission: Arc<Admission>,
        stopping: CancellationToken,
        cut_off: CancellationToken,
    ) -> Arc<Self> {
        let toolkit = match &profile.search {
            Some(search) => toolkit.searchable(search, false),
            None => toolkit.clone(),
        };

        let server_info = json!({ "name": profile.name, "version": profile.version });
        let result_meta = serde_json::value::to_raw_value(&json!({ SERVER_INFO: server_info }))
            .expect("JSON values serialise");

        let shared = Arc::new(Shared {
            profile: Arc::new(profile),
            runtime,
            server_info: Arc::new(server_info),
            result_meta: result_meta.into(),
            sessions: Arc::new(Sessions::new(&admission.limits)),
            admission,
            stopping,
            cut_off,
            detached: TaskTracker::new(),
        });
        Arc::new(Self { toolkit, shared })
    }

    /// Waits until the server is stopping, and the requests whose clients have disconnected have
    /// ended or have had the grace period.
    pub(crate) async fn drained(&self) {
        self.stopping.cancelled().await;
        self.detached.close();
        let grace = millis(self.admission.limits.shutdown_grace_ms);
        let _ = tokio::time::timeout(grace, self.detached.wait()).await;
    }

    /// Creates the queue of the messages for one client of `caller`.
    pub(super) fn outbox(&self, caller: &Caller, capacity: usize) -> (Outbox, Inbox) {
        let account = self.toolkit.memory().account(caller.account_name());
        Outbox::new(capacity, account)
    }

    /// Returns the server with only what the access rules let `caller` use.
    pub(super) fn for_caller(self: &Arc<Self>, caller: &Caller) -> Arc<Self> {
        Arc::new(Self {
            toolkit: self.toolkit.view_for(caller),
            shared: self.shared.clone(),
        })
    }

    /// Returns the server with a `cut_off` that can be cancelled without affecting this one.
    pub(super) fn with_own_cut_off(&self) -> Arc<Self> {
        let shared = Shared {
            cut_off: self.cut_off.child_token(),
            ..Shared::clone(self)
        };
        Arc::new(Self {
            toolkit: self.toolkit.clone(),
            shared: Arc::new(shared),
        })
    }

    /// Returns the server with only what the endpoint `name` has, or with everything.
    pub(super) fn at_endpoint(&self, name: Option<Arc<str>>) -> Arc<Self> {
        Arc::new(Self {
            toolkit: self.toolkit.clone().at_endpoint(name),
            shared: self.shared.clone(),
        })
    }

    /// Returns the tool, prompt or resource that `request` names, if this server has it and
    /// `for_caller`, which is one caller's view of the server, does not.
    pub(super) fn hidden_from<'a>(
        &self,
        for_caller: &Self,
        request: &'a Request,
        caller: &Caller,
    ) -> Option<Wanted<'a>> {
        self.admission.policy().issuer()?;
        let params = &request.params;
        let wanted = match request.method.as_str() {
            "tools/call" => Wanted::Tool(params.name.as_deref()?),
            "prompts/get" => Wanted::Prompt(params.name.as_deref()?),
            "resources/read" => Wanted::Resource(params.uri.as_deref()?),
            _ => return None,
        };
        let has = |service: &Self| service.toolkit.catalog().has(wanted, caller);
        let may_be_listed =
            || matches!(wanted, Wanted::Tool(name) if self.toolkit.may_list_for_a_caller(name));
        (!has(for_caller) && (has(self) || may_be_listed())).then_some(wanted)
    }

    /// Runs a tool once, and reports the run to the `on_call` callback if there is one.
    pub(super) async fn run_tool(
        &self,
        tool: &Found,
        mut arguments: Given<'_>,
        cx: Context,
    ) -> Outcome {
        if let Given::Parsed(arguments) = &mut arguments {
            parse_json_strings(tool.spec().input_schema(), arguments);
        }
        let on_call = self.profile.on_call.as_ref();
        let watched = on_call.map(|on_call| (on_call, cx.caller().clone(), Instant::now()));
        #[cfg(feature = "client")]
        let cx = cx.passing_result_on(on_call.is_none());
        let outcome = self.toolkit.run(tool, arguments, cx).await;

        if let Some((on_call, caller, started)) = watched {
            let event = CallEvent {
                name: tool.spec().name(),
                caller: &caller,
                outcome: &outcome,
                elapsed: started.elapsed(),
            };
            catch_panic("on_call", || on_call(event));
        }
        outcome
    }
}
