//! The Agent2Agent protocol: a client for other agents, and the settings of the server for ours.
//!
//! Both speak A2A 1.0 over JSON-RPC and HTTP+JSON, 0.3 over JSON-RPC, and the hybrid [`Dialect`] of
//! toolnexus libraries in other languages.

pub use crate::serve::a2a::{A2aProfile, AgentListing, AgentResolver, Route};
#[cfg(feature = "client")]
pub use crate::sources::a2a::{
    Card, CardSkill, Client, Error, Events, ListOptions, Peer, SendOptions, Sent, TaskList,
    agent_tools,
};
pub use crate::wire::a2a::{ArtifactUpdate, Binding, Dialect, StatusUpdate, StreamEvent};

pub use crate::agent::Extension;
pub use crate::wire::a2a::{
    Artifact, Message, Part, PartContent, Role, Task, TaskState, TaskStatus, Timestamp, Webhook,
};
