//! This process's latest calls, and their totals over the last minutes. No arguments or results are
//! kept.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::host::Visit;
use crate::auth::Caller;
use crate::support::messages::clip;
use crate::tool::{Outcome, Source};
use crate::toolkit::Metric;
use crate::toolkit::metrics::outcome_name;

const KEPT: usize = 1000;
const LISTED: usize = 100;
const SLOTS: usize = 60;
const SLOT_MS: u64 = 5000;

#[derive(Default)]
pub(super) struct Log(Mutex<(VecDeque<Call>, Totals)>);

struct Call {
    at_ms: u64,
    tool: String,
    source: Source,
    caller: Caller,
    task: Option<Arc<str>>,
    outcome: &'static str,
    error: Option<String>,
    elapsed: Duration,
}

/// One for each of the latest spans of time in which there was a call.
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

#[derive(Deserialize)]
pub(super) struct Query {
    /// Only the calls made for this task.
    task: Option<String>,
}

fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH
        .elapsed()
        .map_or(0, |time| time.as_millis() as u64)
}

impl Totals {
    fn add(&mut self, call: &Call) {
        let from_ms = call.at_ms - call.at_ms % SLOT_MS;
        if self.0.back().is_none_or(|last| last.from_ms < from_ms) {
            self.0.drain(..self.0.len().saturating_sub(SLOTS - 1));
            self.0.push_back(Slot {
                from_ms,
                ..Slot::default()
            });
        }
        if let Some(slot) = self.0.back_mut() {
            slot.calls += 1;
            slot.errors += u64::from(call.error.is_some());
            slot.total_ms += call.elapsed.as_secs_f64() * 1000.0;
        }
    }
}

impl Log {
    pub(super) fn note(&self, metric: Metric<'_>) {
        let Metric::ToolCall {
            tool,
            caller,
            outcome,
            elapsed,
        } = metric
        else {
            return;
        };
        let error = if let Some(Outcome::Failed(error)) = outcome {
            Some(clip(error.message(), 500).into())
        } else {
            None
        };
        let (source, caller, task, outcome) = (
            tool.source(),
            caller.clone(),
            crate::support::trace::task(),
            outcome_name(outcome),
        );
        let call = Call {
            at_ms: now_ms(),
            tool: tool.name().to_owned(),
            source,
            caller,
            task,
            outcome,
            error,
            elapsed,
        };
        let (calls, totals) = &mut *self.0.lock();
        totals.add(&call);
        if calls.len() == KEPT {
            calls.pop_front();
        }
        calls.push_back(call);
    }

    pub(super) fn read(&self, visit: &Visit<'_>, Query { task }: Query) -> Value {
        let (calls, all) = &*self.0.lock();
        let seen = calls
            .iter()
            .filter(|call| visit.is_operator || call.caller.name() == visit.caller.name());
        let mut totals = if visit.is_operator {
            all.clone()
        } else {
            Totals::default()
        };
        seen.clone()
            .filter(|_| !visit.is_operator)
            .for_each(|call| totals.add(call));
        let describe = |call: &Call| {
            // What an agent's tool said went to the agent, and not to its caller.
            let error = call
                .error
                .as_ref()
                .filter(|_| visit.is_operator || call.task.is_none());
            json!({ "at": call.at_ms, "tool": call.tool, "source": call.source, "caller": call.caller.name(), "outcome": call.outcome,
                "error": error, "elapsedMs": call.elapsed.as_secs_f64() * 1000.0 })
        };
        let listed = seen
            .filter(|call| task.is_none() || call.task.as_deref() == task.as_deref())
            .rev()
            .take(LISTED);
        json!({ "now": now_ms(), "slotMs": SLOT_MS, "slots": SLOTS, "totals": totals, "calls": listed.map(describe).collect::<Value>() })
    }
}
