//! The error codes of JSON-RPC and of A2A.

pub(crate) const PARSE_ERROR: i64 = -32700;
pub(crate) const METHOD_NOT_FOUND: i64 = -32601;
pub(crate) const INVALID_PARAMS: i64 = -32602;
pub(crate) const INTERNAL_ERROR: i64 = -32603;

pub(crate) const TASK_NOT_FOUND: i64 = -32001;
pub(crate) const TASK_NOT_CANCELABLE: i64 = -32002;
pub(crate) const PUSH_NOT_SUPPORTED: i64 = -32003;
pub(crate) const UNSUPPORTED_OPERATION: i64 = -32004;
pub(crate) const CONTENT_TYPE_NOT_SUPPORTED: i64 = -32005;
pub(crate) const EXTENSION_REQUIRED: i64 = -32008;
pub(crate) const VERSION_NOT_SUPPORTED: i64 = -32009;
