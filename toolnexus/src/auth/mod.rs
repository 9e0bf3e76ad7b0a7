//! Who is calling: one hook for MCP and A2A alike.

mod authenticator;
mod bearer_tokens;
mod caller;
#[cfg(feature = "jwt")]
mod jwks;
#[cfg(feature = "jwt")]
mod jwt;
pub(crate) mod rate;
pub(crate) mod scope;
#[cfg(feature = "jwt")]
mod signature;

pub use authenticator::{Authenticator, Denied};
pub use bearer_tokens::BearerTokens;
pub use caller::Caller;
#[cfg(feature = "jwt")]
pub use jwt::Jwt;
pub(crate) use scope::Scope;
