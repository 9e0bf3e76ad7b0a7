//! One access rule: whom it is for, and what it lets them use.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::auth::Caller;
use crate::support::names::{matches_any, to_strings};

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
///     .allow(Rule::roles(["manager"]).tools(["*"]))
///     .allow(Rule::scopes(["files:write"]).tools(["files_*"]).except_tools(["files_delete"]));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct Rule {
    /// It is for callers with one of these names. `*` alone includes the anonymous caller.
    pub(crate) callers: Vec<String>,
    /// It is for callers with one of these roles.
    pub(crate) roles: Vec<String>,
    /// It is for callers who have all of these scopes.
    pub(crate) scopes: Vec<String>,
    /// Tools, by name.
    pub(crate) tools: Vec<String>,
    /// Tools among those that this rule leaves out.
    pub(crate) except_tools: Vec<String>,
    /// Agents, by their path below `/a2a/`.
    pub(crate) agents: Vec<String>,
    /// Resources, by URI.
    pub(crate) resources: Vec<String>,
    /// Prompts, by name.
    pub(crate) prompts: Vec<String>,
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

    /// Starts a rule for the callers who [have](Caller::has_role) one of these roles.
    pub fn roles<T: Into<String>>(roles: impl IntoIterator<Item = T>) -> Self {
        Self {
            roles: to_strings(roles),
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

    /// Whether the rule names no callers, roles or scopes, which is a mistake in the setup.
    pub(crate) fn is_for_nobody(&self) -> bool {
        self.callers.is_empty() && self.roles.is_empty() && self.scopes.is_empty()
    }

    /// Whether the rule applies to `caller`, who must match each key that it has.
    pub(super) fn is_for(&self, caller: &Caller) -> bool {
        self.is_for_with_scopes(caller) && self.scopes.iter().all(|scope| caller.has_scope(scope))
    }

    /// Whether the rule would apply to `caller` if they had its scopes.
    pub(super) fn is_for_with_scopes(&self, caller: &Caller) -> bool {
        // The anonymous caller is matched as the empty name.
        let name = caller.name().unwrap_or_default();
        let has_name = self.callers.is_empty() || matches_any(&self.callers, name);
        let has_role = self.roles.is_empty() || self.roles.iter().any(|role| caller.has_role(role));
        has_name && has_role
    }

    pub(super) fn allows(&self, wanted: Wanted<'_>) -> bool {
        match wanted {
            Wanted::Anything => true,
            Wanted::Tool(name) => {
                matches_any(&self.tools, name) && !matches_any(&self.except_tools, name)
            }
            Wanted::Agent(path) => matches_any(&self.agents, path),
            Wanted::Prompt(name) => matches_any(&self.prompts, name),
            Wanted::Resource(uri) => {
                // A server may resolve `..` to something outside the pattern that the URI matches.
                // Such a URI is matched as the empty string, so that it takes a pattern like `*`.
                let may_traverse = percent_encoding::percent_decode_str(uri)
                    .decode_utf8_lossy()
                    .contains("..");
                matches_any(&self.resources, if may_traverse { "" } else { uri })
            }
        }
    }
}

/// Something that a caller wants to use.
#[derive(Clone, Copy)]
pub(crate) enum Wanted<'a> {
    /// Whatever any rule allows.
    Anything,
    Tool(&'a str),
    /// An agent, by its path below `/a2a/`.
    Agent(&'a str),
    Prompt(&'a str),
    Resource(&'a str),
}
