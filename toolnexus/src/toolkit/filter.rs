//! Chooses tools by name.

use crate::support::names::{covers_prefix, matches_any, may_match_any};
use crate::tool::ToolSpec;

/// Selects tools by name. In a pattern, `*` stands for any run of characters.
///
/// The default filter allows every tool.
///
/// ```
/// use toolnexus::Filter;
///
/// let filter = Filter::only(["files_*", "add"]).except(["files_delete"]);
/// assert!(filter.allows("files_read"));
/// assert!(!filter.allows("files_delete"));
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Filter {
    /// A name must match a pattern in each of these lists.
    allow: Vec<Vec<String>>,
    /// A name must match none of these patterns.
    deny: Vec<String>,
}

impl Filter {
    /// Returns a filter that allows every tool.
    pub fn all() -> Self {
        Self::default()
    }

    /// Returns a filter that allows only the tools whose names match one of `patterns`.
    pub fn only<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            allow: vec![patterns.into_iter().map(Into::into).collect()],
            deny: Vec::new(),
        }
    }

    /// Excludes the tools whose names match one of `patterns`, even if they are otherwise allowed.
    #[must_use]
    pub fn except<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.deny.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Returns a filter that allows only the tools that both filters allow.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.allow.extend(other.allow);
        self.except(other.deny)
    }

    /// Returns whether the filter allows the tool with this name.
    pub fn allows(&self, name: &str) -> bool {
        self.allows_either(name, name)
    }

    /// Whether a tool passes, under its name or under the one that its override has replaced.
    pub(super) fn allows_tool(&self, spec: &ToolSpec) -> bool {
        self.allows_either(spec.name(), spec.old_name()) && !spec.is_named_by(&self.deny)
    }

    /// Whether a tool with these two names passes.
    pub(super) fn allows_either(&self, name: &str, old_name: &str) -> bool {
        let matches =
            |patterns: &Vec<String>| matches_any(patterns, name) || matches_any(patterns, old_name);
        self.allow.iter().all(matches) && !matches(&self.deny)
    }

    /// Whether a pattern of [`except`](Self::except) matches `name`.
    #[cfg(feature = "code")]
    pub(super) fn denies(&self, name: &str) -> bool {
        matches_any(&self.deny, name)
    }

    /// Returns whether the filter may allow some name that starts with `prefix`.
    pub(super) fn may_allow_prefix(&self, prefix: &str) -> bool {
        let may_match = |patterns: &Vec<String>| may_match_any(patterns, prefix);
        self.allow.iter().all(may_match) && !covers_prefix(&self.deny, prefix)
    }

    /// Returns every pattern of the filter.
    pub(crate) fn patterns(&self) -> impl Iterator<Item = &String> {
        self.allow.iter().flatten().chain(&self.deny)
    }

    /// Returns a warning for each pattern that matches none of a source's `names`.
    #[cfg(feature = "client")]
    pub(crate) fn warnings<T: AsRef<str>>(&self, names: &[T]) -> Vec<String> {
        self.patterns()
            .filter_map(|pattern| crate::support::messages::unmatched(pattern, names))
            .map(|warning| format!("has a filter that {warning}"))
            .collect()
    }
}
