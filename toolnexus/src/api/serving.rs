//! Builds a toolkit and serves it over MCP and A2A.
//!
//! A [`ToolkitBuilder`] collects tools from annotated items, values and config files. An [`App`]
//! adds the protocols, authentication and a store. It becomes a [`Server`] with a listener of its
//! own, or a [`Service`] whose routes you mount in an axum app. [`serve!`](crate::serve!) does all
//! of this from a command line.
//!
//! Mistakes in the program or its config are found at start-up and reported together, as the
//! [`Problem`]s of one [`Error`].

#[doc(no_inline)]
pub use super::a2a::A2aProfile;
#[doc(no_inline)]
pub use super::mcp::McpProfile;
pub use crate::app::{App, Server, Service, TaskError, ToolkitBuilder};
#[cfg(feature = "cli")]
pub use crate::cli::Args;
#[cfg(feature = "config")]
pub use crate::config::Config;
#[cfg(feature = "client")]
pub use crate::serve::approval_webhook::ApprovalWebhook;
pub use crate::support::error::{Error, Level, Problem};
pub use crate::support::limits::Limits;
