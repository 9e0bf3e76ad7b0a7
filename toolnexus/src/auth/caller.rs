//! The identity of whoever makes a call.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::RequestHeaders;
use crate::support::budget::CallerName;
use crate::support::heap_size::{heap_size_of_headers, heap_size_of_map};

/// The party behind a call. Tasks and conversations belong to the caller who started them.
///
/// The default is the anonymous caller. All anonymous requests count as one party.
#[derive(Clone, Default)]
pub struct Caller {
    identity: Option<Arc<Identity>>,
    headers: RequestHeaders,
}

// The headers are left out. They may be secrets, and they are no part of who the caller is.
impl PartialEq for Caller {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Caller {}

impl std::fmt::Debug for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Caller").field(&self.identity).finish()
    }
}

#[derive(Clone)]
struct Identity {
    name: Arc<str>,
    claims: Map<String, Value>,
    /// The roles that came with the credentials.
    roles: Vec<String>,
    /// The roles that the app gives to this name. They are kept apart because a reload can take
    /// them away, so they are never stored with a task.
    assigned_roles: Vec<String>,
    credential: Option<Credential>,
}

/// What a caller signed in with, so that a reload can tell whom it has revoked.
#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Credential {
    /// A fixed bearer token with this hash.
    Token(Arc<str>),
    /// A JWT that was checked under the settings with this hash.
    #[cfg(feature = "jwt")]
    Jwt(Arc<str>),
}

// The credential is left out, since a caller is the same party whichever token they use.
impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.claims == other.claims
            && self.roles == other.roles
            && self.assigned_roles == other.assigned_roles
    }
}

impl Eq for Identity {}

impl std::fmt::Debug for Identity {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Identity")
            .field("name", &self.name)
            .field("claims", &self.claims)
            .field("roles", &self.roles)
            .field("assigned_roles", &self.assigned_roles)
            .finish_non_exhaustive()
    }
}

impl Caller {
    /// Creates an authenticated caller.
    ///
    /// The name must be stable and unique, because the caller's tasks and conversations are stored
    /// under it.
    pub fn named(name: impl Into<String>) -> Self {
        let identity = Identity {
            name: name.into().into(),
            claims: Map::new(),
            roles: Vec::new(),
            assigned_roles: Vec::new(),
            credential: None,
        };
        Self {
            identity: Some(Arc::new(identity)),
            headers: RequestHeaders::NoRequest,
        }
    }

    /// Attaches a claim, such as a department, for tools and handlers to read with
    /// [`Caller::claim`].
    ///
    /// It replaces an earlier claim with the same key. The anonymous caller cannot have claims, and
    /// is returned unchanged.
    #[must_use]
    pub fn with_claim(self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.edit(|identity| drop(identity.claims.insert(key.into(), value.into())))
    }

    /// Gives the caller a role, by which access rules, approvals and operators can name them.
    ///
    /// The anonymous caller cannot have roles, and is returned unchanged.
    #[must_use]
    pub fn with_role(self, role: impl Into<String>) -> Self {
        self.edit(|identity| identity.roles.push(role.into()))
    }

    /// Replaces the roles that the app gives to this caller's name.
    pub(super) fn with_assigned_roles(self, roles: Vec<String>) -> Self {
        match &self.identity {
            Some(identity) if identity.assigned_roles != roles => {
                self.edit(|identity| identity.assigned_roles = roles)
            }
            _ => self,
        }
    }

    pub(super) fn with_credential(self, credential: Credential) -> Self {
        self.edit(|identity| identity.credential = Some(credential))
    }

    pub(crate) fn with_headers(self, headers: RequestHeaders) -> Self {
        Self { headers, ..self }
    }

    pub(crate) fn headers(&self) -> &RequestHeaders {
        &self.headers
    }

    fn edit(mut self, edit: impl FnOnce(&mut Identity)) -> Self {
        if let Some(identity) = &mut self.identity {
            edit(Arc::make_mut(identity));
        }
        self
    }

    /// The caller's name, or `None` for the anonymous caller.
    pub fn name(&self) -> Option<&str> {
        self.identity.as_ref().map(|identity| &*identity.name)
    }

    /// The name under which what this caller holds is counted.
    pub(crate) fn account_name(&self) -> CallerName {
        self.identity.as_ref().map(|identity| identity.name.clone())
    }

    /// Estimates the memory that a copy of this caller keeps alive: its claims and its headers.
    pub(crate) fn heap_size(&self) -> usize {
        let claims = self.identity.as_ref().map(|identity| &identity.claims);
        let headers = match &self.headers {
            RequestHeaders::Kept(headers) => heap_size_of_headers(headers),
            RequestHeaders::NoRequest | RequestHeaders::Unknown => 0,
        };
        claims.map_or(0, heap_size_of_map) + headers
    }

    /// The caller's name for a message or a log line.
    pub(crate) fn display_name(&self) -> &str {
        self.name().unwrap_or("anonymous")
    }

    /// Whether the caller has this role, from their credentials or from
    /// [`App::role`](crate::App::role).
    pub fn has_role(&self, role: &str) -> bool {
        self.roles().any(|own| own == role)
    }

    /// The caller's roles, from their credentials and from [`App::role`](crate::App::role).
    pub fn roles(&self) -> impl Iterator<Item = &str> {
        self.identity
            .iter()
            .flat_map(|identity| identity.roles.iter().chain(&identity.assigned_roles))
            .map(String::as_str)
    }

    /// The roles that came with the credentials, which are stored with the caller's tasks.
    pub(crate) fn own_roles(&self) -> &[String] {
        self.identity
            .as_ref()
            .map_or(&[], |identity| &identity.roles)
    }

    pub(crate) fn credential(&self) -> Option<&Credential> {
        self.identity.as_ref()?.credential.as_ref()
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
        self.identity
            .as_ref()
            .map(|identity| identity.claims.clone())
            .unwrap_or_default()
    }

    /// The value of a claim that was attached with [`Caller::with_claim`] or came from a JWT.
    pub fn claim(&self, key: &str) -> Option<&Value> {
        self.identity.as_ref()?.claims.get(key)
    }
}
