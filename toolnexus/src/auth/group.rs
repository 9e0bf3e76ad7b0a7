//! A set of people, named by role, by name or by scope.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Caller;
use crate::support::messages::quoted;
use crate::support::names::matches_any;

/// Some callers. A caller needs to match only one of the three keys.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Group {
    /// The callers with one of these roles.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) roles: Vec<String>,
    /// The callers with one of these names. `*` stands for any run of characters.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) callers: Vec<String>,
    /// The callers who have all of these scopes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) scopes: Vec<String>,
}

impl Group {
    pub(crate) fn of_role(role: String) -> Self {
        Self {
            roles: vec![role],
            ..Self::default()
        }
    }

    pub(crate) fn of_caller(pattern: String) -> Self {
        Self {
            callers: vec![pattern],
            ..Self::default()
        }
    }

    pub(crate) fn of_scope(scope: String) -> Self {
        Self {
            scopes: vec![scope],
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.roles.is_empty() && self.callers.is_empty() && self.scopes.is_empty()
    }

    /// Whether `caller` is in the group. The anonymous caller is matched as the empty name.
    pub(crate) fn contains(&self, caller: &Caller) -> bool {
        let has_scopes =
            !self.scopes.is_empty() && self.scopes.iter().all(|scope| caller.has_scope(scope));
        has_scopes
            || self.roles.iter().any(|role| caller.has_role(role))
            || matches_any(&self.callers, caller.name().unwrap_or_default())
    }
}

impl std::fmt::Display for Group {
    /// Describes a member of the group, as in ``someone with the role `manager` or `ann` ``.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let list = |names: &[String], separator| {
            let names: Vec<_> = names.iter().map(|name| quoted(name)).collect();
            names.join(separator)
        };

        let mut members = Vec::new();
        if !self.callers.is_empty() {
            members.push(list(&self.callers, " or "));
        }
        if !self.roles.is_empty() {
            members.push(format!(
                "someone with the role {}",
                list(&self.roles, " or ")
            ));
        }
        if !self.scopes.is_empty() {
            members.push(format!(
                "someone with the scope {}",
                list(&self.scopes, " and ")
            ));
        }
        f.write_str(&members.join(", or "))
    }
}
