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
