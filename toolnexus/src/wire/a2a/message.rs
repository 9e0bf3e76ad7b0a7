//! The messages that a client and an agent exchange.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Part, non_empty, or_default};
use crate::support::ids::new_id;
use crate::support::json::to_value;
use crate::tool::Answer;

/// One turn in the talk between a client and an agent.
///
/// A handler that returns one answers with a plain message instead of a task.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Message {
    /// Chosen by the sender. The same message sent twice is acted on once.
    #[serde(default, alias = "message_id", deserialize_with = "or_default")]
    pub message_id: String,
    /// The conversation it belongs to.
    #[serde(
        default,
        alias = "context_id",
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub context_id: Option<String>,
    /// The task it belongs to. Set it to answer a task that waits for input.
    #[serde(
        default,
        alias = "task_id",
        deserialize_with = "non_empty",
        skip_serializing_if = "Option::is_none"
    )]
    pub task_id: Option<String>,
    /// Who sent it.
    pub role: Role,
    /// What it says.
    #[serde(default, deserialize_with = "or_default")]
    pub parts: Vec<Part>,
    /// Anything else.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Map::is_empty"
    )]
    pub metadata: Map<String, Value>,
    /// The URIs of the extensions that it uses.
    #[serde(
        default,
        deserialize_with = "or_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub extensions: Vec<String>,
    /// Earlier tasks that it refers to.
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
    /// A message from a client.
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

    /// A message from an agent.
    pub fn agent(part: impl Into<Part>) -> Self {
        Self {
            role: Role::Agent,
            ..Self::user(part)
        }
    }

    /// The message that gives `answer` to the task `task_id`.
    ///
    /// It names its question, so it can never answer a later one, as a bare "yes" that is sent
    /// twice could.
    pub fn answer(task_id: impl Into<String>, answer: &Answer) -> Self {
        Self::user(to_value(answer)).in_task(task_id)
    }

    /// Adds a part.
    #[must_use]
    pub fn with(mut self, part: impl Into<Part>) -> Self {
        self.parts.push(part.into());
        self
    }

    /// Puts it in a conversation.
    #[must_use]
    pub fn in_context(self, context_id: impl Into<String>) -> Self {
        Self {
            context_id: Some(context_id.into()),
            ..self
        }
    }

    /// Makes it the next message on a task.
    #[must_use]
    pub fn in_task(self, task_id: impl Into<String>) -> Self {
        Self {
            task_id: Some(task_id.into()),
            ..self
        }
    }

    /// Its text parts, one a line.
    pub fn text(&self) -> String {
        self.parts
            .iter()
            .filter_map(Part::as_text)
            .collect::<Vec<_>>()
            .join("\n")
    }

    /// Its first data part.
    pub fn data(&self) -> Option<&Value> {
        self.parts.iter().find_map(Part::as_data)
    }

    /// The protocol has no member for the wanted skill, so it is metadata of the message or of its
    /// request.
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
    /// A message from a client. As a handler's report it becomes the agent's.
    fn from(text: String) -> Self {
        Self::user(text)
    }
}

impl From<&str> for Message {
    fn from(text: &str) -> Self {
        Self::user(text)
    }
}
