//! Durable work: the journal under tools, handlers and the model loop.
//!
//! Most of these tests run in a `Simulation`, where crashes and time are simulated. `world` has the
//! tools and apps under test, and `simulation` the helpers that drive them. The tests that kill
//! real processes are in `crate::stores`.

mod cancellation;
mod chat;
mod custom_store;
mod deployments;
mod first_release;
mod long_calls;
mod model;
mod property;
mod protocols;
mod remote;
mod replay;
mod retries;
mod service;
mod signals;
mod simulation;
mod steps;
mod timeouts;
mod undo;
mod waits;
mod world;

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_secs(3600);
/// Longer than a store keeps an idle task by default.
const PAST_RETENTION: Duration = Duration::from_secs(400 * 24 * 3600);

/// Returns a new number on each call. It stands for a clock or a random id, which differs on
/// replay.
fn unique_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
