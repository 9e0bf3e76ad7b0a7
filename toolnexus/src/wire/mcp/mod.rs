//! The revisions, error codes, headers and questions of MCP, shared by its client and its server.
//!
//! Unlike A2A, MCP has no full typed model here. This crate can be a gateway, which must pass
//! definitions and results on whole, and a typed model would drop the fields that it does not know.
//! So each end parses only the members that it needs, and this module holds what both must agree
//! on: the revisions, the headers that mirror a request, and the translation of questions.

pub(crate) mod headers;
pub(crate) mod questions;

/// The stateless revision. It has no handshake, so each request states its own version and
/// capabilities.
pub(crate) const MODERN: &str = "2026-07-28";
/// The newest revision that opens with `initialize`.
pub(crate) const LATEST_LEGACY: &str = "2025-11-25";
/// The supported revisions, newest first. Revisions are dates, so they can be compared as text.
pub(crate) const REVISIONS: [&str; 5] = [
    MODERN,
    LATEST_LEGACY,
    "2025-06-18",
    "2025-03-26",
    "2024-11-05",
];

/// The error code for a header that does not match the request's body.
pub(crate) const HEADER_MISMATCH: i64 = -32020;
/// The error code for a request that needs a capability which the client has not declared.
pub(crate) const MISSING_CAPABILITY: i64 = -32021;
/// The error code for a revision that the server does not support.
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

/// The key in `_meta` under which a server gives its name and version.
pub(crate) const SERVER_INFO: &str = "io.modelcontextprotocol/serverInfo";
/// The key in `_meta` that names the subscription which a notification belongs to.
pub(crate) const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

/// The supported revision that `text` names, if any.
pub(crate) fn known_revision(text: &str) -> Option<&'static str> {
    REVISIONS.into_iter().find(|revision| *revision == text)
}

/// The member of a task's `_meta` that holds the approval by someone else for which it waits.
pub(crate) const AWAITED_APPROVAL: &str = "toolnexus/awaitedApproval";
/// The member of a progress report's `_meta` that names the task behind a call which waits for such
/// an approval. A gateway then polls that task, and need not hold the call open.
pub(crate) const WAITING_TASK: &str = "toolnexus/waitingTask";

/// The longest URI that a client may subscribe to.
pub(crate) const MAX_URI_BYTES: usize = 8 * 1024;
