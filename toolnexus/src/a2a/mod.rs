//! The Agent2Agent protocol: a client for other agents, and the settings of the server for ours.
//!
//! Both speak A2A 1.0 over JSON-RPC and HTTP+JSON, 0.3 over JSON-RPC, and the hybrid [`Dialect`] of
//! toolnexus libraries in other languages.

#[cfg(feature = "client")]
pub(crate) mod client;
pub(crate) mod server;
mod wire;

#[cfg(feature = "client")]
pub use client::{Card, CardSkill, Client, Error, Events, ListOptions, Peer, SendOptions, Sent, TaskList, agent_tools};
pub use server::{A2aProfile, AgentListing, AgentResolver, Route};
pub use wire::{ArtifactUpdate, Binding, Dialect, StatusUpdate, StreamEvent};

pub use crate::agent::Extension;
pub use crate::task::{Artifact, Message, Part, PartContent, Role, Task, TaskState, TaskStatus, Timestamp, Webhook};
