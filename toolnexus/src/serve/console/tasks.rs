//! The console's operations on tasks, across all agents. A visitor sees their own tasks, and an
//! operator sees everyone's.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::host::Visitor;
use crate::auth::{Caller, Scope};
use crate::support::json::to_value;
use crate::support::messages::clip;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::runtime::{Origin, Refusal};
use crate::tasks::store::TaskQuery;
use crate::tool::journal::Fact;
use crate::wire::a2a::{Message, Task, TaskState, Timestamp};

const MAX_LISTED_TASKS: usize = 100;
const EVENTS_PER_PAGE: usize = 500;

/// The most characters of a task's first message that its summary shows.
const MAX_PREVIEW_CHARS: usize = 200;

/// The most agents whose tasks are listed. Each agent takes a query of its own, and a resolver may
/// list very many.
const MAX_AGENTS: usize = 100;

/// A task's summary, with the time by which it is sorted.
type Listed = (Option<Timestamp>, Value);

/// The parameters of the operation `tasks`.
#[derive(Deserialize)]
pub(super) struct Listing {
    /// Whether to list only the tasks that wait for input.
    #[serde(default, rename = "waiting")]
    only_waiting: bool,
}

/// The parameters of the operations on one task.
#[derive(Deserialize)]
pub(super) struct About {
    scope: Scope,
    id: String,
    /// For `timeline`: the number of events that the page has read already.
    #[serde(default)]
    after: u64,
    /// For `answer`: the answer to the task's question.
    #[serde(default)]
    answer: Value,
}

impl Visitor<'_> {
    /// Lists the latest tasks that this visitor may see, newest first.
    pub(super) async fn tasks(&self, listing: Listing) -> Result<Value, Refusal> {
        let mut tasks = if self.is_operator {
            self.all_tasks(&listing).await?
        } else {
            self.own_tasks(&listing).await?
        };
        tasks.sort_by_key(|(time, _)| std::cmp::Reverse(*time));
        tasks.truncate(MAX_LISTED_TASKS);
        Ok(tasks.into_iter().map(|(_, summary)| summary).collect())
    }

    fn listed(&self, scope: &Scope, task: &Task) -> Listed {
        (task.status.timestamp, summary(scope, task, &self.caller))
    }

    async fn all_tasks(&self, listing: &Listing) -> Result<Vec<Listed>, Refusal> {
        let store = &self.host.runtime.store;
        let records = store.latest(listing.only_waiting, MAX_LISTED_TASKS).await?;
        let listed = |record: &TaskRecord| self.listed(record.scope(), record.task());
        Ok(records.iter().map(listed).collect())
    }

    /// The visitor's tasks with each agent that they may use, and their MCP tasks.
    async fn own_tasks(&self, listing: &Listing) -> Result<Vec<Listed>, Refusal> {
        let agents = self.agents().await?;
        let agent_paths = agents
            .iter()
            .take(MAX_AGENTS)
            .filter_map(|agent| agent.path.strip_prefix("/a2a/"));
        // A query filters by one state at most.
        let state_filters: &[_] = if listing.only_waiting {
            &[
                Some(TaskState::InputRequired),
                Some(TaskState::AuthRequired),
            ]
        } else {
            &[None]
        };

        let mut tasks = Vec::new();
        for path in agent_paths.chain([Scope::MCP_AGENT]) {
            let scope = Scope::new(&self.caller, None, path);
            for &state in state_filters {
                let query = TaskQuery {
                    state,
                    limit: MAX_LISTED_TASKS,
                    max_bytes: Some(self.host.runtime.limits.page_bytes),
                    ..TaskQuery::default()
                };
                let page = self.host.runtime.store.list(&scope, &query).await?;
                tasks.extend(page.tasks.iter().map(|task| self.listed(&scope, task)));
            }
        }
        Ok(tasks)
    }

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

    /// Returns a task's summary, and the next page of its events.
    pub(super) async fn timeline(&self, about: About) -> Result<Value, Refusal> {
        let (record, _) = self.load(&about).await?;
        let store = &self.host.runtime.store;
        let events = store
            .events(&about.scope, &about.id, about.after, EVENTS_PER_PAGE)
            .await?
            .unwrap_or_default();
        let next = about.after.saturating_add(events.len() as u64);
        let events: Vec<_> = events.iter().filter_map(shown).collect();

        Ok(json!({
            "task": summary(&about.scope, record.task(), &self.caller),
            "first": record.task().history.first().filter(|_| about.after == 0),
            "events": events,
            "next": next,
            "more": next < record.version(),
        }))
    }

    /// Answers a task's question. The task keeps its own caller, even if an operator answers.
    pub(super) async fn answer(&self, about: About) -> Result<Value, Refusal> {
        let (_, Some(origin)) = self.load(&about).await? else {
            let cause = "the task's agent is no longer served to its caller";
            return Err(Refusal::Invalid(cause.into()));
        };
        let origin = Origin {
            sender: Some(self.caller.clone()),
            ..origin
        };
        let message = Message::user(about.answer.clone()).in_task(&about.id);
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

/// An event as the timeline shows it. Those that it leaves out hold the internal state of a run,
/// such as a model's transcript.
fn shown(event: &Event) -> Option<Value> {
    match &event.0 {
        Change::Status(_) | Change::Artifact { .. } | Change::Message(_) | Change::TakenOver => {
            Some(to_value(event))
        }
        Change::Journal(entry) => match &entry.fact {
            Fact::Answered { answer, by } => Some(json!({ "answered": answer, "by": by })),
            _ => None,
        },
        _ => None,
    }
}

/// Describes a task. It has the task's question only if `visitor` may answer that.
fn summary(scope: &Scope, task: &Task, visitor: &Caller) -> Value {
    let first_message = task.history.first().map(preview).unwrap_or_default();
    let question = task.question().filter(|question| {
        let approvers = question.approvers();
        approvers.is_none_or(|approvers| approvers.include(visitor))
    });
    json!({
        "scope": scope,
        "id": task.id,
        "state": task.state().as_str(),
        "at": task.status.timestamp,
        "asked": clip(&first_message, MAX_PREVIEW_CHARS),
        "question": question,
    })
}

/// A message's data as JSON, or its text if it has no data.
fn preview(message: &Message) -> String {
    match message.data() {
        Some(data) => data.to_string(),
        None => message.text(),
    }
}
