//! Assembles a [`Service`] from a planned toolkit and an app's setup.

use std::sync::{Arc, Weak};

use axum::Router;
use tokio_util::sync::CancellationToken;

use super::warnings::Served;
use super::{Plan, Service, Setup};
use crate::llm::Conversations;
use crate::serve::admission::Admission;
#[cfg(feature = "oauth")]
use crate::serve::logins::Logins;
use crate::serve::probes::probes;
use crate::serve::{a2a, approvals, cors, discovery, mcp, signals};
use crate::support::error::Problem;
use crate::support::vault::Vault;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Runtime, TaskOwner};
use crate::tasks::store::MemoryStore;
use crate::toolkit::Toolkit;

impl Service {
    /// Builds the protocol servers and their routes, and adds what is wrong to `problems`.
    pub(super) fn new(plan: &Plan, mut setup: Setup, problems: &mut Vec<Problem>) -> Self {
        let limits = &plan.toolkit.settings().limits;
        let conversations = setup.choose_conversations(limits, problems);
        let served_beside = Arc::new(Served::of(&setup, plan));
        let (admission, recorder) = setup.admission(plan, &served_beside, problems);
        let served = admission.toolkit.clone();
        let vault = setup.vault(limits, problems);
        let runtime = build_runtime(&mut setup, &admission, vault.clone(), problems);

        // The A2A bridge and the console use the MCP profile too, even if MCP is not served.
        let (program_name, version) = setup.name_and_version();
        let mut mcp_profile = setup.mcp.clone().unwrap_or_default();
        mcp_profile.version.get_or_insert_with(|| version.clone());
        let parts = Parts {
            name: mcp_profile.name.get_or_insert(program_name).clone(),
            version,
            mcp_toolkit: setup.mcp_view(&served),
            served,
            runtime,
            #[cfg(feature = "oauth")]
            logins: Logins::new(admission.clone(), vault, setup.listener_url.clone()),
            admission,
            #[cfg(feature = "console")]
            audit: recorder.as_ref().map(|recorder| recorder.store()),
            stopping: CancellationToken::new(),
            cut_off: CancellationToken::new(),
        };

        let mcp = setup.mcp.is_some().then(|| parts.mcp_service(mcp_profile));
        let a2a = parts.a2a_service(&mut setup, conversations, problems);
        register_task_owners(&parts.runtime, mcp.as_ref(), a2a.as_ref());
        let router = parts.router(&setup, mcp.as_ref(), a2a.as_ref());
        let router = setup.extras.add_to(router, &parts.admission, problems);

        Self {
            toolkit: plan.toolkit.clone(),
            owns_toolkit: plan.owns_toolkit,
            router,
            admission: parts.admission,
            served: served_beside,
            recorder,
            runtime: parts.runtime,
            mcp,
            a2a,
            stopping: parts.stopping,
            cut_off: parts.cut_off,
        }
    }
}

/// What the protocol servers and the routes of one app share.
struct Parts {
    /// The name of the MCP server, which is also that of the A2A bridge.
    name: String,
    /// The version of the program.
    version: String,
    /// The toolkit as callers get it, with the app's audit.
    served: Toolkit,
    /// The view of `served` that the MCP profile's filter allows.
    mcp_toolkit: Toolkit,
    runtime: Arc<Runtime>,
    #[cfg(feature = "oauth")]
    logins: Arc<Logins>,
    admission: Arc<Admission>,
    /// Where the audit is kept, unless it is off.
    #[cfg(feature = "console")]
    audit: Option<Arc<dyn crate::toolkit::AuditStore>>,
    stopping: CancellationToken,
    cut_off: CancellationToken,
}

impl Parts {
    fn mcp_service(&self, profile: mcp::McpProfile) -> Arc<mcp::Service> {
        mcp::Service::new(
            &self.mcp_toolkit,
            profile,
            self.runtime.clone(),
            self.admission.clone(),
            self.stopping.clone(),
            self.cut_off.clone(),
        )
    }

