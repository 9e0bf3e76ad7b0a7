//! The console's operations on tasks, across all agents. A visitor sees their own tasks, and an
//! operator sees everyone's.

mod journal;
mod listing;
mod question;
mod timeline;

use axum::http::StatusCode;
use journal::JournalView;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::host::Visitor;
use crate::auth::Scope;
use crate::serve::a2a::bridged_call;
use crate::serve::admission::Refused;
use crate::tasks::model::{Event, TaskRecord};
use crate::tasks::runtime::{Origin, Refusal};
use crate::wire::a2a::Message;
use crate::wire::a2a::paths::BRIDGE_PATH;

/// How many events are read from the store at once.
const READ_BATCH: u64 = 500;

/// The parameters of the operations on one task.
#[derive(Deserialize)]
pub(super) struct About {
    scope: Scope,
    id: String,
    /// For `timeline`: the number of events that the page has read, unless this is its first read.
    after: Option<u64>,
    /// For `answer`: the key of the question, which an answer in plain text cannot name itself.
    key: Option<String>,
    /// For `answer`: the answer to the task's question.
    #[serde(default)]
    answer: Value,
}

impl Visitor<'_> {
    fn owns(&self, scope: &Scope) -> bool {
        scope.caller() == self.caller.name()
    }

    /// Loads a task that this visitor may see, and the origin with which it would continue.
    ///
    /// The task's own server decides whether its caller may still use it. If not, there is no
    /// origin, and only an operator may see the task.
    async fn load(&self, about: &About) -> Result<(TaskRecord, Option<Origin>), Refusal> {
        let is_own = self.owns(&about.scope);
        if !is_own && !self.is_operator {
            return Err(Refusal::NotFound(about.id.clone()));
        }

        let mut record = self.host.runtime.get(&about.scope, &about.id).await?;
        if is_own {
            // The visitor's current claims count, and not those stored with the task.
            record.keep_rights_of(&self.caller);
        }
        let origin = self.host.runtime.origin_of(&record).await?;
        if origin.is_none() && !self.is_operator {
            return Err(Refusal::NotFound(about.id.clone()));
        }
        Ok((record, origin))
    }

    /// Loads a task that this visitor may see, with their view of the start of its journal.
    async fn open(&self, about: &About) -> Result<(TaskRecord, JournalView<'_>), Refusal> {
        let (record, origin) = self.load(about).await?;
        Ok((record, JournalView::new(self, origin.as_ref())))
    }

    /// Reads the next events of a task's log from `position`, and none from `end` on.
    async fn read_events(
        &self,
        record: &TaskRecord,
        position: u64,
        end: u64,
    ) -> Result<Vec<Event>, Refusal> {
        let id = &record.task().id;
        let limit = end.saturating_sub(position).min(READ_BATCH) as usize;
        let store = &self.host.runtime.store;
        let events = store.events(record.scope(), id, position, limit).await?;
        let events = events.filter(|events| !events.is_empty());
        events.ok_or_else(|| Refusal::NotFound(id.clone()))
    }

    /// Answers a task's question. The task keeps its own caller, even if an operator answers.
    pub(super) async fn answer(&self, about: About) -> Result<Value, Refused> {
        let (record, Some(origin)) = self.load(&about).await? else {
            let cause = "the task's agent is no longer served to its caller";
            return Err(Refusal::Invalid(cause.into()).into());
        };
        // The runtime takes a late answer without counting it, which would look like a success.
        let now = self.host.runtime.clock.now();
        let is_open = |key: &String| {
            let mut open = record.questions().iter().filter(|it| !it.has_expired(now));
            open.any(|request| request.attempt_key() == *key)
        };
        if !about.key.as_ref().is_none_or(is_open) {
            let cause = "the question has expired, or has been answered already";
            return Err(Refused::new(StatusCode::GONE, cause));
        }

        let origin = Origin {
            sender: Some(self.caller.clone()),
            ..origin
        };
        let message = match about.answer.as_str() {
            Some(text) => Message::user(text),
            None => Message::user(about.answer.clone()),
        };
        let message = message.in_task(&about.id);
        self.host.runtime.send(origin, message, Map::new()).await?;
        self.audit(&about, "answered");
        Ok(Value::Null)
    }

    pub(super) async fn cancel(&self, about: About) -> Result<Value, Refusal> {
        self.load(&about).await?;
        self.host.runtime.cancel(&about.scope, &about.id).await?;
        self.audit(&about, "canceled");
        Ok(Value::Null)
    }

    /// Records an action in the audit log, if an operator took it on someone else's task.
    fn audit(&self, about: &About, action: &'static str) {
        if !self.owns(&about.scope) {
            self.host
                .toolkit
                .audit_operator(&self.caller, action, &about.id);
        }
    }
}

/// The call that a task consists of, if it came over MCP or the bridge.
fn root_call(record: &TaskRecord) -> Option<Value> {
    let message = record.task().history.first()?;
    if record.scope().is_mcp() {
        let call = message.data()?;
        return Some(json!({ "tool": call["name"], "arguments": call["arguments"] }));
    }
    if record.scope().agent() != BRIDGE_PATH {
        return None;
    }
    let (tool, arguments) = bridged_call(message, &record.request_metadata)?;
    Some(json!({ "tool": tool, "arguments": arguments }))
}
