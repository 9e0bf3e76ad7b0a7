//! Decides what a visitor sees of a task's journal.
//!
//! Whoever may see a task sees what it has done and when: its steps, calls, timers, signals, undos,
//! decisions and cost. The values are another matter, since a program may handle data that its
//! caller must not have. An operator sees them all. A caller sees the arguments and the result of a
//! call only if the task's own model or script chose it, and they could call that tool themselves.
//! Nobody sees the journal's salt, a signal's token or a model's transcript.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::llm::{RUN_NAME, calls_in_reply};
use crate::serve::console::host::Visitor;
use crate::support::heap_size::Footprint;
use crate::support::json::to_value;
use crate::tasks::model::{Change, Event, TaskRecord};
use crate::tasks::runtime::{Origin, Refusal};
use crate::tool::journal::{Entry, Fact, Recorded, SCRIPT_KEY, Work, child_path};
use crate::toolkit::Catalog;

/// A larger value is left out of a timeline.
const MAX_VALUE_BYTES: usize = 1024 * 1024;

/// One visitor's view of one journal, which is given the entries in their order.
pub(super) struct JournalView<'a> {
    visitor: &'a Visitor<'a>,
    /// Whether the task is a run of a model. Code that runs a model may give it private data.
    is_model_loop: bool,
    /// The tools that the visitor may call over MCP.
    served: Option<Arc<Catalog>>,
    /// The tools that the task has.
    of_task: Option<Arc<Catalog>>,
    /// The steps and the calls so far, by their paths.
    operations: HashMap<String, Operation>,
    /// The arguments of the calls that a model has asked for and that have not begun. A call's own
    /// entry has only their start.
    requested: HashMap<String, Value>,
}

pub(super) struct Operation {
    pub(super) name: String,
    /// Whether the task's caller sees its arguments when they are asked about it. Only what the
    /// program's code passes to a tool that is not theirs to call is kept from them then.
    pub(super) shows_arguments_if_it_asks: bool,
    /// Whether the task's caller may see its arguments, and the calls that it chooses in turn.
    shows_arguments: bool,
    shows_result: bool,
}

impl Visitor<'_> {
    /// Takes the program's secrets out of a value from a journal.
    pub(super) fn redact(&self, value: Value) -> Value {
        #[cfg(feature = "client")]
        if let Some(matcher) = self.host.toolkit.secret_matcher() {
            let mut value = value;
            matcher.redact_value(&mut value);
            return value;
        }
        value
    }
}

impl<'a> JournalView<'a> {
    pub(super) fn new(visitor: &'a Visitor<'a>, origin: Option<&Origin>) -> Self {
        Self {
            visitor,
            is_model_loop: origin.is_some_and(|origin| origin.worker.is_model_loop()),
            served: visitor.served().map(|served| served.catalog()),
            of_task: origin.map(|origin| origin.toolkit.catalog()),
            operations: HashMap::new(),
            requested: HashMap::new(),
        }
    }

    /// Takes in the entries before the position `end` of a task's log, and passes each to `visit`.
    pub(super) async fn read_up_to(
        &mut self,
        record: &TaskRecord,
        end: u64,
        mut visit: impl FnMut(&Entry),
    ) -> Result<(), Refusal> {
        for entry in record.first_entries() {
            self.note(entry);
            visit(entry);
        }

        let mut position = 0;
        while position < end {
            for Event(change) in self.visitor.read_events(record, position, end).await? {
                if let Change::Journal(entry) = change {
                    self.note(&entry);
                    visit(&entry);
                }
                position += 1;
            }
        }
        Ok(())
    }

    pub(super) fn operation(&self, path: &str) -> Option<&Operation> {
        self.operations.get(path)
    }

    /// Learns what later entries depend on. For the start of a call that a model has asked for, it
    /// returns the whole arguments.
    fn note(&mut self, entry: &Entry) -> Option<Value> {
        match &entry.fact {
            Fact::Ended { key, result } => {
                for (key, arguments) in calls_in_reply(key, result) {
                    self.requested
                        .insert(child_path(&entry.call, &key), arguments);
                }
                None
            }
            Fact::Started { key, work } => {
                let path = child_path(&entry.call, key);
                let arguments = self.requested.remove(&path);
                // A call that has waited starts again.
                if !self.operations.contains_key(&path) {
                    let is_chosen = arguments.is_some() || key.starts_with(SCRIPT_KEY);
                    let operation = self.judge(&entry.call, work, is_chosen);
                    self.operations.insert(path, operation);
                }
                arguments
            }
            _ => None,
        }
    }

    /// Works out what the task's caller may see of `work`, which the call at `parent` has begun.
    fn judge(&self, parent: &str, work: &Work, is_chosen: bool) -> Operation {
        let name = match work {
            Work::Step { name, .. } | Work::Call { name, .. } => name,
            Work::Imported { .. } => "a call",
        };
        let is_own_run = self.is_model_loop && parent.is_empty() && name == RUN_NAME;
        let is_in_sight =
            parent.is_empty() || self.operation(parent).is_some_and(|it| it.shows_arguments);
        let is_callable = self.is_callable(name);
        let is_open = is_chosen && is_in_sight;
        Operation {
            name: name.to_owned(),
            shows_arguments_if_it_asks: is_chosen || is_callable,
            shows_arguments: is_own_run || (is_open && (is_callable || is_script(name))),
            shows_result: is_open && is_callable,
        }
    }

