//! The search among the tasks of all scopes, and its result.

use std::cmp::Reverse;

use super::Cursor;
use super::query::cursor_of;
use crate::auth::Scope;
use crate::tasks::model::TaskRecord;
use crate::wire::a2a::TaskState;

/// The filters and the paging of a call to [`TaskStore::search`](super::TaskStore::search).
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TaskSearch {
    /// Matches only the tasks in one of these states. An empty list matches every state.
    pub states: Vec<TaskState>,
    /// Matches only the tasks whose caller has exactly this name.
    pub caller: Option<String>,
    /// Matches only the tasks whose scope has exactly this [agent](Scope::agent).
    pub agent: Option<String>,
    /// The [`next`](SearchPage::next) of the previous page.
    pub before: Option<Cursor>,
    /// The maximum number of tasks on the page.
    pub limit: usize,
}

/// One page of a search.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct SearchPage {
    /// The tasks, the most recently active first.
    pub records: Vec<TaskRecord>,
    /// Where the next page begins, if there may be one. The store chooses which of a task's times
    /// it orders by.
    pub next: Option<Cursor>,
}

impl SearchPage {
    /// Creates a page of `records`, after which the search goes on from `next`.
    pub fn new(records: Vec<TaskRecord>, next: Option<Cursor>) -> Self {
        Self { records, next }
    }
}

impl TaskSearch {
    /// Whether a task of this scope and in this state passes the filters.
    pub fn matches(&self, scope: &Scope, state: TaskState) -> bool {
        let caller = self.caller.as_deref();
        (self.states.is_empty() || self.states.contains(&state))
            && caller.is_none_or(|caller| scope.caller() == Some(caller))
            && self
                .agent
                .as_ref()
                .is_none_or(|agent| scope.agent() == agent)
    }

    /// Whether only tasks that wait for input can match.
    pub(super) fn is_for_waiting(&self) -> bool {
        !self.states.is_empty() && self.states.iter().all(|state| state.is_waiting())
    }

    /// Filters, sorts and pages `items` in memory. `record_of` gives the record to judge an item
    /// by, and `listed` the one to put on the page.
    pub(super) fn page_of<'a, T: 'a>(
        &self,
        items: impl Iterator<Item = &'a T>,
        record_of: impl Fn(&'a T) -> &'a TaskRecord,
        listed: impl Fn(&T) -> TaskRecord,
    ) -> SearchPage {
        let before = self.before.as_ref().map(|(time, id)| (*time, id.as_str()));
        let mut matching = Vec::new();
        for item in items {
            let record = record_of(item);
            let task = record.task();
            let position = cursor_of(task);
            if self.matches(record.scope(), task.state()) && before.is_none_or(|it| position < it) {
                matching.push((position, item));
            }
        }

        let has_more = matching.len() > self.limit;
        if has_more {
            matching.select_nth_unstable_by_key(self.limit, |(position, _)| Reverse(*position));
            matching.truncate(self.limit);
        }
        matching.sort_unstable_by_key(|(position, _)| Reverse(*position));
        let last = matching.last().filter(|_| has_more);
        SearchPage {
            next: last.map(|((time, id), _)| (*time, (*id).to_owned())),
            records: matching.iter().map(|(_, item)| listed(item)).collect(),
        }
    }
}
