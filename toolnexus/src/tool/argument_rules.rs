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
}

/// Strips from a name what servers may ignore: case and separators.
fn fold(name: &str) -> String {
    name.replace(['_', '-'], "").to_uppercase().to_lowercase()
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

        #[cfg(feature = "validate")]
        let arguments = (rules.constraints.iter())
            .try_fold(arguments, |arguments, constraint| {
                constraint.check(self, arguments)
            })?;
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
