//! OAuth logins to remote MCP servers.
//!
//! Discovery, client registration, PKCE and token refresh come from the `rmcp` crate, which is used
//! nowhere else. This module adds the redirect listener, the token file, and a guard on the
//! addresses that a server can direct the client to.

mod callback;
mod flow;
mod login;
mod network;
mod tokens;

pub(super) use flow::LOGIN_TIMEOUT;
pub(crate) use login::Login;
