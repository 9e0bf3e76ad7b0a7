//! The model loop, against scripted providers and, on request, a real one.

mod agents;
mod conversations;
mod failures;
mod helpers;
mod limits;
mod live;
pub(crate) mod provider;
mod requests;
mod retries;
mod runs;
mod streams;
mod suspension;
mod tool_calls;