    /// Returns the A2A server, or `None` if the setup has no A2A profile.
    fn a2a_service(
        &self,
        setup: &mut Setup,
        conversations: Option<Arc<Conversations>>,
        problems: &mut Vec<Problem>,
    ) -> Option<Arc<a2a::Service>> {
        let profile = setup.a2a.take()?;

        // Without a public URL a card has the `Host` of its request, which the sender chooses.
        #[cfg(feature = "client")]
        if !profile.card_keys.is_empty()
            && setup.public_url.is_none()
            && (setup.is_on_network || !setup.allowed_hosts.is_empty())
        {
            problems.push(Problem::error(
                "a signed card must not name an address that its reader has chosen; \
                 set `toolnexus.publicUrl`, `--public-url` or `App::public_url`",
            ));
        }

        // By default the tools are bridged to A2A only if they are served over MCP as well.
        let has_bridge = profile.bridge.unwrap_or(setup.mcp.is_some());
        let bridge = has_bridge.then(|| a2a::Bridge {
            name: self.name.clone(),
            toolkit: self.mcp_toolkit.clone(),
        });

        let host = a2a::Host {
            toolkit: self.served.clone(),
            models: std::mem::take(&mut setup.models),
            conversations,
            runtime: self.runtime.clone(),
            admission: self.admission.clone(),
            bridge,
            version: self.version.clone(),
        };
        Some(a2a::Service::new(profile, host, problems))
    }

    fn router(
        &self,
        setup: &Setup,
        mcp: Option<&Arc<mcp::Service>>,
        a2a: Option<&Arc<a2a::Service>>,
    ) -> Router {
        let serves_any_protocol = mcp.is_some() || a2a.is_some();

        let mut router = match a2a {
            Some(a2a) => a2a::router(a2a.clone()),
            None => Router::new(),
        };
        if let Some(mcp) = mcp {
            router = router.merge(self.mcp_routes(mcp, setup));
        }
        if serves_any_protocol && self.serves_approvals(setup) {
            router = router.merge(approvals::router(
                self.admission.clone(),
                self.runtime.clone(),
            ));
        }
        // The routes from here on are not for the pages of other origins.
        router = cors::allow(router, &self.admission.hosts.cors_origins);

        if serves_any_protocol {
            router = router.merge(signals::router(
                self.admission.clone(),
                self.runtime.clone(),
            ));
            #[cfg(feature = "oauth")]
            {
                router = router.merge(self.logins.clone().router());
            }
        }

        #[cfg(feature = "console")]
        if setup.has_console {
            router = router.merge(self.console_routes(setup, a2a));
        }
        // Only a `serve!()` program sets its name, and only its users expect a console by default.
        #[cfg(not(feature = "console"))]
        if setup.program.is_some() {
            router = router.route("/console", missing_console_route());
        }

        if serves_any_protocol && !setup.omits_probes {
            router = router.merge(probes(
                self.admission.clone(),
                self.served.clone(),
                self.runtime.clone(),
                self.stopping.clone(),
            ));
        }
        router
    }

    fn mcp_routes(&self, mcp: &Arc<mcp::Service>, setup: &Setup) -> Router {
        let root = mcp::http::route(mcp.clone());
        let mut routes = Router::new()
            .route("/mcp", root.clone())
            .route("/mcp/", root)
            .route("/mcp/sse", mcp::sse::route(mcp.clone()));

        // A reload may bring an endpoint or an issuer, but their paths may be taken in a router of
        // the user's own.
        let policy = self.admission.policy();
        let has_own_listener = setup.listener_url.is_some();
        if !policy.access.endpoints.is_empty() || has_own_listener {
            let named = mcp::http::endpoint_route(mcp.clone());
            routes = routes
                .route("/mcp/{endpoint}", named.clone())
                .route("/mcp/{endpoint}/", named);
        }
        if policy.issuer().is_some() || has_own_listener {
            routes.merge(discovery::router(&self.admission))
        } else {
            routes
        }
    }

