//! What the A2A client and server both know of the wire. The model inside is that of 1.0.

mod event;
mod fault;
pub(crate) mod from_legacy;
mod message;
mod operation;
mod task;
pub(crate) mod to_legacy;
mod webhook;

pub use event::{ArtifactUpdate, StatusUpdate, StreamEvent};
pub(crate) use fault::{Fault, Kind};
pub(crate) use message::decode_base64;
pub use message::{Artifact, Message, Part, PartContent, Role};
pub(crate) use operation::Op;
pub use task::{Task, TaskStatus, Timestamp};

pub use crate::tool::TaskState;
pub use webhook::Webhook;
pub(crate) use webhook::WebhookAuth;

pub(crate) use crate::support::net::path::path_segment as segment;

pub(crate) const CONTENT_TYPE: &str = "application/a2a+json";
pub(crate) const VERSION_HEADER: &str = "a2a-version";
pub(crate) const CARD_PATH: &str = ".well-known/agent-card.json";

/// A way of speaking A2A.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Dialect {
    /// Version 1.0.
    V1,
    /// Version 0.3.
    V03,
    /// The method names of 1.0 with the bodies of 0.3, and no streams.
    Hybrid,
}

impl Dialect {
    /// The dialect that a version such as `1.0` or `0.3.0` names.
    pub(crate) fn of_version(version: &str) -> Option<Self> {
        let mut numbers = version.trim().split('.');
        match (numbers.next()?, numbers.next()) {
            ("1", None | Some("0")) => Some(Self::V1),
            ("0", Some("3")) => Some(Self::V03),
            _ => None,
        }
    }

    pub(crate) fn extensions_header(self) -> &'static str {
        if self == Self::V1 {
            "a2a-extensions"
        } else {
            "x-a2a-extensions"
        }
    }
}

impl std::fmt::Display for Dialect {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::V1 => "1.0",
            Self::V03 => "0.3",
            Self::Hybrid => "hybrid",
        })
    }
}

/// How operations are carried over HTTP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Binding {
    /// Each is a JSON-RPC request to one URL.
    JsonRpc,
    /// Each has a method and a path of its own. Only 1.0 is spoken this way.
    HttpJson,
}

impl std::fmt::Display for Binding {
    /// As a card spells it.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::JsonRpc {
            "JSONRPC"
        } else {
            "HTTP+JSON"
        })
    }
}

/// ProtoJSON lets a sender write an unset string as `""`.
pub(crate) fn non_empty<'de, D: serde::Deserializer<'de>>(
    member: D,
) -> Result<Option<String>, D::Error> {
    Ok(
        <Option<String> as serde::Deserialize>::deserialize(member)?
            .filter(|text| !text.is_empty()),
    )
}

/// ProtoJSON lets a sender write any unset member as `null`.
pub(crate) fn or_default<'de, D, T>(member: D) -> Result<T, D::Error>
where
    D: serde::Deserializer<'de>,
    T: serde::Deserialize<'de> + Default,
{
    Ok(<Option<T> as serde::Deserialize>::deserialize(member)?.unwrap_or_default())
}
