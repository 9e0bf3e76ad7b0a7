//! Gives callers roles by their names.

use std::collections::BTreeMap;

use super::Caller;
use crate::support::names::matches_any;

/// The patterns of the names that have each role. In a config file this is `toolnexus.auth.roles`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Roles(BTreeMap<String, Vec<String>>);

impl Roles {
    pub(crate) fn add(&mut self, role: String, callers: impl IntoIterator<Item = String>) {
        self.0.entry(role).or_default().extend(callers);
    }

    /// Returns the roles of both.
    pub(crate) fn and(mut self, other: &Self) -> Self {
        for (role, callers) in &other.0 {
            self.add(role.clone(), callers.iter().cloned());
        }
        self
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns each role with the patterns of the names that have it.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&String, &Vec<String>)> {
        self.0.iter()
    }

    /// Returns `caller` with the roles of their name, in place of any that they were given before.
    pub(crate) fn assign(&self, caller: Caller) -> Caller {
        let Some(name) = caller.name() else {
            return caller;
        };
        let roles = self
            .iter()
            .filter(|(_, callers)| matches_any(callers, name))
            .map(|(role, _)| role.clone())
            .collect();
        caller.with_assigned_roles(roles)
    }
}
