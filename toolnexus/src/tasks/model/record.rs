//! The record of a task: the state that results from applying its log of events.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::message_key::message_key;
use super::{Change, Decision, DirectResponse, Event, NewStatus, Signals, Stop, Waiting};
use crate::auth::{Caller, RequestHeaders, Scope};
use crate::support::ids::new_clustered_id;
use crate::tool::journal::{Entry, Fact, Waits};
use crate::tool::{Request, Suspension};
use crate::wire::a2a::{Message, Task, TaskState, Timestamp};

/// A task, with everything that a server needs to continue it.
///
/// A [`TaskStore`](crate::store::TaskStore) can keep it as opaque JSON, and index it by what its
/// methods return. It changes only by [applying](Self::apply) the events of the task's log.
// The names of the fields are part of the stored format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TaskRecord {
    scope: Scope,
    version: u64,
    pub(super) message_key: String,
    pub(crate) task: Task,
    /// The `metadata` of the request that started the task.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(crate) request_metadata: Map<String, Value>,
    /// The journal entries from before the work became a task. Later entries are only in the log.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) begun: Vec<Entry>,
    /// The suspended work of a task that was stored in format version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) suspended: Option<Box<Suspension>>,
    /// What the task waits for, while it is suspended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) waiting: Option<Box<Waiting>>,
    /// The questions that were still open when the last wait ended.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    unanswered: Vec<Request>,
    #[serde(default, skip_serializing_if = "Signals::is_empty")]
    pub(crate) signals: Signals,
    /// Whether the journal has ever recorded a step with an undo, or remote work.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    has_cleanup: bool,
    /// Whether the task's work has come no further than polling another program for an approval, so
    /// that it can go on after a crash.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_polling: bool,
    /// Set once the task is being stopped. The first request to stop it wins.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) stop: Option<Stop>,
    /// Set if a caller who waits for the task is to get something other than the task.
    #[serde(rename = "ending", default, skip_serializing_if = "Option::is_none")]
    pub(crate) direct_response: Option<DirectResponse>,
    /// The claims of the caller who started the task, for a process that takes it over.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub(super) claims: Map<String, Value>,
    /// The roles that came with those claims.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(super) roles: Vec<String>,
    /// Whether the task came from stdio or the program's own code, and not from an HTTP request.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_local: bool,
    /// What approvers have decided, by which a second decision is told from the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    decisions: Vec<Decision>,
    /// The extensions that the first request turned on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) extensions: Vec<String>,
    /// The media types that the first request accepts in the result.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) output_modes: Vec<String>,
    /// The progress of a model's run, for a task that was stored in format version 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) checkpoint: Option<Box<Value>>,
    /// The number of times that the task has been taken over. A run may write only while this has
    /// the value that it had when the run began.
    #[serde(default)]
    pub(crate) epoch: usize,
    /// Whether the task has been answered or woken, and the run that resumes it has not begun.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_answered: bool,
    /// Whether the task was `working` from the start, with no event that says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    started_at_once: bool,
}

impl TaskRecord {
    /// Creates the record of a new task for `message`, in the state `submitted`.
    pub(crate) fn submitted(
        scope: Scope,
        mut message: Message,
        request_metadata: Map<String, Value>,
    ) -> Self {
        let message_key = message_key(&scope, &message, &request_metadata);
        let id = new_clustered_id();
        let context_id = message
            .context_id
            .get_or_insert_with(new_clustered_id)
            .clone();
        message.task_id = Some(id.clone());

        let task = Task {
            history: vec![message],
            ..Task::new(id, context_id, TaskState::Submitted)
        };
        Self {
            message_key,
            request_metadata,
            ..Self::bare(scope, 0, task)
        }
    }

    /// Creates a record that has nothing but its task.
    pub(crate) fn bare(scope: Scope, version: u64, task: Task) -> Self {
        Self {
            scope,
            version,
            message_key: String::new(),
            task,
            request_metadata: Map::new(),
            begun: Vec::new(),
            suspended: None,
            waiting: None,
            unanswered: Vec::new(),
            signals: Signals::default(),
            has_cleanup: false,
            is_polling: false,
            stop: None,
            direct_response: None,
            claims: Map::new(),
            roles: Vec::new(),
            is_local: false,
            decisions: Vec::new(),
            extensions: Vec::new(),
            output_modes: Vec::new(),
            checkpoint: None,
            epoch: 0,
            is_answered: false,
            started_at_once: false,
        }
    }

