//! Access rules: what each caller may see and use.
//!
//! The rules are applied by giving each caller a view of the toolkit that has only what they may
//! use. A forbidden tool is then neither listed nor callable, and no error reveals that it exists.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Toolkit, View};
use crate::auth::Caller;
use crate::support::names::wildcard_match;

/// The most views that are cached for callers. There is one for each combination of rules, and the
/// scopes of callers can select very many combinations.
const MAX_CACHED_VIEWS: usize = 256;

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

fn to_strings<T: Into<String>>(items: impl IntoIterator<Item = T>) -> Vec<String> {
    items.into_iter().map(Into::into).collect()
}

fn matches_any(patterns: &[String], name: &str) -> bool {
    patterns.iter().any(|pattern| wildcard_match(pattern, name))
}

impl Rule {
    /// Starts a rule for the callers whose names match one of `patterns`.
    ///
    /// The pattern `*` on its own includes the anonymous caller.
    pub fn callers<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            callers: to_strings(patterns),
            ..Self::default()
        }
    }

    /// Starts a rule for the callers who [have](Caller::has_scope) all of these scopes.
    pub fn scopes<T: Into<String>>(scopes: impl IntoIterator<Item = T>) -> Self {
        Self {
            scopes: to_strings(scopes),
            ..Self::default()
        }
    }

    /// Sets the tools that the rule allows, by name.
    ///
    /// This applies over MCP, over the A2A bridge, and to the calls that an agent makes for the
    /// caller.
    pub fn tools<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            tools: to_strings(patterns),
            ..self
        }
    }

    /// Sets the tools that the rule does not allow although they match [`tools`](Self::tools).
    ///
    /// Another rule may still allow them.
    pub fn except_tools<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            except_tools: to_strings(patterns),
            ..self
        }
    }

    /// Sets the agents that the rule allows, by their path below `/a2a/`.
    pub fn agents<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            agents: to_strings(patterns),
            ..self
        }
    }

    /// Sets the resources that the rule allows, by URI.
    pub fn resources<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            resources: to_strings(patterns),
            ..self
        }
    }

    /// Sets the prompts that the rule allows, by name.
    pub fn prompts<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            prompts: to_strings(patterns),
            ..self
        }
    }

    /// Whether the rule names neither callers nor scopes, which is a mistake in the setup.
    pub(crate) fn is_for_nobody(&self) -> bool {
        self.callers.is_empty() && self.scopes.is_empty()
    }

    /// Whether the rule applies to `caller`.
    pub(crate) fn is_for(&self, caller: &Caller) -> bool {
        // The anonymous caller is matched as the empty name.
        let name = caller.name().unwrap_or_default();
        let has_name = self.callers.is_empty() || matches_any(&self.callers, name);
        has_name && self.scopes.iter().all(|scope| caller.has_scope(scope))
    }

    fn allows_tool(&self, name: &str) -> bool {
        matches_any(&self.tools, name) && !matches_any(&self.except_tools, name)
    }
}

/// All the access rules of an app. If there are none, every caller may use everything.
#[derive(Clone, Default)]
pub(crate) struct Access(pub(crate) Vec<Arc<Rule>>);

/// The rules that apply to one caller. If there are none, that caller may use nothing.
#[derive(Clone)]
pub(crate) struct Grant(Vec<Arc<Rule>>);

impl Access {
    /// Whether `caller` may use the agent at `path`, which is relative to `/a2a/`.
    pub(crate) fn allows_agent(&self, caller: &Caller, path: &str) -> bool {
        let allows = |rule: &Arc<Rule>| rule.is_for(caller) && matches_any(&rule.agents, path);
        self.0.is_empty() || self.0.iter().any(allows)
    }

    /// Whether two callers have the same name, and the same rules apply to both.
    pub(crate) fn treats_alike(&self, one: &Caller, other: &Caller) -> bool {
        let applies_alike = |rule: &Arc<Rule>| rule.is_for(one) == rule.is_for(other);
        one.name() == other.name() && self.0.iter().all(applies_alike)
    }

    /// Returns the view of `toolkit` that `caller` may use.
    ///
    /// Callers to whom the same rules apply share a view, and so they share its cached listings.
    pub(crate) fn view(&self, toolkit: &Toolkit, caller: &Caller) -> Toolkit {
        if self.0.is_empty() {
            return toolkit.clone();
        }

        let mut indices = Vec::new();
        let mut rules = Vec::new();
        for (index, rule) in self.0.iter().enumerate() {
            if rule.is_for(caller) {
                indices.push(index);
                rules.push(rule.clone());
            }
        }

        let mut views = toolkit.view.cached_caller_views.lock();
        if views.len() >= MAX_CACHED_VIEWS && !views.contains_key(&indices) {
            views.clear();
        }
        let view = views.entry(indices).or_insert_with(|| {
            Arc::new(View {
                grant: Some(Grant(rules)),
                ..toolkit.view.clone_uncached()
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
        self.0.iter().any(|rule| rule.allows_tool(name))
    }

    pub(super) fn allows_prompt(&self, name: &str) -> bool {
        self.0.iter().any(|rule| matches_any(&rule.prompts, name))
    }

    pub(super) fn allows_resource(&self, uri: &str) -> bool {
        // A server may resolve `..` to something outside the pattern that the URI matches. Such a
        // URI is matched as the empty string, so that it takes a pattern like `*` to allow it.
        let may_traverse = percent_encoding::percent_decode_str(uri)
            .decode_utf8_lossy()
            .contains("..");
        let uri = if may_traverse { "" } else { uri };
        self.0.iter().any(|rule| matches_any(&rule.resources, uri))
    }
}
