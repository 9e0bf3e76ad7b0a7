//! The Agent2Agent protocol: a client for other agents, and the settings of the server for ours.
//!
//! The client and the server both speak A2A 1.0 over JSON-RPC and HTTP+JSON, A2A 0.3 over JSON-RPC,
//! and the hybrid [`Dialect`] of the toolnexus libraries in other languages. The types here, such
//! as [`Task`] and [`Message`], are those of A2A 1.0, whichever dialect is on the wire.

pub use crate::agent::Extension;
#[cfg(feature = "client")]
pub use crate::serve::a2a::CardKey;
pub use crate::serve::a2a::{A2aProfile, AgentListing, AgentResolver, Route};
#[cfg(feature = "client")]
pub use crate::sources::a2a::{
    Card, CardSkill, Client, Error, Events, ListOptions, Peer, SendOptions, Sent, TaskList,
    agent_tools,
};
pub use crate::wire::a2a::{
    Artifact, ArtifactUpdate, Binding, Dialect, Message, Part, PartContent, Role, StatusUpdate,
    StreamEvent, Task, TaskState, TaskStatus, Timestamp, Webhook,
};
