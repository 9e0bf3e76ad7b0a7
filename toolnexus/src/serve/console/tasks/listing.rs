//! Lists tasks a page at a time: everyone's for an operator, and otherwise the visitor's own.

use std::cmp::Reverse;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::auth::Scope;
use crate::serve::console::host::Visitor;
use crate::support::messages::clip;
use crate::tasks::runtime::Refusal;
use crate::tasks::store::{Cursor, TaskQuery, TaskSearch};
use crate::wire::a2a::{Message, Task, TaskState};

const PAGE_TASKS: usize = 50;

/// The most characters of a message that a summary shows.
const MAX_PREVIEW_CHARS: usize = 200;

/// The most agents whose tasks are listed. Each agent takes a query of its own, and a resolver may
/// list very many.
const MAX_AGENTS: usize = 100;

/// The parameters of the operation `tasks`. A task must pass every filter that is set.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(in crate::serve::console) struct Listing {
    phase: Option<Phase>,
    /// Only an operator's list has other callers.
    caller: Option<String>,
    /// An agent's path below `/a2a/`, or `/mcp`.
    agent: Option<String>,
    /// Whether an operator, too, wants only their own tasks.
    own: bool,
    /// One of the visitor's own conversations.
    context: Option<String>,
    /// The `next` of the previous page.
    before: Option<Cursor>,
}

/// A filter by state.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Phase {
    Waiting,
    /// The tasks that wait for an answer of their caller's.
    Asking,
    /// The tasks that wait for a login, or for someone else's approval.
    Authorizing,
    Working,
    Completed,
    Failed,
    Canceled,
}

impl Phase {
    fn states(self) -> Vec<TaskState> {
        match self {
            Self::Waiting => vec![TaskState::InputRequired, TaskState::AuthRequired],
            Self::Asking => vec![TaskState::InputRequired],
            Self::Authorizing => vec![TaskState::AuthRequired],
            Self::Working => vec![TaskState::Submitted, TaskState::Working],
            Self::Completed => vec![TaskState::Completed],
            Self::Failed => vec![TaskState::Failed, TaskState::Rejected],
            Self::Canceled => vec![TaskState::Canceled],
        }
    }
}

impl Visitor<'_> {
    /// Returns a page of summaries, newest first, and the cursor of the next page.
    pub(in crate::serve::console) async fn tasks(
        &self,
        listing: Listing,
    ) -> Result<Value, Refusal> {
        let (tasks, next) = if self.is_operator && !listing.own && listing.context.is_none() {
            self.all_tasks(listing).await?
        } else {
            self.own_tasks(listing).await?
        };
        Ok(json!({ "tasks": tasks, "next": next }))
    }

    async fn all_tasks(&self, listing: Listing) -> Result<(Vec<Value>, Option<Cursor>), Refusal> {
        let search = TaskSearch {
            states: listing.phase.map(Phase::states).unwrap_or_default(),
            caller: listing.caller,
            agent: listing.agent,
            before: listing.before,
            limit: PAGE_TASKS,
        };
        let page = self.host.runtime.store.search(&search).await?;
        let tasks = page.records.iter().map(|it| summary(it.scope(), it.task()));
        Ok((tasks.collect(), page.next))
    }

    /// Merges the visitor's tasks with each agent that they may use, and their MCP tasks.
    async fn own_tasks(&self, listing: Listing) -> Result<(Vec<Value>, Option<Cursor>), Refusal> {
        let agents = self.agents().await?;
        let paths = agents.iter().filter_map(|it| it.path.strip_prefix("/a2a/"));
        let paths = [Scope::MCP_AGENT].into_iter().chain(paths);
        let paths = paths.filter(|path| listing.agent.as_deref().is_none_or(|it| it == *path));
        // A query filters by one state at most.
        let states = match listing.phase {
            Some(phase) => phase.states().into_iter().map(Some).collect(),
            None => vec![None],
        };

        let mut tasks = Vec::new();
        // Below the end of a page that has more, the merged list would have a gap.
        let mut next = None;
        for path in paths.take(MAX_AGENTS) {
            let scope = Scope::new(&self.caller, None, path);
            for &state in &states {
                let query = TaskQuery {
                    context_id: listing.context.clone(),
                    state,
                    before: listing.before.clone(),
                    limit: PAGE_TASKS,
                    max_bytes: Some(self.host.runtime.limits.page_bytes),
                    ..TaskQuery::default()
                };
                let page = self.host.runtime.store.list(&scope, &query).await?;
                next = next.max(page.tasks.last().filter(|_| page.more).map(cursor_of));
                let listed = |task| (cursor_of(task), summary(&scope, task));
                tasks.extend(page.tasks.iter().map(listed));
            }
        }

        tasks.retain(|(cursor, _)| Some(cursor) >= next.as_ref());
        tasks.sort_by_cached_key(|(cursor, _)| Reverse(cursor.clone()));
        if tasks.len() > PAGE_TASKS {
            tasks.truncate(PAGE_TASKS);
            next = tasks.last().map(|(cursor, _)| cursor.clone());
        }
        Ok((tasks.into_iter().map(|(_, task)| task).collect(), next))
    }
}

fn cursor_of(task: &Task) -> Cursor {
    (task.status.timestamp, task.id.clone())
}

/// Describes a task for a list.
pub(super) fn summary(scope: &Scope, task: &Task) -> Value {
    let first = task.history.first();
    let state = task.state();
    let status = task.status.message.as_ref().filter(|_| !state.is_final());
    // The question of a large task is not in the list, so such a task may have one.
    let is_for_approvers = task.question().is_some_and(|it| !it.is_for_caller());
    json!({
        "scope": scope,
        "id": task.id,
        "contextId": task.context_id,
        "messageId": first.map(|message| &message.message_id),
        "state": state.as_str(),
        "at": task.status.timestamp,
        "asked": clip(&first.map(preview).unwrap_or_default(), MAX_PREVIEW_CHARS),
        "status": status.map(|message| clip(&message.text(), MAX_PREVIEW_CHARS).into_owned()),
        "asks": state.is_waiting() && !is_for_approvers,
    })
}

/// A message on one line: the call that it holds, or else its text, its data or its file's name.
fn preview(message: &Message) -> String {
    let Some(data) = message.data() else {
        let file = message.parts.iter().find_map(|part| part.filename.clone());
        let text = Some(message.text()).filter(|text| !text.is_empty());
        return text.or(file).unwrap_or_default();
    };
    match (
        data["tool"].as_str().or(data["name"].as_str()),
        data.get("arguments"),
    ) {
        (Some(tool), Some(arguments)) if !arguments.is_null() => format!("{tool} {arguments}"),
        (Some(tool), Some(_)) => tool.to_owned(),
        _ => data.to_string(),
    }
}