    /// Has a task that is not stored yet begin in the state `working`.
    pub(crate) fn start_at_once(&mut self) {
        self.task.status.state = TaskState::Working;
        self.started_at_once = true;
    }

    /// Sets the journal of the work that was done before it became a task.
    pub(crate) fn begin_with(&mut self, journal: Vec<Entry>) {
        for entry in &journal {
            self.apply_entry(entry);
        }
        self.begun = journal;
    }

    /// Updates what the record derives from the journal. The entry itself is not kept here.
    fn apply_entry(&mut self, entry: &Entry) {
        self.has_cleanup |= entry.needs_cleanup();
        self.signals.apply(&entry.fact);
        if let Fact::Remote { work, .. } = &entry.fact {
            self.is_polling = work.as_ref().is_some_and(|work| work.is_poll());
        }
        if let Fact::Answered { answer, by } = &entry.fact {
            let is_answered = |request: &mut Request| request.id() == answer.id();
            for request in self.unanswered.extract_if(.., is_answered) {
                if !request.is_for_caller() {
                    self.decisions.push(Decision {
                        id: request.id,
                        ok: answer.is_ok(),
                        by: by.clone(),
                    });
                }
            }
        }
    }

    /// Returns the journal entries that come before those in the log.
    pub(crate) fn first_entries(&self) -> impl Iterator<Item = &Entry> {
        let from_version_1 = self
            .suspended
            .iter()
            .flat_map(|suspension| suspension.journal());
        self.begun.iter().chain(from_version_1)
    }

    /// Returns whether the task may have undos to run or remote work to release. Only its whole
    /// journal can tell for sure.
    pub(crate) fn may_need_cleanup(&self) -> bool {
        self.has_cleanup || self.first_entries().any(Entry::needs_cleanup)
    }

    /// Returns what the task waits for, or `None` if it is running or has ended.
    pub(crate) fn waits(&self) -> Option<&Waits> {
        match (&self.waiting, &self.suspended) {
            (Some(waiting), _) => Some(&waiting.waits),
            (None, Some(suspension)) if self.task.state().is_waiting() => Some(suspension.waits()),
            (None, _) => None,
        }
    }

    /// Returns the open questions. They stay open while something else, such as a timer, has woken
    /// the task.
    pub(crate) fn questions(&self) -> &[Request] {
        self.waits()
            .map_or(&self.unanswered, |waits| &waits.requests)
    }

    /// Returns the open questions that an approver must decide here, and not at another program.
    pub(crate) fn approvals(&self) -> impl Iterator<Item = &Request> {
        let questions = if self.stop.is_none() {
            self.questions()
        } else {
            &[]
        };
        questions
            .iter()
            .filter(|request| request.is_for_local_approvers())
    }

    /// Returns what an approver has decided about the request `id`.
    pub(crate) fn decision(&self, id: &str) -> Option<&Decision> {
        self.decisions.iter().find(|decision| decision.id == id)
    }

    fn wake(&mut self) {
        self.unanswered = self
            .waiting
            .take()
            .map(|waiting| waiting.waits.requests)
            .unwrap_or_default();
        self.is_answered = true;
    }

    /// Returns whether the task needs no run, because it has ended, waits for input, sleeps or
    /// waits for a signal.
    pub fn is_idle(&self) -> bool {
        self.waiting.is_some() || self.task.state().is_settled()
    }

    /// Returns when the task must be woken if nothing else wakes it first. A
    /// [`TimerStore`](crate::store::TimerStore) indexes tasks by this time.
    pub fn wake_at(&self) -> Option<Timestamp> {
        let time = match &self.waiting {
            Some(waiting) => waiting.wake_at,
            None => self.waits()?.deadline(),
        };
        time.map(Timestamp::from_exact)
    }

    /// Returns whether the task fails at its wake time, instead of resuming.
    pub(crate) fn is_expiring(&self) -> bool {
        self.waiting.as_ref().is_some_and(|waiting| waiting.expires)
    }

    /// Returns whether the task's next run has yet to begin, so that no work can have been
    /// interrupted.
    pub(crate) fn is_queued(&self) -> bool {
        self.is_answered || self.task.state() == TaskState::Submitted
    }

