//! Talks to other agents, in whichever binding and dialect they speak.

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
