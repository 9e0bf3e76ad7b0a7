//! What a suspended call waits for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::support::messages::quoted;
use crate::tool::Request;

/// Any one of these lets the call go on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Waits {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) requests: Vec<Request>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) signals: Vec<AwaitedSignal>,
    /// The earliest end of a sleep, or of a wait for a signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timer: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<TaskNeed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AwaitedSignal {
    pub(crate) name: String,
    pub(crate) token: String,
}

/// The call goes on only once it has become a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum TaskNeed {
    /// A caller who cannot follow tasks waits for it.
    Any,
    /// The caller must be able to follow it.
    Followed,
}

impl Waits {
    pub(crate) fn for_answer(request: Request) -> Self {
        Self {
            requests: vec![request],
            ..Self::default()
        }
    }

    pub(crate) fn for_task(need: TaskNeed) -> Self {
        Self {
            task: Some(need),
            ..Self::default()
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.requests.is_empty() && !self.needs_task()
    }

    /// Whether it waits for something that only a task can wait for.
    pub(crate) fn needs_task(&self) -> bool {
        !self.signals.is_empty() || self.timer.is_some() || self.task.is_some()
    }

    /// When the call goes on even if nothing arrives.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.requests
            .iter()
            .filter_map(|request| request.expires_at)
            .chain(self.timer)
            .min()
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.requests.extend_from_slice(&other.requests);
        self.signals.extend_from_slice(&other.signals);
        self.timer = self.timer.into_iter().chain(other.timer).min();
        self.task = self.task.max(other.task);
    }
}

impl std::fmt::Display for Waits {
    /// All but its questions, as the status of a task.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<_> = self
            .signals
            .iter()
            .map(|signal| quoted(&signal.name))
            .collect();
        match (names.is_empty(), self.timer) {
            (true, None) => write!(f, "waiting to go on as a task"),
            (true, Some(time)) => write!(f, "sleeping until {time:.0}"),
            (false, None) => write!(f, "waiting for the signal {}", names.join(" or ")),
            (false, Some(time)) => write!(
                f,
                "waiting for the signal {} until {time:.0}",
                names.join(" or ")
            ),
        }
    }
}
