//! General code that knows nothing of tools: errors, limits, JSON, schemas, networking, processes,
//! variables and tracing.

pub(crate) mod backoff;
pub(crate) mod carried;
pub(crate) mod clock;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod heap_size;
pub(crate) mod ids;
pub(crate) mod json;
pub(crate) mod jsonrpc;
pub(crate) mod limits;
pub(crate) mod lru;
pub(crate) mod messages;
pub(crate) mod names;
pub(crate) mod net;
#[cfg(feature = "client")]
pub(crate) mod process;
pub(crate) mod schema;
pub(crate) mod trace;
#[cfg(feature = "client")]
pub(crate) mod vars;
