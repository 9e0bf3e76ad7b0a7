//! Says why a tool cannot be called: it is withheld, its source is down, or there is no such tool.

use super::{Catalog, SourceState, Toolkit};
use crate::support::messages::{did_you_mean, quoted};
use crate::tool::{ErrorKind, ToolError, ToolSpec};

/// A tool that exists, but is neither listed nor called.
#[derive(Clone)]
pub(crate) struct Withheld {
    pub(crate) spec: ToolSpec,
    pub(crate) cause: Cause,
}

#[derive(Clone)]
pub(crate) enum Cause {
    /// The lock file does not have its definition.
    #[cfg_attr(not(feature = "client"), expect(dead_code, reason = "it has no lock"))]
    Lock,
    /// Its override does not fit it. This is the rest of a sentence that starts with the override.
    Override(String),
}

impl Cause {
    /// Returns why, as a caller is told it. It names no argument, since that may be a preset.
    pub(super) fn as_str(&self) -> &'static str {
        match self {
            Self::Lock => "it is new, or has changed since the lock file was written",
            Self::Override(_) => "its override does not fit it",
        }
    }

    pub(super) fn to_error(&self, tool: &str) -> ToolError {
        let cause = self.as_str();
        let message = format!(
            "{} is withheld, because {cause}; the command `check` or the console shows an operator more",
            quoted(tool)
        );
        ToolError::of(ErrorKind::Unavailable, message)
    }
}

impl Toolkit {
    /// Returns the error for a call of `name`, which is not in this view's `catalog`. A caller who
    /// may not use that name learns nothing from it.
    pub(super) fn explain_missing(&self, name: &str, catalog: &Catalog) -> ToolError {
        if let Some(withheld) = catalog.withheld.iter().find(|it| it.spec.name() == name) {
            return withheld.cause.to_error(name);
        }
        if let Some(cause) = self.listing_error(name) {
            return ToolError::of(ErrorKind::Unavailable, cause);
        }

        let hint = did_you_mean(name, catalog.names());
        let outage = self.outage_behind(name);
        let name = quoted(name);
        match outage {
            Some(Outage { cause, has_prefix }) if has_prefix => {
                let message = format!("{name} cannot be called, because {cause}");
                ToolError::of(ErrorKind::Unavailable, message)
            }
            Some(Outage { cause, .. }) if hint.is_empty() => {
                let message = format!("there is no tool {name} at present, and {cause}");
                ToolError::of(ErrorKind::UnknownTool, message)
            }
            _ => ToolError::of(ErrorKind::UnknownTool, format!("unknown tool {name}{hint}")),
        }
    }

    /// Finds the source that is likeliest to have the tool `name`, among those that are down and
    /// have never listed their tools.
    fn outage_behind(&self, name: &str) -> Option<Outage> {
        let contents = self.shared.contents.lock();
        let old_name = contents.overrides.old_name(name);
        let state = self.caller_state(&contents);
        if !self.view.allows_name(name, old_name, &state) {
            return None;
        }

        let candidates = contents.sources.iter().filter(|slot| {
            matches!(
                slot.status.state,
                SourceState::Connecting | SourceState::Failed
            ) && slot.status.tools == 0
                && old_name.starts_with(&slot.prefix)
        });
        let slot = candidates.max_by_key(|slot| slot.prefix.len())?;
        let label = slot.status.label();
        Some(Outage {
            cause: match &slot.status.error {
                Some(error) => format!("{label} is down: {error}"),
                None => format!("{label} is still starting; try again"),
            },
            has_prefix: !slot.prefix.is_empty(),
        })
    }
}

/// A source that is down.
struct Outage {
    cause: String,
    /// Whether the tool's name has the source's prefix. Otherwise the source only may have it.
    has_prefix: bool,
}
