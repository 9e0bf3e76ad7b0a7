//! Asking a store for a page of tasks.

use crate::wire::a2a::{Task, TaskState, Timestamp};

/// Which tasks to list.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskQuery {
    /// Only tasks of this conversation.
    pub context_id: Option<String>,
    /// Only tasks in this state.
    pub state: Option<TaskState>,
    /// Only tasks whose status is from this moment or later.
    pub since: Option<Timestamp>,
    /// Only tasks that sort below this one, the last of the page before.
    pub before: Option<Cursor>,
    /// The most tasks in the page.
    pub limit: usize,
    /// Whether the artifacts are wanted. A store may leave them out otherwise.
    pub artifacts: bool,
}

/// A task's place in a listing: the time of its status, then its id. Greater comes first.
pub type Cursor = (Option<Timestamp>, String);

/// One page of a listing.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TaskPage {
    /// The tasks, latest status first.
    pub tasks: Vec<Task>,
    /// How many match on all pages together.
    pub total: usize,
    /// Whether a further page follows.
    pub more: bool,
}

impl TaskPage {
    /// A page with these members.
    pub fn new(tasks: Vec<Task>, total: usize, more: bool) -> Self {
        Self { tasks, total, more }
    }
}

impl TaskQuery {
    /// Answers the query from all the tasks of a scope.
    pub fn page_of<'a>(&self, tasks: impl Iterator<Item = &'a Task>) -> TaskPage {
        let mut found: Vec<_> = tasks.filter(|task| self.matches(task)).collect();
        let total = found.len();
        if let Some((time, id)) = &self.before {
            found.retain(|task| place(task) < (*time, id.as_str()));
        }
        let more = found.len() > self.limit;
        let latest_first = |a: &&Task, b: &&Task| place(b).cmp(&place(a));
        if more {
            found.select_nth_unstable_by(self.limit, latest_first);
            found.truncate(self.limit);
        }
        found.sort_unstable_by(latest_first);
        TaskPage {
            tasks: found.into_iter().cloned().collect(),
            total,
            more,
        }
    }

    fn matches(&self, task: &Task) -> bool {
        self.context_id
            .as_ref()
            .is_none_or(|id| *id == task.context_id)
            && self.state.is_none_or(|state| state == task.state())
            && self.since <= task.status.timestamp
    }
}

fn place(task: &Task) -> (Option<Timestamp>, &str) {
    (task.status.timestamp, &task.id)
}
