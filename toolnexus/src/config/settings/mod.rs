//! This crate's own settings. Under `toolnexus` any mistake stops start-up.

mod auth;
mod blocks;
mod builtins;
mod deserialize;
mod merged;
mod sources;

pub(crate) use blocks::{A2aBlock, Llm};
#[cfg(feature = "cli")]
pub(super) use blocks::{McpServerBlock, Settings};
pub(crate) use merged::Merged;
#[cfg(feature = "builtins")]
pub(crate) use sources::Sources;
