//! The rules that an override sets for the arguments of a tool: presets and constraints.
//!
//! A rule names an argument, and a server may know that argument by other names too. Go's JSON
//! decoder ignores case, and many Python servers take `repoPath` for `repo_path`. So a tool with
//! rules also refuses the arguments that its schema does not declare.

use std::sync::Arc;

use serde_json::{Map, Value};

#[cfg(feature = "validate")]
use super::validation::Constraint;
use super::{Arguments, ToolError, ToolSpec};
use crate::support::messages::{did_you_mean, quoted};

/// What the arguments of an overridden tool must meet, and what is added to them.
#[derive(Clone)]
pub(crate) struct ArgumentRules(pub(crate) Arc<Rules>);

pub(crate) struct Rules {
    pub(crate) presets: Map<String, Value>,
    #[cfg(feature = "validate")]
    pub(crate) constraints: Vec<Constraint>,
    /// The arguments that a caller is shown, and those that a constraint names.
    pub(crate) known: Vec<String>,
    /// The arguments that are preset or constrained.
    pub(crate) ruled: Vec<String>,
    /// Whether the tool takes arguments of any name.
    pub(crate) is_open: bool,
}

impl Rules {
    fn takes(&self, name: &str) -> bool {
        if self.known.iter().any(|known| known == name) {
            return true;
        }
        let folded = fold(name);
        let mut taken = self.known.iter().chain(self.presets.keys());
        self.is_open && !taken.any(|other| fold(other) == folded)
    }

    /// Returns a member of the object `value` that has the name of an argument with a rule.
    fn ruled_member<'a>(&self, value: &'a Value) -> Option<&'a String> {
        let is_ruled = |name: &&String| self.ruled.iter().any(|it| fold(it) == fold(name));
        value.as_object()?.keys().find(is_ruled)
    }
}

/// Returns a member within `value` that is another spelling of one which `constraint` limits.
#[cfg(feature = "validate")]
fn respelt_member<'a>(constraint: &Value, value: &'a Value) -> Option<&'a String> {
    if let (Some(limits), Value::Array(items)) = (constraint.get("items"), value) {
        return items.iter().find_map(|item| respelt_member(limits, item));
    }
    let limited = constraint["properties"].as_object()?;
    let mut members = value.as_object()?.iter();
    members.find_map(|(name, member)| match limited.get(name) {
        Some(limits) => respelt_member(limits, member),
        None => limited
            .keys()
            .any(|it| fold(it) == fold(name))
            .then_some(name),
    })
}

/// Strips from a name what servers may ignore: case and separators.
fn fold(name: &str) -> String {
    name.replace(['_', '-'], "").to_uppercase().to_lowercase()
}

fn unknown_member(member: &str, argument: &str) -> ToolError {
    ToolError::invalid_arguments(format!(
        "argument {} cannot have the member {}",
        quoted(argument),
        quoted(member)
    ))
}

impl ToolSpec {
    /// Checks a caller's arguments against the rules of the tool's override, if it has any.
    ///
    /// An attempt to set a preset is refused and not overwritten. The caller would otherwise take
    /// the result for that of the value which they gave.
    pub(crate) fn admit(&self, arguments: Arguments) -> Result<Arguments, ToolError> {
        let Some(ArgumentRules(rules)) = &self.argument_rules else {
            return Ok(arguments);
        };
        if let Some(unknown) = arguments.names().find(|name| !rules.takes(name)) {
            let hint = did_you_mean(unknown, rules.known.iter().map(String::as_str));
            let message = format!("unknown argument {}; leave it out{hint}", quoted(unknown));
            return Err(ToolError::invalid_arguments(message));
        }

        for name in &self.spread_arguments {
            if let Some(member) = rules.ruled_member(&arguments.0[name]) {
                return Err(unknown_member(member, name));
            }
        }

        #[cfg(feature = "validate")]
        let arguments = self.check_constraints(&rules.constraints, arguments)?;
        Ok(arguments)
    }

    #[cfg(feature = "validate")]
    fn check_constraints(
        &self,
        constraints: &[Constraint],
        mut arguments: Arguments,
    ) -> Result<Arguments, ToolError> {
        for constraint in constraints {
            let limited = constraint.schema()["properties"].as_object();
            for (name, limits) in limited.into_iter().flatten() {
                if let Some(member) = respelt_member(limits, &arguments.0[name]) {
                    return Err(unknown_member(member, name));
                }
            }
            arguments = constraint.check(self, arguments)?;
        }
        Ok(arguments)
    }

    /// Adds the presets of the tool's override to arguments that it has [admitted](Self::admit).
    pub(crate) fn add_presets(&self, mut arguments: Arguments) -> Arguments {
        if let Some(ArgumentRules(rules)) = &self.argument_rules
            && let Value::Object(members) = &mut arguments.0
        {
            members.extend(rules.presets.clone());
        }
        arguments
    }
}

impl PartialEq for ArgumentRules {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

// The presets are left out, since they may be secrets.
impl std::fmt::Debug for ArgumentRules {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ArgumentRules").finish_non_exhaustive()
    }
}
