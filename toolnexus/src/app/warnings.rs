//! Warns of settings that do not do what their author thinks: a pattern that matches nothing, a
//! server whose state all callers share, and a catalogue of skills that has been cut.
//!
//! None is an error. A pattern may be for a tool that comes later, and a state may be meant to be
//! shared. Those two are known only once the sources have listed their tools.

use std::sync::{Arc, Weak};

use super::{Plan, Setup};
use crate::auth::Group;
use crate::llm::Client;
use crate::serve::admission::Admission;
use crate::serve::policy::Policy;
use crate::support::error::Problem;
use crate::support::messages::{quoted, unmatched};
use crate::support::names::{may_match_prefix, sanitize};
use crate::tool::Source;
use crate::toolkit::resources::List;
use crate::toolkit::{SourceState, Toolkit};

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
                let names = agent.tools.iter().map(|tool| tool.spec().name().to_owned());
                served.agent_tools.extend(names);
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
    let log = move |toolkit: &Toolkit| {
        for problem in find(toolkit, app.as_ref(), &[]) {
            tracing::warn!("{}", problem.message());
        }
    };

    if is_ready {
        log(&toolkit);
    } else if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        runtime.spawn(toolkit.when_ready(log));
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
            let already_logged = find(&toolkit, Some(&app), &[(Source::Mcp, server.clone())]);
            for problem in find(&toolkit, Some(&app), &[]) {
                if !already_logged.contains(&problem) {
                    tracing::warn!("{}", problem.message());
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

/// Returns the warnings. `unstarted` has the kind and the name of each source that is not in the
/// toolkit yet.
pub(super) fn find(
    toolkit: &Toolkit,
    app: Option<&AppSettings>,
    unstarted: &[(Source, String)],
) -> Vec<Problem> {
    let mut checker = Checker::new(toolkit, app.map(|(_, served)| &**served), unstarted);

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

struct Checker {
    tools: Vec<String>,
    prompts: Vec<String>,
    /// The names that the tools for logging in would have.
    logins: Vec<String>,
    /// The starts of the names that may yet come from sources which have not listed everything.
    unlisted_prefixes: Vec<String>,
    warnings: Vec<Problem>,
}

impl Checker {
    fn new(toolkit: &Toolkit, served: Option<&Served>, unstarted: &[(Source, String)]) -> Self {
        let catalog = toolkit.catalog();
        let tools = catalog.tools_for_apps();
        let tools = tools.iter().map(|tool| tool.spec().name().to_owned());
        let agent_tools = served
            .iter()
            .flat_map(|served| &served.agent_tools)
            .cloned();
        let prompts = catalog.primitives.of(List::Prompts);

        let mut unlisted = unstarted.to_vec();
        for status in toolkit.status() {
            if status.state != SourceState::Connected {
                unlisted.push((status.source, status.name));
            }
        }
        let mut tools: Vec<_> = tools.chain(agent_tools).collect();
        let mut prompts: Vec<_> = prompts.map(|prompt| prompt.key().to_owned()).collect();
        for (server, listing) in toolkit.first_listings() {
            let Some(listing) = listing else {
                unlisted.push((Source::Mcp, server));
                continue;
            };
            tools.extend(
                listing
                    .tools
                    .iter()
                    .map(|tool| tool.spec().name().to_owned()),
            );
            prompts.extend(
                listing
                    .primitives
                    .iter()
                    .map(|prompt| prompt.key().to_owned()),
            );
        }
        // A server may show this tool to a caller at any time.
        let servers = toolkit
            .status()
            .into_iter()
            .filter(|status| status.source == Source::Mcp);
        let logins = servers
            .map(|status| format!("{}_login", sanitize(&status.name)))
            .collect();
        let prefix = |(source, name): (Source, String)| match source {
            // A peer's tools are named after its card, so they could have any name.
            Source::A2a => String::new(),
            _ => format!("{}_", sanitize(&name)),
        };

        Self {
            tools,
            prompts,
            logins,
            unlisted_prefixes: unlisted.into_iter().map(prefix).collect(),
            warnings: Vec::new(),
        }
    }

    fn warn(&mut self, message: impl Into<String>) {
        let warning = Problem::warning(message);
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// Warns of each of `patterns` that matches none of `names`. `place` says where they stand.
    fn check<'a, T: AsRef<str>>(
        &mut self,
        place: &str,
        patterns: impl IntoIterator<Item = &'a String>,
        names: &[T],
    ) {
        for warning in patterns
            .into_iter()
            .filter_map(|pattern| unmatched(pattern, names))
        {
            self.warn(format!("{place} {warning}"));
        }
    }

    /// Leaves out the patterns that may be for a source which has not listed everything.
    fn decidable<'a>(&self, patterns: impl IntoIterator<Item = &'a String>) -> Vec<&'a String> {
        let is_decidable = |pattern: &&String| {
            let mut prefixes = self.unlisted_prefixes.iter();
            !self.logins.contains(pattern)
                && !prefixes.any(|prefix| may_match_prefix(pattern, prefix))
        };
        patterns.into_iter().filter(is_decidable).collect()
    }

    fn tools<'a>(&mut self, place: &str, patterns: impl IntoIterator<Item = &'a String>) {
        let names = std::mem::take(&mut self.tools);
        self.check(place, self.decidable(patterns), &names);
        self.tools = names;
    }

    /// Returns the paths of all agents, and warns of each peer whose path is taken.
    fn agent_paths(&mut self, served: &Served, mut peers: Vec<(String, String)>) -> Vec<String> {
        peers.sort();
        peers.dedup();
        let mut paths = served.agent_paths.clone();
        for (name, path) in peers {
            if paths.contains(&path) {
                self.warn(format!(
                    "the peer {} is not served, since another agent has the path {}; \
                     give it another",
                    quoted(&name),
                    quoted(&path)
                ));
            }
            paths.push(path);
        }
        paths
    }

    fn agent_patterns(&mut self, patterns: &[(String, String)]) {
        for (agent, pattern) in patterns {
            self.tools(&format!("the agent {}", quoted(agent)), [pattern]);
        }
    }

    fn access(&mut self, policy: &Policy, served: &Served, agent_paths: &[String]) {
        const RULE: &str = "an access rule";

        self.tools(
            "the filter of the MCP server",
            policy.access.mcp_tools.patterns(),
        );
        for rule in &policy.access.rules {
            self.tools(RULE, rule.tools.iter().chain(&rule.except_tools));
            self.check(RULE, self.decidable(&rule.prompts), &self.prompts.clone());
            if !served.has_resolvers {
                // The bridge needs no rule, but naming it is no mistake.
                let agents = rule.agents.iter().filter(|path| *path != "tools");
                self.check(RULE, agents, agent_paths);
            }
            self.people(RULE, &rule.roles, &rule.callers, policy);
        }

        for group in &policy.operators {
            self.group("`operators`", group, policy);
        }
        for (role, callers) in policy.access.roles.iter() {
            self.people(&format!("the role {}", quoted(role)), &[], callers, policy);
        }
    }

    fn group(&mut self, place: &str, group: &Group, policy: &Policy) {
        self.people(place, &group.roles, &group.callers, policy);
    }

    fn people(&mut self, place: &str, roles: &[String], callers: &[String], policy: &Policy) {
        if let Some(names) = policy.authentication.all_names() {
            self.check(place, callers, &names);
        }
        if !policy.authentication.may_give_roles() {
            let known: Vec<_> = policy.access.roles.iter().map(|(role, _)| role).collect();
            self.check(&format!("{place}, among its roles,"), roles, &known);
        }
    }

    fn shared_state(&mut self, toolkit: &Toolkit) {
        for status in toolkit.status() {
            if status.has_shared_state {
                self.warn(format!(
                    "{} is shared: all callers use one session with it, and can see what it keeps; \
                     to give each their own, set `\"perCaller\": true`",
                    status.label()
                ));
            }
        }
    }
}
