//! Tools that the program did not write itself.

pub(crate) mod a2a;
#[cfg(feature = "builtins")]
pub(crate) mod builtins;
pub(crate) mod http;
pub(crate) mod mcp;
#[cfg(feature = "openapi")]
pub(crate) mod openapi;
mod progress;
mod timeout;
