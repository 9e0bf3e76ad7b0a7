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
    /// Creates an authenticated caller.
    ///
    /// The name must be stable and unique, because the caller's tasks and conversations are stored
    /// under it.
    pub fn named(name: impl Into<String>) -> Self {
        Self(Some(Arc::new(Identity {
            name: name.into(),
            claims: Map::new(),
        })))
    }

    /// Attaches a claim, such as a role, for tools and handlers to read with [`Caller::claim`].
    ///
    /// It replaces an earlier claim with the same key. The anonymous caller cannot have claims, and
    /// is returned unchanged.
    #[must_use]
    pub fn with_claim(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        if let Some(identity) = &mut self.0 {
            Arc::make_mut(identity)
                .claims
                .insert(key.into(), value.into());
        }
        self
    }

    /// The caller's name, or `None` for the anonymous caller.
    pub fn name(&self) -> Option<&str> {
        self.0.as_ref().map(|identity| identity.name.as_str())
    }

    /// The caller's name for a message or a log line.
    pub(crate) fn display_name(&self) -> &str {
        self.name().unwrap_or("anonymous")
    }

    /// Whether the caller has been granted this OAuth scope.
    ///
    /// Scopes are read from the claims `scope` and `scp`. Each may be an array of strings, or one
    /// string of scopes separated by spaces.
    pub fn has_scope(&self, scope: &str) -> bool {
        ["scope", "scp"]
            .into_iter()
            .filter_map(|key| self.claim(key))
            .any(|claim| match claim {
                Value::Array(scopes) => scopes.iter().any(|granted| granted == scope),
                Value::String(scopes) => scopes.split(' ').any(|granted| granted == scope),
                _ => false,
            })
    }

    /// A copy of all the caller's claims.
    pub(crate) fn claims(&self) -> Map<String, Value> {
        self.0
            .as_ref()
            .map(|identity| identity.claims.clone())
            .unwrap_or_default()
    }

    /// The value of a claim that was attached with [`Caller::with_claim`] or came from a JWT.
    pub fn claim(&self, key: &str) -> Option<&Value> {
        self.0.as_ref()?.claims.get(key)
    }
}
