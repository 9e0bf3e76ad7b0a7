//! Sockets, HTTP and line-delimited streams, with limits on size and time.

#[cfg(feature = "client")]
pub(crate) mod address_guard;
#[cfg(feature = "client")]
pub(crate) mod client;
pub(crate) mod connections;
pub(crate) mod hosts;
pub(crate) mod lines;
pub(crate) mod listener;
pub(crate) mod path;
pub(crate) mod reply;
mod socket;

/// Ends one stage of a request's work, and lets the other requests that are ready catch up.
///
/// The stages are parsing, running and writing. Their code, with the kernel's for the write, is too
/// large for the processor's caches. So under load it is much cheaper to take many requests through
/// each stage in turn. An idle runtime only looks once more for work, and does not wait.
pub(crate) async fn next_stage() {
    tokio::task::yield_now().await;
}
