//! The waits, decisions, signals and pending stop in a task's record, which need no replay to read.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::tool::journal::{Fact, Listener, StatusMark, Waits};
use crate::tool::{ErrorKind, ToolError};
use crate::wire::a2a::TaskState;

/// What a suspended task waits for. The task has no run until the wait ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Waiting {
    pub(crate) waits: Waits,
    /// When the task is woken even if nothing arrives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) wake_at: Option<jiff::Timestamp>,
    /// Whether `wake_at` is the end of the store's retention, and not a deadline that the code set.
    /// If so, the task fails at that time.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) expires: bool,
    /// If this is set, the task is woken at `wake_at` only if what it watches has changed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) watch: Option<Box<Watch>>,
}

/// A task of a peer that waits, and may go on by itself.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Watch {
    pub(crate) task_id: String,
    /// The status in which it waits. The task that watches it is in the same state.
    pub(crate) mark: StatusMark,
    pub(crate) since: jiff::Timestamp,
    /// The shortest time between two polls of it.
    pub(crate) interval: Duration,
}

/// What an approver has decided about one request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub(crate) id: String,
    pub(crate) ok: bool,
    pub(crate) by: Option<String>,
}

/// A request to stop a task: the state in which it ends once it has cleaned up, and why.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stop {
    pub(crate) state: TaskState,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}

impl Stop {
    pub(crate) fn cancelled() -> Self {
        Self {
            state: TaskState::Canceled,
            reason: None,
        }
    }

    pub(crate) fn failed(reason: impl Into<String>) -> Self {
        Self {
            state: TaskState::Failed,
            reason: Some(reason.into()),
        }
    }

    /// Returns the error with which the task's code is interrupted.
    pub(crate) fn to_error(&self) -> ToolError {
        match &self.reason {
            Some(reason) => ToolError::new(reason),
            None => ToolError::of(ErrorKind::Cancelled, "the task was cancelled"),
        }
    }
}

/// The signals of a task. They are kept after it has ended, so that a value which is sent again is
/// still recognized as a repeat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signals {
    /// The signals that the task's code has declared.
    pub(crate) declared: Vec<Listener>,
    /// For each value received, the name of its signal, and its token unless it was sent by name.
    received: Vec<(String, Option<String>)>,
}

impl Signals {
    pub(super) fn is_empty(&self) -> bool {
        self.declared.is_empty() && self.received.is_empty()
    }

    /// Counts the values that the signal `name` has received, either by name or through `token`.
    pub(crate) fn count_received(&self, name: &str, token: Option<&str>) -> usize {
        self.received
            .iter()
            .filter(|received| is_for(received, name, token))
            .count()
    }

    pub(super) fn apply(&mut self, fact: &Fact) {
        match fact {
            Fact::Listening(listener) => self.declared.push(listener.clone()),
            Fact::Signalled(arrival) => self
                .received
                .push((arrival.name.clone(), arrival.token.clone())),
            Fact::Discarded { name, token } => {
                let first = self
                    .received
                    .iter()
                    .position(|received| is_for(received, name, Some(token)));
                if let Some(first) = first {
                    self.received.remove(first);
                }
            }
            _ => {}
        }
    }
}

/// Returns whether a received value belongs to the signal with this name and token. A value that
/// was sent by name belongs to every signal of that name.
fn is_for(received: &(String, Option<String>), name: &str, token: Option<&str>) -> bool {
    let (received_name, received_token) = received;
    received_name == name && (received_token.is_none() || received_token.as_deref() == token)
}
