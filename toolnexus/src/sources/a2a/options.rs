//! The options and results of sending a message and of listing tasks.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::support::json::or_default;
use crate::wire::a2a::{Message, Task, TaskState, Timestamp, Webhook, non_empty};

/// The options for sending one message to an agent.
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
    pub(crate) metadata: Map<String, Value>,
    #[serde(skip)]
    pub(crate) extensions: Vec<String>,
}

impl SendOptions {
    /// Creates the default options, with which a send waits until its task has ended or needs
    /// input.
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns the task as soon as the agent has accepted it, without waiting for it to end.
    pub fn return_immediately(self) -> Self {
        Self {
            return_immediately: true,
            ..self
        }
    }

    /// Asks for only the latest `length` messages of the task's history.
    pub fn history_length(self, length: usize) -> Self {
        Self {
            history_length: Some(length),
            ..self
        }
    }

    /// Sets the media types that the caller accepts in the result.
    pub fn accept<T: Into<String>>(self, media_types: impl IntoIterator<Item = T>) -> Self {
        Self {
            accepted_output_modes: media_types.into_iter().map(Into::into).collect(),
            ..self
        }
    }

    /// Registers a webhook to which the agent pushes the task's events.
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

    /// Activates the extension with this URI for this message, beside those of the peer.
    pub fn extension(mut self, uri: impl Into<String>) -> Self {
        self.extensions.push(uri.into());
        self
    }

    /// Selects one of the agent's skills, by setting `metadata.skillId`.
    pub fn skill(self, id: &str) -> Self {
        self.metadata("skillId", id)
    }

    /// The parameters of a request that sends `message`, in the form of A2A 1.0.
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
    reason = "callers match on it at once, and a box would complicate their patterns"
)]
pub enum Sent {
    /// The agent created or continued a task.
    Task(Task),
    /// The agent answered directly, without a task.
    Message(Message),
}

impl Sent {
    /// Returns the text of the message, or of the task's artifacts.
    pub fn text(&self) -> String {
        match self {
            Self::Task(task) => task.text(),
            Self::Message(message) => message.text(),
        }
    }

    /// Returns the task, or `None` if the agent answered with a message.
    pub fn into_task(self) -> Option<Task> {
        match self {
            Self::Task(task) => Some(task),
            Self::Message(_) => None,
        }
    }
}

/// The filters and paging options for listing an agent's tasks.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(transparent)]
#[must_use]
pub struct ListOptions(Map<String, Value>);

impl ListOptions {
    /// Creates options that ask for the first page of all tasks, without their artifacts.
    pub fn new() -> Self {
        Self::default()
    }

    fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.0.insert(name.into(), json!(value));
        self
    }

    /// Lists only the tasks that have this context id, which are those of one conversation.
    pub fn context(self, id: &str) -> Self {
        self.with("contextId", id)
    }

    /// Lists only the tasks in this state.
    pub fn state(self, state: TaskState) -> Self {
        self.with("status", state)
    }

    /// Lists only the tasks whose status was last set at or after `time`.
    pub fn since(self, time: impl Into<Timestamp>) -> Self {
        self.with("statusTimestampAfter", time.into())
    }

    /// Sets the maximum number of tasks in a page.
    pub fn page_size(self, size: usize) -> Self {
        self.with("pageSize", size)
    }

    /// Asks for the page that [`TaskList::next_page_token`] names.
    pub fn page(self, token: &str) -> Self {
        self.with("pageToken", token)
    }

    /// Asks for only the latest `length` messages of each task's history.
    pub fn history_length(self, length: usize) -> Self {
        self.with("historyLength", length)
    }

    /// Includes each task's artifacts, which are left out by default.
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
    /// The token to pass to [`ListOptions::page`] for the next page, or `None` on the last page.
    #[serde(deserialize_with = "non_empty")]
    pub next_page_token: Option<String>,
    /// How many tasks match on all pages together.
    pub total_size: usize,
}
