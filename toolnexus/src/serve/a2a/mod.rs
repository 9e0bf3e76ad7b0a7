//! Serves agents over A2A. `jsonrpc` and `rest` are the two bindings of the same `operations`.

mod bridge;
mod card;
mod directory;
mod errors;
mod host;
mod http;
mod jsonrpc;
mod operations;
mod params;
mod paths;
#[cfg(feature = "client")]
mod push;
mod request;
mod resolver;
mod rest;
mod result;
mod send;
mod service;
mod settings;
mod target;
mod webhooks;

pub(crate) use bridge::Bridge;
pub use directory::AgentListing;
pub(crate) use host::Host;
pub(crate) use http::router;
pub use resolver::{AgentResolver, Route};
pub(crate) use service::Service;
pub use settings::A2aProfile;
