//! Compiles and runs the Rust in the README and the guides, as doctests.

#[doc = include_str!("../../README.md")]
mod readme {}

#[doc = include_str!("../../docs/tools.md")]
mod tools {}

#[doc = include_str!("../../docs/durable.md")]
mod durable {}

#[doc = include_str!("../../docs/serving.md")]
mod serving {}

#[doc = include_str!("../../docs/programs.md")]
mod programs {}

#[doc = include_str!("../../docs/models.md")]
mod models {}

#[doc = include_str!("../../docs/budgets.md")]
mod budgets {}

#[doc = include_str!("../../docs/a2a.md")]
mod a2a {}

#[doc = include_str!("../../docs/peers.md")]
mod peers {}

#[doc = include_str!("../../docs/mcp.md")]
mod mcp {}

#[doc = include_str!("../../docs/apps.md")]
mod apps {}

#[doc = include_str!("../../docs/gateway.md")]
mod gateway {}

#[doc = include_str!("../../docs/code-mode.md")]
mod code_mode {}
