//! A task as it is stored: a versioned record, changed only by appending to its event log.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Change, Ending, Event, Signals, Stop, Waiting};
use crate::auth::{Caller, Scope};
use crate::support::ids::{fingerprint, new_id};
use crate::support::json::{to_json, to_value};
use crate::tool::journal::{Entry, Fact, Waits};
use crate::tool::{Request, Suspension};
use crate::wire::a2a::{Message, Task, TaskState, Timestamp};

/// A task with all that a server needs to go on with it.
///
/// A [`TaskStore`](crate::store::TaskStore) can keep it as opaque JSON, indexed by what its methods
/// give.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    scope: Scope,
    version: u64,
    message_key: String,
    pub(crate) task: Task,
    /// The `metadata` of the request that started it.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) request_metadata: Map<String, Value>,
    /// The journal of its work before that became a task. All later entries are only in its log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) begun: Vec<Entry>,
    /// Where format version 1 had left its work.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) suspended: Option<Box<Suspension>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    waiting: Option<Box<Waiting>>,
    /// The questions that were still open when its last wait ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unanswered: Vec<Request>,
    #[serde(default, skip_serializing_if = "Signals::is_empty")]
    pub(crate) signals: Signals,
    /// Its journal has had a step with an undo, or remote work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_cleanup: bool,
    /// It is being given up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stop: Option<Stop>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) ending: Option<Ending>,
    /// The claims of the caller who started it, for a process that takes it over.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) claims: Map<String, Value>,
    /// The extensions that the same request turned on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) extensions: Vec<String>,
    /// How far a model's run had come, as format version 1 kept that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<Box<Value>>,
    /// How often it has been taken over. A run may write only while this is what it was at its
    /// start.
    #[serde(default)]
    pub(crate) epoch: usize,
    /// It has been answered or woken, and the run that goes on from there has not begun.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_answered: bool,
}

impl TaskRecord {
    /// A submitted task for `message`.
    pub(crate) fn submitted(
        scope: Scope,
        mut message: Message,
        request_metadata: Map<String, Value>,
    ) -> Self {
        // A retry may have its members in another order, and other request metadata such as a trace
        // id.
        let content = (&scope, &message, message.skill_id(&request_metadata));
        let has_objects = !message.metadata.is_empty()
            || message
                .parts
                .iter()
                .any(|part| part.as_data().is_some() || !part.metadata.is_empty());
        let content = if has_objects {
            let mut sorted = to_value(&content);
            sorted.sort_all_objects();
            to_json(&sorted)
        } else {
            to_json(&content)
        };
        let (id, context_id) = (
            new_id(),
            message.context_id.get_or_insert_with(new_id).clone(),
        );
        message.task_id = Some(id.clone());
        Self {
            scope,
            version: 0,
            message_key: fingerprint(&[content.as_bytes()], 16),
            task: Task {
                history: vec![message],
                ..Task::new(id, context_id, TaskState::Submitted)
            },
            request_metadata,
            begun: Vec::new(),
            suspended: None,
            waiting: None,
            unanswered: Vec::new(),
            signals: Signals::default(),
            has_cleanup: false,
            stop: None,
            ending: None,
            claims: Map::new(),
            extensions: Vec::new(),
            checkpoint: None,
            epoch: 0,
            is_answered: false,
        }
    }

    /// Has its work go on from a journal.
    pub(crate) fn begin_with(&mut self, journal: Vec<Entry>) {
        for entry in &journal {
            self.note(entry);
        }
        self.begun = journal;
    }

    fn note(&mut self, entry: &Entry) {
        self.has_cleanup |= entry.needs_cleanup();
        self.signals.apply(&entry.fact);
        if let Fact::Answered { answer, .. } = &entry.fact {
            self.unanswered
                .retain(|request| request.id() != answer.id());
        }
    }

    /// The entries of its journal that come before those in its log.
    pub(crate) fn first_entries(&self) -> impl Iterator<Item = &Entry> {
        self.begun.iter().chain(
            self.suspended
                .iter()
                .flat_map(|suspension| suspension.journal()),
        )
    }

    /// Whether it may have undos to run or remote work to release. Only its journal can tell for
    /// sure.
    pub(crate) fn may_need_cleanup(&self) -> bool {
        self.has_cleanup || self.first_entries().any(Entry::needs_cleanup)
    }

