//! The states of a task.
//!
//! Any call can run as a task, and the toolkit's metrics count tasks by their state. That is why
//! this one type is defined below the rest of the task model.

use serde::{Deserialize, Serialize};

/// The state of a task.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum TaskState {
    /// The peer that owns the task did not report its state.
    #[default]
    #[serde(rename = "TASK_STATE_UNSPECIFIED", alias = "TASK_STATE_UNKNOWN")]
    Unknown,
    /// The task has been accepted, and is queued.
    #[serde(rename = "TASK_STATE_SUBMITTED")]
    Submitted,
    /// The task is running, or waits for a timer or a signal.
    #[serde(rename = "TASK_STATE_WORKING")]
    Working,
    /// The task waits for the next message from its caller.
    #[serde(rename = "TASK_STATE_INPUT_REQUIRED")]
    InputRequired,
    /// The task waits for a person to log in somewhere, and then for the next message.
    #[serde(rename = "TASK_STATE_AUTH_REQUIRED")]
    AuthRequired,
    /// The task has succeeded.
    #[serde(rename = "TASK_STATE_COMPLETED")]
    Completed,
    /// The task has ended with an error.
    #[serde(rename = "TASK_STATE_FAILED")]
    Failed,
    /// The task has been cancelled.
    #[serde(rename = "TASK_STATE_CANCELED", alias = "TASK_STATE_CANCELLED")]
    Canceled,
    /// The agent has refused the task.
    #[serde(rename = "TASK_STATE_REJECTED")]
    Rejected,
}

impl TaskState {
    /// Returns true if the task has ended. Its state then never changes again.
    pub fn is_final(self) -> bool {
        matches!(
            self,
            Self::Completed | Self::Failed | Self::Canceled | Self::Rejected
        )
    }

    /// Returns true if the task waits for its caller.
    pub fn is_waiting(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }

    /// Returns true if the task has ended or waits for its caller.
    pub fn is_settled(self) -> bool {
        self.is_final() || self.is_waiting()
    }

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Unknown => "unknown",
            Self::Submitted => "submitted",
            Self::Working => "working",
            Self::InputRequired => "input-required",
            Self::AuthRequired => "auth-required",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Rejected => "rejected",
        }
    }
}

impl std::fmt::Display for TaskState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.as_str())
    }
}
