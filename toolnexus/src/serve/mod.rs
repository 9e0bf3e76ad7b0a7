//! The servers, and the checks that a request passes before it reaches one.

pub(crate) mod a2a;
pub(crate) mod admission;
#[cfg(feature = "console")]
pub(crate) mod console;
pub(crate) mod mcp;
pub(crate) mod probes;
pub(crate) mod signals;
