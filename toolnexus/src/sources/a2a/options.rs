//! What can be asked of a send and of a listing, and what they give.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::wire::a2a::{Message, Task, TaskState, Timestamp, Webhook, non_empty, or_default};

/// The options of one send.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct SendOptions {
    pub(super) return_immediately: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    history_length: Option<usize>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    accepted_output_modes: Vec<String>,
    #[serde(
        rename = "taskPushNotificationConfig",
        skip_serializing_if = "Option::is_none"
    )]
    webhook: Option<Webhook>,
    #[serde(skip)]
    metadata: Map<String, Value>,
}

impl SendOptions {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives the task as soon as it is accepted.
    pub fn return_immediately(self) -> Self {
        Self {
            return_immediately: true,
            ..self
        }
    }

    /// Keeps only the latest `length` messages in the task's history.
    pub fn history_length(self, length: usize) -> Self {
        Self {
            history_length: Some(length),
            ..self
        }
    }

    /// Says which media types the caller can take.
    pub fn accept<T: Into<String>>(self, media_types: impl IntoIterator<Item = T>) -> Self {
        Self {
            accepted_output_modes: media_types.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Has the task's events pushed to a webhook.
    pub fn webhook(self, webhook: Webhook) -> Self {
        Self {
            webhook: Some(webhook),
            ..self
        }
    }

    /// Sets a member of the request's `metadata`.
    pub fn metadata(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.metadata.insert(name.into(), value.into());
        self
    }

    /// Asks for one of the agent's skills, by `metadata.skillId`.
    pub fn skill(self, id: &str) -> Self {
        self.metadata("skillId", id)
    }

    pub(super) fn params(&self, message: &Message) -> Value {
        let mut params = json!({ "message": message, "configuration": self });
        if !self.metadata.is_empty() {
            params["metadata"] = self.metadata.clone().into();
        }
        params
    }
}

/// An agent's reply to a message.
#[derive(Debug, Clone, PartialEq)]
#[allow(
    clippy::large_enum_variant,
    reason = "it is matched on at once, and a box would be in the way"
)]
pub enum Sent {
    /// It made a task.
    Task(Task),
    /// It answered without one.
    Message(Message),
}

impl Sent {
    /// The text of the message, or of the task's artifacts.
    pub fn text(&self) -> String {
        match self {
            Self::Task(task) => task.text(),
            Self::Message(message) => message.text(),
        }
    }

    /// The task, if there is one.
    pub fn into_task(self) -> Option<Task> {
        if let Self::Task(task) = self {
            Some(task)
        } else {
            None
        }
    }
}

/// Which tasks to list.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
#[must_use]
pub struct ListOptions(Map<String, Value>);

impl ListOptions {
    /// The first page of all tasks, without their artifacts.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.into(), json!(value));
        self
    }

    /// Only the tasks of this conversation.
    pub fn context(self, id: &str) -> Self {
        self.with("contextId", id)
    }

    /// Only the tasks in this state.
    pub fn state(self, state: TaskState) -> Self {
        self.with("status", state)
    }

    /// Only the tasks whose status is from this moment or later.
    pub fn since(self, time: impl Into<Timestamp>) -> Self {
        self.with("statusTimestampAfter", time.into())
    }

    /// At most this many in a page.
    pub fn page_size(self, size: usize) -> Self {
        self.with("pageSize", size)
    }

    /// The page that [`TaskList::next_page_token`] names.
    pub fn page(self, token: &str) -> Self {
        self.with("pageToken", token)
    }

    /// Keeps only the latest `length` messages in each history.
    pub fn history_length(self, length: usize) -> Self {
        self.with("historyLength", length)
    }

    /// Includes the artifacts.
    pub fn artifacts(self) -> Self {
        self.with("includeArtifacts", true)
    }
}

/// One page of an agent's tasks.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct TaskList {
    /// The tasks, latest status first.
    #[serde(deserialize_with = "or_default")]
    pub tasks: Vec<Task>,
    /// Names the next page, if there is one.
    #[serde(deserialize_with = "non_empty")]
    pub next_page_token: Option<String>,
    /// How many tasks match on all pages together.
    pub total_size: usize,
}
