//! OAuth tokens for remote MCP servers.
//!
//! Discovery, client registration, PKCE and token refresh come from the `rmcp` crate, which is used
//! nowhere else. This module adds where tokens are kept and whose they are, the browser's return,
//! the grants that need no person, and a guard on the addresses that a server can direct us to.
//!
//! | Job | Modules |
//! |---|---|
//! | Adds a token to each request | `authorizer` |
//! | Tokens from a person's login | `login`, `flow`, `pending`, `redirect`, `callback` |
//! | Where those are kept | `account`, `tokens`, `token_file` |
//! | Tokens that need no person | `grants`, `token_client`, `assertion` |
//! | Which authorization server may get a client's secret | `issuer` |
//! | The requests of all of them | `network`, `destination` |

mod account;
mod assertion;
mod authorizer;
mod callback;
mod destination;
mod flow;
mod grants;
mod issuer;
mod login;
mod network;
mod pending;
mod redirect;
mod token_client;
mod token_file;
mod tokens;

pub(super) use authorizer::Authorizer;
pub(super) use destination::note_connection;
pub(crate) use login::Login;
pub(super) use pending::LOGIN_TIMEOUT;
pub(crate) use pending::Progress;
pub(crate) use redirect::receive_redirect;
pub(super) use token_client::TokenClient;
pub(super) use token_file::hide_token_folder;
#[cfg(feature = "builtins")]
pub(crate) use token_file::token_folder;

use crate::support::messages::clip;
use crate::support::vars::Vars;

/// The length to which an error from an authorization server is clipped.
const MAX_ERROR_LENGTH: usize = 500;

/// Makes an error from an authorization server fit for a message.
fn redact(cause: &str, vars: &Vars) -> String {
    clip(&vars.redact(cause), MAX_ERROR_LENGTH).into_owned()
}
