//! Assembles a service from a toolkit and a setup.

use std::sync::{Arc, Weak};

use axum::Router;
use tokio_util::sync::CancellationToken;

use super::{Service, Setup};
use crate::auth::rate::Rates;
use crate::serve::admission::Admission;
use crate::serve::probes::{probes, with_discovery};
use crate::serve::{a2a, mcp, signals};
use crate::support::error::Problem;
use crate::support::net::hosts::Hosts;
use crate::tasks::model::TaskRecord;
use crate::tasks::runtime::{Runtime, TaskOwner};
use crate::tasks::store::MemoryStore;
use crate::toolkit::{Audit, Rule, Toolkit};

impl Service {
    pub(super) fn new(
        toolkit: &Toolkit,
        setup: Setup,
        on_network: bool,
        owns_toolkit: bool,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let (limits, (name, version)) = (&toolkit.settings().limits, setup.program());
        let admission = Arc::new(admission(&setup, toolkit, on_network, problems));
        let conversations = setup.choose_conversations(limits, problems);
        let by_default = if setup.authenticator.is_some() {
            Audit::log
        } else {
            Audit::off
        };
        let (own, toolkit) = (
            toolkit,
            &toolkit.audited(setup.audit.unwrap_or_else(by_default)),
        );
        #[cfg(all(feature = "builtins", feature = "config"))]
        let toolkit = &if toolkit.provisions().withholds_builtins && !setup.serves_builtins {
            problems.push(Problem::warning("the built-in tools are not served; to let callers use them, pass `--serve-builtins` (`App::serve_builtins`)"));
            toolkit.without_builtins()
        } else {
            toolkit.clone()
        };
        let stopping = CancellationToken::new();
        let store = setup
            .store
            .unwrap_or_else(|| Arc::new(MemoryStore::new(limits)));
        if store.timers().is_none() {
            problems.push(Problem::warning(
                "the task store does not implement `TaskStore::timers`: signals and approvals with a time limit \
                 will fail, and a task that sleeps will keep its running slot",
            ));
        }
        let on_task = setup
            .a2a
            .as_ref()
            .and_then(|profile| profile.on_task.clone())
            .map(|on_task| {
                Arc::new(move |record: &TaskRecord| {
                    if !record.scope().is_mcp() {
                        on_task(record);
                    }
                }) as _
            });
        let runtime = Runtime::new(
            store,
            limits,
            on_task,
            toolkit.metrics().clone(),
            setup.clock,
        );
        // A request's `Host` is its sender's to choose, so it has no say in a URL that is handed to
        // others.
        if let Some(url) = admission
            .hosts
            .public_url()
            .map(str::to_owned)
            .or(setup.listener_url)
        {
            runtime.base_url.get_or_init(|| url);
        }

        let mut profile = setup.mcp.clone().unwrap_or_default();
        profile.version.get_or_insert_with(|| version.clone());
        let bridge = a2a::Bridge {
            name: profile.name.get_or_insert(name).clone(),
            toolkit: toolkit.filtered(profile.tools.clone()),
        };
        #[cfg(feature = "console")]
        let shown = (
            bridge.name.clone(),
            version.clone(),
            setup.mcp.is_some().then(|| bridge.toolkit.clone()),
        );
        let mcp = setup.mcp.is_some().then(|| {
            mcp::Service::new(
                toolkit,
                profile,
                runtime.clone(),
                admission.clone(),
                stopping.clone(),
            )
        });
        let a2a = setup.a2a.map(|profile| {
            let bridge = profile.bridge.unwrap_or(mcp.is_some()).then_some(bridge);
            let (toolkit, runtime, admission) =
                (toolkit.clone(), runtime.clone(), admission.clone());
            a2a::Service::new(
                profile,
                a2a::Host {
                    toolkit,
                    client: setup.client,
                    conversations,
                    runtime,
                    admission,
                    bridge,
                    version,
                },
                problems,
            )
        });

        let mut router = a2a.clone().map(a2a::router).unwrap_or_default();
        if let Some(mcp) = &mcp {
            let endpoint = mcp::http::route(mcp.clone());
            let routes = Router::new()
                .route("/mcp", endpoint.clone())
                .route("/mcp/", endpoint)
                .route("/mcp/sse", mcp::sse::route(mcp.clone()));
            router = router.merge(if admission.issuer().is_some() {
                with_discovery(routes, &admission)
            } else {
                routes
            });
        }
        let mcp_owner = mcp
            .iter()
            .map(|mcp| Arc::downgrade(mcp) as Weak<dyn TaskOwner>);
        let a2a_owner = a2a
            .iter()
            .map(|a2a| Arc::downgrade(a2a) as Weak<dyn TaskOwner>);
        runtime
            .owners
            .get_or_init(|| mcp_owner.chain(a2a_owner).collect());
        if mcp.is_some() || a2a.is_some() {
            router = router.merge(signals::router(admission.clone(), runtime.clone()));
        }
        #[cfg(feature = "console")]
        if setup.has_console {
            let (name, version, served) = shown;
            router = router.merge(crate::serve::console::router(crate::serve::console::Host {
                name,
                version,
                toolkit: toolkit.clone(),
                served,
                admission: admission.clone(),
                runtime: runtime.clone(),
                a2a: a2a.clone(),
            }));
        }
        #[cfg(not(feature = "console"))]
        if setup.program.is_some() {
            let cure =
                "the console needs the feature `console` of toolnexus; build the program with it\n";
            router = router.route(
                "/console",
                axum::routing::get((axum::http::StatusCode::NOT_FOUND, cure)),
            );
        }
        if !setup.no_probes && (mcp.is_some() || a2a.is_some()) {
            router = router.merge(probes(
                admission,
                toolkit.clone(),
                runtime.clone(),
                stopping.clone(),
            ));
        }
        Self {
            toolkit: own.clone(),
            owns_toolkit,
            router,
            served: toolkit.clone(),
            runtime,
            mcp,
            a2a,
            stopping,
        }
    }
}

fn admission(
    setup: &Setup,
    toolkit: &Toolkit,
    on_network: bool,
    problems: &mut Vec<Problem>,
) -> Admission {
    if on_network && setup.authenticator.is_none() && !setup.allow_anonymous {
        let cure = "set `toolnexus.auth` or `App::authenticate`, or pass `--allow-anonymous` (`App::allow_anonymous`)";
        problems.push(Problem::error(format!(
            "anyone who can reach this address could call every tool; {cure}"
        )));
    }
    let mut hosts = Hosts::new(&setup.allowed_hosts, on_network);
    problems.extend(
        setup
            .public_url
            .as_ref()
            .and_then(|url| hosts.set_public_url(url).err())
            .map(Problem::error),
    );
    if setup.access.0.iter().any(|rule| rule.is_for_nobody()) {
        problems.push(Problem::error(
            r#"an access rule has neither `callers` nor `scopes`; for everyone write `"callers": ["*"]`"#,
        ));
    }
    let is_private = !on_network
        && setup.authenticator.is_none()
        && setup.allowed_hosts.is_empty()
        && setup.public_url.is_none();
    // Whoever can reach it is then at this machine, and may use everything anyway.
    let locals = (is_private && setup.access.0.is_empty()).then(|| Rule::callers(["*"]));
    let limits = toolkit.settings().limits.clone();
    Admission {
        hosts,
        authenticator: setup.authenticator.clone(),
        access: setup.access.clone(),
        operators: setup.operators.iter().cloned().chain(locals).collect(),
        rates: Rates::new(&limits),
        limits,
    }
}
