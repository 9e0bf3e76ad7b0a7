//! Converts the runs that format version 1 stored: a `Pending`, and the checkpoint of a task.
//!
//! Neither had a journal. The run's last turn becomes the first turn of a new journal, and the
//! earlier turns stay in the transcript.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;

use super::input::RunInput;
use super::pending::{self, Paused};
use super::record::{Opening, Record, RecordedTurn, call_key};
use super::store::Key;
use super::transcript::interrupted_result;
use super::{Message, Role, ToolCall, ToolResult, Usage};
use crate::tool::Suspension;
use crate::tool::journal::{Fact, Journal, Spending, Waits, Work};

/// The turn of the new journal that the imported turn becomes.
const FIRST_TURN: usize = 1;

/// A pending run, as version 1 stored it.
#[derive(Deserialize)]
struct Pending {
    conversation: Option<Key>,
    first: Job,
    others: Vec<Job>,
    messages: Vec<Message>,
    tally: Tally,
}

/// The progress of a task's run, as version 1 stored it.
#[derive(Deserialize)]
struct Checkpoint {
    /// The messages of the latest turn.
    turn: Vec<Message>,
    open: Vec<Job>,
    tally: Tally,
}

/// A call that had no result yet.
#[derive(Deserialize)]
struct Job {
    call: ToolCall,
    suspension: Option<Suspension>,
    /// Whether the call had not run again since it was suspended.
    waiting: bool,
}

/// What the run had used and called so far.
#[derive(Deserialize)]
struct Tally {
    turns: u32,
    usage: Usage,
    call_ids: Vec<String>,
    /// The calls that a summary had replaced in the transcript.
    #[serde(default)]
    retired: Vec<(ToolCall, ToolResult)>,
}

/// A run of version 1, read from either a `Pending` or a checkpoint.
pub(super) struct Run {
    /// The model's last reply, and the messages after it.
    turn: Vec<Message>,
    open: Vec<Job>,
    tally: Tally,
    prompt: Option<Message>,
}

fn unreadable(error: serde_json::Error) -> String {
    format!("a run of format version 1 cannot be read: {error}")
}

impl TryFrom<Value> for pending::Pending {
    type Error = String;

    fn try_from(stored: Value) -> Result<Self, String> {
        let is_version1 = stored.get("tally").is_some();
        let paused = if is_version1 {
            upgrade_pending(&stored)?
        } else {
            Paused::deserialize(stored).map_err(|error| error.to_string())?
        };
        Ok(Self(Box::new(paused)))
    }
}

/// Converts a `Pending` of version 1 to the current format.
fn upgrade_pending(stored: &Value) -> Result<Paused, String> {
    let mut input = RunInput {
        conversation: None,
        history: Vec::new(),
        prompt: None,
        resumed: None,
    };
    let run = Run::from_pending(stored, &mut input)?;

    let record = Record(Journal::default());
    run.write_usage(&record);
    let waits = run.write_turn(&record, |_| false);
    if waits.requests.is_empty() {
        return Err("a pending run has at least one request".into());
    }

    let suspension = Suspension::new(waits, record.0.log().entries());
    Ok(Paused {
        conversation: input.conversation,
        history: input.history,
        prompt: None,
        suspension,
    })
}

/// The messages from the model's last reply on.
fn last_turn(messages: &[Message]) -> Vec<Message> {
    match messages
        .iter()
        .rposition(|message| message.role == Role::Assistant)
    {
        Some(last_reply) => messages[last_reply..].to_vec(),
        None => Vec::new(),
    }
}

impl Run {
    /// Reads the run of a task or of a team member, if version 1 had started one. If there are both
    /// a `Pending` and a checkpoint, the checkpoint is the more recent.
    pub(super) fn read(
        pending: Option<&Value>,
        checkpoint: Option<&Value>,
        input: &mut RunInput,
    ) -> Result<Option<Self>, String> {
        let pending = pending
            .map(|stored| Self::from_pending(stored, input))
            .transpose()?;
        let Some(checkpoint) = checkpoint else {
            return Ok(pending);
        };

        let Checkpoint { turn, open, tally } =
            Checkpoint::deserialize(checkpoint).map_err(unreadable)?;
        let run = Self {
            turn: last_turn(&turn),
            open,
            tally,
            prompt: input.prompt.clone(),
        };
        if run.turn.is_empty() {
            return Ok(None);
        }
        Ok(Some(run))
    }

    /// Reads a `Pending`, and moves its conversation and its transcript into `input`.
    fn from_pending(stored: &Value, input: &mut RunInput) -> Result<Self, String> {
        let Pending {
            conversation,
            first,
            others,
            messages,
            tally,
        } = Pending::deserialize(stored).map_err(unreadable)?;
        let turn = last_turn(&messages);
        input.conversation = conversation;
        input.history = messages;
        Ok(Self {
            turn,
            open: std::iter::once(first).chain(others).collect(),
            tally,
            prompt: None,
        })
    }

    /// Records the turns and the tokens that the run had used.
    pub(super) fn write_usage(&self, record: &Record) {
        record.0.spend(Spending {
            turns: self.tally.turns,
            ..self.tally.usage.to_spending()
        });
    }

    /// Records the run's last turn as the first turn of its journal, and returns what the calls of
    /// that turn wait for.
    pub(super) fn write_turn(
        &self,
        record: &Record,
        is_repeatable: impl Fn(&ToolCall) -> bool,
    ) -> Waits {
        let mut waits = Waits::default();
        let Some(reply) = self.turn.first() else {
            return waits;
        };
        record.add_reply(FIRST_TURN, &RecordedTurn::of(reply.clone()));

        for (position, call) in reply.calls().enumerate() {
            let key = call_key(FIRST_TURN, position);
            match self.open.iter().find(|job| job.call.id == call.id) {
                Some(job) if job.waiting || is_repeatable(call) => {
                    job.write(&record.0, key, call, &mut waits);
                }
                // Either the call has ended, or it may have run and must not run twice. In the
                // second case it keeps the placeholder result that says so.
                _ => record.set_result(&key, &self.result_of(call)),
            }
        }

        // The opening is written last, because it marks the import as complete.
        let is_earlier = |id: &&String| reply.calls().all(|call| call.id != **id);
        record.set_opening(&Opening {
            call_ids: self
                .tally
                .call_ids
                .iter()
                .filter(is_earlier)
                .cloned()
                .collect(),
            retired: self.tally.retired.clone(),
            prompt: self.prompt.clone(),
        });
        waits
    }

    /// The result that the last turn has for `call`, or else a placeholder.
    fn result_of(&self, call: &ToolCall) -> ToolResult {
        self.turn
            .iter()
            .flat_map(Message::results)
            .find(|result| result.id == call.id)
            .cloned()
            .unwrap_or_else(|| interrupted_result(call))
    }
}

impl Job {
    /// Records the call as started under `key`. If it is waiting, records that too, and adds what
    /// it waits for to `waits`.
    fn write(&self, journal: &Journal, key: String, call: &ToolCall, waits: &mut Waits) {
        let work = Work::Call {
            name: call.name.clone(),
            arguments: String::new(),
            is_repeatable: false,
        };
        journal.append(Fact::Started {
            key: key.clone(),
            work,
        });

        let Some(suspension) = &self.suspension else {
            return;
        };
        journal.append_child_entries(&key, suspension.journal());
        if self.waiting {
            waits.add(suspension.waits());
            journal.append(Fact::Paused {
                key,
                arguments: Arc::default(),
                waits: Arc::new(suspension.waits().clone()),
            });
        }
    }
}
