//! The A2A client: talks to other agents, and adds their skills to a toolkit as tools.
//!
//! The client is this crate's own, because the official crates speak only A2A 1.0 and need `protoc`
//! to build, while peers also speak 0.3 and the hybrid dialect. Inside there is one typed model,
//! that of 1.0. An older dialect is a rewrite of that model's JSON at the edge: requests are
//! converted as they are built, and replies before they are deserialized.
//!
//! `discovery` fetches a card, `trust` verifies it, and `cache` holds it until it expires.
//! `transport` turns one operation into an HTTP request, on an `interface` that the card offers.
//! `client` is the typed API above it, and `exchange` sends a message in the best way that a peer
//! supports. `tool` turns a skill into a tool that uses a client, `source` keeps a toolkit's tools
//! in step with the card, and `served` lists the peers that are also served as agents.

mod cache;
mod card;
mod client;
mod discovery;
mod error;
mod exchange;
mod interface;
mod options;
mod output;
mod peer;
mod question;
mod remote_task;
mod reply;
mod request;
mod served;
mod source;
mod tool;
mod transport;
mod trust;

pub use card::{Card, CardSkill};
pub use client::Client;
pub use error::Error;
pub(crate) use exchange::Opened;
pub use options::{ListOptions, SendOptions, Sent, TaskList};
pub use peer::Peer;
pub(crate) use question::forbidden_request;
pub(crate) use remote_task::{CANCEL_TIMEOUT, CancelOnDrop};
pub use reply::Events;
pub(crate) use served::ServedPeer;
pub use source::agent_tools;
