//! The query for a page of tasks, and its result.

use crate::support::memory;
use crate::wire::a2a::{Task, TaskState, Timestamp};

/// The filters and the paging of a call to [`TaskStore::list`](super::TaskStore::list).
///
/// A task must pass every filter that is set.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskQuery {
    /// Matches only the tasks of this conversation.
    pub context_id: Option<String>,
    /// Matches only the tasks in this state.
    pub state: Option<TaskState>,
    /// Matches only the tasks whose status has this timestamp or a later one.
    pub since: Option<Timestamp>,
    /// The cursor of the last task on the previous page. This page has only smaller cursors.
    pub before: Option<Cursor>,
    /// The maximum number of tasks on the page.
    pub limit: usize,
    /// Whether the caller needs the tasks' artifacts. If not, a store may leave them out.
    pub artifacts: bool,
    /// How many of each task's last messages the caller needs. A store may leave the others out.
    pub history_length: Option<usize>,
    /// The memory after which a page should end early, with [`TaskPage::more`] set. Its first task
    /// may be larger. If a store ignores this, the server cuts the page short.
    pub max_bytes: Option<usize>,
}

/// A task's position in a listing: the timestamp of its status, then its id. Listings are in
/// descending order, and ids are compared byte by byte.
pub type Cursor = (Option<Timestamp>, String);

/// One page of a listing.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct TaskPage {
    /// The tasks, newest status first.
    pub tasks: Vec<Task>,
    /// The number of tasks that match the filters, on all pages together.
    pub total: usize,
    /// Whether a further page follows.
    pub more: bool,
}

impl TaskPage {
    /// Creates a page of `tasks`, out of `total` matches. `more` says whether another page follows.
    pub fn new(tasks: Vec<Task>, total: usize, more: bool) -> Self {
        Self { tasks, total, more }
    }
}

impl TaskQuery {
    /// Filters, sorts and pages `tasks` in memory. Pass it all the tasks of one scope.
    pub fn page_of<'a>(&self, tasks: impl Iterator<Item = &'a Task>) -> TaskPage {
        let (tasks, mut page) = self.select(tasks);
        for task in tasks {
            if !page.push(task.clone()) {
                break;
            }
        }
        page.finish()
    }

    /// Returns `page` with only as many tasks, and as much of each, as this query asks for.
    pub(crate) fn refill(&self, page: TaskPage) -> TaskPage {
        let mut refilled = PageBuilder::new(self, page.total, page.more);
        for task in page.tasks {
            if !refilled.push(task) {
                break;
            }
        }
        refilled.finish()
    }

    /// Returns the tasks that may be on the page in their order, and the page to put them on.
    pub(super) fn select<'a>(
        &self,
        tasks: impl Iterator<Item = &'a Task>,
    ) -> (Vec<&'a Task>, PageBuilder<'_>) {
        let mut matching: Vec<_> = tasks.filter(|task| self.matches(task)).collect();
        let total = matching.len();
        if let Some((time, id)) = &self.before {
            matching.retain(|task| cursor_of(task) < (*time, id.as_str()));
        }

        let more = matching.len() > self.limit;
        let newest_first = |left: &&Task, right: &&Task| cursor_of(right).cmp(&cursor_of(left));
        if more {
            matching.select_nth_unstable_by(self.limit, newest_first);
            matching.truncate(self.limit);
        }
        matching.sort_unstable_by(newest_first);
        (matching, PageBuilder::new(self, total, more))
    }

    fn matches(&self, task: &Task) -> bool {
        let context_id = self.context_id.as_ref();
        context_id.is_none_or(|id| *id == task.context_id)
            && self.state.is_none_or(|state| state == task.state())
            // `None` is less than any timestamp, so it matches every task.
            && self.since <= task.status.timestamp
    }
}

/// Fills a page until it has the memory that its query allows.
pub(super) struct PageBuilder<'a> {
    query: &'a TaskQuery,
    page: TaskPage,
    bytes: usize,
}

impl<'a> PageBuilder<'a> {
    pub(super) fn new(query: &'a TaskQuery, total: usize, more: bool) -> Self {
        Self {
            query,
            page: TaskPage::new(Vec::new(), total, more),
            bytes: 0,
        }
    }

    /// Adds what the query wants of `task`, or returns false if the page is full.
    ///
    /// The page is also full if its reader has no room for more.
    pub(super) fn push(&mut self, task: Task) -> bool {
        let mut task = task.with_history(self.query.history_length);
        if let Some(max_bytes) = self.query.max_bytes {
            if !self.query.artifacts {
                task.artifacts = Vec::new();
            }
            self.bytes += task.heap_size();
            let fits =
                self.bytes <= max_bytes && memory::hold(memory::for_text(self.bytes)).is_ok();
            if !fits && !self.page.tasks.is_empty() {
                self.page.more = true;
                return false;
            }
        }
        self.page.tasks.push(task);
        true
    }

    pub(super) fn finish(self) -> TaskPage {
        self.page
    }
}

/// Returns a borrowed [`Cursor`].
pub(super) fn cursor_of(task: &Task) -> (Option<Timestamp>, &str) {
    (task.status.timestamp, &task.id)
}
