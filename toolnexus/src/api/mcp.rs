//! The Model Context Protocol: using other MCP servers, and the settings of ours.
//!
//! An `McpServer` describes another server, whose tools, resources and prompts join a
//! [`Toolkit`](crate::Toolkit). An [`McpProfile`] describes how an [`App`](crate::App) serves its
//! own toolkit. A [`Resource`] and a [`Prompt`] are what a server has beside its tools.

pub use crate::serve::mcp::{CallEvent, McpProfile};
#[cfg(feature = "client")]
pub use crate::sources::mcp::McpServer;
#[cfg(feature = "oauth")]
pub use crate::sources::mcp::OAuth;
pub use crate::toolkit::resources::{Prompt, PromptMessages, Resource};
