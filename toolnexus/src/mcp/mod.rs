//! The Model Context Protocol: a host for other servers, and a server for the toolkit.

#[cfg(feature = "client")]
pub(crate) mod host;
pub(crate) mod server;
mod wire;
