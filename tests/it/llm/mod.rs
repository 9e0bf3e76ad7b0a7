//! The model loop, against scripted providers and, on request, a real one.

mod agents;
mod failures;
mod live;
pub(crate) mod provider;
mod replies;
mod requests;
mod runs;
mod suspension;
