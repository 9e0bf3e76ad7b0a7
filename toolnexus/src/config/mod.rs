//! Reads config files as the programs that people come from write them.
//!
//! `syntax` gives a tree, `layout` finds the servers in it, `server` and `peer` read one entry
//! each, and `settings` reads the strict settings of this crate.

mod command;
mod entry;
mod env_file;
mod filter;
mod headers;
mod input;
mod layout;
mod load;
mod mask;
mod paste;
mod peer;
mod report;
#[cfg(feature = "cli")]
pub(crate) mod schema;
mod server;
pub(crate) mod settings;
mod syntax;
mod tree;
mod vars;

pub use input::Config;
pub(crate) use load::{Loaded, Prints, load};
pub(crate) use settings as own;
#[cfg(feature = "builtins")]
pub(crate) use settings::Sources;
