//! Logins to remote servers. Discovery, registration, PKCE and refresh are rmcp's, which appears
//! nowhere else.

mod callback;
mod flow;
mod login;
mod network;
mod tokens;

pub(super) use flow::PATIENCE;
pub(crate) use login::Login;