    /// What it waits for, unless it is at work or has ended.
    pub(crate) fn waits(&self) -> Option<&Waits> {
        match (&self.waiting, &self.suspended) {
            (Some(waiting), _) => Some(&waiting.waits),
            (None, Some(suspension)) if self.task.state().is_waiting() => Some(suspension.waits()),
            (None, _) => None,
        }
    }

    /// The questions that can be answered now, also while something else has woken it.
    pub(crate) fn questions(&self) -> &[Request] {
        self.waits()
            .map_or(&self.unanswered, |waits| &waits.requests)
    }

    fn wake(&mut self) {
        self.unanswered = self
            .waiting
            .take()
            .map(|waiting| waiting.waits.requests)
            .unwrap_or_default();
        self.is_answered = true;
    }

    /// Whether it has no run to do: it has ended, waits for input, sleeps or waits for a signal.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_some() || self.task.state().is_settled()
    }

    /// When it must be woken if nothing else wakes it. See
    /// [`TimerStore`](crate::store::TimerStore).
    pub fn wake_at(&self) -> Option<Timestamp> {
        let time = match &self.waiting {
            Some(waiting) => waiting.wake_at,
            None => self.waits()?.deadline(),
        };
        time.map(Timestamp::from_exact)
    }

    /// Whether it is given up at that time, and not just woken.
    pub(crate) fn is_expiring(&self) -> bool {
        self.waiting.as_ref().is_some_and(|waiting| waiting.expires)
    }

    /// Whether its run has yet to begin, so that nothing can have been cut off.
    pub(crate) fn is_queued(&self) -> bool {
        self.is_answered || self.task.state() == TaskState::Submitted
    }

    /// The caller who started it.
    pub(crate) fn caller(&self) -> Caller {
        let named = self.scope.caller().map(Caller::named).unwrap_or_default();
        self.claims.iter().fold(named, |caller, (key, value)| {
            caller.with_claim(key, value.clone())
        })
    }

    /// The record as it was before its first event.
    #[cfg(feature = "client")]
    pub(crate) fn rewound(mut self) -> Self {
        self.task.history.truncate(1);
        let task = Task {
            history: self.task.history,
            ..Task::new(self.task.id, self.task.context_id, TaskState::Submitted)
        };
        Self {
            version: 0,
            task,
            waiting: None,
            ..self
        }
    }

    /// Whose it is.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// The task as its caller sees it.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// The number of events applied so far.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// A hash of the scope and of the message that started it. No two stored tasks share one.
    pub fn message_key(&self) -> &str {
        &self.message_key
    }

    /// Applies the next event of the log, and counts it in the version.
    pub fn apply(&mut self, event: &Event) {
        self.version += 1;
        match &event.0 {
            Change::Status(status) => {
                // Progress reports stay out of the history, which would otherwise grow with them.
                self.task
                    .history
                    .extend(status.message.clone().filter(|_| status.state.is_settled()));
                self.task.status = status.clone();
                self.checkpoint.take_if(|_| status.state.is_settled());
                if status.state.is_final() {
                    self.begun = Vec::new();
                    self.suspended = None;
                    self.waiting = None;
                    self.unanswered = Vec::new();
                }
            }
            Change::Artifact { chunk, append, .. } => {
                self.task.add_artifact(chunk.clone(), *append)
            }
            Change::Message(message) => {
                self.task.history.push(message.clone());
                self.wake();
            }
            Change::Journal(entry) => self.note(entry),
            Change::Waiting(waiting) => {
                self.waiting = Some(waiting.clone());
                self.unanswered = Vec::new();
            }
            Change::Woken => self.wake(),
            Change::Stopping(stop) => {
                self.stop.get_or_insert_with(|| stop.clone());
            }
            Change::Resumed => self.is_answered = false,
            Change::Suspended(suspension) => self.suspended = Some(suspension.clone()),
            Change::Ending(ending) => self.ending = Some(*ending),
            Change::Checkpoint(checkpoint) => self.checkpoint = Some(checkpoint.clone()),
            Change::TakenOver => self.epoch += 1,
        }
    }
}
