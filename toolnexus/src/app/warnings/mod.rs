//! Warns of settings that do not do what their author thinks: a pattern that matches nothing, a
//! server whose state all callers share, and a catalogue of skills that has been cut.
//!
//! None stops start-up. A pattern may be for a tool that comes later, and a state may be meant to
//! be shared. Those two are known only once the sources have listed their tools.

mod checker;

use std::sync::{Arc, Weak};

use checker::Checker;

use super::{Plan, Setup};
use crate::llm::Client;
use crate::serve::admission::Admission;
use crate::serve::policy::Policy;
use crate::support::error::{Level, Problem};
use crate::toolkit::Toolkit;

/// A source whose tools are not known.
#[derive(Clone)]
pub(crate) struct Unlisted {
    pub(crate) name: String,
    /// The start of the names of its tools.
    pub(crate) prefix: String,
}

impl Unlisted {
    /// Returns every source of `toolkit`, as if none had listed its tools.
    fn all_in(toolkit: &Toolkit) -> Vec<Self> {
        let sources = toolkit.status_and_prefixes().into_iter();
        sources
            .map(|(status, prefix)| Self {
                name: status.name,
                prefix,
            })
            .collect()
    }
}

/// What an app serves beside its toolkit. It is fixed at start-up.
#[derive(Default)]
pub(super) struct Served {
    agent_paths: Vec<String>,
    /// The name and the path of each peer that is to be served, before the sources are started.
    peers: Vec<(String, String)>,
    /// Whether a resolver may find further agents.
    has_resolvers: bool,
    /// The names of the tools that belong to one agent alone.
    agent_tools: Vec<String>,
    /// Each agent's patterns for tools, after its name.
    agent_patterns: Vec<(String, String)>,
    pinned_tools: Vec<String>,
    /// The tools that a model's tool choice names.
    forced_tools: Vec<String>,
    /// The patterns for the callers who have a daily budget of their own.
    budgeted_callers: Vec<String>,
}

impl Served {
    pub(super) fn of(setup: &Setup, plan: &Plan) -> Self {
        let clients = setup.models.clients();
        let mut served = Self {
            peers: plan.served_peers(),
            forced_tools: clients.filter_map(Client::forced_tool).cloned().collect(),
            budgeted_callers: setup.budgets.callers.keys().cloned().collect(),
            ..Self::default()
        };
        if let Some(profile) = &setup.a2a {
            served.has_resolvers = !profile.routes.is_empty();
            for agent in profile.agents.iter().chain(&profile.root) {
                served.agent_paths.push(agent.path.clone());
                served.agent_patterns.extend(agent.all_tool_patterns());
                served.agent_tools.extend(agent.private_tools());
            }
        }
        if let Some(search) = setup
            .mcp
            .as_ref()
            .and_then(|profile| profile.search.as_ref())
        {
            served.pinned_tools.clone_from(&search.pinned);
        }
        served
    }
}

/// The policy of an app, and what it serves.
pub(super) type AppSettings = (Arc<Policy>, Arc<Served>);

/// Logs the warnings, at once if every source has connected or failed, and otherwise once they
/// have.
pub(super) fn log_when_ready(toolkit: &Toolkit, app: Option<AppSettings>) {
    let toolkit = toolkit.clone();
    let is_ready = !toolkit.is_any_source_connecting();
    let log_all = move |toolkit: &Toolkit| {
        find(toolkit, app.as_ref(), &[]).iter().for_each(log);
    };

    if is_ready {
        log_all(&toolkit);
    } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(toolkit.when_ready(log_all));
    }
}

fn log(problem: &Problem) {
    match problem.level() {
        Level::Warning => tracing::warn!("{}", problem.message()),
        Level::Error => tracing::error!("{}", problem.message()),
    }
}

/// Logs the warnings that come to light when a server that lists only for its callers first does.
pub(super) async fn log_as_callers_list(
    toolkit: Toolkit,
    admission: Weak<Admission>,
    served: Arc<Served>,
) {
    let mut changes = toolkit.changes();
    let upgrade = toolkit.downgrade();
    drop(toolkit);

    let mut listed_before = Vec::new();
    while changes.changed().await.is_ok() {
        let (Some(toolkit), Some(admission)) = (upgrade(), admission.upgrade()) else {
            return;
        };
        let mut listed = toolkit.first_listings();
        listed.retain(|(_, listing)| listing.is_some());
        let listed: Vec<_> = listed.into_iter().map(|(server, _)| server).collect();

        let app = (admission.policy(), served.clone());
        for server in listed
            .iter()
            .filter(|server| !listed_before.contains(*server))
        {
            let mut unlisted = Unlisted::all_in(&toolkit);
            unlisted.retain(|source| source.name == *server);
            let already_logged = find(&toolkit, Some(&app), &unlisted);
            for problem in find(&toolkit, Some(&app), &[]) {
                if !already_logged.contains(&problem) {
                    log(&problem);
                }
            }
        }
        listed_before = listed;
    }
}

/// Returns the name and the path of each peer that is served now.
#[cfg(feature = "client")]
fn served_peers(toolkit: &Toolkit) -> Vec<(String, String)> {
    let peers = toolkit.served_peers().all();
    let entries = peers.iter().map(|it| (it.name.clone(), it.path.clone()));
    entries.collect()
}

#[cfg(not(feature = "client"))]
fn served_peers(_: &Toolkit) -> Vec<(String, String)> {
    Vec::new()
}

/// Returns the warnings. `unstarted` has the sources that are not in the toolkit yet.
pub(super) fn find(
    toolkit: &Toolkit,
    app: Option<&AppSettings>,
    unstarted: &[Unlisted],
) -> Vec<Problem> {
    let mut checker = Checker::new(toolkit, app.map(|(_, served)| &**served), unstarted);

    checker.overrides(toolkit);
    let approval = toolkit.approval();
    checker.tools("`approval.tools`", &approval.tools);
    for rule in &approval.rules {
        checker.tools("an approval rule", &rule.tools);
    }
    for tool in toolkit.tools() {
        checker.agent_patterns(&tool.spec().tool_patterns);
    }

    let catalogue_chars = toolkit.settings().limits.catalogue_chars;
    let skills = toolkit
        .catalog()
        .skills()
        .catalogue_warning(catalogue_chars);
    checker.warnings.extend(skills.map(Problem::warning));

    if let Some((policy, served)) = app {
        checker.agent_patterns(&served.agent_patterns);
        checker.internal_tools(toolkit, policy, served);
        checker.tools("`toolSearch.pinned`", &served.pinned_tools);
        checker.tools("`toolChoice`", &served.forced_tools);
        checker.people("`budgets.callers`", &[], &served.budgeted_callers, policy);
        let peers = if unstarted.is_empty() {
            served_peers(toolkit)
        } else {
            served.peers.clone()
        };
        let agent_paths = checker.agent_paths(served, peers);
        checker.access(policy, served, &agent_paths);
        for group in approval.approvers() {
            checker.group("an approval rule", group, policy);
        }
        if approval.approvers().next().is_some() && !policy.authentication.is_on() {
            checker
                .warn("an approval rule has `by`, but with no `toolnexus.auth` nobody can decide");
        }
        if policy.authentication.is_on() {
            checker.shared_state(toolkit);
        }
    }
    checker.warnings
}
