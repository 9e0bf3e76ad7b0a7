//! The console, metrics and traces.

// Helpers.
mod collector;

// Tests.
pub(crate) mod console;
mod errors;
mod labels;
mod logs;
mod metrics;
#[cfg(unix)]
mod spans;
mod traces;
