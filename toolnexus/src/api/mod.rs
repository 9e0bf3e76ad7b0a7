//! The public modules that gather names from several folders. They hold no code.
//!
//! None is called `tool`, `skill`, `agent` or `serve`. `use toolnexus::serve;` would import such a
//! module along with the macro, and it would clash with a program's own module of that name.

pub mod a2a;
pub mod agents;
pub mod durable;
pub mod mcp;
pub mod serving;
pub mod store;
pub mod tools;
