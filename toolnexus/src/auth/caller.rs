//! The identity of whoever makes a call.

use std::sync::Arc;

use serde_json::{Map, Value};

/// The party behind a call. Tasks and conversations belong to the caller who started them.
///
/// The default is the anonymous caller. All anonymous requests count as one party.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Caller(Option<Arc<Identity>>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Identity {
    name: String,
    claims: Map<String, Value>,
}

impl Caller {
    /// A known caller. The name must be stable and unique, since it is the key to their tasks.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Some(Arc::new(Identity {
            name: name.into(),
            claims: Map::new(),
        })))
    }

    /// Attaches a fact for tools and handlers to read, such as a role. The anonymous caller has
    /// none.
    #[must_use]
    pub fn with_claim(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        if let Some(identity) = &mut self.0 {
            Arc::make_mut(identity)
                .claims
                .insert(key.into(), value.into());
        }
        self
    }

    /// The caller's name, unless they are anonymous.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|identity| identity.name.as_str())
    }

    pub(crate) fn display_name(&self) -> &str {
        self.name().unwrap_or("anonymous")
    }

    /// Whether the claim `scope` or `scp`, as a list or as words, has this OAuth scope.
    pub fn has_scope(&self, scope: &str) -> bool {
        ["scope", "scp"]
            .into_iter()
            .filter_map(|key| self.claim(key))
            .any(|granted| match granted {
                Value::Array(scopes) => scopes.iter().any(|known| known == scope),
                words => words
                    .as_str()
                    .is_some_and(|words| words.split(' ').any(|known| known == scope)),
            })
    }

    pub(crate) fn claims(&self) -> Map<String, Value> {
        self.0
            .as_ref()
            .map(|identity| identity.claims.clone())
            .unwrap_or_default()
    }

    /// A fact attached by [`Caller::with_claim`].
    pub fn claim(&self, key: &str) -> Option<&Value> {
        self.0.as_ref()?.claims.get(key)
    }
}
