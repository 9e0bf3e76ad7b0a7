//! Compares the patterns and the overrides in the settings with what a toolkit has.

use super::{Served, Unlisted};
use crate::auth::Group;
use crate::serve::policy::Policy;
use crate::support::error::Problem;
use crate::support::messages::{did_you_mean, quoted, unmatched};
use crate::support::names::{login_tool_name, matches_any, may_match_prefix};
use crate::tool::{Source, ToolSpec};
use crate::toolkit::resources::List;
use crate::toolkit::{Cause, Rule, SourceState, Toolkit};

pub(super) struct Checker {
    /// The names of the tools, both with and without their overrides.
    tools: Vec<String>,
    /// Their names without their overrides.
    old_names: Vec<String>,
    /// The old name and the new name of each tool that an override renames.
    renames: Vec<(String, String)>,
    prompts: Vec<String>,
    /// The names that the tools for logging in would have.
    logins: Vec<String>,
    /// The starts of the names that may yet come from sources which have not listed everything.
    unlisted_prefixes: Vec<String>,
    /// Those of the servers that are not running, whose tools are known and whose prompts are not.
    idle_prefixes: Vec<String>,
    pub(super) warnings: Vec<Problem>,
}

impl Checker {
    pub(super) fn new(toolkit: &Toolkit, served: Option<&Served>, unstarted: &[Unlisted]) -> Self {
        let catalog = toolkit.catalog();
        let renames = catalog.overrides.renames();
        let prompts = catalog.primitives.of(List::Prompts);
        let mut checker = Self {
            tools: served.map_or_else(Vec::new, |served| served.agent_tools.clone()),
            renames: renames.map(|(old, new)| (old.into(), new.into())).collect(),
            prompts: prompts.map(|prompt| prompt.key().to_owned()).collect(),
            old_names: Vec::new(),
            logins: Vec::new(),
            unlisted_prefixes: unstarted.iter().map(|it| it.prefix.clone()).collect(),
            idle_prefixes: Vec::new(),
            warnings: Vec::new(),
        };
        let tools = catalog.tools_for_apps();
        let withheld = catalog.withheld.iter().map(|it| &it.spec);
        checker.add_tools(tools.iter().map(|tool| tool.spec()).chain(withheld));
        let own_tools = toolkit.own_tools();
        let own_specs = own_tools.iter().map(|tool| tool.spec());
        checker.add_tools(own_specs.filter(|spec| spec.is_internal()));
        checker.add_sources(toolkit);

        checker.old_names.clone_from(&checker.tools);
        for (old, new) in checker.renames.clone() {
            let is_unlisted = (checker.unlisted_prefixes.iter()).any(|it| old.starts_with(it));
            if is_unlisted || checker.old_names.contains(&old) {
                checker.tools.push(new);
            }
        }
        checker
    }

