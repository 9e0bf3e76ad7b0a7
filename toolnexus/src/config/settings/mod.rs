//! The settings of toolnexus itself: the blocks `toolnexus`, `builtins`, `a2a` and `mcpServer`.
//!
//! These settings decide who may call and what they may use, so ignoring a typo could leave a
//! server open. Any mistake under `toolnexus` or `builtins` therefore stops start-up. The blocks
//! `a2a` and `mcpServer` share their format with other libraries, so an unknown key in them only
//! gets a warning.
//!
//! The names and doc comments of the types that derive `JsonSchema` are published as part of the
//! config file's schema. Even rewrapping such a comment changes the schema.

mod auth;
mod blocks;
mod builtins;
mod deserialize;
mod llm;
mod merged;
mod policy;
mod shaping;
mod sources;

#[cfg(feature = "cli")]
pub(super) use blocks::{A2aBlock, McpServerBlock, Settings};
pub(crate) use llm::Llm;
pub(crate) use merged::Merged;
#[cfg(feature = "builtins")]
pub(crate) use sources::Sources;
