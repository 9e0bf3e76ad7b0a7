//! Compiles and runs the Rust in the README and the guides, as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/reference/library.md")]
mod library {}

#[doc = include_str!("../../docs/reference/macros.md")]
mod macros {}

#[doc = include_str!("../../docs/reference/durable.md")]
mod durable {}

#[doc = include_str!("../../docs/reference/models.md")]
mod models {}

#[doc = include_str!("../../docs/reference/a2a.md")]
mod a2a {}

#[doc = include_str!("../../docs/reference/mcp.md")]
mod mcp {}
