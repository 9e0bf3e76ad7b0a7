//! Tasks across agents: the caller's own, or for an operator everyone's.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::host::Visit;
use crate::auth::Scope;
use crate::support::messages::clip;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::runtime::{Origin, Refusal};
use crate::tasks::store::TaskQuery;
use crate::wire::a2a::{Message, Task, TaskState};

const LISTED: usize = 100;
const EVENTS: usize = 500;
/// Each agent is a query of its own, and a resolver may list very many.
const MAX_AGENTS: usize = 100;

#[derive(Deserialize)]
pub(super) struct Listing {
    #[serde(default)]
    waiting: bool,
}

#[derive(Deserialize)]
pub(super) struct About {
    scope: Scope,
    id: String,
    /// The events that the page has already.
    #[serde(default)]
    after: u64,
    #[serde(default)]
    answer: Value,
}

fn summary(scope: &Scope, task: &Task) -> Value {
    let asked = task
        .history
        .first()
        .map(|first| {
            first
                .data()
                .map_or_else(|| first.text(), ToString::to_string)
        })
        .unwrap_or_default();
    let question = task
        .status
        .message
        .as_ref()
        .filter(|_| task.state().is_waiting())
        .and_then(Message::data);
    json!({ "scope": scope, "id": task.id, "state": task.state().as_str(), "at": task.status.timestamp, "asked": clip(&asked, 200), "question": question })
}

impl Visit<'_> {
    pub(super) async fn tasks(&self, Listing { waiting }: Listing) -> Result<Value, Refusal> {
        let mut found = match self.is_operator {
            true => self
                .host
                .runtime
                .store
                .latest(waiting, LISTED)
                .await?
                .into_iter()
                .map(|record| (record.scope().clone(), record.task))
                .collect(),
            false => self.own_tasks(waiting).await?,
        };
        found.sort_by_key(|(_, task)| std::cmp::Reverse(task.status.timestamp));
        Ok(found
            .iter()
            .take(LISTED)
            .map(|(scope, task)| summary(scope, task))
            .collect())
    }

    async fn own_tasks(&self, waiting: bool) -> Result<Vec<(Scope, Task)>, Refusal> {
        let (agents, mut found) = (self.agents().await?, Vec::new());
        let states: &[_] = if waiting {
            &[
                Some(TaskState::InputRequired),
                Some(TaskState::AuthRequired),
            ]
        } else {
            &[None]
        };
        let paths = agents
            .iter()
            .take(MAX_AGENTS)
            .filter_map(|agent| agent.path.strip_prefix("/a2a/"));
        for path in paths.chain([Scope::MCP_AGENT]) {
            let scope = Scope::new(&self.caller, None, path);
            for state in states {
                let query = TaskQuery {
                    state: *state,
                    limit: LISTED,
                    ..TaskQuery::default()
                };
                found.extend(
                    self.host
                        .runtime
                        .store
                        .list(&scope, &query)
                        .await?
                        .tasks
                        .into_iter()
                        .map(|task| (scope.clone(), task)),
                );
            }
        }
        Ok(found)
    }

    fn owns(&self, scope: &Scope) -> bool {
        scope.caller() == self.caller.name()
    }

    /// The task if this visitor may see it, and who would go on with it. Its protocol's own rules
    /// decide that.
    async fn open(
        &self,
        About { scope, id, .. }: &About,
    ) -> Result<(TaskRecord, Option<Origin>), Refusal> {
        let missing = || Refusal::NotFound(id.clone());
        if !self.owns(scope) && !self.is_operator {
            return Err(missing());
        }
        let mut record = self.host.runtime.get(scope, id).await?;
        if self.owns(scope) {
            record.claims = self.caller.claims();
        }
        let origin = self.host.runtime.origin_of(&record).await?;
        if origin.is_some() || self.is_operator {
            Ok((record, origin))
        } else {
            Err(missing())
        }
    }

    pub(super) async fn timeline(&self, about: About) -> Result<Value, Refusal> {
        let (record, _) = self.open(&about).await?;
        let events = self
            .host
            .runtime
            .store
            .events(&about.scope, &about.id, about.after, EVENTS)
            .await?
            .unwrap_or_default();
        let next = about.after.saturating_add(events.len() as u64);
        // The others hold what a run keeps for itself, such as a model's transcript.
        let shown = |Event(change): &Event| {
            matches!(
                change,
                Change::Status(_)
                    | Change::Artifact { .. }
                    | Change::Message(_)
                    | Change::TakenOver
            )
        };
        Ok(json!({
            "task": summary(&about.scope, record.task()),
            "first": record.task().history.first().filter(|_| about.after == 0),
            "events": events.into_iter().filter(shown).collect::<Vec<_>>(),
            "next": next,
            "more": next < record.version(),
        }))
    }

    /// The task goes on as its own caller's, also when an operator answers.
    pub(super) async fn answer(&self, about: About) -> Result<Value, Refusal> {
        let origin = self.open(&about).await?.1.ok_or_else(|| {
            Refusal::Invalid("the task's agent is no longer served to its caller".into())
        })?;
        let origin = Origin {
            sender: Some(self.caller.clone()),
            ..origin
        };
        self.host
            .runtime
            .send(
                origin,
                Message::user(about.answer.clone()).in_task(&about.id),
                Map::new(),
            )
            .await?;
        Ok(self.done(&about, "answered"))
    }

    pub(super) async fn cancel(&self, about: About) -> Result<Value, Refusal> {
        self.open(&about).await?;
        self.host.runtime.cancel(&about.scope, &about.id).await?;
        Ok(self.done(&about, "canceled"))
    }

    fn done(&self, about: &About, outcome: &'static str) -> Value {
        if !self.owns(&about.scope) {
            self.host
                .toolkit
                .audit_operator(&self.caller, outcome, &about.id);
        }
        Value::Null
    }
}
