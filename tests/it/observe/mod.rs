//! The console, metrics and traces.

// Helpers.
mod collector;

// Tests.
mod browser;
mod console;
mod errors;
mod metrics;
#[cfg(unix)]
mod spans;
mod traces;
