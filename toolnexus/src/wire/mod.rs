//! The types of MCP and A2A, as they travel on the wire.
//!
//! This crate is both a client and a server of each protocol, and the two ends must spell
//! everything the same way. What they share is defined here once, so that `sources` and `serve`
//! agree without importing each other. Nothing here does I/O or keeps state: it is data types,
//! constants and conversions.

pub(crate) mod a2a;
pub(crate) mod mcp;
