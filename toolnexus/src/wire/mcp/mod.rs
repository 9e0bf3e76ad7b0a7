//! The revisions, error codes, headers and questions of MCP, shared by its client and its server.
//!
//! Unlike A2A, MCP has no full typed model here. This crate can be a gateway, which must pass
//! definitions and results on whole, and a typed model would drop the fields that it does not know.
//! So each end parses only the members that it needs, and this module holds what both must agree
//! on: the revisions and what fits each, the keys of `_meta`, the headers that mirror a request,
//! and the translation of questions.

pub(crate) mod fit;
pub(crate) mod headers;
mod meta;
pub(crate) mod questions;
mod revision;

pub(crate) use meta::{
    AWAITED_APPROVAL, RELATED_TASK, SERVER_INFO, SUBSCRIPTION_ID, WAITING_TASK, is_end_to_end,
};
pub(crate) use revision::Revision;

/// The error code for a header that does not match the request's body.
pub(crate) const HEADER_MISMATCH: i64 = -32020;
/// The error code for a request that needs a capability which the client has not declared.
pub(crate) const MISSING_CAPABILITY: i64 = -32021;
/// The error code for a revision that the server does not support.
pub(crate) const UNSUPPORTED_VERSION: i64 = -32022;

/// The error code by which a server of the revision 2025-11-25 says that the user must visit a URL.
pub(crate) const URL_REQUIRED: i64 = -32042;

/// The longest URI that a client may subscribe to.
pub(crate) const MAX_URI_BYTES: usize = 8 * 1024;
