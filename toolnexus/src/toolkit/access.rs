//! Rules for what each caller may see and use.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Toolkit, View};
use crate::auth::Caller;
use crate::support::names::wildcard_match;

/// Lets some callers use some things. Once an app has a rule, a caller may use only what their
/// rules name, and the rest does not exist for them. In each pattern, `*` stands for any run of
/// characters.
///
/// In a config file these are the items of `toolnexus.access`.
///
/// ```
/// use toolnexus::{App, Rule};
///
/// let app = App::default()
///     .allow(Rule::callers(["*"]).tools(["docs_*"]).agents(["help-desk"]))
///     .allow(Rule::scopes(["files:write"]).tools(["files_*"]).except_tools(["files_delete"]));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Rule {
    /// It is for callers with one of these names. `*` alone includes the anonymous caller.
    callers: Vec<String>,
    /// It is for callers who have all of these scopes.
    scopes: Vec<String>,
    /// Tools, by name.
    tools: Vec<String>,
    /// Tools among those that this rule leaves out.
    except_tools: Vec<String>,
    /// Agents, by their path below `/a2a/`.
    agents: Vec<String>,
    /// Resources, by URI.
    resources: Vec<String>,
    /// Prompts, by name.
    prompts: Vec<String>,
}

fn strings<T: Into<String>>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

fn any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard_match(pattern, name))
}

impl Rule {
    /// A rule for the callers with one of these names. `*` alone includes the anonymous caller.
    pub fn callers<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            callers: strings(patterns),
            ..Self::default()
        }
    }

    /// A rule for the callers who [have](Caller::has_scope) all of these scopes.
    pub fn scopes<T: Into<String>>(scopes: impl IntoIterator<Item = T>) -> Self {
        Self {
            scopes: strings(scopes),
            ..Self::default()
        }
    }

    /// Names the tools, for MCP, the bridge and agents alike.
    pub fn tools<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            tools: strings(patterns),
            ..self
        }
    }

    /// Leaves some of those tools out. Another rule may still allow them.
    pub fn except_tools<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            except_tools: strings(patterns),
            ..self
        }
    }

    /// Names the agents, by their path below `/a2a/`.
    pub fn agents<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            agents: strings(patterns),
            ..self
        }
    }

    /// Names the resources, by URI.
    pub fn resources<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            resources: strings(patterns),
            ..self
        }
    }

    /// Names the prompts.
    pub fn prompts<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            prompts: strings(patterns),
            ..self
        }
    }

    pub(crate) fn is_for_nobody(&self) -> bool {
        self.callers.is_empty() && self.scopes.is_empty()
    }

    pub(crate) fn is_for(&self, caller: &Caller) -> bool {
        (self.callers.is_empty() || any(&self.callers, caller.name().unwrap_or_default()))
            && self.scopes.iter().all(|scope| caller.has_scope(scope))
    }
}

/// All the rules of an app.
#[derive(Clone, Default)]
pub(crate) struct Access(pub(crate) Vec<Arc<Rule>>);

/// The rules that are for one caller.
#[derive(Clone)]
pub(crate) struct Grant(Vec<Arc<Rule>>);

impl Access {
    pub(crate) fn allows_agent(&self, caller: &Caller, path: &str) -> bool {
        self.0.is_empty()
            || self
                .0
                .iter()
                .any(|rule| rule.is_for(caller) && any(&rule.agents, path))
    }

    pub(crate) fn treats_alike(&self, one: &Caller, other: &Caller) -> bool {
        one.name() == other.name()
            && self
                .0
                .iter()
                .all(|rule| rule.is_for(one) == rule.is_for(other))
    }

    /// What `caller` sees of `toolkit`. Callers with the same rules share a view, and so its cached
    /// lists.
    pub(crate) fn view(&self, toolkit: &Toolkit, caller: &Caller) -> Toolkit {
        /// A caller's scopes choose among the combinations of rules, of which there may be very
        /// many.
        const MAX_VIEWS: usize = 256;
        if self.0.is_empty() {
            return toolkit.clone();
        }
        let (positions, rules): (Vec<_>, _) = self
            .0
            .iter()
            .cloned()
            .enumerate()
            .filter(|(_, rule)| rule.is_for(caller))
            .unzip();
        let mut views = toolkit.view.granted.lock();
        if views.len() >= MAX_VIEWS && !views.contains_key(&positions) {
            views.clear();
        }
        let view = views.entry(positions).or_insert_with(|| {
            Arc::new(View {
                grant: Some(Grant(rules)),
                ..toolkit.view.copy()
            })
        });
        Toolkit {
            view: view.clone(),
            ..toolkit.clone()
        }
    }
}

impl Grant {
    pub(super) fn allows_tool(&self, name: &str) -> bool {
        self.0
            .iter()
            .any(|rule| any(&rule.tools, name) && !any(&rule.except_tools, name))
    }

    pub(super) fn allows_prompt(&self, name: &str) -> bool {
        self.0.iter().any(|rule| any(&rule.prompts, name))
    }

    pub(super) fn allows_resource(&self, uri: &str) -> bool {
        // Its server may resolve `..`, and so leave what the pattern stands for.
        let may_climb = percent_encoding::percent_decode_str(uri)
            .decode_utf8_lossy()
            .contains("..");
        self.0
            .iter()
            .any(|rule| any(&rule.resources, if may_climb { "" } else { uri }))
    }
}