    fn add_tools<'a>(&mut self, specs: impl Iterator<Item = &'a ToolSpec>) {
        self.tools
            .extend(specs.map(|spec| spec.old_name().to_owned()));
    }

    fn add_sources(&mut self, toolkit: &Toolkit) {
        let first_listings = toolkit.first_listings();
        for (status, prefix) in toolkit.status_and_prefixes() {
            let is_server = status.source == Source::Mcp;
            // A server may show this tool to a caller at any time.
            self.logins
                .extend(is_server.then(|| login_tool_name(&status.name, &prefix)));

            let first = first_listings
                .iter()
                .find(|(name, _)| is_server && *name == status.name);
            if let Some((_, Some(listing))) = first {
                self.add_tools(listing.tools.iter().map(|tool| tool.spec()));
                let prompts = listing.primitives.iter();
                self.prompts.extend(prompts.map(|it| it.key().to_owned()));
            }
            match (status.state, first) {
                (_, Some((_, None))) => self.unlisted_prefixes.push(prefix),
                (SourceState::Connected, _) => {}
                (SourceState::Idle, _) => self.idle_prefixes.push(prefix),
                _ => self.unlisted_prefixes.push(prefix),
            }
        }
    }

    /// Reports each override that has no tool, or does not fit the one that it has.
    pub(super) fn overrides(&mut self, toolkit: &Toolkit) {
        let catalog = toolkit.catalog();
        for (name, change) in catalog.overrides.iter() {
            if self.old_names.contains(name) || self.decidable([name]).is_empty() {
                continue;
            }

            let hint = match self.renames.iter().find(|(_, new)| new == name) {
                Some((old, _)) => format!("; write it for the original name, {}", quoted(old)),
                None => did_you_mean(name, self.old_names.iter().map(String::as_str)),
            };
            let message = format!(
                "an override is for {}, and there is no such tool{hint}",
                quoted(name)
            );
            // The tool that was meant is served with nothing preset. A server may yet show this
            // one to a caller, though.
            if change.restricts() && !toolkit.may_list_for_a_caller(name) {
                self.warnings.push(Problem::bad_entry(message));
            } else {
                self.warnings.push(Problem::warning(message));
            }
        }

        for (old, new) in self.renames.clone() {
            if catalog.contested_names.contains(&new) {
                self.warn(format!(
                    "an override gives {} the name `{new}`, which another tool has; \
                     only one of them is served",
                    quoted(&old)
                ));
            }
        }

        for withheld in &catalog.withheld {
            if let Cause::Override(mistake) = &withheld.cause {
                let name = quoted(withheld.spec.old_name());
                let message = format!("{name} is withheld, because its override {mistake}");
                self.warnings.push(Problem::bad_entry(message));
            }
        }
    }

    /// Warns of each tool that an access rule would allow if an override did not rename it.
    fn renamed_out_of(&mut self, rule: &Rule) {
        for (old, new) in self.renames.clone() {
            let allows = |name| matches_any(&rule.tools, name);
            if allows(&old) && !allows(&new) && !matches_any(&rule.except_tools, &old) {
                self.warn(format!(
                    "an access rule allows {}, but not `{new}`, to which an override renames it; \
                     add the new name to its `tools`, or the old one to its `exceptTools`",
                    quoted(&old)
                ));
            }
        }
    }

    fn prompts(&mut self, place: &str, patterns: &[String]) {
        let mut patterns = self.decidable(patterns);
        let idle = &self.idle_prefixes;
        patterns.retain(|pattern| !idle.iter().any(|prefix| may_match_prefix(pattern, prefix)));
        self.check(place, patterns, &self.prompts.clone());
    }

    pub(super) fn warn(&mut self, message: impl Into<String>) {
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

    pub(super) fn tools<'a>(
        &mut self,
        place: &str,
        patterns: impl IntoIterator<Item = &'a String>,
    ) {
        // It belongs to a view, and so is not among the tools of the toolkit.
        #[cfg(feature = "code")]
        let patterns = (patterns.into_iter()).filter(|it| *it != crate::toolkit::RUN_CODE);
        let names = std::mem::take(&mut self.tools);
        self.check(place, self.decidable(patterns), &names);
        self.tools = names;
    }

    /// Returns the paths of all agents, and warns of each peer whose path is taken.
    pub(super) fn agent_paths(
        &mut self,
        served: &Served,
        mut peers: Vec<(String, String)>,
    ) -> Vec<String> {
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

    pub(super) fn agent_patterns(&mut self, patterns: &[(String, String)]) {
        for (agent, pattern) in patterns {
            self.tools(&format!("the agent {}", quoted(agent)), [pattern]);
        }
    }

    /// Warns of each internal tool that no agent names, and of each rule that names one in vain.
    pub(super) fn internal_tools(&mut self, toolkit: &Toolkit, policy: &Policy, served: &Served) {
        let tools = toolkit.own_tools();
        let specs = tools.iter().map(|tool| tool.spec());
        let of_subagents = specs.clone().flat_map(|spec| &spec.tool_patterns);
        let patterns = served.agent_patterns.iter().chain(of_subagents);

        for name in specs.filter(|it| it.is_internal()).map(ToolSpec::name) {
            let new_name = toolkit.catalog().overrides.new_name(name).to_owned();
            let is_it = |pattern: &String| pattern == name || *pattern == new_name;
            if !served.has_resolvers && !patterns.clone().any(|(_, pattern)| is_it(pattern)) {
                self.warn(format!(
                    "`{name}` is internal, and no agent names it, so nothing can call it"
                ));
            }
            let rules = policy.access.rules.iter();
            let mut in_rules = rules.flat_map(|rule| rule.tools.iter().chain(&rule.except_tools));
            if in_rules.any(is_it) {
                self.warn(format!(
                    "an access rule names `{name}`, but no rule applies to an internal tool; \
                     allow or deny the agents that have it"
                ));
            }
        }
    }

    pub(super) fn access(&mut self, policy: &Policy, served: &Served, agent_paths: &[String]) {
        const RULE: &str = "an access rule";

        self.tools(
            "the filter of the MCP server",
            policy.access.mcp_tools.patterns(),
        );
        for (name, endpoint) in &policy.access.endpoints {
            let place = format!("the endpoint `{name}`");
            self.tools(&place, endpoint.tools.iter().chain(&endpoint.except_tools));
            self.prompts(&place, &endpoint.prompts);
        }
        for rule in &policy.access.rules {
            self.tools(RULE, rule.tools.iter().chain(&rule.except_tools));
            self.renamed_out_of(rule);
            self.prompts(RULE, &rule.prompts);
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

    pub(super) fn group(&mut self, place: &str, group: &Group, policy: &Policy) {
        self.people(place, &group.roles, &group.callers, policy);
    }

    pub(super) fn people(
        &mut self,
        place: &str,
        roles: &[String],
        callers: &[String],
        policy: &Policy,
    ) {
        if let Some(names) = policy.authentication.all_names() {
            self.check(place, callers, &names);
        }
        if !policy.authentication.may_give_roles() {
            let known: Vec<_> = policy.access.roles.iter().map(|(role, _)| role).collect();
            self.check(&format!("{place}, among its roles,"), roles, &known);
        }
    }

    pub(super) fn shared_state(&mut self, toolkit: &Toolkit) {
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
