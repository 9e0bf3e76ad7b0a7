//! Endpoints, each of which serves a part of the toolkit at `/mcp/{name}`.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Rule, Toolkit};
use crate::support::messages::quoted;
use crate::support::names::{is_name_char, to_strings};

/// The part of the toolkit that is served at `/mcp/{name}`. It has only what it names, and in each
/// pattern `*` stands for any run of characters.
///
/// An endpoint keeps a list short, and is no access rule: a caller gets what both it and their
/// [`Rule`]s allow, and can reach the same at `/mcp`. In a config file these are the members of
/// `toolnexus.endpoints`.
///
/// ```
/// use toolnexus::McpProfile;
/// use toolnexus::mcp::McpEndpoint;
///
/// let sales = McpEndpoint::tools(["crm_*"]).except_tools(["crm_delete"]);
/// let profile = McpProfile::new().endpoint("sales", sales);
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
#[must_use]
pub struct McpEndpoint {
    /// Tools, by name.
    tools: Vec<String>,
    /// Tools among those that are left out.
    except_tools: Vec<String>,
    /// Resources, by URI.
    resources: Vec<String>,
    /// Prompts, by name.
    prompts: Vec<String>,
}

impl McpEndpoint {
    /// Starts an endpoint with the tools whose names match one of `patterns`.
    pub fn tools<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            tools: to_strings(patterns),
            ..Self::default()
        }
    }

    /// Sets the tools that are left out although they match [`tools`](Self::tools).
    pub fn except_tools<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            except_tools: to_strings(patterns),
            ..self
        }
    }

    /// Sets the resources that the endpoint has, by URI.
    pub fn resources<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            resources: to_strings(patterns),
            ..self
        }
    }

    /// Sets the prompts that the endpoint has, by name.
    pub fn prompts<T: Into<String>>(self, patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            prompts: to_strings(patterns),
            ..self
        }
    }

    /// Checks that this can be served as the endpoint `name`.
    pub(crate) fn verify(&self, name: &str) -> Result<(), String> {
        let mistake = if name == "sse" {
            "has the path of the SSE transport; give it another name"
        } else if name.is_empty() || !name.chars().all(is_name_char) {
            "needs a name of letters, digits, `_` and `-`"
        } else if self.tools.is_empty() && self.resources.is_empty() && self.prompts.is_empty() {
            "has no `tools`, `resources` or `prompts`"
        } else {
            return Ok(());
        };
        Err(format!("the endpoint {} {mistake}", quoted(name)))
    }

    /// Returns a rule that allows what the endpoint has.
    pub(crate) fn to_rule(&self) -> Arc<Rule> {
        Arc::new(Rule {
            tools: self.tools.clone(),
            except_tools: self.except_tools.clone(),
            resources: self.resources.clone(),
            prompts: self.prompts.clone(),
            ..Rule::default()
        })
    }
}

/// What each endpoint has, by its name.
pub(crate) type Endpoints = BTreeMap<String, Arc<Rule>>;

impl Toolkit {
    /// Returns the name of the endpoint whose view this is.
    pub(crate) fn endpoint(&self) -> Option<&str> {
        self.endpoint.as_deref()
    }

    /// Returns the view with only what the app's endpoint `name` has, or with everything.
    pub(crate) fn at_endpoint(self, name: Option<Arc<str>>) -> Self {
        Self {
            endpoint: name,
            ..self
        }
    }
}