    /// Returns the caller who started the task.
    pub(crate) fn caller(&self) -> Caller {
        let mut caller = self.scope.caller().map(Caller::named).unwrap_or_default();
        for (key, value) in &self.claims {
            caller = caller.with_claim(key, value.clone());
        }
        for role in &self.roles {
            caller = caller.with_role(role);
        }
        if self.is_local {
            return caller;
        }
        caller.with_headers(RequestHeaders::Unknown)
    }

    /// Keeps the claims and roles of the task's caller, for the runs that no request is behind.
    pub(crate) fn keep_rights_of(&mut self, caller: &Caller) {
        self.claims = caller.claims();
        self.roles = caller.own_roles().to_vec();
        self.is_local = !caller.headers().is_from_http();
    }

    /// Returns the record with its version and its task as they were before the first event.
    #[cfg(feature = "client")]
    pub(crate) fn rewound(mut self) -> Self {
        self.task.history.truncate(1);
        let state = if self.started_at_once {
            TaskState::Working
        } else {
            TaskState::Submitted
        };
        let task = Task {
            history: self.task.history,
            ..Task::new(self.task.id, self.task.context_id, state)
        };
        Self {
            version: 0,
            task,
            waiting: None,
            ..self
        }
    }

    /// Returns the scope that the task belongs to. It never changes.
    pub fn scope(&self) -> &Scope {
        &self.scope
    }

    /// Returns the task as its caller sees it.
    pub fn task(&self) -> &Task {
        &self.task
    }

    /// Returns the number of events applied so far.
    pub fn version(&self) -> u64 {
        self.version
    }

    /// Returns a hash of the scope and of the message that started the task.
    ///
    /// It is the idempotency key of [`TaskStore::create`](crate::store::TaskStore::create), so no
    /// two stored tasks share one. It never changes.
    pub fn message_key(&self) -> &str {
        &self.message_key
    }

    /// Applies the next event of the log, and raises the version by one.
    pub fn apply(&mut self, event: &Event) {
        self.version += 1;
        match &event.0 {
            Change::Status(status) => self.apply_status(status),
            Change::Artifact { chunk, append, .. } => {
                self.task.add_artifact(chunk.clone(), *append)
            }
            Change::Message(message) => {
                self.task.history.push(message.clone());
                self.wake();
            }
            Change::Journal(entry) => self.apply_entry(entry),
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
            Change::DirectResponse(response) => self.direct_response = Some(*response),
            Change::Checkpoint(checkpoint) => self.checkpoint = Some(checkpoint.clone()),
            Change::TakenOver => self.epoch += 1,
        }
    }

    /// Does what [`apply`](Self::apply) does, but moves an artifact instead of copying it.
    pub(crate) fn absorb(&mut self, event: Event) {
        let Change::Artifact { chunk, append, .. } = event.0 else {
            return self.apply(&event);
        };
        self.skip_event();
        self.task.add_artifact(chunk, append);
    }

    /// Raises the version by one, and changes nothing else.
    pub(super) fn skip_event(&mut self) {
        self.version += 1;
    }

    /// Applies the next events of the log, in order.
    pub(crate) fn apply_all(&mut self, events: &[Event]) {
        for event in events {
            self.apply(event);
        }
    }

    fn apply_status(&mut self, NewStatus { status, metadata }: &NewStatus) {
        self.task.status = status.clone();
        if let Some(metadata) = metadata {
            self.task.metadata.extend((**metadata).clone());
        }
        if status.state.is_settled() {
            // Progress reports stay out of the history, which would otherwise grow with them.
            self.task.history.extend(status.message.clone());
            self.checkpoint = None;
        }
        if status.state.is_final() {
            self.begun = Vec::new();
            self.suspended = None;
            self.waiting = None;
            self.unanswered = Vec::new();
        }
    }
}

#[cfg(all(test, feature = "client"))]
mod tests {
    use super::*;

    #[test]
    fn a_stored_task_is_rewound_to_the_state_in_which_it_began() {
        let scope = Scope::new(&Caller::default(), None, "echo");
        let submitted = TaskRecord::submitted(scope, Message::user("hi"), Map::new());
        let mut started = submitted.clone();
        started.start_at_once();

        let states = [submitted, started].map(|mut record| {
            record.apply(&Event(Change::working()));
            let stored = serde_json::to_string(&record).unwrap();
            let read: TaskRecord = serde_json::from_str(&stored).unwrap();
            read.rewound().task.status.state
        });

        assert_eq!(states, [TaskState::Submitted, TaskState::Working]);
    }
}