    /// Whether the visitor could call the task's tool `name` over MCP. An agent may have a tool of
    /// its own under the name of one that is served.
    fn is_callable(&self, name: &str) -> bool {
        let Some(served) = self.served.as_ref().and_then(|catalog| catalog.get(name)) else {
            return false;
        };
        let Some(used) = self.of_task.as_ref().and_then(|catalog| catalog.get(name)) else {
            return true;
        };
        if used.spec().is_internal() {
            return false;
        }
        is_script(name) || served.spec().to_definition() == used.spec().to_definition()
    }

    /// Returns the item for the next entry of the journal, if it has one.
    pub(super) fn show(&mut self, entry: &Entry) -> Option<Value> {
        let whole_arguments = self.note(entry);
        let path = |key| child_path(&entry.call, key);
        let mut item = match &entry.fact {
            Fact::Started { key, work } => self.started(path(key), work, whole_arguments)?,
            Fact::Ended { key, result } => self.ended(path(key), result)?,
            Fact::Paused { key, .. } => json!({ "type": "paused", "path": path(key) }),
            Fact::Withdrawn { key } | Fact::Dropped { key, .. } => {
                json!({ "type": "ended", "path": path(key), "outcome": "stopped" })
            }
            Fact::Timer {
                deadline, sleep, ..
            } => {
                json!({ "type": "timer", "deadline": deadline, "isSleep": sleep.is_some() })
            }
            Fact::Signalled(arrival) => json!({
                "type": "signal",
                "name": arrival.name,
                "value": self.guarded(false, || Value::clone(&arrival.value)),
            }),
            Fact::Asked(question) => {
                let prompt = self.visitor.redact(question.prompt.as_str().into());
                json!({ "type": "asked", "id": question.id, "prompt": prompt })
            }
            Fact::Answered { answer, by } => {
                let answer = self.visitor.redact(to_value(answer));
                json!({ "type": "answered", "answer": answer, "by": by })
            }
            Fact::Undone { key, error } => json!({
                "type": "undone",
                "name": self.operation(&path(key)).map(|step| &step.name),
                "error": error.as_deref().map(|error| self.guarded(false, || error.into())),
            }),
            Fact::Spent(spending) => json!({ "type": "spent", "spending": spending }),
            _ => return None,
        };
        item["parent"] = entry.call.as_str().into();
        item["at"] = entry.at_ms.into();
        Some(item)
    }

    fn started(&self, path: String, work: &Work, whole_arguments: Option<Value>) -> Option<Value> {
        let operation = self.operation(&path)?;
        let Work::Call { arguments, .. } = work else {
            return Some(json!({ "type": "step", "path": path, "name": operation.name }));
        };
        if operation.name == RUN_NAME {
            return Some(json!({ "type": "modelRun", "path": path }));
        }
        // What is no longer JSON is the start of longer arguments, and stays text.
        let recorded = || serde_json::from_str(arguments).unwrap_or_else(|_| json!(arguments));
        let arguments = || whole_arguments.unwrap_or_else(recorded);
        Some(json!({
            "type": "nestedCall",
            "path": path,
            "name": operation.name,
            "arguments": self.guarded(operation.shows_arguments, arguments),
        }))
    }

    /// The item for the end of a step or a call. The other keys that end, such as those of a
    /// model's replies, have none.
    fn ended(&self, path: String, result: &Recorded) -> Option<Value> {
        let is_shown = self.operation(&path)?.shows_result;
        let outcome = match result {
            Recorded::Value(_) | Recorded::Output(_) | Recorded::Lost(_) => "done".into(),
            Recorded::Error(error) => to_value(&error.kind),
        };
        let result = self.guarded(is_shown, || match result {
            Recorded::Value(value) => json!({ "value": value }),
            Recorded::Output(output) => json!({ "output": output }),
            Recorded::Error(error) => json!({ "error": error.message }),
            Recorded::Lost(message) => json!({ "error": message }),
        });
        Some(json!({ "type": "ended", "path": path, "outcome": outcome, "result": result }))
    }

    /// Wraps a value as `{"shown": …}`, or says as `{"hidden": …}` why it is left out.
    fn guarded(&self, is_for_caller: bool, value: impl FnOnce() -> Value) -> Value {
        if !is_for_caller && !self.visitor.is_operator {
            return json!({ "hidden": "private" });
        }
        let value = value();
        if Footprint::of(&value).text > MAX_VALUE_BYTES {
            return json!({ "hidden": "large" });
        }
        json!({ "shown": self.visitor.redact(value) })
    }
}

/// Whether `tool` runs a script. A model's script is shown even if no client may send one.
fn is_script(tool: &str) -> bool {
    #[cfg(feature = "code")]
    let names = [crate::toolkit::RUN_CODE];
    #[cfg(not(feature = "code"))]
    let names: [&str; 0] = [];
    names.contains(&tool)
}
