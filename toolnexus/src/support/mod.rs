//! General code that knows nothing of tools: errors, limits, JSON, schemas, networking, processes,
//! scripts, variables and tracing.
//!
//! The MCP and A2A servers, their clients and the model providers meet the same problems: they have
//! to bound what they read, keep secrets out of messages, and pass trace context on. Each problem
//! is solved once here, so that a limit or a safeguard holds for every protocol. This is the lowest
//! folder. It imports from no other, so any other can import from it without making a cycle. Code
//! that needs to know what a tool, a task or an agent is belongs in a later folder.

pub(crate) mod allocator;
pub(crate) mod backoff;
pub(crate) mod budget;
pub(crate) mod carried;
pub(crate) mod clock;
pub(crate) mod cpu;
pub(crate) mod error;
pub(crate) mod files;
pub(crate) mod heap_size;
pub(crate) mod ids;
pub(crate) mod json;
pub(crate) mod jsonrpc;
pub(crate) mod limits;
pub(crate) mod lru;
pub(crate) mod media_type;
pub(crate) mod memory;
pub(crate) mod messages;
pub(crate) mod names;
pub(crate) mod net;
#[cfg(feature = "client")]
pub(crate) mod process;
#[cfg(feature = "client")]
pub(crate) mod protected;
pub(crate) mod raw_json;
pub(crate) mod schema;
#[cfg(feature = "code")]
pub(crate) mod script;
pub(crate) mod surrogates;
pub(crate) mod throttle;
pub(crate) mod trace;
pub(crate) mod values;
#[cfg(feature = "client")]
pub(crate) mod vars;
pub(crate) mod vault;
