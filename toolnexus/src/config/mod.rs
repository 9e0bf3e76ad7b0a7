//! Reads config files, including those that were written for other MCP hosts.
//!
//! Most people already have a file for Claude, VS Code, Codex or a similar host, and it should work
//! here unchanged. Those hosts disagree on syntax, key names and units, and their files hold many
//! settings that are not ours. So servers and peers are read leniently, and a broken entry costs
//! only that entry. The settings under `toolnexus` are read strictly instead: they decide who may
//! call what, so any mistake there stops start-up.
//!
//! A file is parsed into a tree that keeps positions and duplicate keys, rather than straight into
//! structs. That lets one run report every problem, each with its line.
//!
//! [`load`](load::load) takes each file through these steps:
//!
//! 1. [`syntax`] parses the text into a [`tree`], and tries the repairs in [`paste`] if it must.
//! 2. [`layout`] finds the servers, the peers and the blocks of settings in the tree.
//! 3. [`server`] and [`peer`] read one entry each, with the help of [`entry`].
//! 4. [`hosts`] reads what the file's own host restricts from outside the entries.
//! 5. [`settings`] reads the blocks that configure toolnexus itself.
//!
//! Each step sends its problems to a [`report`], which quotes the line with secrets masked.

mod command;
mod confinement;
mod duration;
mod entry;
mod env_file;
mod filter;
mod fingerprints;
mod headers;
mod hosts;
mod input;
mod layout;
mod load;
mod mask;
mod numbers;
mod oauth;
mod paste;
mod peer;
mod report;
mod restricting;
#[cfg(feature = "cli")]
pub(crate) mod schema;
mod server;
pub(crate) mod settings;
mod syntax;
mod templates;
mod tool_settings;
mod tree;
mod vars;

pub(crate) use fingerprints::Fingerprints;
pub use input::Config;
#[cfg(feature = "cli")]
pub(crate) use load::MAX_FILE_BYTES;
pub(crate) use load::{Loaded, load};
#[cfg(feature = "builtins")]
pub(crate) use settings::Sources;
