//! The data of a task: messages, artifacts, status, and the record and event log that hold them.
//!
//! These types serialise as A2A 1.0 does. The older dialects are codecs in `a2a::wire`.

mod chunks;
mod message;
mod record;
mod status;
mod waiting;
mod webhook;
mod weight;

pub(crate) use chunks::Pieces;
pub(crate) use message::decode_base64;
pub use message::{Artifact, Message, Part, PartContent, Role};
pub(crate) use record::{Change, Ending};
pub use record::{Event, Scope, TaskRecord};
pub use status::{Task, TaskState, TaskStatus, Timestamp};
pub(crate) use waiting::{Signals, Stop, Waiting};
pub(crate) use webhook::WebhookAuth;
pub use webhook::{Delivery, Webhook};
pub(crate) use weight::{weigh, weigh_members};

/// ProtoJSON lets a sender write an unset string as `""`.
pub(crate) fn non_empty<'de, D: serde::Deserializer<'de>>(member: D) -> Result<Option<String>, D::Error> {
    Ok(<Option<String> as serde::Deserialize>::deserialize(member)?.filter(|text| !text.is_empty()))
}

/// ProtoJSON lets a sender write any unset member as `null`.
pub(crate) fn or_default<'de, D, T>(member: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(member)?.unwrap_or_default())
}
