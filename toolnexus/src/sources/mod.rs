//! Tools that the program does not implement itself.
//!
//! Each source turns something outside into ordinary [`Tool`](crate::Tool)s, so nothing that reads
//! a [`Toolkit`](crate::Toolkit) knows where a tool came from. A source that needs a connection
//! keeps it in a background task, and one that is down costs only its own tools.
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
pub use http::{HttpBody, HttpTool};
#[doc(no_inline)]
pub use mcp::McpServer;
#[cfg(feature = "openapi")]
pub use openapi::{Imported, OpenApi};
