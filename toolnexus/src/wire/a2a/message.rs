//! The messages that a client and an agent exchange.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Part, non_empty};
use crate::support::ids::new_id;
use crate::support::json::or_default;
use crate::support::json::to_value;
use crate::tool::Answer;

/// How many of the tasks that a message refers to are looked up, since each is a read of the store.
const MAX_REFERENCES: usize = 16;

/// One turn in the conversation between a client and an agent.
///
/// A handler that returns a `Message` answers with a plain message instead of a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// The id of the message, which its sender chooses. A message that is sent twice with the same
    /// id is acted on once.
    #[serde(default, alias = "message_id", deserialize_with = "or_default")]
    pub message_id: String,
    /// The id of the conversation that the message belongs to.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub context_id: Option<String>,
    /// The id of the task that the message belongs to. Set it to answer a task that is waiting for
    /// input.
    #[serde(
        default,
        alias = "task_id",
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub task_id: Option<String>,
    /// Whether the client or the agent sent the message.
    pub role: Role,
    /// The content of the message.
    #[serde(default, deserialize_with = "or_default")]
    pub parts: Vec<Part>,
    /// Additional data, whose meaning is up to the application or an extension.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
    /// The URIs of the extensions that the message uses.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
    /// The ids of earlier tasks that the message refers to.
    #[serde(default, alias = "reference_task_ids", deserialize_with = "or_default")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reference_task_ids: Vec<String>,
}

/// The sender of a [`Message`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Role {
    /// The client.
    #[serde(rename = "ROLE_USER")]
    User,
    /// The agent.
    #[serde(rename = "ROLE_AGENT")]
    Agent,
}

impl Message {
    /// Creates a message from a client, with one part and a new id.
    pub fn user(part: impl Into<Part>) -> Self {
        Self {
            message_id: new_id(),
            context_id: None,
            task_id: None,
            role: Role::User,
            parts: vec![part.into()],
            metadata: Map::new(),
            extensions: Vec::new(),
            reference_task_ids: Vec::new(),
        }
    }

    /// Creates a message from an agent, with one part and a new id.
    pub fn agent(part: impl Into<Part>) -> Self {
        Self {
            role: Role::Agent,
            ..Self::user(part)
        }
    }

    /// Creates the message that gives `answer` to the task `task_id`.
    ///
    /// The message names the question that it answers. Unlike a bare "yes", it therefore cannot
    /// answer a later question if it is sent twice.
    pub fn answer(task_id: impl Into<String>, answer: &Answer) -> Self {
        Self::user(to_value(answer)).in_task(task_id)
    }

    /// Adds a part.
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Puts the message in the conversation `context_id`.
    #[must_use]
    pub fn in_context(self, context_id: impl Into<String>) -> Self {
        Self {
            context_id: Some(context_id.into()),
            ..self
        }
    }

    /// Addresses the message to the existing task `task_id`.
    #[must_use]
    pub fn in_task(self, task_id: impl Into<String>) -> Self {
        Self {
            task_id: Some(task_id.into()),
            ..self
        }
    }

    /// The text parts of the message, joined with newlines.
    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(Part::as_text)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// The JSON of the first data part, if there is one.
    pub fn data(&self) -> Option<&Value> {
        self.parts.iter().find_map(Part::as_data)
    }

    /// The ids of the tasks that the message refers to, as far as they are looked up.
    pub(crate) fn references(&self) -> &[String] {
        let ids = &self.reference_task_ids;
        &ids[..ids.len().min(MAX_REFERENCES)]
    }

    /// The skill that the sender asks for. A2A has no member for it, so it is read from `skillId`
    /// in the metadata of the message, or else in that of its request.
    pub(crate) fn skill_id<'a>(
        &'a self,
        request_metadata: &'a Map<String, Value>,
    ) -> Option<&'a str> {
        self.metadata
            .get("skillId")
            .or(request_metadata.get("skillId"))?
            .as_str()
    }
}

impl From<String> for Message {
    /// Creates a text message from a client. If a handler sends it as a status message, its role
    /// becomes the agent's.
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&str> for Message {
    /// Creates a text message from a client.
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}
