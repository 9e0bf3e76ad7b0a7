//! One append to a task's log, as the row that both databases insert for it.

use super::listing::status_micros;
use super::statement::{Argument, arguments, clamped, without_nul};
use super::timers::wake_millis;
use crate::support::json::to_json;
use crate::tasks::model::{Change, Event};

/// The primary key lets only one writer continue from each version. A trigger copies the new
/// version, status, lease and wake time to the task's row.
pub(super) struct Append {
    pub(super) id: String,
    /// The hash of the scope that the task must have.
    pub(super) scope_key: String,
    /// The version that the task must have.
    pub(super) version: i64,
    /// The number of events.
    pub(super) added: i64,
    /// The task's new state, if the events change its status or its wake time.
    pub(super) state: Option<&'static str>,
    pub(super) status_at: Option<i64>,
    pub(super) becomes_idle: bool,
    /// The events as JSON.
    pub(super) events: String,
    pub(super) wake_at: Option<i64>,
}

impl Append {
    pub(super) fn new(scope_key: String, id: &str, version: u64, events: &[Event]) -> Self {
        let last_status = events.iter().rev().find_map(Event::status);
        // The trigger takes a wake time only together with a state.
        let watching_state = || {
            events.iter().find_map(|event| match &event.0 {
                Change::Waiting(waiting) => Some(waiting.watch.as_ref()?.mark.state),
                _ => None,
            })
        };
        let state = last_status
            .map(|status| status.state)
            .or_else(watching_state);
        let status_at = last_status.map(|status| status_micros(status.timestamp));
        let begins_wait = events
            .iter()
            .any(|event| matches!(event.0, Change::Waiting(_)));

        Self {
            id: without_nul(id.to_owned()),
            scope_key,
            version: clamped(version),
            added: clamped(events.len() as u64),
            state: state.map(|state| state.as_str()),
            status_at: status_at.and_then(|micros| micros.try_into().ok()),
            becomes_idle: begins_wait || state.is_some_and(|state| state.is_settled()),
            events: to_json(&events),
            wake_at: wake_millis(events.iter().find_map(Event::wake_at)),
        }
    }

    /// Returns the fields in their order, as the arguments of a statement.
    pub(super) fn into_arguments(self) -> Vec<Argument> {
        arguments![
            self.id,
            self.scope_key,
            Argument::Number(Some(self.version)),
            Argument::Number(Some(self.added)),
            Argument::Text(self.state.map(Into::into)),
            Argument::Number(self.status_at),
            u64::from(self.becomes_idle),
            self.events,
            Argument::Number(self.wake_at)
        ]
    }
}
