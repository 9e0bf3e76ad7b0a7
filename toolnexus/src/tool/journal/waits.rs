//! What a suspended call waits for.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::support::messages::quoted;
use crate::tool::Request;

/// Everything that a suspended call waits for. Any one of these resumes the call.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Waits {
    /// The questions that wait for an answer.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) requests: Vec<Request>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) signals: Vec<AwaitedSignal>,
    /// The earliest deadline of a sleep, or of a wait for a signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) timer: Option<Timestamp>,
    /// Set if the call continues only once it has become a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) task: Option<TaskNeed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct AwaitedSignal {
    pub(crate) name: String,
    pub(crate) token: String,
}

/// The kind of task that a call must become. The later variant is the stricter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum TaskNeed {
    /// Any task will do. A caller who cannot follow tasks waits for its result.
    Any,
    /// The caller must support tasks, since it is to get the task's id and poll it.
    #[serde(rename = "followed")]
    VisibleToCaller,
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

    /// Returns true if the call waits for something that only a task can wait for.
    pub(crate) fn needs_task(&self) -> bool {
        !self.signals.is_empty() || self.timer.is_some() || self.task.is_some()
    }

    /// Returns the first question that the caller is the one to answer.
    pub(crate) fn first_for_caller(&self) -> Option<&Request> {
        self.requests.iter().find(|request| request.is_for_caller())
    }

    /// Returns true if the call has only found again that another program's approval is open.
    pub(crate) fn is_repeated_poll(&self) -> bool {
        let is_repeated = |request: &Request| {
            let polls = request.approvers().and_then(|approvers| approvers.remote);
            polls.is_some_and(|polls| polls.count > 0)
        };
        !self.requests.is_empty() && self.requests.iter().all(is_repeated)
    }

    /// Returns the time at which the call resumes even if nothing arrives.
    pub(crate) fn deadline(&self) -> Option<Timestamp> {
        self.requests
            .iter()
            .filter_map(|request| request.expires_at)
            .chain(self.timer)
            .min()
    }

    /// Adds the waits of `other`, keeping the earlier timer and the stricter need for a task.
    pub(crate) fn add(&mut self, other: &Self) {
        self.requests.extend_from_slice(&other.requests);
        self.signals.extend_from_slice(&other.signals);
        self.timer = match (self.timer, other.timer) {
            (Some(own), Some(other)) => Some(own.min(other)),
            (own, other) => own.or(other),
        };
        self.task = self.task.max(other.task);
    }
}

impl std::fmt::Display for Waits {
    /// Describes the signals and the timer, for the status of a task. Questions are left out.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.signals.is_empty() {
            return match self.timer {
                Some(time) => write!(f, "sleeping until {time:.0}"),
                None => write!(f, "waiting to go on as a task"),
            };
        }

        let names: Vec<_> = self
            .signals
            .iter()
            .map(|signal| quoted(&signal.name))
            .collect();
        write!(f, "waiting for the signal {}", names.join(" or "))?;
        if let Some(time) = self.timer {
            write!(f, " until {time:.0}")?;
        }
        Ok(())
    }
}
