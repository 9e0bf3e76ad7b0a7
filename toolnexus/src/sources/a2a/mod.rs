//! The A2A client: talks to other agents, and adds their skills to a toolkit as tools.
//!
//! The client is this crate's own, because the official crates speak only A2A 1.0 and need `protoc`
//! to build, while peers also speak 0.3 and the hybrid dialect. Inside there is one typed model,
//! that of 1.0. An older dialect is a rewrite of that model's JSON at the edge: requests are
//! converted as they are built, and replies before they are deserialized.
//!
//! `transport` turns one operation into an HTTP request, on an `interface` that the card offers.
//! `client` is the typed API above it, and `tool` turns a skill into a tool that uses a client.

mod card;
mod client;
mod error;
mod interface;
mod options;
mod output;
mod peer;
mod remote_task;
mod reply;
mod request;
mod tool;
mod transport;

pub use card::{Card, CardSkill};
pub use client::Client;
pub use error::Error;
pub use options::{ListOptions, SendOptions, Sent, TaskList};
pub use peer::Peer;
pub use reply::Events;
pub use tool::agent_tools;