    /// Whether the routes include `/approvals`. Routes that go into a router of the user's own do
    /// only if the app shows a use for it, since the path may be taken there.
    fn serves_approvals(&self, setup: &Setup) -> bool {
        setup.serves_approvals
            || setup.listener_url.is_some()
            || self.admission.policy().is_set_up_for_approvers()
            || self.served.approval().approvers().next().is_some()
    }

    #[cfg(feature = "console")]
    fn console_routes(&self, setup: &Setup, a2a: Option<&Arc<a2a::Service>>) -> Router {
        use crate::serve::console;

        console::router(console::Host {
            name: self.name.clone(),
            version: self.version.clone(),
            toolkit: self.served.clone(),
            served: setup.mcp.is_some().then(|| self.mcp_toolkit.clone()),
            admission: self.admission.clone(),
            runtime: self.runtime.clone(),
            a2a: a2a.cloned(),
            audit: self.audit.clone(),
            serves_approvals: (setup.mcp.is_some() || a2a.is_some())
                && self.serves_approvals(setup),
            #[cfg(feature = "config")]
            config: self.served.app_inputs().config_state.report.clone(),
            #[cfg(not(feature = "config"))]
            config: Arc::default(),
        })
    }
}

/// Answers a request for the console with the reason that the program has none.
#[cfg(not(feature = "console"))]
fn missing_console_route() -> axum::routing::MethodRouter {
    let message =
        "the console needs the feature `console` of toolnexus; build the program with it\n";
    axum::routing::get((axum::http::StatusCode::NOT_FOUND, message))
}

/// Builds the runtime that runs the tasks of both protocols.
fn build_runtime(
    setup: &mut Setup,
    admission: &Admission,
    vault: Arc<Vault>,
    problems: &mut Vec<Problem>,
) -> Arc<Runtime> {
    let toolkit = &admission.toolkit;
    let limits = &toolkit.settings().limits;
    let store = setup
        .store
        .take()
        .unwrap_or_else(|| Arc::new(MemoryStore::new(limits)));
    if store.timers().is_none() {
        problems.push(Problem::warning(
            "the task store does not implement `TaskStore::timers`: \
             signals and approvals with a time limit will fail, \
             and a task that sleeps will keep its running slot",
        ));
    }

    // The callback belongs to the A2A profile, so it is not told about MCP tasks.
    let on_a2a_task = setup
        .a2a
        .as_ref()
        .and_then(|profile| profile.on_task.clone());
    let on_task_end = on_a2a_task.map(|on_a2a_task| {
        Arc::new(move |record: &TaskRecord| {
            if !record.scope().is_mcp() {
                on_a2a_task(record);
            }
        }) as _
    });
    let runtime = Runtime::new(store, vault, toolkit, on_task_end, setup.clock.clone());

    // The sender of a request chooses its `Host`, so that header is never used for a URL that is
    // handed to others.
    let public_url = admission.hosts.public_url().map(str::to_owned);
    if let Some(url) = public_url.or(setup.listener_url.clone()) {
        runtime.base_url.get_or_init(|| url);
    }
    runtime
}

/// Tells the runtime which servers own its tasks. The references are weak, since each server also
/// holds the runtime.
fn register_task_owners(
    runtime: &Runtime,
    mcp: Option<&Arc<mcp::Service>>,
    a2a: Option<&Arc<a2a::Service>>,
) {
    let mut owners = Vec::new();
    if let Some(mcp) = mcp {
        owners.push(Arc::downgrade(mcp) as Weak<dyn TaskOwner>);
    }
    if let Some(a2a) = a2a {
        owners.push(Arc::downgrade(a2a) as Weak<dyn TaskOwner>);
    }
    runtime.owners.get_or_init(|| owners);
}
