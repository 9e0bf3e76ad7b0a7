//! The Model Context Protocol: a client for other MCP servers, and the settings of our own server.
//!
//! An `McpServer` describes another server, whose tools, resources and prompts join a
//! [`Toolkit`](crate::Toolkit). An [`McpProfile`] describes how an [`App`](crate::App) serves its
//! own toolkit. [`Resource`] and [`Prompt`] define the resources and prompts that it serves beside
//! its tools. An [`AppView`] gives a tool a user interface, and an [`Icon`] a picture.

pub use crate::serve::mcp::{CallEvent, McpProfile};
#[cfg(feature = "oauth")]
pub use crate::sources::mcp::OAuth;
#[cfg(feature = "client")]
pub use crate::sources::mcp::{McpServer, Sandbox};
pub use crate::tool::{AppView, Icon, Permission, Theme, Visibility};
pub use crate::toolkit::endpoint::McpEndpoint;
pub use crate::toolkit::resources::{Prompt, PromptMessages, Resource};
