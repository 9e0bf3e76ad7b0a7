//! Tools that the program does not implement itself.
//!
//! Each source turns something external into ordinary [`Tool`](crate::Tool)s. The MCP server, the
//! A2A server and the model loop therefore read a [`Toolkit`](crate::Toolkit) without knowing where
//! a tool came from, and hooks, approvals and timeouts apply to every tool in the same way.
//!
//! A source that has to connect does so in a background task of its own, and retries there. One
//! that is slow or down affects only its own tools.
//!
//! | Source | Described by |
//! |---|---|
//! | An MCP server | [`McpServer`] |
//! | An A2A agent | [`Peer`] |
//! | One HTTP request | [`HttpTool`] |
//! | An OpenAPI document | `OpenApi`, with the feature `openapi` |
//! | Files, a shell and the web | `Builtins`, with the feature `builtins` |

pub(crate) mod a2a;
#[cfg(feature = "builtins")]
pub(crate) mod builtins;
mod forwarded;
pub(crate) mod http;
pub(crate) mod mcp;
#[cfg(feature = "openapi")]
pub(crate) mod openapi;
mod progress;
mod timeout;

#[doc(no_inline)]
pub use a2a::Peer;
#[cfg(feature = "builtins")]
pub use builtins::Builtins;
pub use http::{ClientCredentials, HttpBody, HttpTool};
#[doc(no_inline)]
pub use mcp::McpServer;
#[cfg(feature = "openapi")]
pub use openapi::{Imported, OpenApi};
