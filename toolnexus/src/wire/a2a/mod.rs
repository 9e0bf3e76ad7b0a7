//! The types, operations and errors of A2A, shared by its client and its server.
//!
//! Agents in use speak three [`Dialect`]s: 1.0, 0.3 and a hybrid of the two. A set of types for
//! each would put a branch wherever a task or a message is handled. So there is one typed model,
//! that of 1.0, and the older dialects are rewrites of its JSON at the edge: [`from_legacy`] before
//! parsing, and [`to_legacy`] after serializing.
//!
//! The types are written here because the official crates speak only 1.0 and need protoc to build.
//! They always write the canonical spelling of ProtoJSON. They read `null` and `""` for most unset
//! members, and either base64 alphabet. Messages, parts and webhooks also read snake_case names.

mod artifact;
#[cfg(feature = "client")]
pub(crate) mod canonical;
mod content;
mod dialect;
mod event;
mod fault;
pub(crate) mod from_legacy;
mod message;
pub(crate) mod modes;
mod operation;
mod part;
pub(crate) mod paths;
mod proto_json;
mod rewrite;
mod task;
mod timestamp;
pub(crate) mod to_legacy;
mod webhook;

pub use artifact::Artifact;
pub use dialect::{Binding, Dialect};
pub use event::{ArtifactUpdate, StatusUpdate, StreamEvent};
pub(crate) use fault::{Fault, Kind};
pub use message::{Message, Role};
pub(crate) use operation::Op;
pub use part::{Part, PartContent};
pub(crate) use proto_json::{decode_base64, non_empty};
pub use task::{Task, TaskStatus};
pub use timestamp::Timestamp;
pub use webhook::Webhook;
pub(crate) use webhook::WebhookAuth;

pub(crate) use crate::support::net::path::path_segment as segment;
pub use crate::tool::TaskState;

/// The media type of the HTTP+JSON binding.
pub(crate) const CONTENT_TYPE: &str = "application/a2a+json";
/// The header in which a request names its version of A2A.
pub(crate) const VERSION_HEADER: &str = "a2a-version";
/// The path of an agent's card, relative to the agent's URL.
pub(crate) const CARD_PATH: &str = ".well-known/agent-card.json";
