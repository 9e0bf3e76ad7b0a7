//! Chooses tools by name.

use crate::support::names::wildcard_match;

/// Lets tools through by name. In a pattern, `*` stands for any run of characters.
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
    deny: Vec<String>,
}

impl Filter {
    /// Lets every tool through.
    pub fn all() -> Self {
        Self::default()
    }

    /// Lets through only the tools that match one of `patterns`.
    pub fn only<T: Into<String>>(patterns: impl IntoIterator<Item = T>) -> Self {
        Self {
            allow: vec![patterns.into_iter().map(Into::into).collect()],
            deny: Vec::new(),
        }
    }

    /// Holds back the tools that match one of `patterns`.
    #[must_use]
    pub fn except<T: Into<String>>(mut self, patterns: impl IntoIterator<Item = T>) -> Self {
        self.deny.extend(patterns.into_iter().map(Into::into));
        self
    }

    /// Lets through only what both filters do.
    #[must_use]
    pub fn and(mut self, other: Self) -> Self {
        self.allow.extend(other.allow);
        self.except(other.deny)
    }

    /// Whether the tool of this name gets through.
    pub fn allows(&self, name: &str) -> bool {
        let matches =
            |patterns: &Vec<String>| patterns.iter().any(|pattern| wildcard_match(pattern, name));
        self.allow.iter().all(matches) && !matches(&self.deny)
    }
}
