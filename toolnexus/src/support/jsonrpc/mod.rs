//! The JSON-RPC 2.0 envelope, shared by MCP and A2A in both directions.

mod cut_line;
mod error;
mod incoming;
mod outgoing;

pub(crate) use cut_line::id_of_cut_line;
pub(crate) use error::{
    INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, METHOD_NOT_FOUND, PARSE_ERROR, RpcError,
};
pub(crate) use incoming::{Malformed, Message, Outline, Params, Request, check_depth};
pub(crate) use outgoing::{failure, notification, request, success};
