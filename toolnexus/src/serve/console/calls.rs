//! Records this process's latest tool calls, and their totals over the last few minutes. Arguments
//! and results are not recorded.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::{Value, json};

use super::host::Visitor;
use crate::auth::Caller;
use crate::support::messages::clip;
use crate::support::trace;
use crate::tool::{ErrorKind, Outcome, Source};
use crate::toolkit::Metric;
use crate::toolkit::metrics::outcome_name;

const MAX_RECORDED_CALLS: usize = 1000;
const MAX_LISTED_CALLS: usize = 100;
const MAX_ERROR_CHARS: usize = 500;

/// The totals are kept in up to this many time slots.
const MAX_SLOTS: usize = 60;

/// The length of one time slot.
const SLOT_MS: u64 = 5000;

#[derive(Default)]
pub(super) struct CallLog(Mutex<History>);

#[derive(Default)]
struct History {
    /// The latest calls, oldest first.
    calls: VecDeque<Call>,
    /// The totals of all callers.
    totals: Totals,
}

struct Call {
    at_ms: u64,
    tool: String,
    source: Source,
    caller: Caller,
    is_of_task: bool,
    outcome: &'static str,
    error: Option<String>,
    elapsed: Duration,
}

/// The totals of the latest time slots in which there was a call, oldest first.
#[derive(Clone, Default, Serialize)]
struct Totals(VecDeque<Slot>);

#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Slot {
    from_ms: u64,
    calls: u64,
    errors: u64,
    total_ms: f64,
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_millis() as u64)
}

impl Call {
    fn elapsed_ms(&self) -> f64 {
        self.elapsed.as_secs_f64() * 1000.0
    }

    fn describe(&self, visitor: &Visitor<'_>) -> Value {
        // The error of a call within a task went to the agent, so its caller must not see it.
        let may_see_error = visitor.is_operator || !self.is_of_task;
        json!({
            "at": self.at_ms,
            "tool": self.tool,
            "source": self.source,
            "caller": self.caller.name(),
            "outcome": self.outcome,
            "error": self.error.as_ref().filter(|_| may_see_error),
            "elapsedMs": self.elapsed_ms(),
        })
    }
}

impl Totals {
    fn add(&mut self, call: &Call) {
        let from_ms = call.at_ms - call.at_ms % SLOT_MS;
        if self.0.back().is_none_or(|last| last.from_ms < from_ms) {
            self.0.drain(..self.0.len().saturating_sub(MAX_SLOTS - 1));
            self.0.push_back(Slot {
                from_ms,
                ..Slot::default()
            });
        }
        if let Some(slot) = self.0.back_mut() {
            slot.calls += 1;
            slot.errors += u64::from(call.error.is_some());
            slot.total_ms += call.elapsed_ms();
        }
    }
}

impl CallLog {
    /// Records a tool call, and ignores every other metric.
    pub(super) fn record(&self, metric: Metric<'_>) {
        let Metric::ToolCall {
            tool,
            caller,
            outcome,
            elapsed,
        } = metric
        else {
            return;
        };

        // The errors of a refusal and an expiry quote the question, and so the call's arguments.
        let (outcome, error) = match outcome {
            Some(Outcome::Failed(error)) => match error.kind() {
                ErrorKind::Declined => ("declined", None),
                ErrorKind::Expired => ("expired", None),
                _ => (
                    "failed",
                    Some(clip(error.message(), MAX_ERROR_CHARS).into()),
                ),
            },
            other => (outcome_name(other), None),
        };
        let call = Call {
            at_ms: now_ms(),
            tool: tool.name().to_owned(),
            source: tool.source(),
            caller: caller.clone(),
            is_of_task: trace::is_in_task(),
            outcome,
            error,
            elapsed,
        };

        let mut history = self.0.lock();
        history.totals.add(&call);
        if history.calls.len() == MAX_RECORDED_CALLS {
            history.calls.pop_front();
        }
        history.calls.push_back(call);
    }

    /// Reports the latest calls and the totals: everyone's to an operator, and otherwise only the
    /// visitor's own.
    pub(super) fn report(&self, visitor: &Visitor<'_>) -> Value {
        let history = self.0.lock();
        let visible = history
            .calls
            .iter()
            .filter(|call| visitor.is_operator || call.caller.name() == visitor.caller.name());

        let totals = if visitor.is_operator {
            history.totals.clone()
        } else {
            let mut totals = Totals::default();
            for call in visible.clone() {
                totals.add(call);
            }
            totals
        };
        let calls: Value = visible
            .rev()
            .take(MAX_LISTED_CALLS)
            .map(|call| call.describe(visitor))
            .collect();

        json!({
            "now": now_ms(),
            "slotMs": SLOT_MS,
            "slots": MAX_SLOTS,
            "totals": totals,
            "calls": calls,
        })
    }
}
