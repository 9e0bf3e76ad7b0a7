//! Authentication: finds out who sent each HTTP request.
//!
//! MCP, A2A and the console reach the same tools and tasks, so they must agree on who is calling.
//! One [`Authenticator`] therefore runs before any protocol reads the request, and gives a
//! [`Caller`]. Everything after it works with that caller and needs no credentials: access rules,
//! rate limits, the audit log, and the ownership of tasks and conversations. A new kind of
//! credential takes one trait implementation, and no change to a protocol.
//!
//! | To authenticate by | Use |
//! |---|---|
//! | a fixed token for each caller | [`BearerTokens`] |
//! | a JWT from an identity provider | `Jwt`, with the feature `jwt` |
//! | your own check of the bearer token | a closure |
//! | anything else in the request | your own [`Authenticator`] |
//!
//! Install one with [`App::authenticate`](crate::App::authenticate). Without one, every request
//! comes from the anonymous caller. What a caller may then use is decided by access
//! [`Rule`](crate::Rule)s.

mod authenticator;
mod bearer_tokens;
mod caller;
#[cfg(feature = "config")]
mod configured;
mod group;
#[cfg(feature = "client")]
mod jwks;
#[cfg(feature = "jwt")]
mod jwt;
#[cfg(feature = "client")]
mod public_key;
pub(crate) mod rate;
mod request_headers;
mod roles;
pub(crate) mod scope;
#[cfg(feature = "client")]
mod signature;
#[cfg(feature = "client")]
mod signing_key;

pub(crate) use authenticator::bearer_token;
pub use authenticator::{Authenticator, Denied};
pub use bearer_tokens::BearerTokens;
pub use caller::Caller;
pub(crate) use caller::Credential;
#[cfg(feature = "config")]
pub(crate) use configured::Configured;
pub(crate) use group::Group;
#[cfg(feature = "jwt")]
pub use jwt::Jwt;
#[cfg(feature = "client")]
pub(crate) use public_key::{FetchedKeys, KeySource};
pub(crate) use request_headers::RequestHeaders;
pub(crate) use roles::Roles;
pub(crate) use scope::Scope;
#[cfg(feature = "client")]
pub(crate) use signing_key::SigningKey;
