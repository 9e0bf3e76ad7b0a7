//! What a task's record keeps of its waits, so that it can be woken without a replay.

use serde::{Deserialize, Serialize};

use crate::tool::journal::{Fact, Listener, Waits};
use crate::tool::{ErrorKind, ToolError};
use crate::wire::a2a::TaskState;

/// A task that has no run, because it waits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Waiting {
    pub(crate) waits: Waits,
    /// When it is woken even if nothing arrives.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) wake_at: Option<jiff::Timestamp>,
    /// That time is none of the code's own, but the end of the store's retention. The task is given
    /// up then.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) expires: bool,
}

/// How a task that is being given up ends, once it has cleaned up.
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

    pub(crate) fn to_error(&self) -> ToolError {
        match &self.reason {
            Some(reason) => ToolError::new(reason),
            None => ToolError::of(ErrorKind::Cancelled, "the task was cancelled"),
        }
    }
}

/// The signals of a task. They outlast it, so that a value which is sent again is still known as a
/// repeat.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Signals {
    pub(crate) declared: Vec<Listener>,
    /// For each value, the name of its signal, and its token unless it was sent by name.
    received: Vec<(String, Option<String>)>,
}

impl Signals {
    pub(super) fn is_empty(&self) -> bool {
        self.declared.is_empty() && self.received.is_empty()
    }

    /// How many values have come before one that is sent to `token`, or without one by name.
    pub(crate) fn values(&self, name: &str, token: Option<&str>) -> usize {
        self.received
            .iter()
            .filter(|(known, own)| known == name && (own.is_none() || own.as_deref() == token))
            .count()
    }

    pub(super) fn apply(&mut self, fact: &Fact) {
        match fact {
            Fact::Listening(listener) => self.declared.push(listener.clone()),
            Fact::Signalled(arrival) => self
                .received
                .push((arrival.name.clone(), arrival.token.clone())),
            Fact::Discarded { name, token } => {
                let is_it = |(known, own): &(String, Option<String>)| {
                    known == name && own.as_ref().is_none_or(|own| own == token)
                };
                if let Some(first) = self.received.iter().position(is_it) {
                    self.received.remove(first);
                }
            }
            _ => {}
        }
    }
}
