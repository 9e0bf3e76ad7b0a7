//! The types of MCP and A2A, as they travel on the wire.
//!
//! This crate is both a client and a server of each protocol. What the two ends share is defined
//! here once, so that `sources` and `serve` agree without importing each other.

pub(crate) mod a2a;
pub(crate) mod mcp;
