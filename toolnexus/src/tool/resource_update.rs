//! The news that a resource's content has changed.

use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct ResourceUpdate {
    pub(crate) uri: Arc<str>,
    /// The one caller's session with a server in which it changed, or `None` if it did for all.
    pub(crate) session: Option<u64>,
}

impl ResourceUpdate {
    pub(crate) fn for_all(uri: &str) -> Self {
        Self {
            uri: uri.into(),
            session: None,
        }
    }

    /// Whether the resource is the one at `uri`, or a part of that one.
    pub(crate) fn is_within(&self, uri: &str) -> bool {
        self.uri.strip_prefix(uri).is_some_and(|rest| {
            rest.is_empty() || uri.ends_with('/') || rest.starts_with(['/', '?', '#'])
        })
    }
}
