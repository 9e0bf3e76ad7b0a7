//! The console, metrics and traces.

mod browser;
mod console;
mod metrics;
mod traces;
