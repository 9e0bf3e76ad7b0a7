//! What the MCP host and server both know of the wire.

pub(crate) mod headers;
pub(crate) mod questions;

/// The stateless revision: no handshake, and each request says what it is.
pub(crate) const MODERN: &str = "2026-07-28";
/// The newest revision that opens with `initialize`.
pub(crate) const LATEST_LEGACY: &str = "2025-11-25";
/// Newest first. Revisions are dates, so they compare as text.
pub(crate) const REVISIONS: [&str; 5] = [
    MODERN,
    LATEST_LEGACY,
    "2025-06-18",
    "2025-03-26",
    "2024-11-05",
];

pub(crate) const HEADER_MISMATCH: i64 = -32020;
pub(crate) const MISSING_CAPABILITY: i64 = -32021;
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

pub(crate) fn known_revision(text: &str) -> Option<&'static str> {
    REVISIONS.into_iter().find(|revision| *revision == text)
}
