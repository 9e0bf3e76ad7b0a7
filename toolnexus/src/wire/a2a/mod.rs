//! What the A2A client and server both know of the wire. The model inside is that of 1.0.

mod artifact;
mod dialect;
mod event;
mod fault;
pub(crate) mod from_legacy;
mod message;
mod operation;
mod part;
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
pub(crate) use proto_json::{decode_base64, non_empty, or_default};
pub use task::{Task, TaskStatus};
pub use timestamp::Timestamp;
pub use webhook::Webhook;
pub(crate) use webhook::WebhookAuth;

pub(crate) use crate::support::net::path::path_segment as segment;
pub use crate::tool::TaskState;

pub(crate) const CONTENT_TYPE: &str = "application/a2a+json";
pub(crate) const VERSION_HEADER: &str = "a2a-version";
pub(crate) const CARD_PATH: &str = ".well-known/agent-card.json";
